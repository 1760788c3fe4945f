package core

import (
	"cmp"
	"slices"
	"strings"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/index"
	"github.com/natsched/natsched/scheduler/internal/record"
	"github.com/natsched/natsched/scheduler/internal/store"
)

// selector makes the changes that apply to a selection of jobs.
type selector struct {
	*step
	jobs     *index.Index
	log      *committer
	budget   *budget
	flights  *flights
	sweeper  *sweeper
	receipts *receipts
	intake   *intake
	claims   *claims
}

// namedID is the id of the job that a selection names, if it names one.
func (s *selector) namedID(sel payload.Selection) string {
	if h := s.jobs.FindFiring(sel.Firing); h != 0 {
		return s.jobs.JobID(h)
	}
	return sel.ID
}

// announce tells listeners of a change to a selection: by id, or by count.
func (s *selector) announce(kind payload.EventKind, id string, count int) {
	switch {
	case count == 0:
	case id != "":
		s.log.emit(payload.Event{Kind: kind, ID: id})
	default:
		s.log.emit(payload.Event{Kind: kind, Count: int64(count)})
	}
}

// removal is a [Remove] on its way through the jobs.
type removal struct {
	*selector
	request   *Remove
	id        string
	interrupt record.Interrupt
	asOne     bool     // It is journalled as one command.
	recurring []string // These jobs may have earlier firings outside the range.
}

func (s *selector) remove(r *Remove) {
	if err := checkRevision(s.jobs, s.jobs.Find([]byte(r.ID)), r.Revision); err != nil {
		s.log.answer(r, err)
		return
	}
	if h := s.jobs.FindFiring(r.Firing); h != 0 && r.State == "" && s.jobs.At(h).Is(record.FlagDead) {
		r.State = payload.StateDead // Its id leaves no doubt of what is meant.
	}
	v := &removal{selector: s, request: r, id: s.namedID(r.Selection)}
	w := sweepOf(r.Selection, r, v)
	w.settle = v.dropFirings
	if r.Tag != "" && r.State == "" {
		w.kinds = append(w.kinds, index.Dead) // Nothing of a customer who leaves is to stay.
	}
	if r.DryRun {
		w.count = v.count
	}
	v.asOne = !r.DryRun && r.ID == "" && r.Firing == "" && w.span.Journalled()
	noRoom := s.budget.checkForEach(r.Selection)
	if noRoom != nil && !v.asOne && !r.DryRun {
		s.log.answer(r, noRoom)
		return
	}
	s.guard(r.Selection, w, func(newcomers map[index.Handle]bool) {
		// One command would also take the jobs that have come while the others were counted.
		if v.asOne && len(newcomers) > 0 {
			if v.asOne = false; noRoom != nil {
				s.log.answer(r, noRoom)
				return
			}
		}
		if r.Reply.Waiting = s.intake.waiting(r.Selection, r.After); !r.DryRun {
			v.interruptOrphans(w.span)
			s.forestall(r, w.span)
		}
		w.journalled = v.asOne
		s.sweeper.start(r.Selection, w, newcomers)
	})
}

// forestall keeps what a removal selects from coming back by another way.
func (s *selector) forestall(r *Remove, span record.Span) {
	if r.Reply.Waiting > 0 {
		s.intake.withdraw(r.Selection, r.After)
	}
	switch {
	case r.State != "" || r.Firing != "":
	case r.ID != "":
		s.receipts.removeJob(r.ID, span)
	default:
		s.receipts.removeSpan(span)
	}
}

// interruptOrphans reaches the firings of jobs that an earlier removal has left running.
func (v *removal) interruptOrphans(span record.Span) {
	r := v.request
	v.interrupt = record.Interrupt{JobID: v.id, Span: span, Serial: v.log.nextSerial}
	if !r.Interrupt || r.Firing != "" || cmp.Or(r.State, payload.StateRunning) != payload.StateRunning {
		return
	}
	if v.claims.active() || v.claims.attempts.machine.MissesWorkers() {
		v.claims.interrupts.remember(v.interrupt)
	}
	var found []*Firing
	for f := range v.flights.orphans {
		if covers(&v.interrupt, f) && f.Recall() {
			found = append(found, f)
		}
	}
	slices.SortFunc(found, func(a, b *Firing) int { return strings.Compare(a.ID(), b.ID()) })
	r.Reply.InFlight = len(found)
	for _, f := range found {
		v.stop(f)
	}
}

// stop interrupts a firing that has left.
func (v *removal) stop(f *Firing) {
	switch stoppable := v.claims.interrupts.send(f); {
	case !stoppable:
		v.request.Reply.Unstoppable++
	case !payload.IsURL(f.Target): // A call ends with its leader.
		v.claims.interrupts.remember(v.interrupt)
	}
}

func (v *removal) visit(h index.Handle) {
	r, e := v.request, v.jobs.At(h)
	if !e.Is(record.FlagKept) {
		r.Reply.Removed++
	}
	if v.recall(h); r.DryRun {
		if !e.Is(record.FlagAlone) && v.jobs.RulesOf(h).Recurs() {
			r.Reply.Recurring++
		}
		return
	}
	if r.ID == "" && !e.Is(record.FlagAlone) && v.jobs.RulesOf(h).Recurs() && (v.jobs.Firings > 0 || len(v.receipts.pages) > 0) {
		v.recurring = append(v.recurring, v.jobs.JobID(h))
		v.receipts.removeJob(v.jobs.JobID(h), record.Everything)
	}
	if v.asOne {
		v.jobs.Discard(h)
	} else {
		v.log.drop(h)
	}
}

