package scheduler

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
)

// countingSender delivers everything at once.
type countingSender struct{ sent atomic.Int64 }

func (*countingSender) RouteOf(string) Route  { return Route{} }
func (*countingSender) Captures(string) bool  { return false }
func (*countingSender) HasStream(string) bool { return false }

func (s *countingSender) Send(out Outgoing, report func(Report)) {
	s.sent.Add(int64(len(out.Publish)))
	report(Flushed{Count: len(out.Publish)})
}

// BenchmarkCronTick is one tick of 100,000 jobs: each is sent, recorded and
// given its next tick. The journal is in memory.
func BenchmarkCronTick(b *testing.B) {
	const jobs = 100_000
	var minutes atomic.Int64
	s := Must(New(Config{Journal: new(memJournal), KeepFired: time.Minute, Now: func() time.Time {
		return epoch.Add(time.Duration(minutes.Load()) * time.Minute)
	}}))
	ctx, cancel := context.WithCancel(b.Context())
	sender, ready, ended := new(countingSender), make(chan struct{}), make(chan error)
	go func() { ended <- s.Lead(ctx, Term{Sender: sender, Ready: func() { close(ready) }}) }()
	<-ready
	specs := make([]payload.Spec, 1000)
	for range jobs / len(specs) {
		for i := range specs {
			specs[i] = payload.Spec{Target: "work", Cron: "* * * * *", Zone: "Europe/Berlin", Payload: make([]byte, 256)}
		}
		Must(s.Batch(ctx, specs, "").Wait(ctx))
	}
	for b.Loop() {
		minutes.Add(1)
		if err := s.WaitIdle(ctx); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(float64(sender.sent.Load())/b.Elapsed().Seconds(), "firings/s")
	cancel()
	if err := <-ended; err != nil || sender.sent.Load() != jobs*minutes.Load() {
		b.Fatalf("%d ticks sent %d firings; the term ended with %v", minutes.Load(), sender.sent.Load(), err)
	}
}
