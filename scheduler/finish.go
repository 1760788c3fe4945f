package scheduler

import (
	"cmp"
	"strings"
	"time"

	"github.com/natsched/natsched/payload"
)

const (
	unsentRest     = 100 * time.Millisecond
	mostErrorBytes = 512
)

// finish records how an attempt ended. Recording comes after delivering: a crash
// in between repeats the firing under its id, where the other order would lose it.
func (l *leader) finish(o *Outcome) {
	f, ln := o.Firing, o.Firing.lane
	if f.gate == nil {
		l.learn(f.Target, o)
	}
	if o.Verdict == Taken {
		l.setHeld(ln, false)
		l.wake(ln)
		return
	}
	if f.handle != 0 {
		l.doomed(f.handle)
	}
	l.land(f, o.Verdict)
	defer l.wake(ln)
	if o.Verdict == Delivered && f.ownID == "" {
		if o.Confirmed {
			l.lateness.add(l.now - f.due)
		} else {
			l.lateness.add(f.sent - f.due)
		}
	}
	h := f.handle
	var s state
	if h != 0 {
		s = l.stateOf(h)
	}
	if h == 0 || !f.isOf(&s) {
		// The job was removed or replaced meanwhile. What happened still belongs in history.
		if o.Verdict == Delivered {
			l.recordDelivery(l.commands(), o, true)
		} else if f.superseded {
			l.recordDrop(l.commands(), f, errRetimed)
		}
		if h != 0 {
			l.placeAgain(h)
		}
		return
	}
	if o.ToStream && l.profileOf(l.at(h)).target == f.Target {
		s.flags |= flagToStream
	}
	switch o.Verdict {
	case Delivered:
		w := l.advance(l.commands(), h, &s, cmp.Or(s.firstTry, f.sent))
		if f.wasHeld && !o.Confirmed {
			w = l.keep(w, h, f, &s)
		}
		l.recordDelivery(w, o, false)
	case Dropped:
		l.recordDrop(l.advance(l.commands(), h, &s, f.sent), f, shortError(o.Error))
	case Failed, Dead:
		l.recordFailure(h, &s, o)
	default:
		l.changing(h)
		l.admit(h)
	}
	if e := l.at(h); l.live(h) && e.serial == f.serial {
		// The firings that a recurring job has yet to catch up on were held too.
		if e.flags &^= flagWasHeld; f.wasHeld && e.due <= l.now {
			e.flags |= flagWasHeld
		}
		if l.wantsBodySoon(h) {
			l.cache.put(h, f.latestBody)
		}
	}
}

// land takes a firing off the books, and lets its lane learn from the verdict.
func (l *leader) land(f *Firing, verdict Verdict) {
	ln := f.lane
	l.tally(ln, -1)
	ln.inFlight--
	l.inFlight--
	l.flightBytes -= len(f.body)
	if f.gate != nil {
		f.gate.inFlight--
	}
	if f.handle != 0 {
		delete(l.flights, f.handle)
	} else {
		delete(l.orphans, f)
	}
	switch {
	case verdict == NoSubscriber:
		l.setHeld(ln, true)
		ln.restUntil = time.Now().Add(l.probeInterval())
	case verdict != Unsent:
		l.setHeld(ln, false)
	case f.phase.Load() != phaseRecalled:
		ln.restUntil = time.Now().Add(unsentRest)
	}
}

// advance adds the command that moves a job past its current firing.
func (l *leader) advance(w writer, h handle, s *state, sent int64) writer {
	r := l.rulesOf(h)
	next := r.after(s, sent, ceilUnixMilli(l.clock))
	if next.due == never {
		return w.drop(l.key(h), s.serial)
	}
	moved := *s
	if moved.forgetFailures(); moved.resume == 0 {
		moved.missed, moved.runningAt = 0, max(sent, s.due)
		moved.sent.add(s.due)
	}
	moved.due, moved.step, moved.runs, moved.resume = next.due, next.step, s.runs+1, 0
	r.rewind(&moved, l.now)
	return w.stateChange(l.key(h), &moved)
}

func (f *Firing) line(outcome payload.Outcome) finished {
	return finished{identity: f.identity, jobID: f.JobID, target: f.Target, missed: f.missed, sent: f.sent, attempts: f.attempt, outcome: outcome, record: f.record}
}

// recordDelivery writes some commands together with the firing's line of history.
func (l *leader) recordDelivery(w writer, o *Outcome, removed bool) {
	f := o.Firing
	line := f.line(payload.OutcomeDelivered)
	if line.confirmed = o.Confirmed; f.Replay {
		line.outcome = payload.OutcomeReplayed
	}
	before := len(w)
	w = w.finished(&line)
	size := uint32(len(w) - before)
	end := l.write(w)
	if o.Token != 0 {
		l.receipts.add(&receipt{
			identity: f.identity, token: o.Token, jobID: f.JobID, profile: f.profile, missed: f.missed, sent: f.sent, attempt: f.attempt,
			record: f.record, line: location{end.commit, end.offset - size, size}, confirmed: o.Confirmed, removed: removed,
		}, l.now)
	}
	l.emit(payload.Event{
		Kind: payload.EventFired, ID: f.JobID, Target: f.profile.shown, Due: payload.UnixMilli(f.due), Run: f.run, Attempt: f.attempt, Confirmed: o.Confirmed,
	})
}

