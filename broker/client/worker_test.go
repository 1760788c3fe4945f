package client_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/natsched/natsched/broker/brokertest"
	"github.com/natsched/natsched/broker/client"
	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/journal/lock"
	"github.com/natsched/natsched/payload"
)

func doNothing(context.Context, client.Firing) error { return nil }

func quietClient(nc *nats.Conn) *client.Client {
	return Must(client.New(nc, "default", client.WithLogger(slog.New(slog.DiscardHandler))))
}

// gate is a handler that reports each firing and then waits to be let through.
type gate struct {
	entered chan client.Firing
	open    chan struct{}
}

func newGate() gate { return gate{make(chan client.Firing, 100), make(chan struct{})} }

func (g gate) handle(ctx context.Context, f client.Firing) error {
	g.entered <- f
	select {
	case <-g.open:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func TestHandlersErrorDecidesWhatFollows(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	c, ctx := quietClient(b.Conn), t.Context()
	var cured atomic.Bool
	Must(c.Work(ctx, "work", func(ctx context.Context, f client.Firing) error {
		switch {
		case cured.Load(), f.Job == "flaky" && f.Attempt == 2:
			return nil
		case f.Job == "hopeless":
			return fmt.Errorf("charge:\r\n%w", client.Permanent(errors.New("no such card")))
		case f.Job == "panics":
			panic("boom")
		case f.Job == "slow":
			<-ctx.Done()
			return ctx.Err()
		}
		return errors.New(strings.Repeat("long ", 1<<20))
	}, client.WorkerConfig{Timeout: 10 * time.Millisecond}))
	for _, id := range []string{"flaky", "hopeless", "panics", "slow", "wordy"} {
		spec := dueNow(id)
		spec.Attempts = 3
		Must(c.Add(ctx, spec))
	}
	b.Advance(time.Minute)

	dead := map[string]client.Job{}
	for _, job := range collect(c.List(ctx, payload.ListQuery{State: payload.StateDead})) {
		dead[job.ID] = Must(c.Lookup(ctx, payload.Ref{Firing: job.Firing}))
	}
	Equal(t, "dead firings", len(dead), 4)
	for id, want := range map[string]payload.Standing{
		"hopeless": {Failures: 1, LastError: "charge: no such card"},
		"panics":   {Failures: 3, LastError: "panic: boom"},
		"slow":     {Failures: 3, LastError: "deadline exceeded"},
		"wordy":    {Failures: 3, LastError: "long long"},
	} {
		if got := dead[id]; got.Failures != want.Failures || !strings.Contains(got.LastError, want.LastError) {
			t.Errorf("%s died after %d attempts with %q", id, got.Failures, got.LastError)
		}
	}
	cured.Store(true)
	Equal(t, "retried", Must(c.Retry(ctx, payload.Selection{All: true, State: payload.StateDead})), 4)
	b.Advance(0)
	stats := Must(c.Stats(ctx))
	Equal(t, "jobs and dead firings left", stats.Jobs+stats.Dead, 0)
}

func TestWorkerKeepsWhatAnOperatorRegistered(t *testing.T) {
	t.Parallel()
	c, ctx := brokertest.Start(t).Client, t.Context()
	wide := Must(c.Register(ctx, payload.Runner{Target: "orders.>", Ack: payload.Duration(time.Minute), MaxInFlight: 7, Rate: 5}))
	Must(c.Work(ctx, "orders.>", doNothing, client.WorkerConfig{}))
	Must(c.Work(ctx, "orders.mail", doNothing, client.WorkerConfig{Concurrency: 100}))
	Must(c.Work(ctx, "orders.pay", doNothing, client.WorkerConfig{Rate: 9, MaxPerKey: 2, RatePerKey: 3}))
	Must(c.Work(ctx, "orders.refund", doNothing, client.WorkerConfig{Ack: time.Hour}))
	Must(c.Work(ctx, "bulk", doNothing, client.WorkerConfig{Concurrency: 500}))
	want := map[string]payload.Runner{
		"orders.>":      wide,
		"orders.pay":    {Target: "orders.pay", Ack: wide.Ack, StrictOrder: payload.On, Rate: 9, MaxPerKey: 2, RatePerKey: 3},
		"orders.refund": {Target: "orders.refund", Ack: payload.Duration(time.Hour), StrictOrder: payload.On},
		"bulk":          {Target: "bulk", Ack: payload.Duration(payload.DefaultAck), StrictOrder: payload.On},
	}
	for _, cfg := range []client.WorkerConfig{{Concurrency: -1}, {Rate: -1}, {Ack: -1}, {Group: "a b"}, {Group: "a", EveryNode: true}} {
		wantError(t, errOf(c.Work(ctx, "other", doNothing, cfg)), client.ErrInvalid)
	}
	runners := Must(c.Runners(ctx))
	Equal(t, "runners", len(runners), len(want))
	for _, runner := range runners {
		runner.RunnerLoad = client.RunnerLoad{}
		Equal(t, "runner", runner, want[runner.Target])
	}
}

func TestOncePerClusterOrOnEveryNode(t *testing.T) {
	t.Parallel()
	for everyNode, want := range map[bool]int64{false: 20, true: 60} {
		b := brokertest.Start(t)
		var handled atomic.Int64
		var workers []*client.Worker
		for range 3 {
			workers = append(workers, Must(quietClient(b.Connect()).Work(t.Context(), "work", func(context.Context, client.Firing) error {
				handled.Add(1)
				return nil
			}, client.WorkerConfig{EveryNode: everyNode})))
		}
		for range 20 {
			Must(b.Client.Add(t.Context(), dueNow("")))
		}
		b.Advance(0)
		for _, worker := range workers {
			wantError(t, worker.WaitIdle(t.Context()), nil)
		}
		Equal(t, "handled", handled.Load(), want)
	}
}

func TestResendOfARunningFiringDoesNotRunItAgain(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	g := newGate()
	worker := Must(b.Client.Work(t.Context(), "work", g.handle, client.WorkerConfig{EveryNode: true}))
	replies := Must(b.Conn.SubscribeSync("leader.*"))
	for _, leader := range []string{"leader.old", "leader.new"} {
		wantError(t, b.Conn.PublishMsg(&nats.Msg{Subject: "work", Reply: leader, Header: nats.Header{
			payload.HeaderMsgID: {"firing-1"}, payload.HeaderFiredJob: {"a"}, payload.HeaderFiredAck: {"1h"},
		}}), nil)
	}
	receive(t, g.entered)
	b.Advance(0)
	close(g.open)
	wantError(t, worker.WaitIdle(t.Context()), nil)
	Equal(t, "confirmed to", Must(replies.NextMsg(Patience)).Subject, "leader.new")
	Equal(t, "further runs", len(g.entered), 0)
}

func TestDrainWaitsForItsHandlerAndLeavesTheRestToOthers(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	c, ctx, g := b.Client, t.Context(), newGate()
	first := Must(c.Work(ctx, "work", g.handle, client.WorkerConfig{Concurrency: 1}))
	addDue(t, c, 10)
	receive(t, g.entered)
	drained := make(chan error, 1)
	go func() { drained <- first.Drain(ctx) }()

	next := newGate()
	close(next.open)
	Must(c.Work(ctx, "work", next.handle, client.WorkerConfig{}))
	for range 9 {
		Equal(t, "attempt", receive(t, next.entered).Attempt, 1)
	}
	Equal(t, "drained while a handler runs", len(drained), 0)
	close(g.open)
	wantError(t, receive(t, drained), nil)
	wantError(t, first.Drain(ctx), nil)
	b.Advance(0)
	Equal(t, "jobs left", Must(c.Stats(ctx)).Jobs, 0)
	Equal(t, "further runs", len(g.entered)+len(next.entered), 0)
}

func TestHandlersAreCancelledWhenTheyCannotFinish(t *testing.T) {
	t.Parallel()
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for _, interrupt := range []func(*nats.Conn, *client.Worker){
		func(nc *nats.Conn, _ *client.Worker) { nc.Close() },
		func(_ *nats.Conn, w *client.Worker) { wantError(t, w.Drain(ended), context.Canceled) },
	} {
		b := brokertest.Start(t)
		nc, g := b.Connect(), newGate()
		worker := Must(quietClient(nc).Work(t.Context(), "work", g.handle, client.WorkerConfig{Ack: time.Second}))
		Must(b.Client.Add(t.Context(), dueNow("a")))
		receive(t, g.entered)
		interrupt(nc, worker)
		receive(t, worker.Done())
		Equal(t, "jobs left", Must(b.Client.Stats(t.Context())).Jobs, 1)
	}
}

type logLines chan string

func (l logLines) Write(line []byte) (int, error) {
	l <- string(line)
	return len(line), nil
}

func TestFailureOnAStreamsSubjectIsRetried(t *testing.T) {
	t.Parallel()
	b, ctx := brokertest.Start(t), t.Context()
	stream := Must(Must(jetstream.New(b.Conn)).CreateStream(ctx, jetstream.StreamConfig{Name: "WORK", Subjects: []string{"work"}}))
	lines := make(logLines, 10)
	c := Must(client.New(b.Conn, "default", client.WithLogger(slog.New(slog.NewTextHandler(lines, nil)))))
	attempts, stored1 := make(chan int, 10), make(chan struct{})
	Must(c.Work(ctx, "work", func(_ context.Context, f client.Firing) error {
		if attempts <- f.Attempt; f.Attempt > 1 {
			return nil
		}
		<-stored1
		return errors.New("no luck")
	}, client.WorkerConfig{}))
	failed := make(chan client.Event, 1)
	Must(c.Listen(ctx, func(e client.Event) { failed <- e }, payload.EventFailed))
	Must(c.Add(ctx, dueNow("a")))
	Equal(t, "attempt", receive(t, attempts), 1)
	b.Advance(0)
	close(stored1)
	Equal(t, "the error", receive(t, failed).Error, "no luck")
	b.Advance(time.Hour)
	Equal(t, "attempt", receive(t, attempts), 2)
	if line := receive(t, lines); !strings.Contains(line, "a stream captures the subject") {
		t.Errorf("logged %q", line)
	}
	stored := Must(stream.GetLastMsgForSubject(ctx, "work"))
	firing, ok := client.ParseFiring(stored.Subject, stored.Header, stored.Data)
	if !ok || firing.Job != "a" || stored.Sequence != 1 {
		t.Errorf("the stream holds %+v as message %d", firing, stored.Sequence)
	}
}

func TestFiringsWithOneLockKeyNeverRunTogether(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	var orders [2]struct {
		inside atomic.Int32
		token  atomic.Uint64
	}
	for range 2 {
		Must(quietClient(b.Connect()).Work(t.Context(), "work", func(_ context.Context, f client.Firing) error {
			order := &orders[f.Payload[0]]
			if order.inside.Add(1) != 1 || order.token.Swap(f.Token) >= f.Token {
				t.Errorf("order %d: overlap, or token %d did not grow", f.Payload[0], f.Token)
			}
			defer order.inside.Add(-1)
			// A round trip gives another handler the time to overlap this one.
			return errOf(b.Client.Stats(t.Context()))
		}, client.WorkerConfig{LockKey: func(f client.Firing) string { return fmt.Sprint("order ", f.Payload[0]) }}))
	}
	for i := range 20 {
		spec := dueNow("")
		spec.Payload = []byte{byte(i % 2)}
		Must(b.Client.Add(t.Context(), spec))
	}
	b.Advance(time.Minute)
	Equal(t, "jobs left", Must(b.Client.Stats(t.Context())).Jobs, 0)
}

func TestLosingTheLeaseEndsTheHandlerAndRetries(t *testing.T) {
	t.Parallel()
	b, ctx := brokertest.Start(t), t.Context()
	lockConn := b.Connect()
	entered, causes := make(chan struct{}), make(chan error, 1)
	Must(b.Client.Work(ctx, "work", func(ctx context.Context, _ client.Firing) error {
		close(entered)
		<-ctx.Done()
		causes <- context.Cause(ctx)
		return nil
	}, client.WorkerConfig{
		LockKey: func(f client.Firing) string { return f.Job },
		Locker:  Must(lock.Open(ctx, Must(jetstream.New(lockConn)), lock.Config{TTL: 2 * time.Second})),
	}))
	Must(b.Client.Add(ctx, dueNow("a")))
	receive(t, entered)
	lockConn.Close()
	wantError(t, receive(t, causes), lock.ErrLost)
	b.Advance(0)
	Equal(t, "state", Must(b.Client.Get(ctx, "a")).State, payload.StateRetrying)
}

func TestDrainGivesBackAFiringThatWaitsForItsLock(t *testing.T) {
	t.Parallel()
	b, ctx := brokertest.Start(t), t.Context()
	Must(Must(lock.Open(ctx, Must(jetstream.New(b.Conn)), lock.Config{})).Try(ctx, "default", "order"))
	asked := make(chan struct{}, 1)
	worker := Must(b.Client.Work(ctx, "work", doNothing, client.WorkerConfig{LockKey: func(client.Firing) string {
		asked <- struct{}{}
		return "order"
	}}))
	Must(b.Client.Add(ctx, dueNow("a")))
	receive(t, asked)
	wantError(t, worker.Drain(ctx), nil)
	b.Advance(0)
	Equal(t, "failures", Must(b.Client.Get(ctx, "a")).Failures, 0)
}
