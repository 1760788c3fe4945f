package core

import (
	"errors"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/draft"
	"github.com/natsched/natsched/scheduler/internal/index"
	"github.com/natsched/natsched/scheduler/internal/record"
)

// Request is something that a client asks. It has been validated. The core fills in
// its reply, and hands it back in the commit that must be written before it is
// answered. Even a read or a refusal waits so, for the commits that it was based on.
type Request interface {
	Input
	Header() *Call
}

// Call is the part that all requests share.
type Call struct {
	Err error
	// Done is the caller's way to answer. The core only carries it.
	Done func()
	// After is the last submission that was acknowledged before the request came. It is zero if none can be waiting.
	After record.IntakePosition

	scan     *scan
	lookedUp bool
}

// Header makes whatever embeds a Call a [Request].
func (c *Call) Header() *Call { return c }
func (*Call) input()          {}

// errAwaitsDisk is a view's way to say that it is to be served again.
var errAwaitsDisk = errors.New("the disk is being read")

// serve says where each request goes, and reports whether it has been taken. Those that return early are answered in a later step.
func (c *Core) serve(request Request) bool {
	var err error
	switch r := request.(type) {
	case *AddEach:
		c.adder.addEach(r)
	case *AddTogether:
		err = c.adder.addTogether(r)
	case *Resend:
		c.adder.resend(r)
	case *Take:
		c.intake.takeAll(r)
	case *RestartIntake:
		c.intake.restart(r.Stream)
	case *Update:
		err = c.updater.update(r)
	case *Run:
		r.Reply, err = c.updater.run(r.ID, c.agenda.firing())
	case *Remove:
		c.selector.remove(r)
		return true
	case *Restate:
		c.selector.restate(r)
		return true
	case *Shift:
		c.selector.shift(r)
		return true
	case *Explain:
		c.viewer.explain(r, c.agenda)
	case *SetStandby:
		err = c.pauses.setStandby(r)
		r.Reply = c.viewer.stats()
	case *Register:
		r.Reply, err = c.runners.register(&r.Registration)
	case *Unregister:
		r.Reply, err = c.runners.unregister(r.Target)
	case *Runners:
		r.Reply = c.runners.list()
		c.machine.ExpectListeners() // A client asks this as it subscribes.
	case *SetCalendar:
		r.Reply, err = c.calendars.set(r.Calendar)
	case *RemoveCalendar:
		r.Reply, err = c.calendars.remove(r.Name)
	case *Calendars:
		c.calendars.list(r)
	case *FiniteJobs:
		r.Reply = c.runners.jobs.Settings.Finite
	case *RememberFiniteJobs:
		err = c.runners.rememberFiniteJobs(r.Jobs)
	case *Stats:
		r.Reply, err = c.viewer.stats(), c.viewer.awaitNextDue()
	case *Position:
		err = c.viewer.position(r, c.agenda)
		r.NextWake = min(r.NextWake, c.pauses.nextEnd())
	case *Find:
		err = c.viewer.find(r)
	case *List:
		err = c.viewer.list(r)
	case *Export:
		if r.End == 0 {
			c.log.seal() // Any later record must lie past the end.
		}
		c.viewer.export(r)
		c.compactor.holdFor(r)
	case *DueNext:
		err = c.viewer.dueNext(r)
	case *Timeline:
		err = c.viewer.timeline(r)
	case *Survey:
		err = c.viewer.survey(r)
	case *Activity:
		r.Reply = c.attempts.activity.report(c.now)
	case *Deliveries:
		r.Reply = c.flights.describe()
	case *WaitIdle:
		c.flights.lanes.EndRests()
		c.machine.ExpectListeners()
		c.idleWaiters = append(c.idleWaiters, r)
		return true
	case *Audit:
		err = c.viewer.audit(r, c.agenda)
	}
	if errors.Is(err, errAwaitsDisk) {
		return false
	}
	c.log.answer(request, err)
	return true
}

// Result is what became of one draft.
type Result struct {
	payload.Added
	Err error

	due int64
}

// AddEach adds jobs, each on its own.
type AddEach struct {
	Call
	Drafts []draft.Draft
	Reply  []Result
}

// AddTogether adds all of the jobs, or none.
type AddTogether struct {
	Call
	Drafts []draft.Draft
	DryRun bool // It only says what would happen, if there were room.
	Reply  []Result
}

// Resend adds firings from history, until one is refused.
type Resend struct {
	Call
	Drafts  []draft.Draft
	Added   int
	Refusal error
}

