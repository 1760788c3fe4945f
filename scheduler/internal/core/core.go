// Package core makes a leader's decisions, and does nothing else. [Core.Step] takes
// the time and what has happened, and returns what should be done. It has no clock,
// goroutine, I/O or randomness of its own, so the same inputs give the same effects.
//
// A Core only wires its parts together and gives each its turn. Each part owns its
// state, and its fields list the other parts that it may touch.
package core

import (
	"cmp"
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/delivery"
	"github.com/natsched/natsched/scheduler/internal/dispatch"
	"github.com/natsched/natsched/scheduler/internal/index"
	"github.com/natsched/natsched/scheduler/internal/record"
	"github.com/natsched/natsched/scheduler/internal/timing"
)

// Core is one term of leading a tenant.
type Core struct {
	*step
	jobs *index.Index

	log          *committer
	pager        *pager
	checkpointer *checkpointer
	compactor    *compactor
	flights      *flights
	bodies       *bodyCache
	sweeper      *sweeper
	agenda       *agenda
	kept         *keptFirings
	late         *lateReplies
	runners      *runners
	calendars    *calendars
	pauses       *pauses
	machine      *delivery.Machine
	attempts     *attempts
	claims       *claims
	interrupts   *interrupts
	adder        *adder
	updater      *updater
	selector     *selector
	intake       *intake
	viewer       *viewer

	queue       requestQueue
	idleWaiters []Request
	outcomes    []Outcome // This is only reused.
}

// Takeover is a term's first commit. Once it is in the journal, the former leader's writes are refused.
type Takeover struct {
	Seq  uint64
	Body []byte
}

// TakeOver makes the first commit of a term, whose number must be random and not
// zero, for an index that has been brought up to the end of the journal.
func TakeOver(jobs *index.Index, term uint64, env *Env) Takeover {
	// Starting from the time keeps firing ids apart from those of a journal that was restored or made anew.
	serial := max(jobs.Latest.Serial, uint64(env.Steady.UnixNano()))
	body := make([]byte, record.PreambleSize)
	record.Preamble{Term: term, Floor: jobs.Ledger.Floor, Time: env.Wall.UnixMilli(), Serial: serial}.PutIn(body)
	return Takeover{jobs.Applied + 1, owePlanning(body, jobs)}
}

