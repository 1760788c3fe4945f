package scheduler

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/natsched/natsched/payload"
)

const (
	unsentRest     = 100 * time.Millisecond
	mostErrorBytes = 512
	mostDeadPerJob = 100
)

// finish records how an attempt ended. Recording comes after delivering: a crash
// in between repeats the firing under its id, where the other order would lose it.
func (l *leader) finish(o *Outcome) {
	f, ln := o.Firing, o.Firing.lane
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
		l.lateness.add(l.now - f.due)
	}
	h := f.handle
	if h == 0 || l.at(h).serial != f.serial {
		// The job was removed or replaced meanwhile. What happened still belongs in history.
		if o.Verdict == Delivered {
			l.recordDelivery(f)
		}
		if h != 0 {
			l.placeAgain(h)
		}
		return
	}
	s, sameBody := l.stateOf(h), l.at(h).record == f.record
	if o.ToStream && l.profileOf(l.at(h)).target == f.Target {
		s.flags |= flagToStream
	}
	switch o.Verdict {
	case Delivered:
		l.write(l.advance(l.commands(), h, &s, cmp.Or(s.firstTry, f.sent)))
		l.recordDelivery(f)
	case Failed, Dead:
		l.recordFailure(h, &s, o)
	default:
		l.changing(h)
		l.admit(h)
	}
	if sameBody && l.live(h) && l.at(h).serial == f.serial && l.wantsBodySoon(h) {
		l.cache.put(h, f.body)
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
	}
	moved.due, moved.step, moved.runs, moved.resume = next.due, next.step, s.runs+1, 0
	r.rewind(&moved, l.now)
	return w.stateChange(l.key(h), &moved)
}

func (l *leader) recordDelivery(f *Firing) {
	line := finished{
		jobID: f.JobID, target: f.Target, firingID: f.ownID, serial: f.serial, run: f.run, missed: f.missed,
		due: f.due, sent: f.sent, attempts: f.attempt, outcome: payload.OutcomeDelivered, record: f.record,
	}
	if f.replay {
		line.outcome = payload.OutcomeReplayed
	}
	l.remember(&line)
	l.emit(payload.Event{Kind: payload.EventFired, ID: f.JobID, Target: f.shown, Due: payload.UnixMilli(f.due), Run: f.run, Attempt: f.attempt})
}

func (l *leader) remember(line *finished) {
	if l.cfg.KeepFired > 0 {
		l.write(l.commands().finished(line))
	}
}

func (l *leader) recordFailure(h handle, s *state, o *Outcome) {
	f, r := o.Firing, l.rulesOf(h)
	s.failures++
	s.firstTry = cmp.Or(s.firstTry, f.sent)
	s.lastError = shortError(o.Error)
	s.retryAt = ceilUnixMilli(l.clock.Add(max(payload.RetryWait(r.spec.Backoff, s.failures), o.RetryAfter)))
	r.rewind(s, l.now)
	l.emit(payload.Event{
		Kind: payload.EventFailed, ID: f.JobID, Target: f.shown, Due: payload.UnixMilli(f.due), Run: f.run, Attempt: f.attempt, Error: s.lastError,
	})
	if o.Verdict == Dead || int64(s.failures) >= r.attempts || r.overtakenAt(s) <= l.now {
		body, updated := l.cache.bodies[h]
		if !updated {
			body = f.body
		}
		l.bury(h, s, body, f.sent, false)
		return
	}
	l.write(l.commands().stateChange(l.key(h), s))
}

func shortError(text string) string {
	return strings.ToValidUTF8(text[:min(len(text), mostErrorBytes)], "")
}

// bury makes a dead firing of the one that a job is at, and moves the job on.
func (l *leader) bury(h handle, s *state, body []byte, sent int64, overtaken bool) {
	e := l.at(h)
	p := l.profileOf(e)
	line := l.lineFor(h, s, payload.OutcomeDead)
	line.sent = sent
	event := payload.Event{
		Kind: payload.EventDead, ID: line.jobID, Target: p.shown, Due: payload.UnixMilli(s.due), Run: line.run, Attempt: s.failures, Error: s.lastError,
	}
	if overtaken {
		event.Error = "the next firing came due; last error: " + s.lastError
	}
	if s.is(flagAlone) {
		s.flags, s.retryAt = s.flags&^flagPaused|flagDead, 0
		l.write(l.commands().stateChange(l.key(h), s))
	} else {
		recurs := p.rules.recurs()
		dead := record{key: firingKey(firingID(l.cfg.Name, s.serial, line.run, s.due)), profile: []byte(p.encoded), body: body}
		dead.state = state{serial: l.newSerial(), due: s.due, flags: flagAlone | flagDead | s.flags&flagToStream}
		dead.state.progress = progress{
			jobID: line.jobID, runs: s.runs, missed: s.missed + p.rules.passedOver(s, s.firstTry), failures: s.failures, lastError: s.lastError,
		}
		s.deadFirings++
		l.write(l.advance(l.commands().record(opPut, &dead), h, s, s.firstTry))
		if recurs {
			l.trimDead(line.jobID)
		}
	}
	l.remember(&line)
	l.emit(event)
}

// trimDead keeps a recurring job's latest dead firings.
func (l *leader) trimDead(jobID string) {
	if len(l.alone[jobID]) <= mostDeadPerJob {
		return
	}
	dead := slices.DeleteFunc(slices.Clone(l.alone[jobID]), func(h handle) bool { return !l.at(h).is(flagDead) || !l.rulesOf(h).recurs() })
	slices.SortFunc(dead, func(a, b handle) int { return cmp.Compare(l.at(a).serial, l.at(b).serial) })
	for _, h := range dead[:max(len(dead)-mostDeadPerJob, 0)] {
		if !l.doomed(h) {
			l.write(l.commands().drop(l.key(h), l.at(h).serial))
		}
	}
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
	l.remember(&line)
	l.emit(event)
}

func (l *leader) lineFor(h handle, s *state, outcome payload.Outcome) finished {
	e := l.at(h)
	line := finished{
		jobID: l.jobID(h), target: l.profileOf(e).target, serial: s.serial, run: s.runs + 1, due: s.due,
		attempts: s.failures, outcome: outcome, lastError: s.lastError, record: e.record,
	}
	if s.is(flagAlone) {
		line.firingID = string(l.key(h)[1:])
	}
	return line
}

func (l *leader) newSerial() uint64 {
	l.nextSerial++
	return l.nextSerial - 1
}
