package gateway_test

import (
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/broker/service"
)

// Client, server and scheduler share the process. The client is on loopback TCP,
// and every commit is synced. Give a count of jobs, as in -benchtime 200000x.

const (
	benchPayload  = 256
	benchInFlight = 1024
)

// addMany returns once every add has been acknowledged.
func addMany(u user, jobs int, delay string) {
	window := make(chan struct{}, benchInFlight)
	add := u.message("add", strings.Repeat("x", benchPayload), "Sched-Target:bench", "Sched-Delay:"+delay)
	add.Reply = nats.NewInbox()
	u.handle(add.Reply, func(msg *nats.Msg) {
		if len(msg.Header) > 0 {
			u.t.Errorf("an add was refused: %s", msg.Data)
		}
		<-window
	})
	for range jobs {
		window <- struct{}{}
		Check(u.nc.PublishMsg(add))
	}
	for range benchInFlight {
		window <- struct{}{}
	}
}

func reportRate(b *testing.B) {
	b.StopTimer()
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "jobs/s")
}

func BenchmarkAccept(b *testing.B) {
	s := newSite(b, "")
	s.serve(service.Config{})
	u := s.dial("default")
	u.awaitReserve(s)
	b.ReportAllocs()
	b.ResetTimer()
	addMany(u, b.N, "1h")
	reportRate(b)
	u.ask("stats", "").has("jobs=" + strconv.Itoa(b.N))
}

// BenchmarkFire times jobs that are all due at once, until the last is recorded as done.
func BenchmarkFire(b *testing.B) {
	for _, receiver := range []string{"subscriber", "runner", "stream"} {
		b.Run(receiver, func(b *testing.B) {
			s := newSite(b, "")
			running, u := s.serve(service.Config{Standby: true}), s.dial("default")
			switch receiver {
			case "runner":
				u.ask("register", `{"target":"bench","max_in_flight":`+strconv.Itoa(benchInFlight)+`}`).has()
			case "stream":
				// On disk, this would measure the stream's fsync of each message.
				u.stream(jetstream.StreamConfig{Name: "bench", Subjects: []string{"bench"}, Storage: jetstream.MemoryStorage})
			}
			var received atomic.Int64
			all := make(chan struct{})
			Check(u.handle("bench", func(msg *nats.Msg) {
				if receiver == "runner" {
					Check(msg.Respond(nil))
				}
				if received.Add(1) == int64(b.N) {
					close(all)
				}
			}).SetPendingLimits(-1, -1))
			addMany(u, b.N, "0")
			b.ReportAllocs()
			b.ResetTimer()
			Check(running.Start())
			<-all
			Check(running.WaitIdle(b.Context()))
			reportRate(b)
			u.ask("stats", "").has("jobs=0", "dead=0")
		})
	}
}
