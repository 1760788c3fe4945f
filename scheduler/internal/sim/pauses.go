package sim

import (
	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/record"
)

// anyEnd is that of a pause or a standby. Half of them have none.
func (c *clients) anyEnd() payload.Time {
	if c.oneIn(2) {
		return payload.Time{}
	}
	return payload.TimeOf(c.wall().Add(c.millis(3 * sec)))
}

// pauseIsUp reports whether a leader may have seen the end of the job's pause.
func (m *model) pauseIsUp(j *job) bool { return j.PausedUntil != 0 && j.PausedUntil <= m.latestWall }

// checkPauseEnd requires that a pause ends only when its time is up, or at a client's request.
func (m *model) checkPauseEnd(j *job, to *record.State, commit uint64) {
	ends := j.Is(record.FlagPaused) && !to.Is(record.FlagPaused|record.FlagDead)
	if ends && !m.pauseIsUp(j) && m.resumesInDoubt[m.term] == 0 {
		failf("pause: commit %d resumes %v, which is paused until %d", commit, j, j.PausedUntil)
	}
}

// awaitPauseEnds requires that every pause whose time is up has ended, wherever its job is kept.
func (w *world) awaitPauseEnds() {
	now := w.wall().UnixMilli()
	w.awaitNone("is paused beyond the end of its pause", func(j *job) bool { return j.PausedUntil != 0 && j.PausedUntil <= now })
}
