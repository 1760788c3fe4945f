package client_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/natsched/natsched/broker/brokertest"
	"github.com/natsched/natsched/broker/client"
	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
)

// pulls overhears those that reach a connection's account.
type pulls struct{ sub *nats.Subscription }

func overhear(nc *nats.Conn) pulls {
	sub := Must(nc.SubscribeSync(payload.Subject("default", payload.OpPull)))
	Check(nc.Flush())
	return pulls{sub}
}

func (p pulls) next() (pull payload.Pull) {
	Check(json.Unmarshal(Must(p.sub.NextMsg(Patience)).Data, &pull))
	return pull
}

// awaitRunning returns once so many pulls have listed a firing.
func (p pulls) awaitRunning(times int) {
	for times > 0 {
		times -= min(len(p.next().Running), 1)
	}
}

func startWithConfig(t *testing.T, config string) *brokertest.Broker {
	t.Helper()
	file := filepath.Join(t.TempDir(), "nats.conf")
	Check(os.WriteFile(file, []byte(config), 0o600))
	return brokertest.Start(t, brokertest.WithNATSConfig(file))
}

func dial(t *testing.T, b *brokertest.Broker, opts ...nats.Option) *nats.Conn {
	t.Helper()
	nc := Must(nats.Connect(b.URL(), append(opts, nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))...))
	t.Cleanup(nc.Close)
	return nc
}

func wantDoneAtFirstAttempt(t *testing.T, b *brokertest.Broker, firings int) {
	t.Helper()
	b.Advance(time.Hour)
	history := collect(b.Client.History(t.Context(), payload.HistoryQuery{}))
	Equal(t, "finished", len(history), firings)
	for _, firing := range history {
		Equal(t, "attempts", firing.Attempts, 1)
	}
	stats := Must(b.Client.Stats(t.Context()))
	Equal(t, "jobs and dead firings left", stats.Jobs+stats.Dead, 0)
}

func TestPullsFromStartToDrain(t *testing.T) {
	t.Parallel()
	b, ctx, g := brokertest.Start(t), t.Context(), newGate()
	heard := overhear(b.Conn)
	worker := Must(b.Client.Work(ctx, "work", g.handle, client.WorkerConfig{Concurrency: 3}))
	Equal(t, "free places before and after registering", []int{heard.next().Free, heard.next().Free}, []int{0, 3})
	Must(b.Client.Add(ctx, dueNow("a")))
	receive(t, g.entered)
	heard.awaitRunning(1)
	drained := make(chan error, 1)
	go func() { drained <- worker.Drain(ctx) }()
	pull := heard.next()
	for !pull.Leaving {
		pull = heard.next()
	}
	Equal(t, "running and free while draining", []int{len(pull.Running), pull.Free}, []int{1, 0})
	close(g.open)
	wantError(t, receive(t, drained), nil)
	Equal(t, "workers", Must(b.Client.Runners(ctx))[0].Workers, 0)
	wantDoneAtFirstAttempt(t, b, 1)
}

func TestActivityCountsWhatAWorkerHasDone(t *testing.T) {
	t.Parallel()
	b, g := brokertest.Start(t), newGate()
	close(g.open)
	Must(b.Client.Work(t.Context(), "work", g.handle, client.WorkerConfig{}))
	addDue(t, b.Client, 3)
	b.Advance(0)
	work := Must(b.Client.Activity(t.Context())).Targets[0]
	Equal(t, "target", work.Target, "work")
	Equal(t, "delivered", work.Delivered, 3)
}

// twoAccounts has no import back, since an answer crosses with its request.
const twoAccounts = `accounts {
	SCHED { jetstream: on, exports: [{service: "sched.>"}] }
	APP { users: [{user: a, password: a}], imports: [{service: {account: SCHED, subject: "sched.>"}}] }
}`

