package scheduler

import (
	"github.com/natsched/natsched/scheduler/internal/core"
)

// Sender delivers firings. The loop calls its methods, so they must not wait.
type Sender interface {
	// Send takes firings, in order for each target, and keeps the slice. It
	// reports each one's end exactly once, from any goroutine, through report.
	Send(firings []*Firing, report func([]Outcome))
	// Captured says whether a stream is known to capture a subject.
	Captured(subject string) bool
}

type (
	// Firing is one attempt to deliver a job.
	Firing = core.Firing
	// Outcome reports on a firing, or on a reply that came after its end.
	Outcome = core.Outcome
	// Verdict is how an attempt ended.
	Verdict = core.Verdict
	// Delivery describes a firing that is under way.
	Delivery = core.Delivery
)

// These are the verdicts, which [core.Verdict] explains.
const (
	Delivered    = core.Delivered
	NoSubscriber = core.NoSubscriber
	Unsent       = core.Unsent
	Failed       = core.Failed
	Dead         = core.Dead
	Taken        = core.Taken
	Dropped      = core.Dropped
)
