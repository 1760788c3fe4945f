package scheduler

import (
	"fmt"
	"math"
	"slices"
)

// applyCommit replays the commit that follows the last one applied.
func (x *index) applyCommit(seq uint64, body []byte) error {
	p, err := readPreamble(seq, body)
	if err != nil {
		return err
	}
	x.applied, x.latest = seq, p
	x.requests.advance(p.time)
	x.ledger.grow(seq, len(body))
	if err := eachCommand(seq, body, preambleSize, x.apply); err != nil {
		return err
	}
	x.ledger.raiseFloor(p.floor)
	return nil
}

// apply is the only way in which the index changes, live and on replay, except
// that the leader takes a large opDropSpan in slices. A command for a job or an
// incarnation that is not there is passed over: cleaning has moved it further on.
func (x *index) apply(op op, content []byte, at location) error {
	r := reader{data: content}
	switch op {
	case opPut, opCopy:
		var rec record
		if err := rec.decode(content); err != nil {
			return err
		}
		return x.put(&rec, at, op == opCopy)
	case opState:
		var s state
		key := r.bytes()
		if r.state(&s); r.end() != nil {
			return errMalformed
		}
		return x.setState(key, &s, at.commit)
	case opDrop:
		if h, serial := x.find(r.bytes()), r.fixed(); r.end() == nil && h != 0 && x.at(h).serial == serial {
			x.discard(h)
		}
	case opDropSpan:
		if s := r.span(); r.end() == nil {
			s.stored = true
			x.dropSpan(s)
		}
	case opFinished:
		x.settings.History = at.commit
		if outcome := r.byte(); outcome&^confirmedBit < 2 { // It was delivered or replayed.
			*x.settings.count(outcome&confirmedBit != 0)++
		}
		return nil
	case opAmend:
		if a := r.amendment(); r.end() == nil {
			if *x.settings.count(a.wasConfirmed)--; !a.reopened {
				x.settings.Confirmed++
			}
			x.settings.Amended = cover(slices.Clone(x.settings.Amended), int64(at.commit), mostAmendedStretches)
		}
	case opLearned:
		if subject, learned, stream := r.text(), r.flag(), r.text(); r.end() == nil && learned {
			x.learned.set(learnedTarget{subject: subject, stream: stream})
		} else {
			x.learned.remove(subject)
		}
	case opWithdraw:
		if w := r.withdrawal(); r.end() == nil {
			x.addWithdrawal(w, at)
		}
	case opRequest:
		if id, seenAt, status, jobID := r.request(); r.end() == nil {
			x.ledger.keepUntil(at.commit, x.requests.add(id, seenAt, status, jobID, at.size))
		}
	case opIntake:
		x.settings.Intake = r.intake()
		x.dropPassedWithdrawals(x.settings.Intake.Sequence == 0)
	case opSettings:
		err := x.settings.decode(content)
		x.dropPassedWithdrawals(true)
		return err
	default:
		return fmt.Errorf("%w command %d", errNewer, op)
	}
	return r.end()
}

// sound refuses states that would break the index's own invariants.
func sound(s *state) error {
	switch {
	case s.flags&^storedFlags != 0:
		return fmt.Errorf("%w the flags %#x", errNewer, s.flags&^storedFlags)
	case s.is(flagAlone) != (s.jobID != ""), s.is(flagDead|flagKept) && !s.is(flagAlone), s.is(flagDead) && s.is(flagKept),
		s.due == never, s.serial == math.MaxUint64:
		return errMalformed
	}
	return nil
}

func (x *index) put(rec *record, at location, isCopy bool) error {
	s := &rec.state
	if err := sound(s); err != nil {
		return err
	}
	profile, err := x.profiles.acquire(rec.profile)
	if err != nil {
		return err
	}
	x.ledger.noteDue(at, s.due)
	h, isNew := x.findOrInsert(rec.key)
	e := x.at(h)
	x.relocate(e, at)
	if e.flags &^= flagCopied; isCopy {
		e.flags |= flagCopied
	}
	if !isNew {
		if isCopy && e.profile == profile && x.stateOf(h) == *s {
			x.profiles.release(profile)
			return nil
		}
		x.unlink(h)
		x.disown(h)
		x.profiles.release(e.profile)
	}
	e.profile = profile
	if x.link(h, s, at.commit); s.is(flagProgress) {
		x.progress[h].start = startOf(rec.body)
	}
	if s.is(flagAlone) {
		x.alone[s.jobID] = append(x.alone[s.jobID], h)
	}
	if x.watcher != nil {
		x.watcher.changed(h, true)
	}
	return nil
}

func (x *index) setState(key []byte, s *state, commit uint64) error {
	h := x.find(key)
	if h == 0 || x.at(h).serial != s.serial {
		return nil
	}
	if err := sound(s); err != nil {
		return err
	}
	if alone := x.at(h).is(flagAlone); alone != s.is(flagAlone) || alone && x.jobID(h) != s.jobID {
		return errMalformed
	}
	x.unlink(h)
	x.link(h, s, commit)
	if x.watcher != nil {
		x.watcher.changed(h, false)
	}
	return nil
}

func (x *index) dropSpan(s span) {
	var slots []slot
	for _, jobs := range x.removableBy(s.state) {
		for from := s.start(); ; from = slots[len(slots)-1].successor() {
			if slots = jobs.slice(slots[:0], from, s.to, sliceSize); len(slots) == 0 {
				break
			}
			for _, at := range slots {
				if x.live(at.handle) && x.inSpan(s, x.at(at.handle)) {
					x.discard(at.handle)
				}
			}
		}
	}
}
