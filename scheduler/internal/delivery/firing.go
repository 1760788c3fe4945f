package delivery

import (
	"time"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/dispatch"
	"github.com/natsched/natsched/scheduler/internal/index"
	"github.com/natsched/natsched/scheduler/internal/record"
)

// Firing is one attempt to deliver a job.
type Firing struct {
	// These never change, so the sender may read them.
	record.Identity
	Tenant  string
	JobID   string
	Target  string
	Method  string // This is for a callback, and may be empty.
	Attempt int
	Next    int64 // It was first to go out then, so it is late from then.
	Sent    int64
	Missed  int64
	Body    []byte
	Profile *index.Profile

	Confirm   time.Duration // This is how long to await a reply, or zero if none is asked for.
	Stream    string        // This stream, which is not known to capture the target, has confirmed for it before.
	Learned   bool          // Confirm is set only because the target has confirmed before.
	HasRunner bool          // A runner matches the target, so a worker may be listening even if a stream captures it.
	ToStream  bool          // The target has been a stream's, so only a stream's acknowledgement will do.
	Probe     bool          // The target had no subscriber. Taken is reported as soon as it has one.
	Replay    bool

	// The core keeps these up to date.
	Handle     index.Handle // This is zero once the job is removed.
	Ticket     dispatch.Ticket
	Location   record.Location
	LatestBody []byte // This is the job's, which may have been changed since.
	WasHeld    bool
	Overtaken  bool // The job has moved past this firing, so its end records nothing.
	Superseded bool // The job's timing has changed, so this is not retried.

	begun    bool
	recalled bool
	pulledState
}

// begin comes just before each sending. It reports false if the firing has been recalled.
func (f *Firing) begin() bool {
	f.begun = f.begun || !f.recalled
	return !f.recalled
}

// Recall stops a firing from being sent from now on, and reports whether it had left.
func (f *Firing) Recall() (begun bool) {
	f.recalled = true
	return f.begun
}

// Begun reports whether the firing has left.
func (f *Firing) Begun() bool { return f.begun }

// Counts reports whether the firing has left, or may yet.
func (f *Firing) Counts() bool { return f.begun || !f.recalled }

// ID is the same on every attempt at this firing, and never that of another.
func (f *Firing) ID() string { return f.Identity.ID(f.Tenant) }

// Line is the firing's line of history.
func (f *Firing) Line(outcome payload.Outcome) record.Finished {
	return record.Finished{
		Identity: f.Identity, JobID: f.JobID, Target: f.Target, Tags: f.Profile.Tags, Missed: f.Missed, Sent: f.Sent, Attempts: f.Attempt, Outcome: outcome, Record: f.Location,
	}
}

// Event describes the firing to listeners.
func (f *Firing) Event(kind payload.EventKind) payload.Event {
	event := payload.Event{Kind: kind, ID: f.JobID, Target: f.Profile.Shown, Due: payload.UnixMilli(f.Due), Run: f.Run, Attempt: f.Attempt}
	if f.Next > f.Due {
		event.Next = payload.UnixMilli(f.Next)
	}
	return event
}

// Verdict is how an attempt ended.
type Verdict uint8

// Only Failed and Dead count as attempts.
const (
	Delivered    Verdict = iota
	NoSubscriber         // The target is held.
	Unsent               // It could not be sent or started, and its target rests a moment.
	Failed               // It is retried after a backoff.
	Dead                 // The receiver says that no retry will help.
	Taken                // This is not an end: a probe has reached a subscriber, or a receiver is at work.
	Snoozed              // The receiver asks for it again later.
	Dropped              // A stream took a replay for a duplicate, and did not store it.
	Withdrawn            // It was recalled or did not arrive, and may go again at once.
	Throttled            // The receiver asks for nothing at all for a while.
)

// Reached reports whether a receiver has had its go at the firing.
func (v Verdict) Reached() bool {
	return v != NoSubscriber && v != Unsent && v != Withdrawn && v != Throttled
}

// IsFailure reports whether the verdict uses an attempt.
func (v Verdict) IsFailure() bool { return v == Failed || v == Dead }

// Outcome reports on a firing or, with no Firing, on a reply that came after its attempt had ended.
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

// IsLateReply reports whether the outcome is of no firing under way.
func (o *Outcome) IsLateReply() bool { return o.Firing == nil }
