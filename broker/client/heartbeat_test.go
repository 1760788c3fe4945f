package client_test

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/natsched/natsched/broker/brokertest"
	"github.com/natsched/natsched/broker/client"
	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
)

// heartbeats overhears those that reach a connection's account.
type heartbeats struct{ sub *nats.Subscription }

func overhear(nc *nats.Conn) heartbeats {
	sub := Must(nc.SubscribeSync(payload.Subject("default", payload.OpHeartbeat)))
	Check(nc.Flush())
	return heartbeats{sub}
}

func (h heartbeats) next() (heartbeat payload.Heartbeat) {
	Check(json.Unmarshal(Must(h.sub.NextMsg(Patience)).Data, &heartbeat))
	return heartbeat
}

// awaitHolds returns once so many heartbeats have listed a firing.
func (h heartbeats) awaitHolds(times int) {
	for times > 0 {
		times -= min(len(h.next().Holds), 1)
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

func TestHeartbeatsFromStartToDrain(t *testing.T) {
	t.Parallel()
	b, ctx, g := brokertest.Start(t), t.Context(), newGate()
	beats := overhear(b.Conn)
	worker := Must(b.Client.Work(ctx, "work", g.handle, client.WorkerConfig{Concurrency: 3}))
	Equal(t, "places before and after subscribing", []int{beats.next().Places, beats.next().Places}, []int{0, 3})
	Must(b.Client.Add(ctx, dueNow("a")))
	firing := receive(t, g.entered)
	beats.awaitHolds(1)
	drained := make(chan error, 1)
	go func() { drained <- worker.Drain(ctx) }()
	beat := beats.next()
	for beat.Places > 0 {
		beat = beats.next()
	}
	Equal(t, "held while draining", beat.Holds, []string{firing.ID})
	close(g.open)
	for !beat.Leaving {
		beat = beats.next()
	}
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

func TestLongJobInAnotherAccountIsDoneOnce(t *testing.T) {
	t.Parallel()
	b := startWithConfig(t, `accounts {
		SCHED { jetstream: on, exports: [{service: "sched.>"}], imports: [{service: {account: APP, subject: work}}] }
		APP { users: [{user: a, password: a}], exports: [{service: work}], imports: [{service: {account: SCHED, subject: "sched.>"}}] }
	}`)
	beats, g := overhear(b.Conn), newGate()
	Must(quietClient(dial(t, b, nats.UserInfo("a", "a"))).Work(t.Context(), "work", g.handle, client.WorkerConfig{Concurrency: 1, Ack: time.Second}))
	addDue(t, b.Client, 3)
	beats.awaitHolds(6) // They span more than the time to confirm.
	close(g.open)
	wantDoneAtFirstAttempt(t, b, 3)
	Equal(t, "runs", len(g.entered), 3)
}

func TestLongJobBehindAMappingIsDoneOnce(t *testing.T) {
	t.Parallel()
	b := startWithConfig(t, `mappings { work: renamed }`)
	beats, g := overhear(b.Conn), newGate()
	Must(b.Client.Register(t.Context(), payload.Runner{Target: "work", Ack: payload.Duration(time.Second)}))
	Must(b.Client.Work(t.Context(), "renamed", g.handle, client.WorkerConfig{Concurrency: 1}))
	addDue(t, b.Client, 1)
	beats.awaitHolds(6) // They span more than the time to confirm.
	close(g.open)
	wantDoneAtFirstAttempt(t, b, 1)
	Equal(t, "runs", len(g.entered), 1)
}

func TestWorkerThatMayNotSendHeartbeatsOnlyReplies(t *testing.T) {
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
	Equal(t, "warnings", strings.Count(log.String(), "forbid this user to publish to sched.default.heartbeat"), 1)
}

// freezer makes connections that stay open, and send nothing while it is locked.
type freezer struct{ sync.RWMutex }

type freezableConn struct {
	net.Conn
	*freezer
}

func (f *freezer) Dial(network, address string) (net.Conn, error) {
	conn, err := net.Dial(network, address)
	return freezableConn{conn, f}, err
}

func (c freezableConn) Write(data []byte) (int, error) {
	c.RLock()
	defer c.RUnlock()
	return c.Conn.Write(data)
}

func TestLostWorkersFiringGoesToAnotherLongBeforeAck(t *testing.T) {
	t.Parallel()
	for _, how := range []string{"killed", "frozen"} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			b, ctx, first, second := brokertest.Start(t, brokertest.WithRealClock()), t.Context(), newGate(), newGate()
			var f freezer
			beats, nc := overhear(b.Conn), dial(t, b, nats.SetCustomDialer(&f))
			Must(quietClient(nc).Work(ctx, "work", first.handle, client.WorkerConfig{Concurrency: 1, Ack: time.Hour}))
			Must(b.Client.Add(ctx, dueNow("a")))
			lost := receive(t, first.entered)
			beats.awaitHolds(1)
			if how == "killed" {
				nc.Close()
			} else {
				Check(nc.Flush())
				f.Lock()
				defer f.Unlock()
			}
			close(second.open)
			Must(b.Client.Work(ctx, "work", second.handle, client.WorkerConfig{}))
			Equal(t, "firing", receive(t, second.entered).ID, lost.ID)
			Eventually(t, "the job is done", func() bool { return Must(b.Client.Stats(ctx)).Jobs == 0 })
		})
	}
}

