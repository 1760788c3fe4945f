package core

import (
	"testing"
	"time"
)

func TestOnlyABacklogThatPoursOutIsABurst(t *testing.T) {
	for perSecond, want := range map[int]bool{0: false, 100: false, 100_000: true} {
		var gauge burstGauge
		now, backlog, isBurst := time.Unix(1000, 0), 2_000_000, false
		gauge.isBurst(0, DefaultLimits.BurstJobs, now)
		if !gauge.isBurst(backlog, DefaultLimits.BurstJobs, now) {
			t.Error("a backlog that has only just come due is no burst")
		}
		for range 10 {
			now, backlog = now.Add(time.Second), backlog-perSecond
			gauge.ended += perSecond
			isBurst = gauge.isBurst(backlog, DefaultLimits.BurstJobs, now)
		}
		if isBurst != want {
			t.Errorf("at %d a second, a burst: %t", perSecond, isBurst)
		}
	}
}
