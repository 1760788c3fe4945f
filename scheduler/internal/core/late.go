package core

import (
	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/delivery"
	"github.com/natsched/natsched/scheduler/internal/index"
	"github.com/natsched/natsched/scheduler/internal/record"
)

// mostReopenedBytes bounds the payloads that are read at a time for late failures.
const mostReopenedBytes = 8 << 20

// lateReplies judges the replies that come after their firings were recorded as delivered.
type lateReplies struct {
	*step
	jobs     *index.Index
	log      *committer
	pager    *pager
	recorder *recorder
	runners  *runners

	receipts receipts
	failures []Outcome // Each opens its firing again, once the payload has been read.
	reading  bool
}

func (l *lateReplies) active() bool { return l.reading || len(l.failures) > 0 }

// judge returns a claim for the confirmation of an attempt that was recorded as failed, and otherwise nil.
func (l *lateReplies) judge(o *Outcome) *delivery.Claim {
	switch r := l.receipts.find(o.Token); {
	case r == nil || r.failed:
	case !r.timedOut:
		l.judgeDelivered(r, o)
	case o.Verdict == delivery.Delivered && !r.confirmed:
		r.confirmed = true
		return delivery.LateSuccess(delivery.Ticket{Identity: r.Identity, JobID: r.jobID, Target: r.profile.Target, Attempt: r.attempt, Sent: r.sent, Groups: 1})
	}
	return nil
}

func (l *lateReplies) judgeDelivered(r *receipt, o *Outcome) {
	switch l.runners.learn(r.profile.Target, o); {
	case o.Verdict == delivery.Taken, o.Verdict == delivery.Delivered && r.confirmed:
	case o.Verdict == delivery.Delivered:
		r.confirmed = true
		w := l.log.commands().Amend(record.Amendment{Line: r.line})
		if h := l.jobs.FindFiring(r.ID(l.Tenant)); h != 0 && l.jobs.At(h).Is(record.FlagKept) {
			w = l.log.dropping(w, h)
		}
		l.log.write(w)
	default:
		r.failed, l.failures = true, append(l.failures, *o)
	}
}

// tend forgets old receipts, and reads the payloads of a slice of the failures.
func (l *lateReplies) tend() {
	l.receipts.expire(l.now, l.KeepFired.Milliseconds())
	if l.reading || len(l.failures) == 0 || !l.log.mayRecord() {
		return
	}
	read := &BodyRead{MeanCommit: l.jobs.Ledger.MeanCommit()}
	for bytes := 0; len(l.failures) > 0 && len(read.failures) < l.Limits.Slice && bytes < mostReopenedBytes; l.failures = l.failures[1:] {
		r := l.receipts.find(l.failures[0].Token)
		if r == nil || r.removed {
			continue
		}
		if !l.knows(r) {
			break
		}
		if r.job.Commit > l.log.durable {
			l.log.hurry() // Compaction had just copied the job.
			break
		}
		read.Wanted = append(read.Wanted, record.Wanted{Tag: len(read.failures), At: r.job})
		read.failures, bytes = append(read.failures, l.failures[0]), bytes+int(r.job.Size)
	}
	if len(read.failures) > 0 {
		read.bodies = make([][]byte, len(read.failures))
		l.reading, l.out.Reads = true, append(l.out.Reads, read)
	}
}

func (l *lateReplies) bodiesRead(in *BodiesRead) {
	read := in.Read
	for _, body := range in.Bodies {
		read.bodies[body.Tag] = body.Bytes
	}
	if l.reading = !in.Last; l.reading {
		return
	}
	gone, isGone := record.UnreadableCommit(in.Err)
	for i := range read.failures {
		switch r := l.receipts.find(read.failures[i].Token); {
		case r == nil || r.removed:
		case read.bodies[i] != nil && l.knows(r):
			l.reopen(r, &read.failures[i], read.bodies[i])
		case read.bodies[i] == nil && isGone && gone >= r.job.Commit:
			l.warn("a receiver reported a failure after its firing had left history", r.jobID)
		default:
			l.failures = append(l.failures, read.failures[i])
		}
	}
}

// knows has the entries that reopening a firing concerns brought from disk.
func (l *lateReplies) knows(r *receipt) bool {
	job, firing := l.pager.has([]byte(r.jobID)), l.pager.has(record.FiringKey(r.ID(l.Tenant)))
	return job && firing
}

// reopen puts a firing back as one that has failed. A one-shot job takes its id
// again, unless it has been declared again since. Any other firing stands alone.
func (l *lateReplies) reopen(r *receipt, o *Outcome, body []byte) {
	rules, firing := r.profile.Rules, r.ID(l.Tenant)
	job := record.Job{Key: []byte(r.jobID), Profile: []byte(r.profile.Encoded), Body: body}
	if !l.fits(&job) {
		l.warn("a receiver reported a failure, and its job no longer fits the server's max_payload", r.jobID)
		return
	}
	other := l.jobs.FindFiring(firing)
	if other != 0 && !l.jobs.At(other).Is(record.FlagKept) {
		return // A replay has brought it back already.
	}
	s := &job.State
	s.Serial, s.Due, s.Runs, s.Missed, s.Failures = r.Serial, r.Due, r.Run-1, r.missed, r.attempt-1
	s.Wait = r.next - r.Due
	w := l.log.commands().Amend(record.Amendment{Line: r.line, Reopened: true, WasConfirmed: r.confirmed})
	if rules.Recurs() || r.OwnID != "" {
		job.Key, s.Serial, s.Flags, s.JobID = record.FiringKey(firing), l.log.newSerial(), record.FlagAlone, r.jobID
		l.jobs.SharePause(s)
	} else if l.jobs.Find(job.Key) != 0 || l.receipts.hasLater(r) {
		l.log.write(w)
		return
	} else if s.Generation = r.Generation; other != 0 {
		w = l.log.dropping(w, other)
	}
	if o.Verdict == delivery.Snoozed {
		l.recorder.snooze(s, o)
	}
	if !o.Verdict.IsFailure() {
		l.log.write(w.Job(record.OpPut, &job))
		return
	}
	l.recorder.countFailure(rules, s, r.sent, o)
	l.log.write(w.Job(record.OpPut, &job))
	l.log.emit(payload.Event{
		Kind: payload.EventFailed, ID: r.jobID, Target: r.profile.Shown, Due: payload.UnixMilli(r.Due), Run: r.Run, Attempt: r.attempt, Error: s.LastError,
	})
}