// recall takes an entry's firing back, or counts it if it has left.
func (v *removal) recall(h index.Handle) {
	if f, r := v.flights.of(h), v.request; f != nil && (r.DryRun || f.Recall()) {
		if r.Reply.InFlight++; r.Interrupt && !r.DryRun {
			v.stop(f)
		}
	}
}

func (v *removal) count(row *record.Row) {
	v.request.Reply.Removed++
	if rules, err := v.jobs.DecodeRules(sharedOptions(row.Profile)); err != nil {
		v.fail(store.Damage(err))
	} else if !row.State.Is(record.FlagAlone) && rules.Recurs() {
		v.request.Reply.Recurring++
	}
}

func (v *removal) finish() {
	if !v.request.DryRun {
		v.announce(payload.EventRemoved, v.id, v.request.Reply.Removed)
	}
	v.log.answer(v.request, nil)
}

// dropFirings ends the removed jobs' firings that stand alone and are still to be sent. Some may have to come from disk first.
func (v *removal) dropFirings() (done bool) {
	rest := max(len(v.recurring)-v.Limits.SweepSlice, 0)
	waiting := slices.DeleteFunc(v.recurring[rest:], func(jobID string) bool {
		if !v.sweeper.pager.has(record.FiringsKey(jobID)) {
			return false
		}
		for _, h := range slices.Clone(v.jobs.Alone[jobID]) {
			if !v.jobs.At(h).Is(record.FlagDead) {
				v.recall(h)
				v.log.drop(h)
			}
		}
		return true
	})
	v.recurring, v.busy = v.recurring[:rest+len(waiting)], v.busy || rest > 0 && len(waiting) == 0
	return len(v.recurring) == 0
}

// restatement is a [Restate] on its way through the jobs.
type restatement struct {
	*selector
	request *Restate
	until   int64
	id      string
}

func (s *selector) restate(r *Restate) {
	until, err := s.endOf(r.Until)
	err = cmp.Or(err, s.budget.checkForEach(r.Selection))
	if h := s.jobs.FindFiring(r.Firing); h != 0 && s.jobs.At(h).Is(record.FlagRejected) {
		err = payload.Invalid(payload.FieldState, "of %s is that of a rejected submission, which was never a job: put it right and add it again", payload.Quote(r.Firing))
	}
	if err != nil {
		s.log.answer(r, err)
		return
	}
	w := sweepOf(r.Selection, r, &restatement{s, r, until, s.namedID(r.Selection)})
	s.guard(r.Selection, w, func(newcomers map[index.Handle]bool) { s.sweeper.start(r.Selection, w, newcomers) })
}

func (v *restatement) visit(h index.Handle) {
	s := v.jobs.StateOf(h)
	before := s
	switch {
	case s.Is(record.FlagRejected):
		// Nobody can tell when it was meant to fire.
	case v.request.Op == payload.OpPause:
		v.pause(&s)
		if f := v.flights.of(h); f != nil && f.Recall() {
			v.request.Reply.InFlight++
		}
	case v.request.Op == payload.OpResume:
		s.Unpause()
	default:
		s.Flags &^= record.FlagDead
		s.ForgetFailures()
		s.ByHand = true
		p := v.jobs.ProfileOf(v.jobs.At(h))
		v.intake.adder.followStream(&s, p.Target, p.Rules)
	}
	if s != before {
		v.log.setState(h, &s)
		// A kept firing is unseen, unless it is all that is left of the job that was named.
		standsForJob := v.request.ID != "" && v.jobs.Find([]byte(v.request.ID)) == 0
		if !s.Is(record.FlagKept) || standsForJob {
			v.request.Reply.Changed++
		}
	}
}

// pause gives no end to a pause that has none, unless that job was meant. A maintenance window must not start what was stopped for good.
func (v *restatement) pause(s *record.State) {
	forGood := s.Is(record.FlagPaused) && s.PausedUntil == 0
	meant := v.id != "" || v.request.State == payload.StatePaused
	if forGood && !meant {
		s.Pause(0)
	} else {
		s.Pause(v.until)
	}
}

func (v *restatement) finish() {
	v.announce(payload.EventUpdated, v.id, v.request.Reply.Changed)
	v.log.answer(v.request, nil)
}

// rewinding brings recurring jobs back with a clock that has stepped back.
type rewinding struct{ *selector }

func (s *selector) rewindAfterClockStep() {
	if s.steppedBack && !s.sweeper.active() {
		s.steppedBack = false
		s.warn("the clock has stepped back; recurring jobs follow it", "")
		s.sweeper.begin(sweepOf(payload.All(), nil, rewinding{s}))
	}
}

func (v rewinding) visit(h index.Handle) {
	// A firing under way is seen to when it ends.
	if v.flights.of(h) != nil {
		return
	}
	s, rules := v.jobs.StateOf(h), v.jobs.RulesOf(h)
	if rules.Rewind(&s, v.now) || rules.Plan(&s, v.now) {
		v.log.setState(h, &s)
	}
}

func (rewinding) finish() {}