// recordDrop reports a firing that was sent, did not arrive, and will not be sent again.
func (l *leader) recordDrop(w writer, f *Firing, reason string) {
	line := f.line(payload.OutcomeSkipped)
	line.lastError = reason
	l.write(w.finished(&line))
	l.emit(payload.Event{Kind: payload.EventSkipped, ID: f.JobID, Target: f.profile.shown, Due: payload.UnixMilli(f.due), Count: 1, Error: reason})
}

func (l *leader) recordFailure(h handle, s *state, o *Outcome) {
	f, r := o.Firing, l.rulesOf(h)
	l.noteFailure(r, s, f.sent, o)
	l.emit(payload.Event{
		Kind: payload.EventFailed, ID: f.JobID, Target: f.profile.shown, Due: payload.UnixMilli(f.due), Run: f.run, Attempt: f.attempt, Error: s.lastError,
	})
	switch dies := s.is(flagGivenUp) || r.overtakenAt(s) <= l.now; {
	case dies && !l.hasRoomForDead(h):
		// It is tried again after its backoff, or in place of the job's next firing.
		s.firstTry, s.retryAt = l.now, l.retryTime(r, s, o)
	case dies:
		l.bury(h, s, f.latestBody, f.sent)
		return
	}
	l.write(l.commands().stateChange(l.key(h), s))
}

func (l *leader) noteFailure(r *rules, s *state, sent int64, o *Outcome) {
	s.failures++
	s.firstTry, s.lastError, s.retryAt = cmp.Or(s.firstTry, sent), shortError(o.Error), l.retryTime(r, s, o)
	if s.flags &^= flagGivenUp; o.Verdict == Dead || int64(s.failures) >= r.attempts {
		s.flags, s.retryAt = s.flags|flagGivenUp, l.now
	}
	r.rewind(s, l.now)
}

func (l *leader) retryTime(r *rules, s *state, o *Outcome) int64 {
	return ceilUnixMilli(l.clock.Add(max(payload.RetryWait(r.spec.Backoff, s.failures), o.RetryAfter)))
}

func shortError(text string) string {
	return strings.ToValidUTF8(text[:min(len(text), mostErrorBytes)], "")
}

// bury makes a dead firing of the one that a job is at, and moves the job on.
func (l *leader) bury(h handle, s *state, body []byte, sent int64) {
	e := l.at(h)
	p := l.profileOf(e)
	line := l.lineFor(h, s, payload.OutcomeDead)
	line.sent = sent
	event := payload.Event{
		Kind: payload.EventDead, ID: line.jobID, Target: p.shown, Due: payload.UnixMilli(s.due), Run: line.run, Attempt: s.failures, Error: s.lastError,
	}
	if !s.is(flagGivenUp) {
		event.Error = "the next firing came due; last error: " + s.lastError
	}
	if s.is(flagAlone) {
		s.flags, s.retryAt = s.flags&^(flagPaused|flagGivenUp)|flagDead, 0
		l.write(l.commands().stateChange(l.key(h), s).finished(&line))
	} else {
		dead := record{key: firingKey(line.id(l.cfg.Name)), profile: []byte(p.encoded), body: body}
		dead.state = state{serial: l.newSerial(), due: s.due, flags: flagAlone | flagDead | s.flags&flagToStream}
		dead.state.progress = progress{
			jobID: line.jobID, runs: s.runs, missed: s.missed + p.rules.passedOver(s, s.firstTry), failures: s.failures, lastError: s.lastError,
		}
		s.deadFirings++
		l.write(l.advance(l.commands().record(opPut, &dead), h, s, s.firstTry))
		l.write(l.commands().finished(&line))
	}
	l.emit(event)
}

// skip drops a firing that is past its grace, with any after it that are too.
func (l *leader) skip(h handle) {
	s, p := l.stateOf(h), l.profileOf(l.at(h))
	next := p.rules.skip(&s, l.now)
	line := l.lineFor(h, &s, payload.OutcomeSkipped)
	event := payload.Event{Kind: payload.EventSkipped, ID: line.jobID, Target: p.shown, Due: payload.UnixMilli(s.due), Count: next.passed}
	if next.due == never {
		l.write(l.commands().drop(l.key(h), s.serial))
	} else {
		s.forgetFailures()
		s.due, s.step, s.missed, s.runningAt = next.due, next.step, s.missed+next.passed, l.now
		l.write(l.commands().stateChange(l.key(h), &s))
	}
	l.write(l.commands().finished(&line))
	l.emit(event)
}

func (l *leader) lineFor(h handle, s *state, outcome payload.Outcome) finished {
	e := l.at(h)
	return finished{
		identity: l.identityOf(h, s), jobID: l.jobID(h), target: l.profileOf(e).target,
		attempts: s.failures, outcome: outcome, lastError: s.lastError, record: e.record,
	}
}

func (l *leader) newSerial() uint64 {
	l.nextSerial++
	return l.nextSerial - 1
}
