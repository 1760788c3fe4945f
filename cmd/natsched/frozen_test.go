//go:build unix

package main

import (
	"context"
	"os"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/natsched/natsched/broker/client"
	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
)

func TestFrozenWorkerCostsNoAttemptAndRunsNothingStale(t *testing.T) {
	t.Parallel()
	s, ctx, ran := serve(t), t.Context(), writeFile(t, "ran", "")
	nc := Must(nats.Connect(s.nats))
	defer nc.Close()
	c := Must(client.New(nc, payload.DefaultTenant))
	awaitWorkers := func(n int) {
		t.Helper()
		Eventually(t, strconv.Itoa(n)+" workers are known", func() bool {
			runners := Must(c.Runners(ctx))
			return len(runners) == 1 && runners[0].Workers == n
		})
	}
	frozen := spawn(t, "work", "--server", s.nats, "pay", "--", "sh", "-c", "echo x >> "+strconv.Quote(ran))
	awaitWorkers(1)
	const healthy, jobs = 1, 200
	for range healthy {
		Must(c.Work(ctx, "pay", func(context.Context, client.Firing) error { return nil }, client.WorkerConfig{}))
	}
	Eventually(t, "all are subscribed", func() bool {
		runner := Must(c.Runners(ctx))[0]
		return runner.Workers == healthy+1 && runner.Free > healthy*client.DefaultConcurrency
	})
	Check(frozen.process.Signal(syscall.SIGSTOP))
	awaitWorkers(healthy)
	for range jobs {
		Must(c.Add(ctx, client.Spec{Target: "pay", Delay: time.Millisecond, Attempts: 1}))
	}
	Eventually(t, "no job is left", func() bool { return Must(c.Stats(ctx)).Jobs == 0 })
	Equal(t, "dead firings", Must(c.Stats(ctx)).Dead, 0)

	Check(frozen.process.Signal(syscall.SIGCONT))
	awaitWorkers(healthy + 1)
	frozen.interrupt()
	frozen.exits(0)
	Equal(t, "what the thawed worker ran", string(Must(os.ReadFile(ran))), "")
}