// New begins a term whose first commit is in the journal. The index is the Core's until [Core.Close].
func New(cfg Config, jobs *index.Index, first Takeover) (*Core, error) {
	before := jobs.Latest.Time
	if err := jobs.ApplyCommit(first.Seq, first.Body); err != nil {
		return nil, err
	}
	cfg.Limits = cmp.Or(cfg.Limits, DefaultLimits)
	s := &step{Config: cfg, now: jobs.Latest.Time, steppedBack: jobs.Latest.Time < before-timing.ClockStep}
	c := &Core{step: s, jobs: jobs}
	lanes := dispatch.New()

	// Each part comes after those that it uses.
	c.log = newCommitter(s, jobs)
	c.pager = &pager{step: s, jobs: jobs, asked: map[string]bool{}}
	c.flights = newFlights(jobs, lanes)
	c.machine = delivery.New(jobs.Latest.Term, lanes, jobs.Settings.Pulled)
	c.bodies = &bodyCache{step: s, jobs: jobs, log: c.log, flights: c.flights, lanes: lanes, byJob: shelves{byNumber: map[index.Handle]*shelf{}}, aheadFrom: index.FirstSlot}
	c.sweeper = &sweeper{step: s, jobs: jobs, log: c.log, pager: c.pager, flights: c.flights}
	c.queue = requestQueue{mostWaiting: cfg.Limits.WaitingRequests, pager: c.pager, sweeper: c.sweeper, reviser: &reviser{s, jobs, c.log}, repeats: &repeats{step: s, jobs: jobs, flights: c.flights, bodies: c.bodies}}
	c.queue.log, c.queue.precedence = c.log, &precedence{step: s, jobs: jobs}
	c.checkpointer = &checkpointer{step: s, jobs: jobs, log: c.log, sweeper: c.sweeper}
	budget := &budget{s, jobs, c.log, c.checkpointer}
	recorder := &recorder{s, jobs, c.log, c.pager, budget}
	c.compactor = &compactor{step: s, jobs: jobs, log: c.log, pager: c.pager, budget: budget}
	c.agenda = newAgenda(s, jobs, c.log, recorder, c.flights, c.bodies, c.sweeper)
	c.kept = &keptFirings{step: s, jobs: jobs, log: c.log, pager: c.pager, budget: budget, reviveFrom: index.FirstSlot}
	c.runners = &runners{step: s, jobs: jobs, log: c.log, lanes: lanes, flights: c.flights, kept: c.kept, machine: c.machine}
	c.runners.applyRules()
	c.calendars = &calendars{step: s, jobs: jobs, log: c.log, pager: c.pager, flights: c.flights, agenda: c.agenda, from: index.FirstSlot}
	c.late = &lateReplies{step: s, jobs: jobs, log: c.log, pager: c.pager, recorder: recorder, runners: c.runners}
	c.attempts = &attempts{
		step: s, machine: c.machine, jobs: jobs, log: c.log, lanes: lanes, recorder: recorder, flights: c.flights, bodies: c.bodies,
		sweeper: c.sweeper, agenda: c.agenda, kept: c.kept, runners: c.runners, receipts: &c.late.receipts,
		activity: outcomeCounts{since: s.now, targets: map[string]*targetActivity{}},
	}
	c.interrupts = &interrupts{jobs, c.machine, c.flights, c.runners}
	c.claims = &claims{step: s, jobs: jobs, pager: c.pager, attempts: c.attempts, interrupts: c.interrupts}
	c.adder = &adder{s, jobs, c.log, budget, c.flights, c.bodies, c.kept, c.queue.repeats, c.queue.precedence}
	c.viewer = &viewer{s, jobs, c.pager, budget, c.flights, &c.attempts.lateness}
	c.updater = &updater{step: s, jobs: jobs, log: c.log, adder: c.adder, viewer: c.viewer}
	c.intake = &intake{s, jobs, c.log, c.adder}
	c.selector = &selector{s, jobs, c.log, budget, c.flights, c.sweeper, &c.late.receipts, c.intake, c.claims}
	c.pauses = &pauses{step: s, jobs: jobs, log: c.log, pager: c.pager, flights: c.flights, runners: c.runners, selector: c.selector}
	jobs.Watcher = c.agenda
	c.selector.resumeShift()
	return c, nil
}

// Step takes what has happened since the last step, and does a slice of each kind
// of work. The effects are good until the next step.
func (c *Core) Step(env Env, inputs []Input) (effects *Effects) {
	// A fault of ours ends this tenant's term, and not the process with all its tenants.
	defer func() {
		if cause := recover(); cause != nil {
			c.fail(fmt.Errorf("internal error: %v\n%s", cause, debug.Stack()))
			effects = &c.out
		}
	}()
	c.begin(env)
	c.machine.Begin(delivery.Env{Real: env.Real, Steady: env.Steady, Leased: env.Leased, Stopping: env.Stopping, MaxMessage: env.MaxMessage, Routes: env.Routes})
	c.jobs.Requests.Advance(c.now)
	for _, input := range inputs {
		c.take(input)
	}
	c.machine.Expire()
	c.takeOutcomes()
	c.out.Sleep = max(c.LeasePoll, 10*time.Millisecond)
	if c.Leased {
		c.runners.noteWorkers()
		c.tendClaims()
		c.pager.advanceFrontier(c.agenda.firing())
		c.serveWaiting()
		c.out.Sleep = c.work()
	}
	var untilDeadline time.Duration
	c.out.Send, untilDeadline = c.machine.End()
	c.out.Sleep = min(c.out.Sleep, untilDeadline)
	c.pager.flush()
	c.flights.lanes.Tidy(c.Steady)
	if c.out.Sleep = min(c.out.Sleep, c.log.flush()); c.busy || len(c.queue.waiting) > 0 && !c.queue.stalled && c.takesRequests() {
		c.out.Sleep = 0
	}
	c.out.TakesRequests = c.queue.hasRoom() && c.takesRequests()
	c.out.Settled = len(c.queue.waiting)+len(c.queue.aside) == 0 && !c.sweeper.active() && !c.late.reading && c.log.idle()
	c.out.InFlight = c.flights.count()
	return &c.out
}

