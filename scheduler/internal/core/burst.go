package core

import "time"

// burstPace is how soon a burst must have got through another [Limits.BurstJobs] firings.
const burstPace = 2 * time.Second

// burstGauge tells a large backlog that is pouring out from one that waits, as for a rate or a retry.
// Only the first is about to go, and so not worth a checkpoint or a compaction.
type burstGauge struct {
	ended      int // So many firings have, since the last sign of progress.
	progressAt time.Time
}

func (b *burstGauge) isBurst(backlog, burstJobs int, now time.Time) bool {
	if backlog <= burstJobs || b.ended >= burstJobs {
		b.ended, b.progressAt = 0, now
	}
	return backlog > burstJobs && now.Sub(b.progressAt) < burstPace
}
