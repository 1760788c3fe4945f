package main

import (
	"context"
	"encoding/json"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/natsched/natsched/broker/client"
	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
)

func TestKeysPrioritiesAndTagsAreShown(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.do("add", "pay", "", "--id", "j", "--delay", "1d", "--key", "cust-7", "--priority", "-3", "--tags", "b,a", "--backoff", "1d,3d").prints()
	s.do("get", "j").prints("key cust-7", "priority -3", "tags a,b", "backoff 1d,3d")
	s.do("ls").prints("KEY PRIORITY TAGS", "once cust-7 -3 a,b")
	s.do("ls", "--json").prints(`"backoff":"1d,3d","key":"cust-7","priority":-3,"tags":["a","b"]`)
}

func TestRunningWorkIsShownAndInterrupted(t *testing.T) {
	t.Parallel()
	s := serve(t)
	nc := Must(nats.Connect(s.nats))
	defer nc.Close()
	var interrupted atomic.Bool
	Must(Must(client.New(nc, payload.DefaultTenant)).Work(t.Context(), "slow", func(ctx context.Context, _ client.Firing) error {
		select {
		case <-ctx.Done():
			interrupted.Store(true)
		case <-t.Context().Done():
		}
		return nil
	}, client.WorkerConfig{Concurrency: 3}))
	s.do("add", "slow", "", "--id", "first", "--key", "k", "--at", "2020-01-01T00:00:00Z").prints()
	s.do("add", "slow", "", "--id", "second", "--key", "k", "--at", "2020-01-02T00:00:00Z").prints()
	Eventually(t, "the first job runs", func() bool { return strings.Contains(s.do("ls", "--state", "running").prints(), "first") })
	s.do("runners").prints("slow 1 2 1/256 1 2020-01-02")
	s.do("pause", "first").prints("Paused 1 job; 1 firing had already been sent.")
	s.do("rm", "first", "--interrupt").prints("Removed 1 job; 1 firing had already been sent and will be interrupted.")
	Eventually(t, "the handler is interrupted", interrupted.Load)
}

func TestOneTargetIsHeld(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.do("register", "mail.>").prints()
	s.do("standby", " ").fails("is empty")
	s.do("standby", "mail.>").prints("state started", "in standby mail.>")
	s.do("runners").prints("yes 30s")
	s.do("start", "").fails("is empty")
	s.do("start").prints("in standby mail.>")
	s.do("stats", "--json").prints(`"held_targets":["mail.`)
	if shown := s.do("start", "mail.>").prints(); strings.Contains(shown, "mail.>") {
		t.Errorf("the target is still in standby:\n%s", shown)
	}
}

func TestStatsShowsProgressWithoutWaiting(t *testing.T) {
	t.Parallel()
	s := serve(t)
	nc := Must(nats.Connect(s.nats))
	defer nc.Close()
	const progress = "the index is being rebuilt: 40% is done"
	var asked atomic.Int32
	Must(nc.Subscribe(payload.Subject("large", payload.OpStats), func(msg *nats.Msg) {
		asked.Add(1)
		refusal := payload.ErrorReply{Error: &payload.Error{Code: payload.CodeUnavailable, Message: progress}}
		Check(msg.RespondMsg(&nats.Msg{Header: nats.Header{payload.HeaderError: {progress}}, Data: Must(json.Marshal(refusal))}))
	}))
	Check(nc.Flush())
	s.do("stats", "--tenant", "large").fails(progress)
	Equal(t, "requests", asked.Load(), 1)
}
