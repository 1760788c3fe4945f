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
	s.do("runners").prints("slow 1 2 1 1 2020-01-02")
	s.do("pause", "first").prints("Paused 1 job; 1 firing had already been sent.")
	s.do("rm", "first", "--interrupt").prints("Removed 1 job; 1 firing had already been sent and will be interrupted.")
	Eventually(t, "the handler is interrupted", interrupted.Load)
}

func TestInterruptSaysWhatCannotBeStopped(t *testing.T) {
	t.Parallel()
	s := serve(t)
	nc := Must(nats.Connect(s.nats))
	defer nc.Close()
	s.do("register", "replies").prints()
	replier := Must(nc.SubscribeSync("replies"))
	started := make(chan string, 1)
	Must(Must(client.New(nc, payload.DefaultTenant)).Work(t.Context(), "pulls", func(ctx context.Context, f client.Firing) error {
		started <- f.Job
		<-ctx.Done()
		return nil
	}, client.WorkerConfig{}))
	var unanswered []*nats.Msg
	for _, id := range []string{"a", "b", "c"} {
		s.do("add", "replies", "", "--id", id, "--delay", "0").prints()
		unanswered = append(unanswered, Must(replier.NextMsg(Patience)))
	}
	s.do("add", "pulls", "", "--id", "d", "--delay", "0").prints()
	<-started
	s.do("rm", "a", "--interrupt").prints("1 firing had already been sent and cannot be stopped: only workers that pull and callbacks can be.")
	s.do("rm", "b", "c", "d", "--interrupt").prints("3 firings had already been sent, of which 1 will be interrupted and 2 cannot be stopped")
	for _, firing := range unanswered {
		Check(firing.Respond(nil)) // The scheduler would wait for these when it stops.
	}
}

func TestRunnerSettings(t *testing.T) {
	t.Parallel()
	s, other := serve(t), serve(t)
	s.do("register", "mail").prints("mail - - 0 0 - - 30s - 1 yes registered")
	s.do("register", "mail", "--rate", "100 per hour", "--rate-per-key", "15/min", "--max-in-flight", "8", "--strict-order=false").
		prints("0/8 0 - - 30s 100/h 1, 15/m no registered")
	s.do("register", "mail", "--ack", "1m").prints("1m 100/h 1, 15/m no")
	s.do("register", "mail", "--rate", "1,000/h").fails("--rate", "has a comma")
	s.do("register", "mail", "--strict-order=perhaps").fails("neither true nor false")

	other.pipe(s.do("export").prints(), "import").prints()
	other.do("runners").prints("0/8 0 - - 1m 100/h 1, 15/m no")
	other.do("register", "mail", "--strict-order").prints("15/m yes")
	s.do("register", "mail", "--clear", "strict-order,max-in-flight").prints("mail - - 0 0 - - 1m 100/h 1, 15/m yes")

	apply := func(settings string) *call {
		return s.do("apply", writeFile(t, "set.yaml", "set: shop\nrunners:\n  - target: pay\n"+settings))
	}
	apply("    rate: 15/m\n").prints()
	apply("    rate: 0.25\n").prints("1 unchanged")
	apply("    rate: 100/h\n    strict_order: no\n").prints("rate 15/m -> 100/h", "strict_order true -> false")
	s.do("runners").prints("100/h 1 no set shop")
	apply("    rate: fast\n").fails(`rate "fast" is not a rate`)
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