func TestLongJobInAnotherAccountIsDoneOnce(t *testing.T) {
	t.Parallel()
	b := startWithConfig(t, twoAccounts)
	heard, g := overhear(b.Conn), newGate()
	Must(quietClient(dial(t, b, nats.UserInfo("a", "a"))).Work(t.Context(), "work", g.handle, client.WorkerConfig{Concurrency: 1, Ack: time.Second}))
	addDue(t, b.Client, 3)
	heard.awaitRunning(4) // They span more than the time to confirm.
	close(g.open)
	wantDoneAtFirstAttempt(t, b, 3)
	Equal(t, "runs", len(g.entered), 3)
}

func TestWorkerPullsByTheNameThatJobsUse(t *testing.T) {
	t.Parallel()
	b := startWithConfig(t, `mappings { work: renamed }`)
	g := newGate()
	Must(b.Client.Work(t.Context(), "work", g.handle, client.WorkerConfig{}))
	addDue(t, b.Client, 1)
	close(g.open)
	wantDoneAtFirstAttempt(t, b, 1)
	Equal(t, "runs", len(g.entered), 1)
}

func TestWorkerThatMayNotPullOnlyReplies(t *testing.T) {
	t.Parallel()
	b := startWithConfig(t, `accounts { A { jetstream: on, users: [
		{user: w, password: w, permissions: {publish: ["sched.default.register", "sched.default.runners", "_INBOX.confirm.>"]}}
	] } }`)
	var log Buffer
	c := Must(client.New(dial(t, b, nats.UserInfo("w", "w")), "default", client.WithLogger(slog.New(slog.NewTextHandler(&log, nil)))))
	replies, g := Must(b.Conn.SubscribeSync("_INBOX.confirm.>")), newGate()
	worker := Must(c.Work(t.Context(), "work", g.handle, client.WorkerConfig{Concurrency: 2, Ack: time.Second}))
	addDue(t, b.Client, 5)
	// Five signs of life for one firing span more than its time to confirm.
	for signs, kept := map[string]int{}, 0; kept < 5; {
		subject := Must(replies.NextMsg(Patience)).Subject
		if signs[subject]++; signs[subject] == 5 {
			kept++
		}
	}
	Equal(t, "running", len(worker.Running()), 2)
	close(g.open)
	wantDoneAtFirstAttempt(t, b, 5)
	wantError(t, worker.Drain(t.Context()), nil)
	Equal(t, "warnings", strings.Count(log.String(), "forbid this user to publish to sched.default.pull"), 1)
}

func TestKilledWorkersFiringGoesToAnotherLongBeforeAck(t *testing.T) {
	t.Parallel()
	b, ctx, first, second := brokertest.Start(t, brokertest.WithRealClock()), t.Context(), newGate(), newGate()
	nc := dial(t, b)
	Must(quietClient(nc).Work(ctx, "work", first.handle, client.WorkerConfig{Concurrency: 1, Ack: time.Hour}))
	Must(b.Client.Add(ctx, dueNow("a")))
	lost := receive(t, first.entered)
	nc.Close()
	close(second.open)
	Must(b.Client.Work(ctx, "work", second.handle, client.WorkerConfig{}))
	again := receive(t, second.entered)
	Equal(t, "firing", again.ID, lost.ID)
	Equal(t, "attempt", again.Attempt, 2)
	Eventually(t, "the job is done", func() bool { return Must(b.Client.Stats(ctx)).Jobs == 0 })
}

func TestWorkerThatDiesCostsOneAttemptHoweverShortItsAck(t *testing.T) {
	t.Parallel()
	b, ctx, first, second := brokertest.Start(t, brokertest.WithRealClock()), t.Context(), newGate(), newGate()
	heard, nc := overhear(b.Conn), dial(t, b)
	cfg := client.WorkerConfig{Concurrency: 1, Ack: time.Second}
	Must(quietClient(nc).Work(ctx, "work", first.handle, cfg))
	job := dueNow("a")
	job.Backoff = time.Millisecond
	Must(b.Client.Add(ctx, job))
	lost := receive(t, first.entered)
	close(second.open)
	heard.awaitRunning(1)
	Must(b.Client.Work(ctx, "work", second.handle, cfg))
	nc.Close()
	Equal(t, "attempt", receive(t, second.entered).Attempt, lost.Attempt+1)
}

