package client_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/natsched/natsched/broker/brokertest"
	"github.com/natsched/natsched/broker/client"
	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
)

func addDue(t *testing.T, c *client.Client, jobs int) {
	t.Helper()
	Must(c.Batch(t.Context(), slices.Repeat([]client.Spec{dueNow("")}, jobs)))
}

func TestBacklogStaysWithinReachOfTheOperator(t *testing.T) {
	t.Parallel()
	for name, stop := range map[string]func(context.Context, *client.Client) error{
		"remove":  func(ctx context.Context, c *client.Client) error { return errOf(c.Remove(ctx, payload.All())) },
		"pause":   func(ctx context.Context, c *client.Client) error { return errOf(c.Pause(ctx, payload.All())) },
		"standby": func(ctx context.Context, c *client.Client) error { return errOf(c.Standby(ctx)) },
		"hold":    func(ctx context.Context, c *client.Client) error { return errOf(c.StandbyTarget(ctx, "work")) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b, ctx, g := brokertest.Start(t), t.Context(), newGate()
			worker := Must(b.Client.Work(ctx, "work", g.handle, client.WorkerConfig{Concurrency: 1}))
			addDue(t, b.Client, 60)
			for range 4 {
				receive(t, g.entered)
				g.open <- struct{}{}
			}
			receive(t, g.entered)
			Check(stop(ctx, b.Client))
			close(g.open)
			Check(worker.WaitIdle(ctx))
			b.Advance(time.Minute)
			Equal(t, "started afterwards", len(g.entered), 0)
		})
	}
}

func TestNewWorkerSharesABacklog(t *testing.T) {
	t.Parallel()
	b, ctx, first, second := brokertest.Start(t), t.Context(), newGate(), newGate()
	Must(b.Client.Work(ctx, "work", first.handle, client.WorkerConfig{Concurrency: 1}))
	addDue(t, b.Client, 10)
	receive(t, first.entered)
	Must(quietClient(b.Connect()).Work(ctx, "work", second.handle, client.WorkerConfig{Concurrency: 8}))
	for range 8 {
		Equal(t, "attempt", receive(t, second.entered).Attempt, 1)
	}
	runner := Must(b.Client.Runners(ctx))[0]
	Equal(t, "workers, free places, in flight and backlog", []int{runner.Workers, runner.Free, runner.InFlight, runner.Backlog}, []int{2, 0, 9, 1})
	close(first.open)
	close(second.open)
	b.Advance(0)
	Equal(t, "further runs", len(first.entered)+len(second.entered), 1)
}

func TestFastWorkerKeepsTheOrderAndGivesBackItsQueueWhenItStalls(t *testing.T) {
	t.Parallel()
	b, ctx, g := brokertest.Start(t), t.Context(), newGate()
	const jobs, stallsAt = 300, 200
	var specs []client.Spec
	var want, got []string
	for i := range jobs {
		specs, want = append(specs, dueNow(fmt.Sprint(i))), append(want, fmt.Sprint(i))
	}
	worker := Must(b.Client.Work(ctx, "work", func(ctx context.Context, f client.Firing) error {
		if got = append(got, f.Job); len(got) == stallsAt {
			return g.handle(ctx, f)
		}
		return nil
	}, client.WorkerConfig{Concurrency: 1}))
	Must(b.Client.Batch(ctx, specs))
	receive(t, g.entered)
	Eventually(t, "only the running firing is in flight", func() bool { return Must(b.Client.Stats(ctx)).InFlight == 1 })
	close(g.open)
	b.Advance(0)
	Check(worker.Drain(ctx))
	Equal(t, "order", got, want)
}

func TestFiringsAreHeldForAnAbsentWorkerWhoeverElseSubscribes(t *testing.T) {
	t.Parallel()
	b, ctx, g := brokertest.Start(t), t.Context(), newGate()
	observed := make(chan client.Firing, 10)
	Must(b.Client.Subscribe(ctx, "work", func(f client.Firing) { observed <- f }))
	Check(Must(b.Client.Work(ctx, "work", doNothing, client.WorkerConfig{})).Drain(ctx))
	Must(b.Client.Add(ctx, dueNow("a")))
	b.Restart()
	b.Advance(time.Hour)
	Equal(t, "state", Must(b.Client.Get(ctx, "a")).State, payload.StateHeld)
	Equal(t, "observed", len(observed), 0)

	close(g.open)
	worker := Must(b.Client.Work(ctx, "work", g.handle, client.WorkerConfig{}))
	wantDoneAtFirstAttempt(t, b, 1)
	Equal(t, "copy", receive(t, observed).Job, "a")

	Check(worker.Drain(ctx))
	Must(b.Client.Add(ctx, dueNow("b")))
	Must(b.Client.Unregister(ctx, "work"))
	Equal(t, "sent once the runner is gone", receive(t, observed).Job, "b")
}

func TestKeysGoInOrderAndOneAtATimeOverTwoWorkers(t *testing.T) {
	t.Parallel()
	b, ctx := brokertest.Start(t), t.Context()
	const keys, each = 4, 25
	var inside [keys]atomic.Int32
	var mu sync.Mutex
	got, want := map[string][]byte{}, map[string][]byte{}
	for range 2 {
		Must(quietClient(b.Connect()).Work(ctx, "work", func(ctx context.Context, f client.Firing) error {
			count := &inside[f.Payload[0]%keys]
			Equal(t, "running for "+f.Key, count.Add(1), 1)
			defer count.Add(-1)
			mu.Lock()
			got[f.Key] = append(got[f.Key], f.Payload[0])
			mu.Unlock()
			// A round trip gives another handler the time to overlap this one.
			return errOf(b.Client.Stats(ctx))
		}, client.WorkerConfig{Concurrency: 2}))
	}
	var specs []client.Spec
	for i := range byte(keys * each) {
		key := fmt.Sprint("customer-", i%keys)
		specs, want[key] = append(specs, client.Spec{Target: "work", Immediate: true, Key: key, Payload: []byte{i}}), append(want[key], i)
	}
	Must(b.Client.Batch(ctx, specs))
	b.Advance(0)
	mu.Lock()
	defer mu.Unlock()
	Equal(t, "order", got, want)
}

func TestInterruptEndsTheHandlersContext(t *testing.T) {
	t.Parallel()
	b, ctx := brokertest.Start(t), t.Context()
	g, causes := newGate(), make(chan error, 2)
	worker := Must(b.Client.Work(ctx, "work", func(ctx context.Context, f client.Firing) error {
		err := g.handle(ctx, f)
		causes <- err
		return err
	}, client.WorkerConfig{}))
	for _, id := range []string{"interrupted", "removed"} {
		Must(b.Client.Add(ctx, dueNow(id)))
		receive(t, g.entered)
	}
	Must(b.Client.Remove(ctx, payload.ByID("removed")))
	Equal(t, "removal", Must(b.Client.Interrupt(ctx, payload.ByID("interrupted"))), client.Removed{Removed: 1, InFlight: 1})
	wantError(t, receive(t, causes), client.ErrInterrupted)
	Eventually(t, "one handler is left", func() bool { return len(worker.Running()) == 1 })
	close(g.open)
	wantError(t, receive(t, causes), nil)
	b.Advance(time.Hour)
	Equal(t, "further runs", len(g.entered), 0)
}
