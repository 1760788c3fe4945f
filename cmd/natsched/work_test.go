//go:build unix

package main

import (
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/natsched/natsched/broker/client"
	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
)

func TestWorkSnoozesKeepsStderrAndIsInterrupted(t *testing.T) {
	t.Parallel()
	s, ctx := serve(t), t.Context()
	worker := s.do("work", "bill", "--max-per-key", "2", "--rate-per-key", "500/s", "--strict-order=false", "--", "sh", "-c", `
		echo "$NATSCHED_JOB try $NATSCHED_ATTEMPT last $NATSCHED_LAST [$NATSCHED_KEY] [$NATSCHED_TAGS] $NATSCHED_ZONE"
		case $NATSCHED_JOB in
		early) [ -e "$0" ] || { touch "$0"; echo "Retry-After: 10ms" >&2; exit 75; } ;;
		noisy) seq 2000 >&2; echo "card declined" >&2; echo "Retry-After: 0" >&2; exit 3 ;;
		long) trap 'echo got SIGTERM; exit' TERM; echo trapped; while :; do sleep 0.02; done ;;
		esac`, t.TempDir()+"/snoozed")
	worker.await("waiting for firings")
	nc := Must(nats.Connect(s.nats))
	defer nc.Close()
	c := Must(client.New(nc, "default"))
	runner := Must(c.Runners(ctx))[0]
	Equal(t, "limits for each key", []float64{float64(runner.MaxPerKey), runner.RatePerKey}, []float64{2, 500})
	Equal(t, "strict order", runner.StrictOrder, payload.Off)

	Must(c.Add(ctx, client.Spec{ID: "early", Target: "bill", Immediate: true, Attempts: 1, Key: "acme", Tags: []string{"a", "b"}, Zone: "Asia/Tokyo"}))
	worker.await("early try 1 last true [acme] [a,b] Asia/Tokyo")
	Equal(t, "attempts", s.awaitHistory("early", payload.OutcomeDelivered).Attempts, 1)

	Must(c.Add(ctx, client.Spec{ID: "noisy", Target: "bill", Immediate: true, Attempts: 2, Backoff: payload.MaxBackoff}))
	dead := Must(c.Lookup(ctx, payload.Ref{Firing: s.awaitHistory("noisy", payload.OutcomeDead).Firing}))
	if !strings.Contains(dead.LastError, "code 3: …") || !strings.Contains(dead.LastError, "2000 card declined") {
		t.Errorf("the error is %q", dead.LastError)
	}

	Must(c.Add(ctx, client.Spec{ID: "long", Target: "bill", Immediate: true}))
	worker.await("trapped")
	Must(c.Interrupt(ctx, payload.ByID("long")))
	worker.await("got SIGTERM")
}
