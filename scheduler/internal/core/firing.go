package core

import (
	"maps"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/dispatch"
	"github.com/natsched/natsched/scheduler/internal/index"
	"github.com/natsched/natsched/scheduler/internal/record"
)

// Firing is one attempt to deliver a job. The sender may read it, and changes it only through [Firing.Begin].
type Firing struct {
	record.Identity
	JobID   string
	Target  string
	Method  string // This is for a callback, and may be empty.
	Attempt int
	Next    int64 // It was first to go out then, so it is late from then.
	Sent    int64

	Confirm   time.Duration // This is how long to await a reply, or zero if none is asked for.
	Stream    string        // This stream, which is not known to capture the target, has confirmed for it before.
	Learned   bool          // Confirm is set only because the target has confirmed before.
	HasRunner bool          // A runner matches the target, so a worker may be listening even if a stream captures it.
	ToStream  bool          // The target has been a stream's, so only a stream's acknowledgement will do.
	Probe     bool          // The target had no subscriber. Report Taken as soon as it has one.
	Replay    bool
	// Inherited says that a worker has it from an earlier leader. It is not to be sent: report the worker's result, or else Unsent.
	Inherited bool
	// Attended says that workers which send heartbeats are there for the target. Unattended says that they are all
	// gone, so that silence is to be reported as NoSubscriber.
	Attended, Unattended bool

	wasHeld    bool
	overtaken  bool // An earlier attempt has been confirmed after all, so this one's end means nothing.
	superseded bool // The job's timing has changed, so this is not retried.
	tenant     string
	missed     int64
	body       []byte
	latestBody []byte // This is the job's, which may have been changed since.
	location   record.Location
	profile    *index.Profile
	ticket     dispatch.Ticket
	handle     index.Handle // This is zero once the job is removed.

	// phase is the one thing that the core shares with the sender. A removal can be
	// answered at once because a firing is either begun or recalled, and never both.
	phase atomic.Int32
}

const (
	phaseQueued = iota
	phaseBegun
	phaseRecalled
	phaseRecalledLate // It had begun by then.
)

// Begin must be called just before each sending. If it returns false the job has
// been removed or changed: do not send, and report [Unsent].
func (f *Firing) Begin() bool {
	return f.phase.CompareAndSwap(phaseQueued, phaseBegun) || f.phase.Load() == phaseBegun
}

// recall stops a firing from being sent from now on, and reports whether it had begun.
func (f *Firing) recall() (begun bool) {
	f.phase.CompareAndSwap(phaseQueued, phaseRecalled)
	f.phase.CompareAndSwap(phaseBegun, phaseRecalledLate)
	return f.phase.Load() == phaseRecalledLate
}

// ID is the same on every attempt at this firing, and never that of another.
func (f *Firing) ID() string { return f.Identity.ID(f.tenant) }

// Message puts the user's headers and the scheduler's into header, which it
// clears first, and returns the payload.
func (f *Firing) Message(header payload.Header) []byte {
	clear(header)
	own, data := record.Message(f.body)
	maps.Copy(header, own)
	values := make([]string, 0, 5)
	set := func(name, value string) {
		values = append(values, value)
		header[name] = values[len(values)-1 : len(values) : len(values)]
	}
	set(payload.HeaderMsgID, f.ID())
	set(payload.HeaderFiredJob, f.JobID)
	set(payload.HeaderFiredDue, payload.FormatTime(time.UnixMilli(f.Due)))
	set(payload.HeaderFiredRun, strconv.FormatInt(f.Run, 10))
	if f.Attempt > 1 {
		set(payload.HeaderFiredAttempt, strconv.Itoa(f.Attempt))
	}
	if f.missed > 0 {
		set(payload.HeaderFiredMissed, strconv.FormatInt(f.missed, 10))
	}
	spec := &f.profile.Rules.Spec
	if spec.IsLastAttempt(f.Attempt) {
		set(payload.HeaderFiredLast, "true")
	}
	for _, label := range [...][2]string{{payload.HeaderFiredZone, spec.Zone}, {payload.HeaderFiredKey, f.profile.Key}, {payload.HeaderFiredTags, f.profile.Tags}} {
		if label[1] != "" {
			set(label[0], label[1])
		}
	}
	return data
}

func (f *Firing) line(outcome payload.Outcome) record.Finished {
	return record.Finished{
		Identity: f.Identity, JobID: f.JobID, Target: f.Target, Tags: f.profile.Tags, Missed: f.missed, Sent: f.Sent, Attempts: f.Attempt, Outcome: outcome, Record: f.location,
	}
}

func (f *Firing) event(kind payload.EventKind) payload.Event {
	return payload.Event{Kind: kind, ID: f.JobID, Target: f.profile.Shown, Due: payload.UnixMilli(f.Due), Next: nextIfLater(f.Due, f.Next), Run: f.Run, Attempt: f.Attempt}
}

// Verdict is how an attempt ended.
type Verdict uint8

// Only Failed and Dead count as attempts.
const (
	Delivered    Verdict = iota
	NoSubscriber         // The target is held.
	Unsent               // The receiver is not at fault, and it is sent again shortly.
	Failed               // It is retried after a backoff.
	Dead                 // The receiver says that no retry will help.
	Taken                // This is not an end: a probe has reached a subscriber, or a receiver is at work.
	Snoozed              // The receiver asks for it again later.
	Dropped              // A stream took a replay for a duplicate, and did not store it.
)

// Outcome reports on a firing or, with no Firing, on a reply that came after one was reported as delivered.
type Outcome struct {
	Firing     *Firing
	Verdict    Verdict
	ToStream   bool          // A stream is known to capture the target.
	Confirmed  bool          // A receiver has answered that it has the firing.
	Error      string        // This is for Failed, Dead and Dropped.
	RetryAfter time.Duration // The receiver asked for this wait, in place of the backoff.
	Stream     string        // This stream answered.
	// Token ties a late reply to a delivery, or to an attempt that timed out. Zero means that none is of interest.
	Token uint64
}
