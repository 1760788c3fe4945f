package core

import (
	"slices"

	"github.com/natsched/natsched/payload"
)

// recentLateness holds how long after their due times the latest firings were done.
type recentLateness struct {
	samples [1024]int64
	count   int
}

func (r *recentLateness) add(millis int64) {
	r.samples[r.count%len(r.samples)] = max(millis, 0)
	r.count++
}

func (r *recentLateness) percentiles() (p50, p99 payload.Millis) {
	sorted := slices.Sorted(slices.Values(r.samples[:min(r.count, len(r.samples))]))
	if len(sorted) == 0 {
		return 0, 0
	}
	return payload.Millis(sorted[len(sorted)/2]), payload.Millis(sorted[len(sorted)*99/100])
}
