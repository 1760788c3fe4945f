package client_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/natsched/natsched/broker/brokertest"
	"github.com/natsched/natsched/broker/client"
	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
)

func TestManagingByTag(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	c, ctx, start, acme := b.Client, t.Context(), b.Now(), payload.ByTag("acme")
	Must(c.Subscribe(ctx, "work", func(client.Firing) {}))
	for id, tag := range map[string]string{"a": "acme", "b": "acme", "other": "zenith"} {
		Must(c.Add(ctx, client.Spec{ID: id, Target: "work", Delay: time.Hour, Tags: []string{tag}, Paused: id == "b"}))
	}
	Equal(t, "listed", len(collect(c.List(ctx, payload.ListQuery{Tag: "acme"}))), 2)
	wantError(t, errOf(c.Remove(ctx, payload.ByTag(""))), client.ErrInvalid)
	wantError(t, errOf(c.Shift(ctx, acme, 0)), client.ErrInvalid)

	_, err := c.Shift(ctx, client.Selection{Tag: "acme", AtMost: new(1)}, time.Hour)
	wantError(t, err, client.ErrConflict)
	if refusal, _ := errors.AsType[*payload.Error](err); refusal.Count != 2 {
		t.Errorf("the conflict counts %d, want 2", refusal.Count)
	}
	seen := Must(c.Get(ctx, "a"))
	Equal(t, "dry run", Must(c.CheckShift(ctx, acme, time.Hour)).Changed, 2)
	Equal(t, "shifted", Must(c.Shift(ctx, acme, -30*time.Minute)).Changed, 2)
	Equal(t, "next", Must(c.Get(ctx, "a")).Next.Sub(start), 30*time.Minute)
	wantError(t, errOf(c.Update(ctx, payload.Update{ID: "a", Revision: seen.Revision, Set: client.Spec{Priority: 1}})), client.ErrConflict)

	b.Restart()
	b.Advance(2 * time.Hour)
	Equal(t, "why a", Must(c.Why(ctx, "a")).Reason, payload.ReasonDone)
	Equal(t, "why b", Must(c.Why(ctx, "b")).Reason, payload.ReasonPaused)
	wantError(t, errOf(c.Why(ctx, "never")), client.ErrNotFound)
	delivered := collect(c.History(ctx, payload.HistoryQuery{Tag: "acme", Outcome: payload.OutcomeDelivered}))
	Equal(t, "history", Each(delivered, func(f payload.Firing) string { return f.ID }), []string{"a"})

	once := client.Spec{ID: "a", Target: "work", Immediate: true, IfExists: payload.IfExistsOnce}
	Equal(t, "added again", Must(c.Add(ctx, once)).Status, payload.StatusDuplicate)
	Equal(t, "removed", Must(c.Remove(ctx, acme)).Removed, 1)
}

func TestPauseCountsFiringsInFlight(t *testing.T) {
	t.Parallel()
	c, ctx := brokertest.Start(t).Client, t.Context()
	started, release := make(chan struct{}), make(chan struct{})
	worker := Must(c.Work(ctx, "work", func(context.Context, client.Firing) error {
		close(started)
		<-release
		return nil
	}, client.WorkerConfig{}))
	Must(c.Batch(ctx, []client.Spec{dueNow("running"), inAnHour("later")}))
	receive(t, started)
	Equal(t, "paused", Must(c.PauseDetailed(ctx, payload.All())), payload.Changed{Changed: 2, InFlight: 1})
	close(release)
	Check(worker.Drain(ctx))
}

func TestJobWithNoTimingIsRefused(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	wantError(t, errOf(b.Client.Add(t.Context(), client.Spec{Target: "work"})), client.ErrInvalid)
}
