package scheduler

import (
	"context"

	"github.com/natsched/natsched/payload"
)

// Remove removes a selection. No firing of those jobs starts after its answer.
func (s *Scheduler) Remove(ctx context.Context, removal payload.Removal) *Pending[payload.Removed] {
	return s.RemoveThrough(ctx, removal, IntakePosition{})
}

// RemoveThrough is [Scheduler.Remove], and also covers the submissions up to one that have yet to be taken.
func (s *Scheduler) RemoveThrough(ctx context.Context, removal payload.Removal, lastSubmitted IntakePosition) *Pending[payload.Removed] {
	if err := removal.Validate(); err != nil {
		return Refused[payload.Removed](err)
	}
	return changeLater(ctx, s, func(l *leader, answer func(payload.Removed, error)) {
		var reply payload.Removed
		if h := l.findFiring(removal.Firing); h != 0 && removal.State == "" && l.at(h).is(flagDead) {
			removal.State = payload.StateDead // its id leaves no doubt of what is meant
		}
		id := l.namedID(removal.Selection)
		covered := spanOfSelection(removal.Selection)
		asOne := !removal.DryRun && removal.ID == "" && removal.Firing == "" && covered.journalled()
		if !asOne && !removal.DryRun {
			if err := l.checkRoomForEach(removal.Selection); err != nil {
				answer(reply, err)
				return
			}
		}
		if !removal.DryRun {
			reply.Waiting = l.withdraw(removal.Selection, lastSubmitted)
			l.removeReceipts(removal.Selection)
		}
		var recurring []string
		l.forSelected(removal.Selection, func(h handle) {
			if e := l.at(h); !e.is(flagKept) {
				reply.Removed++
			}
			if !removal.DryRun && removal.ID == "" && !l.at(h).is(flagAlone) && l.rulesOf(h).recurs() && (l.kept.Len() > 0 || len(l.receipts.pages) > 0) {
				// Its earlier firings may lie outside the range.
				recurring = append(recurring, l.jobID(h))
				l.receipts.removeJob(l.jobID(h), everything)
			}
			if f := l.flights[h]; f != nil && (removal.DryRun || f.recall()) {
				reply.InFlight++
			}
			switch {
			case asOne:
				l.discard(h)
			case !removal.DryRun:
				l.write(l.commands().drop(l.key(h), l.at(h).serial))
			}
		}, func() {
			for _, jobID := range recurring {
				l.dropKeptOf(jobID)
			}
			if !removal.DryRun {
				l.announceChange(payload.EventRemoved, id, reply.Removed)
			}
			answer(reply, nil)
		})
		if asOne {
			l.enqueue(l.commands().dropSpan(covered))
			l.sweep.spared = map[handle]bool{}
		}
	})
}

func (l *leader) removeReceipts(sel payload.Selection) {
	switch s := spanOfSelection(sel); {
	case sel.State != "" || sel.Firing != "":
	case sel.ID != "":
		l.receipts.removeJob(sel.ID, s)
	default:
		l.receipts.removeSpan(s)
	}
}

// Pause stops jobs from firing, and keeps their due times.
func (s *Scheduler) Pause(ctx context.Context, sel payload.Selection) *Pending[payload.Changed] {
	return s.setPaused(ctx, sel, true)
}

// Resume lets paused jobs fire. What they missed is left to their misfire policy.
func (s *Scheduler) Resume(ctx context.Context, sel payload.Selection) *Pending[payload.Changed] {
	return s.setPaused(ctx, sel, false)
}

func (s *Scheduler) setPaused(ctx context.Context, sel payload.Selection, paused bool) *Pending[payload.Changed] {
	if err := sel.Validate(); err != nil {
		return Refused[payload.Changed](err)
	}
	if sel.State == payload.StateDead {
		return Refused[payload.Changed](payload.Invalid(payload.FieldState, `"dead" selects dead firings, which can only be retried or removed`))
	}
	return s.restate(ctx, sel, func(st *state) bool {
		if st.is(flagKept) {
			return false
		}
		was := st.is(flagPaused)
		if st.flags &^= flagPaused; paused {
			st.flags |= flagPaused
		}
		return was != paused
	})
}

// Retry sends dead firings again, under their ids and with their attempts restored.
func (s *Scheduler) Retry(ctx context.Context, sel payload.Selection) *Pending[payload.Changed] {
	if err := sel.Validate(); err != nil {
		return Refused[payload.Changed](err)
	}
	if sel.State != "" && sel.State != payload.StateDead {
		return Refused[payload.Changed](payload.Invalid(payload.FieldState, `%q cannot be retried: give "dead", or leave it out`, sel.State))
	}
	sel.State = payload.StateDead
	return s.restate(ctx, sel, func(st *state) bool {
		st.flags &^= flagDead
		st.forgetFailures()
		// Nobody can tell when a rejected submission was meant to fire.
		return !st.is(flagRejected)
	})
}

func (s *Scheduler) restate(ctx context.Context, sel payload.Selection, edit func(*state) bool) *Pending[payload.Changed] {
	return changeLater(ctx, s, func(l *leader, answer func(payload.Changed, error)) {
		var reply payload.Changed
		if err := l.checkRoomForEach(sel); err != nil {
			answer(reply, err)
			return
		}
		if h := l.findFiring(sel.Firing); h != 0 && l.at(h).is(flagRejected) {
			answer(reply, payload.Invalid(payload.FieldState, "of %s is that of a rejected submission, which was never a job: put it right and add it again", payload.Quote(sel.Firing)))
			return
		}
		id := l.namedID(sel)
		l.forSelected(sel, func(h handle) {
			if st := l.stateOf(h); edit(&st) {
				reply.Changed++
				l.write(l.commands().stateChange(l.key(h), &st))
			}
		}, func() {
			l.announceChange(payload.EventUpdated, id, reply.Changed)
			answer(reply, nil)
		})
	})
}
