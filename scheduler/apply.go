package scheduler

import (
	"encoding/json"
	"fmt"
	"math"
)

// applyCommit replays the commit that follows the last one applied.
func (x *index) applyCommit(seq uint64, body []byte) error {
	p, err := readPreamble(seq, body)
	if err != nil {
		return err
	}
	x.applied, x.latest = seq, p
	x.requests.expire(p.time)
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
			x.dropSpan(s)
		}
	case opFinished:
		x.settings.History = at.commit
		return nil
	case opRequest:
		if id, seenAt, jobID := r.request(); r.end() == nil {
			x.requests.add(id, seenAt, jobID, at.size)
			x.ledger.keepUntil(at.commit, seenAt+duplicateWindow)
		}
	case opIntake:
		x.settings.Intake = r.intake()
	case opSettings:
		x.settings = settings{}
		return json.Unmarshal(content, &x.settings)
	default:
		return fmt.Errorf("command %d is not known", op)
	}
	return r.end()
}

// sound refuses states that would break the index's own invariants.
func sound(s *state) bool {
	return s.is(flagAlone) == (s.jobID != "") && (s.is(flagAlone) || !s.is(flagDead)) && s.due < never && s.serial < math.MaxUint64
}

func (x *index) put(rec *record, at location, isCopy bool) error {
	s := &rec.state
	if !sound(s) {
		return errMalformed
	}
	profile, err := x.profiles.acquire(rec.profile)
	if err != nil {
		return err
	}
	x.ledger.noteDue(at, s.due)
	h, isNew := x.findOrInsert(rec.key)
	e := x.at(h)
	x.relocate(e, at)
	e.copied = isCopy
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
	x.link(h, s, at.commit)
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
	if alone := x.at(h).is(flagAlone); !sound(s) || alone != s.is(flagAlone) || alone && x.jobID(h) != s.jobID {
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
	for from := s.start(); ; from = slots[len(slots)-1].successor() {
		if slots = x.orderFor(s.state).slice(slots[:0], from, s.to, sliceSize); len(slots) == 0 {
			return
		}
		for _, at := range slots {
			if x.live(at.handle) && x.inSpan(s, x.at(at.handle)) {
				x.discard(at.handle)
			}
		}
	}
}