func (c *Core) take(input Input) {
	switch in := input.(type) {
	case Request:
		c.queue.add(in)
	case Written:
		c.log.written()
		c.agenda.commitWritten()
	case Announced:
		c.log.announced(in.Commit)
	case Heard:
		c.machine.Hear(in.Report)
	case BodiesRead:
		if c.checkRead(in.Err); in.Read.failures != nil {
			c.late.bodiesRead(&in)
		} else {
			c.bodies.bodiesRead(&in)
		}
	case SegmentRead:
		c.checkRead(in.Err)
		c.compactor.segmentRead(&in)
	case *lookup:
		c.pager.lookedUp(in)
		c.record(c.attempts.lookedUp())
	case *scan:
		if in.done = true; in.err != nil {
			c.fail(in.err)
		}
	case *save:
		c.checkpointer.saved(in.err)
	case *keyScan:
		c.checkpointer.keysScanned(in)
	case *revisions:
		in.done()
	case Trimmed:
		if record.IsUnreadable(in.Err) {
			c.fail(in.Err)
		}
		c.compactor.trimmed(&in)
	}
}

// takeOutcomes records the ends of attempts that the machine has come to.
func (c *Core) takeOutcomes() {
	c.outcomes = c.machine.Outcomes(c.outcomes)
	c.record(c.outcomes)
}

func (c *Core) record(outcomes []Outcome) {
	for i := range outcomes {
		o := &outcomes[i]
		if c.attempts.defers(o) {
			continue
		}
		if !o.IsLateReply() {
			c.attempts.finish(o)
		} else if success := c.late.judge(o); success != nil {
			c.flights.lanes.ConfirmedLate(success.Target)
			c.claims.add(success)
		}
	}
}

func (c *Core) tendClaims() {
	c.claims.add(c.machine.Claims()...)
	if c.claims.active() {
		c.claims.tend()
		c.takeOutcomes()
	}
	if !c.claims.active() && !c.sweeper.active() {
		c.interrupts.forget()
	}
}

// checkRead ends the term on damage. A commit below the floor has merely been compacted away.
func (c *Core) checkRead(err error) {
	if commit, gone := record.UnreadableCommit(err); gone && commit >= c.jobs.Ledger.Floor {
		c.fail(err)
	}
}

// takesRequests lets one request in at a time even while firing keeps the
// journal behind, or a burst could not be paused or removed until it was over.
func (c *Core) takesRequests() bool {
	return c.Leased && c.out.Err == nil && !c.checkpointer.holdsBack() &&
		(c.log.mayAccept() || c.log.owed == 0)
}

func (c *Core) serveWaiting() {
	for c.queue.recall(); c.takesRequests(); {
		r := c.queue.first()
		if r == nil {
			return
		}
		c.sweeper.overtakeNamed(r)
		c.queue.pop(!c.serve(r))
	}
}

// work says how long the caller may wait before the next step, if nothing happens.
func (c *Core) work() time.Duration {
	c.selector.rewindAfterClockStep()
	if !c.checkpointer.holdsBack() {
		c.sweeper.advance()
	}
	if !c.checkpointer.holdsBack() && !c.sweeper.active() && !c.Stopping {
		c.calendars.advance()
	}
	c.late.tend()
	if !c.sweeper.active() {
		c.kept.tend()
	}
	wait := longestSleep
	if !c.checkpointer.holdsBack() && c.log.mayRecord() {
		if wake := c.pauses.tend(); wake < c.now+wait.Milliseconds() {
			wait = time.UnixMilli(max(wake, 0)).Sub(c.Wall)
		}
	}
	if c.agenda.firing() {
		c.agenda.promote()
		wait = min(wait, c.attempts.dispatch(c.maySend))
		c.bodies.load()
	} else {
		c.agenda.placeChanged()
	}
	if counts := c.flights.lanes.Counts(); !c.Stopping {
		burst := c.attempts.burst.isBurst(counts.Firings-counts.Held, c.Limits.BurstJobs, c.Steady)
		busy := activity{burst: burst, inFlight: counts.InFlight, cacheBytes: c.bodies.budget(), oldestNeeded: c.late.receipts.oldestRecord()}
		if !c.sweeper.active() {
			c.compactor.tend(busy)
		}
		c.checkpointer.tend(busy, c.compactor.firstKept)
	}
	if !c.queue.insisting && c.jobs.Evict(c.Limits.visits(), c.isNeededSoon) {
		c.busy = true
	}
	// This step may have removed the first job.
	c.pager.advanceFrontier(c.agenda.firing())
	if wake := min(c.agenda.nextWake(), c.pager.nextWake()); wake < c.now+longestSleep.Milliseconds() && c.agenda.firing() && c.log.mayRecord() {
		wait = min(wait, time.UnixMilli(wake).Sub(c.Wall))
	}
	c.releaseIdleWaiters()
	return wait
}