func TestFailoverDoesNotRepeatARunningFiring(t *testing.T) {
	t.Parallel()
	for name, endsWithNoLeader := range map[string]bool{"ends under the new leader": false, "ends with no leader": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b, ctx, g := brokertest.Start(t), t.Context(), newGate()
			heard := overhear(b.Conn)
			var workers [2]*client.Worker
			for i := range workers {
				workers[i] = Must(quietClient(b.Connect()).Work(ctx, "work", g.handle, client.WorkerConfig{Concurrency: 1}))
			}
			Must(b.Client.Add(ctx, dueNow("a")))
			receive(t, g.entered)
			heard.awaitRunning(1)
			Check(heard.sub.Unsubscribe())
			if b.Stop(); endsWithNoLeader {
				close(g.open)
				Eventually(t, "the handler returns", func() bool { return len(workers[0].Running())+len(workers[1].Running()) == 0 })
			}
			if b.Restart(); !endsWithNoLeader {
				Eventually(t, "both workers are known", func() bool { return Must(b.Client.Runners(ctx))[0].Workers == 2 })
				overhear(b.Conn).awaitRunning(2)
				close(g.open)
			}
			wantDoneAtFirstAttempt(t, b, 1)
			Equal(t, "further runs", len(g.entered), 0)
		})
	}
}

func TestResultsThatOverflowOnePullAllArrive(t *testing.T) {
	t.Parallel()
	const jobs = 100
	b, ctx, g := startWithConfig(t, "max_payload: 65536"), t.Context(), newGate()
	worker := Must(b.Client.Work(ctx, "work", func(ctx context.Context, f client.Firing) error {
		return client.Permanent(errors.Join(g.handle(ctx, f), errors.New(strings.Repeat("<", 1000))))
	}, client.WorkerConfig{Concurrency: jobs}))
	addDue(t, b.Client, jobs)
	for range jobs {
		receive(t, g.entered)
	}
	close(g.open)
	wantError(t, worker.Drain(ctx), nil)
	b.Advance(0)
	Equal(t, "dead", Must(b.Client.Stats(ctx)).Dead, jobs)
}

func TestWorkerOfASchedulerThatDoesNotKnowPullSubscribes(t *testing.T) {
	t.Parallel()
	nc, g := Must(bareServer(t, "").Connect()), newGate()
	play(nc, `{"runners":[]}`, "invalid_request", `{"target":"work"}`)
	var log Buffer
	c := Must(client.New(nc, "default", client.WithLogger(slog.New(slog.NewTextHandler(&log, nil)))))
	worker := Must(c.Work(t.Context(), "work", g.handle, client.WorkerConfig{}))
	close(g.open)
	firing := &nats.Msg{Subject: "work", Header: nats.Header{payload.HeaderMsgID: {"f"}, payload.HeaderFiredJob: {"a"}, payload.HeaderFiredAck: {"30s"}}}
	Equal(t, "the reply's headers", len(Must(nc.RequestMsg(firing, Patience)).Header), 0)
	Equal(t, "job", receive(t, g.entered).Job, "a")
	wantError(t, worker.Drain(t.Context()), nil)
	Equal(t, "warnings", strings.Count(log.String(), "cannot pull"), 1)
}

func TestWorkerWhoseImportLacksPullSubscribes(t *testing.T) {
	t.Parallel()
	b, g := startWithConfig(t, `accounts {
		SCHED { jetstream: on, exports: [{service: "sched.>"}], imports: [{service: {account: APP, subject: work}}] }
		APP { users: [{user: a, password: a}], exports: [{service: work}], imports: [
			{service: {account: SCHED, subject: sched.default.runners}}, {service: {account: SCHED, subject: sched.default.register}}
		] }
	}`), newGate()
	close(g.open)
	Must(quietClient(dial(t, b, nats.UserInfo("a", "a"))).Work(t.Context(), "work", g.handle, client.WorkerConfig{}))
	addDue(t, b.Client, 3)
	wantDoneAtFirstAttempt(t, b, 3)
}