// Take makes a job or a dead record of each submission. It stops at the first
// that there is no room for, and has a result for each before that.
type Take struct {
	Call
	Submissions []Submission
	// Each submission has a draft, or else a refusal.
	Drafts   []draft.Draft
	Refusals []error
	Reply    []Result
}

// RestartIntake goes back to the start of a stream.
type RestartIntake struct {
	Call
	Stream string
}

// Update changes some fields of a job.
type Update struct {
	Call
	payload.Update
	Reply payload.Job

	revision *revision
}

// Run fires a job now.
type Run struct {
	Call
	ID    string
	Reply payload.Job
}

// Remove removes a selection, and withdraws the submissions that it selects and has overtaken.
type Remove struct {
	Call
	payload.Removal
	Reply payload.Removed
}

// Restate pauses, resumes or retries a selection.
type Restate struct {
	Call
	Op payload.Op
	payload.Selection
	Until payload.Time // A pause ends by itself then.
	Reply payload.Changed
}

// Shift moves the next firings of a selection.
type Shift struct {
	Call
	payload.Shift
	Reply payload.Changed
}

// Explain says what a job waits for. Its reply has no reason if there is no such job.
type Explain struct {
	Call
	ID    string
	Reply payload.Why
}

// SetStandby holds the tenant, or starts it.
type SetStandby struct {
	Call
	Standby bool
	Target  string       // Empty means the whole tenant.
	Until   payload.Time // A standby ends by itself then.
	Reply   payload.Stats
}

// Register makes or changes a runner.
type Register struct {
	Call
	payload.Registration
	Reply payload.Runner
}

// Unregister removes a runner, and forgets the learned subjects that its target matches.
type Unregister struct {
	Call
	Target string
	Reply  payload.Runner
}

// Runners lists the registered runners and the learned subjects.
type Runners struct {
	Call
	Reply payload.Runners
}

// Stats describes the tenant.
type Stats struct {
	Call
	Reply payload.Stats
}

// Position tells how far the scheduler has got in time, in the intake and in the journal.
type Position struct {
	Call
	ForIntake bool // The intake's consumer asks.

	Now, NextDue, NextWake int64
	Intake                 record.IntakePosition
	LastCommit             uint64
	MeanCommit             int64
	Amended                []record.Stretch
	LastLine               uint64
	History                index.History
	Checkpointed           bool // The disk has the marks of history that memory has not.
}

// Find describes a job without its headers and payload, and says where those are.
type Find struct {
	Call
	payload.Ref
	Reply payload.Job
	At    record.Location
}

// List goes through a slice of the jobs. It is asked again until it is complete.
type List struct {
	Call
	Span     record.Span
	IDs      index.IDFilter
	From     index.Slot // The next slice starts here.
	Limit    int
	Counting bool // The total is found only by looking at every job.

	Jobs     []payload.Job
	Slots    []index.Slot
	Total    int
	More     bool // There are jobs beyond the page.
	Complete bool
}

// Filters reports whether the list leaves out some of the jobs in its range.
func (l *List) Filters() bool {
	return l.Span.Target != "" || l.Span.Tag != "" || l.IDs.Narrows() || l.Span.State != "" && l.Span.State != payload.StateDead
}

// Export says which of some records from the journal stand for a job, and gives its progress.
type Export struct {
	Call
	Records []record.Command
	// End is the last commit when the export began. A job whose record has moved past it is found by an earlier one.
	// Zero begins an export, and has this and the floor filled in.
	End, Floor uint64
	Last       bool // No more of this export will be asked for.

	Jobs  []ExportedJob
	Total int
}

// ExportedJob is a job without its declaration.
type ExportedJob struct {
	payload.Exported
	Record int             // This is its place among those asked about.
	At     record.Location // This is where its declaration is now.
}

// DueNext lists the jobs that are due next, up to a page of them.
type DueNext struct {
	Call
	Reply []payload.Job
}

// Timeline counts all jobs in the spans between some edges.
type Timeline struct {
	Call
	Edges []int64
	Reply payload.Timeline
}

// Deliveries lists the firings that are under way, earliest due first.
type Deliveries struct {
	Call
	Reply []Delivery
}

// WaitIdle is answered once nothing that is due is unsent, under way or unrecorded.
type WaitIdle struct{ Call }

// Audit lets a test compare the index with a replay, and look for leaks.
type Audit struct {
	Call
	Index       index.Snapshot
	Leftovers   int // This counts all that the leader keeps for jobs beside the index.
	CachedBytes int
	InMemory    int // So many entries were, before the audit loaded the rest.
}
