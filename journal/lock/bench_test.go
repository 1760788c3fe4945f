package lock

import (
	"math/rand/v2"
	"testing"
	"time"
)

// BenchmarkHandover reports how long a waiting follower takes to get a 3 s lease.
func BenchmarkHandover(b *testing.B) {
	for name, end := range map[string]func(*Lease){
		"release": func(l *Lease) { _ = l.Release(b.Context()) },
		"crash":   crash,
	} {
		b.Run(name, func(b *testing.B) {
			l := open(b, startServer(b), "", 3*time.Second)
			lease := hold(b, l)
			var total, worst time.Duration
			for b.Loop() {
				old, ended := lease, make(chan time.Time, 1)
				time.AfterFunc(time.Second/2+rand.N(time.Second*3/4), func() { ended <- time.Now(); end(old) })
				lease = hold(b, l)
				gap := time.Since(<-ended)
				total, worst = total+gap, max(worst, gap)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(total.Milliseconds())/float64(b.N), "mean-ms")
			b.ReportMetric(float64(worst.Milliseconds()), "worst-ms")
		})
	}
}

func BenchmarkHeld(b *testing.B) {
	lease := hold(b, open(b, startServer(b), "", longTTL))
	for b.Loop() {
		if !lease.Held() {
			b.Fatal("the lease was lost")
		}
	}
}
