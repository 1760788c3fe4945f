package scheduler

import (
	"github.com/natsched/natsched/scheduler/internal/core"
	"github.com/natsched/natsched/scheduler/internal/dispatch"
)

// Sender delivers firings. The loop calls its methods, so they must not wait.
type Sender interface {
	// Send takes firings, in order for each target, and keeps the slice. It
	// reports each one's end exactly once, from any goroutine, through report.
	Send(firings []*Firing, report func([]Outcome))
	// Interrupt tells the receivers of some firings that are under way to stop.
	Interrupt(firings []*Firing)
	core.Receivers
}

type (
	// Firing is one attempt to deliver a job.
	Firing = core.Firing
	// Outcome reports on a firing, or on a reply that came after its end.
	Outcome = core.Outcome
	// Verdict is how an attempt ended.
	Verdict = core.Verdict
	// Pool is the live workers of one subject. Call [Scheduler.Wake] when they change.
	Pool = dispatch.Pool
	// Inherited is a firing that a worker got from an earlier leader. Call [Scheduler.Wake] when there are more.
	Inherited = core.Inherited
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
	Snoozed      = core.Snoozed
	Dropped      = core.Dropped
)