// isNeededSoon keeps an entry in memory.
func (c *Core) isNeededSoon(h index.Handle) bool {
	e, at := c.jobs.At(h), c.agenda.firstSlot(h)
	if e.Place != index.PlaceNone || e.Is(record.FlagCached) || c.flights.of(h) != nil || c.sweeper.pins(h) ||
		h == c.compactor.oversized {
		return true
	}
	soon := c.agenda.firing() && at.Time <= c.ahead(frontierMost)
	if !soon && c.agenda.cursor.Before(at) && c.bodies.aheadFrom.Before(at) && c.jobs.SlotOf(h) != c.jobs.NextActive() {
		return false
	}
	s := c.jobs.StateOf(h)
	return s.Fires()
}

func (c *Core) maySend() bool {
	// A sweep that writes needs the journal to catch up.
	if c.sweeper.active() && !c.sweeper.journalled && len(c.log.queue) > 2 {
		return false
	}
	return c.log.mayRecord() && !c.compactor.needsTheRoom() && !c.claims.active()
}

// isIdle reports whether nothing more would happen until the clock moves or somebody asks.
func (c *Core) isIdle() bool {
	delivering := c.flights.count() > 0 || c.machine.Flushing() || c.late.active() || c.claims.active()
	refitting := c.calendars.refitting() && !c.Room.Short()
	if c.busy || c.steppedBack || delivering || refitting || c.sweeper.active() || c.pauses.nextEnd() <= c.now {
		return false
	}
	if !c.agenda.firing() {
		return true
	}
	somethingDue := min(c.agenda.nextWake(), c.agenda.frontier().Time) <= c.now
	return !somethingDue && !c.agenda.placing() && !c.bodies.loading() && c.flights.lanes.Idle()
}

func (c *Core) releaseIdleWaiters() {
	if len(c.idleWaiters) == 0 || !c.isIdle() {
		return
	}
	for _, r := range c.idleWaiters {
		c.log.answer(r, nil)
	}
	c.idleWaiters = nil
}

// Errors for the requests that a term's end leaves unanswered.
var (
	ErrNotLeading = payload.Errorf(payload.CodeUnavailable, "this instance does not lead the tenant just now: try again")
	ErrAbandoned  = payload.Errorf(payload.CodeOutcomeUnknown,
		"the leader changed before the journal confirmed this request: check whether it took effect, or send it again with the same Nats-Msg-Id")
)

// TurnAwayWorkers is for the end of a term. It gives the refusals of the pulls that wait.
func (c *Core) TurnAwayWorkers() delivery.Outgoing { return c.machine.Close() }

// Close ends the term. It returns the
// requests that no effect has answered, each with its error. It also says whether the
// index holds only what the journal does, and so is fit to follow it.
func (c *Core) Close() (unanswered []Request, indexIsDurable bool) {
	unanswered, indexIsDurable = c.log.abandon()
	unanswered = append(unanswered, c.idleWaiters...)
	waiting := append(c.queue.waiting, c.queue.aside...)
	if c.sweeper.active() && c.sweeper.request != nil {
		unanswered = append(unanswered, c.sweeper.request)
	}
	if len(waiting) > 0 && slices.Contains(unanswered, waiting[0]) {
		waiting = waiting[1:] // A fault ended the step that was serving it.
	}
	for _, r := range unanswered {
		r.Header().Err = ErrAbandoned
	}
	for _, r := range waiting {
		r.Header().Err = ErrNotLeading
	}
	if indexIsDurable = indexIsDurable && c.out.Err == nil && !c.sweeper.active(); indexIsDurable {
		c.jobs.ForgetPlaces()
	}
	return append(unanswered, waiting...), indexIsDurable
}