func TestWorkAtTheLimitOfSubscriptionsFails(t *testing.T) {
	t.Parallel()
	const most = 40
	b := startWithConfig(t, fmt.Sprint("max_subscriptions: ", most))
	nc := dial(t, b)
	c := quietClient(nc)
	Must(c.Stats(t.Context()))
	var others []*nats.Subscription
	for i := nc.NumSubscriptions(); i < most; i++ {
		others = append(others, Must(nc.SubscribeSync(fmt.Sprint("other.", i))))
	}
	for _, cfg := range []client.WorkerConfig{{}, {}, {EveryNode: true}} {
		wantError(t, errOf(c.Work(t.Context(), "work", doNothing, cfg)), nats.ErrMaxSubscriptionsExceeded)
	}
	Check(others[0].Unsubscribe())
	Must(c.Work(t.Context(), "work", doNothing, client.WorkerConfig{}))
	addDue(t, b.Client, 1)
	wantDoneAtFirstAttempt(t, b, 1)
}

func TestLargestJobsReachAWorkerWholeAndInOrder(t *testing.T) {
	t.Parallel()
	b, ctx, g := startWithConfig(t, "max_payload: 65536"), t.Context(), newGate()
	spec := client.Spec{
		Target: "work", Immediate: true, Tags: []string{strings.Repeat("t", 128), "b"}, Headers: client.Header{"Note": {"one: two", ""}},
		Payload: bytes.Repeat([]byte("\r\n"), 1<<15),
	}
	for errors.Is(errOf(b.Client.Add(ctx, spec)), client.ErrTooLarge) {
		spec.Payload = spec.Payload[64:]
	}
	Must(b.Client.Add(ctx, spec))
	Must(b.Client.Add(ctx, dueNow("small")))
	close(g.open)
	Must(b.Client.Work(ctx, "work", g.handle, client.WorkerConfig{Concurrency: 1}))
	for range 2 {
		firing := receive(t, g.entered)
		Equal(t, "payload", bytes.Equal(firing.Payload, spec.Payload), true)
		Equal(t, "headers", firing.Header, spec.Headers)
		Equal(t, "tags", len(firing.Tags), 2)
	}
	Equal(t, "last", receive(t, g.entered).Job, "small")
	wantDoneAtFirstAttempt(t, b, 3)
}

func TestEachGroupGetsEachFiringAndAFailureInOneIsRetried(t *testing.T) {
	t.Parallel()
	b, ctx, audit := brokertest.Start(t), t.Context(), newGate()
	billed := make(chan int, 10)
	Must(b.Client.Work(ctx, "work", func(_ context.Context, f client.Firing) error {
		if billed <- f.Attempt; f.Attempt == 1 {
			return errors.New("no luck")
		}
		return nil
	}, client.WorkerConfig{Group: "billing"}))
	Must(b.Client.Work(ctx, "*", audit.handle, client.WorkerConfig{Group: "audit"}))
	Must(b.Client.Add(ctx, dueNow("a")))
	Equal(t, "attempt", receive(t, billed), 1)
	receive(t, audit.entered)
	close(audit.open)
	b.Advance(time.Minute)
	Equal(t, "attempt", receive(t, billed), 2)
	Equal(t, "attempts in history", collect(b.Client.History(ctx, payload.HistoryQuery{}))[0].Attempts, 2)
}

