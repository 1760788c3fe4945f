package scheduler

import (
	"bytes"
	"slices"

	"github.com/natsched/natsched/payload"
)

// lateFailure is a reply that opens a firing again, once its record has been read.
type lateFailure struct {
	token uint64
	reply Outcome
}

// judgeLate takes a reply to a firing that has been recorded as delivered.
func (l *leader) judgeLate(o *Outcome) {
	r := l.receipts.find(o.Token)
	if r == nil || r.settled {
		return
	}
	l.learn(r.profile.target, o)
	switch o.Verdict {
	case Taken:
	case Delivered:
		if r.confirmed {
			return
		}
		r.confirmed = true
		w := l.commands().amend(amendment{line: r.line})
		if h := l.findFiring(r.id(l.cfg.Name)); h != 0 && l.at(h).is(flagKept) {
			w = w.drop(l.key(h), l.at(h).serial)
		}
		l.write(w)
	default:
		r.settled = true
		l.lateFailures = append(l.lateFailures, lateFailure{o.Token, *o})
	}
}

// readLateFailures reads their records off the loop, a slice at a time.
func (l *leader) readLateFailures() {
	if l.reopening || len(l.lateFailures) == 0 || !l.mayRecord() {
		return
	}
	var failures []lateFailure
	var wanted []wantedRecord
	for bytes := 0; len(l.lateFailures) > 0 && len(failures) < sliceSize && bytes < laneFlightSum; l.lateFailures = l.lateFailures[1:] {
		if r := l.receipts.find(l.lateFailures[0].token); r != nil && !r.removed {
			if r.record.commit > l.durable {
				l.hurry() // Cleaning has just copied the record.
				break
			}
			wanted, failures = append(wanted, wantedRecord{len(failures), r.record}), append(failures, l.lateFailures[0])
			bytes += int(r.record.size)
		}
	}
	if len(failures) == 0 {
		return
	}
	l.reopening = true
	meanCommit := l.ledger.meanCommit()
	l.workers.Go(func() {
		bodies := make([][]byte, len(failures))
		err := readRecords(l.ctx, l.cfg.Journal, wanted, meanCommit, func(w wantedRecord, rec *record) error {
			bodies[w.tag] = bytes.Clone(rec.body)
			return nil
		})
		l.restAfter(err)
		l.mail.Post(func() {
			l.reopening = false
			l.checkRead(err)
			for i := range failures {
				if r := l.receipts.find(failures[i].token); r == nil || r.removed {
					continue
				} else if bodies[i] != nil {
					l.reopen(r, &failures[i].reply, bodies[i])
				} else if gone, ok := unreadableCommit(err); !ok || gone < r.record.commit {
					l.lateFailures = append(l.lateFailures, failures[i])
				} else {
					l.cfg.Logger.Warn("a receiver reported a failure after its firing had left history", "job", payload.Quote(r.jobID), "error", failures[i].reply.Error)
				}
			}
		})
	})
}

// reopen puts a firing back as one that has failed. A one-shot job takes its id
// again if that is free, and any other firing stands alone.
func (l *leader) reopen(r *receipt, o *Outcome, body []byte) {
	rules, firing := r.profile.rules, r.id(l.cfg.Name)
	rec := record{key: []byte(r.jobID), profile: []byte(r.profile.encoded), body: body}
	s := &rec.state
	s.serial, s.due, s.runs, s.missed, s.failures = r.serial, r.due, r.run-1, r.missed, r.attempt-1
	w := l.commands().amend(amendment{line: r.line, reopened: true, wasConfirmed: r.confirmed})
	other := l.findFiring(firing)
	if other != 0 && !l.at(other).is(flagKept) {
		return // A replay has brought it back already.
	}
	if owner := l.find(rec.key); owner != 0 || rules.recurs() || r.ownID != "" {
		rec.key, s.serial, s.flags, s.jobID = firingKey(firing), l.newSerial(), flagAlone|l.pauseOf(r.jobID), r.jobID
	} else if s.generation = r.generation; other != 0 {
		w = w.drop(l.key(other), l.at(other).serial)
	}
	if !l.fitsCommit(len(body) + len(rec.profile)) {
		l.cfg.Logger.Warn("a receiver reported a failure, and its job no longer fits the server's max_payload", "job", payload.Quote(r.jobID))
		return
	}
	if o.Verdict != Unsent {
		l.noteFailure(rules, s, r.sent, o)
	}
	l.write(w.record(opPut, &rec))
	if o.Verdict != Unsent {
		l.emit(payload.Event{
			Kind: payload.EventFailed, ID: r.jobID, Target: r.profile.shown, Due: payload.UnixMilli(r.due), Run: r.run, Attempt: r.attempt, Error: s.lastError,
		})
	}
}