func TestWorkerThatDiesCostsOneAttemptHoweverShortItsAck(t *testing.T) {
	t.Parallel()
	b, ctx, first, second := brokertest.Start(t, brokertest.WithRealClock()), t.Context(), newGate(), newGate()
	beats, nc := overhear(b.Conn), dial(t, b)
	cfg := client.WorkerConfig{Concurrency: 1, Ack: time.Second}
	Must(quietClient(nc).Work(ctx, "work", first.handle, cfg))
	job := dueNow("a")
	job.Backoff = time.Millisecond
	Must(b.Client.Add(ctx, job))
	lost := receive(t, first.entered)
	close(second.open)
	beats.awaitHolds(1)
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
			beats := overhear(b.Conn)
			var workers [2]*client.Worker
			for i := range workers {
				workers[i] = Must(quietClient(b.Connect()).Work(ctx, "work", g.handle, client.WorkerConfig{Concurrency: 1}))
			}
			Must(b.Client.Add(ctx, dueNow("a")))
			receive(t, g.entered)
			beats.awaitHolds(1)
			Check(beats.sub.Unsubscribe())
			if b.Stop(); endsWithNoLeader {
				close(g.open)
				Eventually(t, "the handler returns", func() bool { return len(workers[0].Running())+len(workers[1].Running()) == 0 })
			}
			if b.Restart(); !endsWithNoLeader {
				Eventually(t, "both workers are known", func() bool { return Must(b.Client.Runners(ctx))[0].Workers == 2 })
				overhear(b.Conn).awaitHolds(2)
				close(g.open)
			}
			wantDoneAtFirstAttempt(t, b, 1)
			Equal(t, "further runs", len(g.entered), 0)
		})
	}
}

func TestResultsThatOverflowOneHeartbeatAllArrive(t *testing.T) {
	t.Parallel()
	const jobs = 100
	b, ctx, g := startWithConfig(t, "max_payload: 65536"), t.Context(), newGate()
	beats := overhear(b.Conn)
	worker := Must(b.Client.Work(ctx, "work", func(ctx context.Context, f client.Firing) error {
		return client.Permanent(errors.Join(g.handle(ctx, f), errors.New(strings.Repeat("<", 1000))))
	}, client.WorkerConfig{Concurrency: jobs}))
	addDue(t, b.Client, jobs)
	for beat := beats.next(); len(beat.Holds) < jobs; {
		beat = beats.next()
	}
	close(g.open)
	wantError(t, worker.Drain(ctx), nil)
	b.Advance(0)
	Equal(t, "dead", Must(b.Client.Stats(ctx)).Dead, jobs)
}
