package scheduler

import (
	"strconv"
	"sync/atomic"
	"time"

	"github.com/natsched/natsched/payload"
)

// Sender delivers firings. The loop calls its methods, so they must not wait.
type Sender interface {
	// Send takes firings, in order for each target, and keeps the slice. It
	// reports each one's end exactly once, from any goroutine, through report.
	Send(firings []*Firing, report func([]Outcome))
	// Captured says whether a stream is known to capture a subject.
	Captured(subject string) bool
}

// Firing is one attempt to deliver a job.
type Firing struct {
	JobID     string
	Target    string
	Method    string        // for a callback; may be empty
	Confirm   time.Duration // how long to await a reply; zero if none is asked for
	ToStream  bool          // the target has been a stream's, so only a stream's ack will do
	Probe     bool          // the target had no subscriber; report Taken as soon as it has one
	Learned   bool          // Confirm is set only because the target has confirmed before.
	Stream    string        // This stream, which is not known to capture the target, has confirmed for it before.
	HasRunner bool          // A runner matches the target, so a worker may be listening even if a stream captures it.
	Replay    bool

	identity
	tenant       string
	missed, sent int64
	attempt      int
	body         []byte
	record       location
	profile      *profile
	wasHeld      bool
	latestBody   []byte // This is the job's, which may have been changed since.
	superseded   bool   // The job's timing has changed, so this is not retried.

	handle handle // zero once the job is removed
	lane   *lane
	gate   *gate
	phase  atomic.Int32
}

const (
	phaseQueued = iota
	phaseBegun
	phaseRecalled
	phaseRecalledLate // after it had begun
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

// IsRetry reports whether an earlier attempt has failed.
func (f *Firing) IsRetry() bool { return f.attempt > 1 }

// ID is the same on every attempt at this firing, and never that of another.
func (f *Firing) ID() string { return f.id(f.tenant) }

// Message puts the user's headers and the scheduler's into header, which it
// clears first, and returns the payload.
func (f *Firing) Message(header payload.Header) []byte {
	clear(header)
	r := reader{data: f.body}
	r.byte()
	r.int()
	for name, values := range r.headers() {
		header[name] = values
	}
	values := make([]string, 0, 4)
	set := func(name, value string) {
		values = append(values, value)
		header[name] = values[len(values)-1 : len(values) : len(values)]
	}
	set(payload.HeaderMsgID, f.ID())
	set(payload.HeaderFiredJob, f.JobID)
	set(payload.HeaderFiredDue, payload.FormatTime(time.UnixMilli(f.due)))
	set(payload.HeaderFiredRun, strconv.FormatInt(f.run, 10))
	if f.attempt > 1 {
		set(payload.HeaderFiredAttempt, strconv.Itoa(f.attempt))
	}
	if f.missed > 0 {
		set(payload.HeaderFiredMissed, strconv.FormatInt(f.missed, 10))
	}
	return r.rest()
}

// Verdict is how an attempt ended.
type Verdict uint8

// Only Failed and Dead count as attempts.
const (
	Delivered    Verdict = iota
	NoSubscriber         // the target is held
	Unsent               // through no fault of the receiver; it is sent again shortly
	Failed               // it is retried after a backoff
	Dead                 // the receiver says that no retry will help
	Taken                // not an end: a Probe has reached a subscriber, or a receiver is at work
	Dropped              // a stream took a replay for a duplicate, and did not store it
)

// Outcome reports on a firing or, with no Firing, on a reply that came after one was reported as delivered.
type Outcome struct {
	Firing     *Firing
	Verdict    Verdict
	Error      string        // for Failed and Dead
	RetryAfter time.Duration // the least wait that the receiver asked for
	ToStream   bool          // a stream is known to capture the target
	Confirmed  bool          // a receiver has answered that it has the firing
	Stream     string        // the stream that answered, if it is not known to capture the target
	// Token ties a late reply to its delivery. Zero on a delivery means that none is of interest.
	Token uint64
}

// Delivery describes a firing that is under way.
type Delivery struct {
	JobID, FiringID string
	Target          string // with credentials hidden
	Due, Sent       time.Time
	Run             int64
	Attempt         int
}