// pauseOf is flagPaused if a job is paused.
func (l *leader) pauseOf(jobID string) flags {
	if h := l.find([]byte(jobID)); h != 0 {
		return l.at(h).flags & flagPaused
	}
	return 0
}

// keep stores a held firing that went out to silence, for the first worker that registers.
// It takes only room that nothing else needs.
func (l *leader) keep(w writer, h handle, f *Firing, s *state) writer {
	p := l.profileOf(l.at(h))
	until := min(l.now+l.cfg.KeepFired.Milliseconds(), p.rules.tooLateAt(s))
	if size := len(f.latestBody) + len(p.encoded) + len(f.Target); until <= l.now || l.lacksRoomForKept(int64(size)) || !l.fitsCommit(size) {
		return w
	}
	rec := record{key: firingKey(f.ID()), profile: []byte(p.encoded), body: f.latestBody}
	rec.state = state{serial: l.newSerial(), due: f.due, flags: flagAlone | flagKept}
	rec.state.progress = progress{jobID: f.JobID, runs: f.run - 1, missed: f.missed, retryAt: until}
	return w.record(opPut, &rec)
}

func (l *leader) lacksRoomForKept(more int64) bool {
	return l.liveBytes+more > l.cfg.MaxBytes || l.byDue.Len()+l.dead.Len()+l.kept.Len() > l.cfg.MaxJobs || l.shortOfRoom()
}

// tendKept drops the kept firings that have expired or are in the way, and sends those that now have a worker.
func (l *leader) tendKept() {
	if l.kept.Len() == 0 || l.sweep != nil || !l.mayAccept() {
		return
	}
	for range sliceSize {
		oldest, ok := l.keptUntil.Min()
		if !ok || oldest.time > l.now && !l.lacksRoomForKept(0) {
			break
		}
		l.write(l.commands().drop(l.key(oldest.handle), oldest.serial))
		l.busy = true
	}
	if l.reviveFrom.time == never || len(l.settings.Runners) == 0 {
		return
	}
	batch := l.kept.slice(l.slots[:0], l.reviveFrom, never, sliceSize)
	l.slots, l.reviveFrom = batch, slot{time: never}
	var last *profile
	var registered bool
	for _, at := range batch {
		if p := l.profileOf(l.at(at.handle)); p != last {
			last = p
			_, registered = payload.NarrowestRunner(l.settings.Runners, p.target)
		}
		if s := l.stateOf(at.handle); registered {
			s.flags, s.retryAt = s.flags&^flagKept|l.pauseOf(s.jobID), 0
			l.write(l.commands().stateChange(l.key(at.handle), &s))
		}
	}
	if len(batch) == sliceSize {
		l.reviveFrom, l.busy = batch[len(batch)-1].successor(), true
	}
}

// dropKept ends the kept firing of a one-shot job that is declared again, as it would have replaced the job.
func (l *leader) dropKept(w writer, jobID string) writer {
	if l.kept.Len() == 0 {
		return w
	}
	for _, h := range l.alone[jobID] {
		if l.at(h).is(flagKept) && !l.rulesOf(h).recurs() {
			w = w.drop(l.key(h), l.at(h).serial)
		}
	}
	return w
}

func (l *leader) dropKeptOf(jobID string) {
	for _, h := range slices.Clone(l.alone[jobID]) {
		if l.at(h).is(flagKept) {
			l.write(l.commands().drop(l.key(h), l.at(h).serial))
		}
	}
}
