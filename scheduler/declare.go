package scheduler

import (
	"cmp"

	"github.com/natsched/natsched/payload"
)

// verdict is what adding a draft would do.
type verdict struct {
	payload.Added
	old   handle // This is the job that has the id, if one has.
	state state  // A serial of zero asks for a new one.
	// passed counts the firings that a change of timing passes over.
	passed int64
}

// judge says what adding a draft would do. It changes nothing.
func (l *leader) judge(d *Draft) (v verdict, err error) {
	if d.request != (requestID{}) {
		if first, seen := l.requests.find(d.request); seen {
			v.Added = l.asAdded(l.find([]byte(first.jobID)), first.jobID, payload.StatusDuplicate)
			v.FirstStatus = first.status
			return v, nil
		}
	}
	v = verdict{old: l.find(d.record.key), state: d.record.state}
	v.ID, v.Status, v.Dialect = d.id, payload.StatusReplaced, d.rules.dialect()
	switch digest := d.record.state.digest; {
	case v.old == 0 || l.at(v.old).is(flagKept):
		v.Status, err = payload.StatusCreated, d.unfit
	case d.ifExists == payload.IfExistsFail:
		err = payload.Errorf(payload.CodeExists, "a job with the id %s exists: use another id, or let Sched-If-Exists be replace or keep", payload.Quote(d.id))
	case d.ifExists == payload.IfExistsKeep, digest != 0 && !d.restores && digest == l.stateOf(v.old).digest:
		v.Added = l.asAdded(v.old, d.id, payload.StatusUnchanged)
		return v, nil
	case d.record.state.is(flagAlone):
	case !d.restores && l.keepsTiming(v.old, d):
		v.state = l.carriedOver(v.old, d)
		err = d.rules.refuseIfSpent(&v.state)
	default:
		err = cmp.Or(d.unfit, l.replace(&v, d))
	}
	v.Next = payload.UnixMilli(v.state.due)
	return v, err
}

func (l *leader) asAdded(h handle, id string, status payload.Status) payload.Added {
	added := payload.Added{ID: id, Status: status}
	if h != 0 {
		added.Next, added.Dialect = payload.UnixMilli(l.at(h).due), l.rulesOf(h).dialect()
	}
	return added
}

// keepsTiming reports whether a draft declares a recurring job again with the same due times.
func (l *leader) keepsTiming(h handle, d *Draft) bool {
	old, r := l.rulesOf(h), d.rules
	if !old.recurs() || !r.recurs() || !l.at(h).is(flagProgress) || old.period != r.period || old.spec.Cron != r.spec.Cron {
		return false
	}
	oldStart, newStart := l.progress[h].start, startOf(d.record.body)
	if r.cron == nil {
		return oldStart == newStart
	}
	// A cron entry's start has no more say once it has passed.
	return old.shift == r.shift && old.dialect() == r.dialect() && cmp.Or(old.spec.Zone, "UTC") == cmp.Or(r.spec.Zone, "UTC") &&
		max(oldStart.at(), l.now) == max(newStart.at(), l.now)
}

// carriedOver is a job's state under a new declaration that leaves its timing alone.
func (l *leader) carriedOver(h handle, d *Draft) state {
	s := l.stateOf(h)
	if d.target != l.profileOf(l.at(h)).target {
		s.flags = s.flags&^flagToStream | d.record.state.flags
		s.retryAt = min(s.retryAt, l.now)
	}
	s.digest = d.record.state.digest
	return s
}

// replace gives a draft what outlasts the job whose place it takes: its pause, and the due times that it has sent.
func (l *leader) replace(v *verdict, d *Draft) error {
	old, s := l.stateOf(v.old), &v.state
	s.flags |= old.flags & flagPaused
	if r := d.rules; l.rulesOf(v.old).recurs() && !d.restores {
		v.passed = l.overdue(v.old, &old)
		if s.sent = l.sentBy(v.old, &old); r.cron != nil {
			s.due = r.bounded(r.unsentTick(s, s.due))
		} else if r.recurs() && s.due <= min(s.sent.latest(), l.now) {
			// The start reaches back to what may have been sent, so the job goes on from now.
			next := r.skipBefore(s, l.now+1)
			s.due, v.passed = next.due, max(v.passed, next.passed)
		}
		if s.due == never {
			return payload.Invalid(payload.FieldUntil, "leaves no due time that job %s has not passed already: give a later one, or remove the job first", payload.Quote(d.id))
		}
	}
	s.serial, s.generation = l.incarnationAfter(v.old, &old, s.due)
	return nil
}

// incarnationAfter lets a job keep its serial if it keeps its due time, and so its
// place in the order and in a list. Otherwise the serial is zero, for a new one.
func (l *leader) incarnationAfter(h handle, old *state, due int64) (serial uint64, generation int64) {
	switch {
	case due != old.due:
		return 0, 0
	case old.is(flagProgress) || l.flights[h] != nil || old.due <= l.now+clockStep:
		// This leader or the last may have used the firing's id.
		return old.serial, old.generation + 1
	}
	return old.serial, 0
}

// sentBy includes a firing that is due, since a former leader may have sent it.
func (l *leader) sentBy(h handle, s *state) sentTimes {
	sent := s.sent
	if sent.latest() == 0 && s.runs > 0 {
		sent.add(min(s.due-1, l.now)) // The job was imported, or stored in format 1.
	}
	if due := cmp.Or(s.resume, s.due); due <= l.now || s.resume == 0 && l.flights[h] != nil {
		sent.add(due)
	}
	return sent
}

// overdue counts a recurring job's firings that are due and have not been sent.
// One that is under way is reported when it ends, if it has to be.
func (l *leader) overdue(h handle, s *state) (firings int64) {
	if s.due > l.now {
		return 0
	}
	if firings = 1; s.resume == 0 {
		r := l.rulesOf(h)
		firings = min(r.skipBefore(s, l.now+1).passed, r.limit-s.runs)
	}
	if f := l.flights[h]; f != nil && f.isOf(s) {
		firings--
	}
	return firings
}

// linePassingOver adds a line of history for the firings that a job drops as its timing changes.
func (l *leader) linePassingOver(w writer, h handle, firings int64) writer {
	if firings == 0 {
		return w
	}
	s := l.stateOf(h)
	line := l.lineFor(h, &s, payload.OutcomeSkipped)
	line.due, line.lastError = min(line.due, l.now), errRetimed
	return w.finished(&line)
}

// passOver comes before a change of timing, and gives the event that must follow it, if any does.
func (l *leader) passOver(h handle, firings int64) []payload.Event {
	s := l.stateOf(h)
	if f := l.flights[h]; f != nil && f.isOf(&s) && l.rulesOf(h).recurs() {
		f.superseded = true
	}
	if firings == 0 {
		return nil
	}
	return []payload.Event{{
		Kind: payload.EventSkipped, ID: l.jobID(h), Target: l.profileOf(l.at(h)).shown, Due: payload.UnixMilli(min(s.due, l.now)), Count: firings, Error: errRetimed,
	}}
}

const errRetimed = "the job's timing was changed"
