package client

import (
	"testing"
	"time"

	. "github.com/natsched/natsched/broker/expect"
)

func TestPrefetchFollowsTheHandlersTime(t *testing.T) {
	for took, want := range map[time.Duration]int{0: maxPrefetch, 900 * time.Microsecond: 352, 15 * time.Millisecond: 16, 21 * time.Millisecond: 0, time.Hour: 0} {
		p := newPace(16)
		Equal(t, "prefetch at first", p.prefetch(), 0)
		for range 100 {
			p.observe(took)
		}
		Equal(t, "prefetch at "+took.String(), p.prefetch(), want)
		p.stall()
		Equal(t, "prefetch after a stall", p.prefetch(), 0)
	}
}
