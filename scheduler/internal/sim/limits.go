package sim

import (
	"time"

	"github.com/natsched/natsched/scheduler/internal/core"
)

// chooseLimits makes a few jobs take as many steps, commits and reads as millions would.
// Some seeds keep the defaults, under which much happens within one step.
func chooseLimits(w *world, focus focus, latency time.Duration) core.Limits {
	if focus == onStream || focus == onWorkers && w.oneIn(3) {
		return core.DefaultLimits
	}
	few := func() int { return pick(w, 1, 2, 3) }
	accept := pick(w, 2, 6)
	// Tiny commits on a slow journal would leave the leader ever further behind the clients.
	tinyCommit := max(256, 100*int(latency/ms))
	return core.Limits{
		Slice: few(), SweepSlice: few(), RefitSlice: few(), QueueTurn: few(), CopyTurn: pick(w, 1, 1<<10, 1<<10),
		CommitBytes: pick(w, tinyCommit, 64<<10), AcceptBacklog: accept, RecordBacklog: 4 * accept,
		WaitingRequests: pick(w, 2, 16), KeysPerLookup: few(), RevisionsPerRead: few(), BodiesPerRead: pick(w, 1, 3, 100), FirstReach: pick(w, 1, 1<<10),
		BurstJobs: pick(w, 4, 1000),
	}
}