func TestSubscribersGetCopiesThatSettleNothing(t *testing.T) {
	t.Parallel()
	b, ctx := brokertest.Start(t), t.Context()
	Must(b.Client.Work(ctx, "work", func(_ context.Context, f client.Firing) error {
		if f.Job == "fails" {
			return client.Permanent(errors.New("no luck"))
		}
		return nil
	}, client.WorkerConfig{}))
	Must(b.Client.Add(ctx, dueNow("unseen")))
	b.Advance(0)

	observed, everyNode := make(chan client.Firing, 10), newGate()
	close(everyNode.open)
	Must(b.Client.Subscribe(ctx, "work", func(f client.Firing) { observed <- f }))
	Must(b.Client.Work(ctx, "work", everyNode.handle, client.WorkerConfig{EveryNode: true}))
	plain := make(chan *nats.Msg, 10)
	Must(b.Conn.Subscribe("work", func(msg *nats.Msg) {
		_ = msg.Respond(nil) // Most copies take no reply.
		plain <- msg
	}))
	Must(b.Client.Batch(ctx, []client.Spec{dueNow("fails"), dueNow("works")}))
	b.Advance(0)
	for _, job := range []string{"fails", "works"} {
		Equal(t, "observed", receive(t, observed).Job, job)
		receive(t, everyNode.entered)
		msg := receive(t, plain)
		Equal(t, "the copy's job", msg.Header.Get(payload.HeaderFiredCopy), job)
		_, isFiring := client.ParseFiring(msg.Subject, msg.Header, msg.Data)
		Equal(t, "a worker that only replies would run it", isFiring, false)
	}
	Equal(t, "dead", Must(b.Client.Stats(ctx)).Dead, 1)
}

func TestDrainsDeadlineHandsAFiringOnWithNoAttemptUsed(t *testing.T) {
	t.Parallel()
	b, ctx, first, second := brokertest.Start(t), t.Context(), newGate(), newGate()
	worker := Must(b.Client.Work(ctx, "work", first.handle, client.WorkerConfig{}))
	Must(b.Client.Add(ctx, client.Spec{ID: "a", Target: "work", Immediate: true, Attempts: 1}))
	receive(t, first.entered)
	close(second.open)
	Must(b.Client.Work(ctx, "work", second.handle, client.WorkerConfig{}))
	ended, cancel := context.WithCancel(ctx)
	cancel()
	wantError(t, worker.Drain(ended), context.Canceled)
	Equal(t, "attempt", receive(t, second.entered).Attempt, 1)
	wantDoneAtFirstAttempt(t, b, 1)
}

func TestTimeoutFailsAHandlerThatIgnoresItAndKeepsItsPlace(t *testing.T) {
	t.Parallel()
	b, ctx, g := brokertest.Start(t), t.Context(), newGate()
	Must(b.Client.Work(ctx, "work", func(_ context.Context, f client.Firing) error {
		return g.handle(ctx, f)
	}, client.WorkerConfig{Concurrency: 1, Timeout: time.Millisecond}))
	Must(b.Client.Batch(ctx, []client.Spec{dueNow("stuck"), dueNow("next")}))
	Eventually(t, "the attempt fails", func() bool { return Must(b.Client.Get(ctx, "stuck")).Failures == 1 })
	runner := Must(b.Client.Runners(ctx))[0]
	Equal(t, "free, in flight and backlog", []int{runner.Free, runner.InFlight, runner.Backlog}, []int{0, 0, 1})
	close(g.open)
	Equal(t, "jobs", []string{receive(t, g.entered).Job, receive(t, g.entered).Job}, []string{"stuck", "next"})
}

func TestThrottleRestsTheRunnerAndKeepsTheOrder(t *testing.T) {
	t.Parallel()
	b, ctx := brokertest.Start(t), t.Context()
	var runs []string
	Must(b.Client.Work(ctx, "work", func(_ context.Context, f client.Firing) error {
		if runs = append(runs, f.Job); len(runs) == 1 {
			return client.Throttle(time.Hour)
		}
		return nil
	}, client.WorkerConfig{Concurrency: 1}))
	Must(b.Client.Batch(ctx, []client.Spec{dueNow("a"), dueNow("b")}))
	b.Advance(50 * time.Minute)
	Equal(t, "jobs left during the rest", Must(b.Client.Stats(ctx)).Jobs, 2)
	wantDoneAtFirstAttempt(t, b, 2)
	Equal(t, "runs", runs, []string{"a", "a", "b"})
}

func TestKeyWaitsForItsRetryWhileTheClockIsAdvanced(t *testing.T) {
	t.Parallel()
	for strict, want := range map[payload.Switch][]string{0: {"booked", "booked", "moved"}, payload.Off: {"booked", "moved", "booked"}} {
		b, ctx := brokertest.Start(t), t.Context()
		var runs []string
		Must(b.Client.Work(ctx, "work", func(_ context.Context, f client.Firing) error {
			if runs = append(runs, f.Job); len(runs) == 1 {
				return errors.New("no luck")
			}
			return nil
		}, client.WorkerConfig{StrictOrder: strict, Concurrency: 1}))
		Must(b.Client.Batch(ctx, []client.Spec{
			{ID: "booked", Target: "work", Immediate: true, Key: "k", Backoff: time.Hour}, {ID: "moved", Target: "work", Immediate: true, Key: "k"},
		}))
		b.Advance(2 * time.Hour)
		Equal(t, "runs", runs, want)
	}
}

func TestFiringThatOneGroupGivesBackIsNotRepeatedInAnother(t *testing.T) {
	t.Parallel()
	b, ctx, billing, leaving, staying := brokertest.Start(t), t.Context(), newGate(), newGate(), newGate()
	close(billing.open)
	close(staying.open)
	Must(b.Client.Work(ctx, "work", billing.handle, client.WorkerConfig{Group: "billing"}))
	worker := Must(b.Client.Work(ctx, "work", leaving.handle, client.WorkerConfig{Group: "audit"}))
	Must(b.Client.Add(ctx, dueNow("a")))
	receive(t, leaving.entered)
	Must(b.Client.Work(ctx, "work", staying.handle, client.WorkerConfig{Group: "audit"}))
	ended, cancel := context.WithCancel(ctx)
	cancel()
	wantError(t, worker.Drain(ended), context.Canceled)
	wantDoneAtFirstAttempt(t, b, 1)
	Equal(t, "runs in billing and audit", []int{len(billing.entered), len(staying.entered)}, []int{1, 1})
}

func TestWorkerThatHasSignedOffPullsNoMore(t *testing.T) {
	t.Parallel()
	b, ctx, g := brokertest.Start(t), t.Context(), newGate()
	worker := Must(b.Client.Work(ctx, "work", func(_ context.Context, f client.Firing) error {
		return g.handle(ctx, f)
	}, client.WorkerConfig{Timeout: time.Millisecond}))
	Must(b.Client.Add(ctx, dueNow("stuck")))
	Eventually(t, "the attempt fails", func() bool { return Must(b.Client.Get(ctx, "stuck")).Failures == 1 })
	heard := overhear(b.Conn)
	ended, cancel := context.WithCancel(ctx)
	cancel()
	wantError(t, worker.Drain(ended), context.Canceled)
	close(g.open)
	receive(t, worker.Done())
	if pulls, _, _ := heard.sub.Pending(); pulls > 10 {
		t.Errorf("it sent %d pulls while it drained", pulls)
	}
}

func TestFiringsHeldForWorkersGoToAStreamThatComesLater(t *testing.T) {
	t.Parallel()
	b, ctx := brokertest.Start(t), t.Context()
	Check(Must(b.Client.Work(ctx, "work", doNothing, client.WorkerConfig{})).Drain(ctx))
	addDue(t, b.Client, 2)
	b.Advance(0)
	stream := Must(Must(jetstream.New(b.Conn)).CreateStream(ctx, jetstream.StreamConfig{Name: "WORK", Subjects: []string{"work"}}))
	Eventually(t, "both are stored", func() bool { return Must(stream.Info(ctx)).State.Msgs == 2 })
}
