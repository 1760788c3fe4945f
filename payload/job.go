package payload

import (
	"math"
	"slices"
	"strings"
)

// State is where a job stands.
type State string

// A job that is due and has no subscriber is held. A dead firing is a record of its own.
const (
	StatePending  State = "pending"
	StateRunning  State = "running"
	StateHeld     State = "held"
	StateRetrying State = "retrying"
	StatePaused   State = "paused"
	StateDead     State = "dead"
)

// States lists every state.
func States() []State {
	return []State{StatePending, StateRunning, StateHeld, StateRetrying, StatePaused, StateDead}
}

func (s *State) tidy() error {
	plain := State(strings.ToLower(strings.TrimSpace(string(*s))))
	if *s != "" && !slices.Contains(States(), plain) {
		return Invalid(FieldState, "%s is not known: use one of %q", Quote(string(*s)), States())
	}
	*s = plain
	return nil
}

// Job is a job as the scheduler reports it, with a callback's credentials
// hidden. It may also be one firing that stands alone: dead, or being sent
// again. In a list it has no headers or payload, nor the delay or time that
// only set its first firing.
type Job struct {
	Spec
	Standing
}

// Standing is what the scheduler knows of a job beyond its declaration.
type Standing struct {
	State          State  `json:"state"`
	Next           Time   `json:"next,omitzero"`             // when the oldest unfinished firing first goes out; absent if its calendar leaves the job none
	Due            Time   `json:"due,omitzero"`              // that firing's due time, without jitter or the time off that it waits out
	PausedUntil    Time   `json:"paused_until,omitzero"`     // when its pause ends by itself
	Runs           int64  `json:"runs"`                      // firings finished
	Revision       int64  `json:"revision,omitempty"`        // differs after every replacement, update and shift
	Firing         string `json:"firing,omitempty"`          // the firing's id, if it stands alone
	Failures       int    `json:"failures,omitempty"`        // failed attempts at this firing
	LastError      string `json:"last_error,omitempty"`      // why the last attempt failed
	RetryAt        Time   `json:"retry_at,omitzero"`         // when the next attempt goes out, if there is to be one
	DeadFirings    int64  `json:"dead_firings,omitempty"`    // all that ever died, kept or not
	Rejected       bool   `json:"rejected,omitempty"`        // a dead record of a submission that could not become a job
	PayloadOmitted bool   `json:"payload_omitted,omitempty"` // too large for a JSON reply: use OpPayload

	Schedule *Preview `json:"schedule,omitempty"` // only from the dry run of an update: when the job would fire
	Dropped  int64    `json:"dropped,omitempty"`  // only from an update or its dry run: the firings that were due, and that the new timing drops
}

// MarshalJSON writes one flat object.
func (j Job) MarshalJSON() ([]byte, error) { return encodeWithSpec(&j.Spec, j.Standing) }

// UnmarshalJSON passes over fields that a newer scheduler may add.
func (j *Job) UnmarshalJSON(data []byte) error {
	return decodeWithSpec(data, &j.Spec, &j.Standing, decodeReply)
}

// Exported is a job with all that another scheduler needs to carry it on,
// credentials included. Without Next it is scheduled as a new job.
type Exported struct {
	Spec
	Standing
	Position
}

// Position is the part of a job's progress that only export and import show.
type Position struct {
	BurstStep int   `json:"burst_step,omitempty"`    // firings that count against the repeat
	Missed    int64 `json:"missed,omitempty"`        // passed over since the last firing
	FirstTry  Time  `json:"first_try,omitzero"`      // when a failing firing was first sent
	Resume    Time  `json:"resume,omitzero"`         // the scheduled due time, during a manual run
	RunPaused bool  `json:"run_paused,omitempty"`    // the job was paused during that run
	Unshifted Time  `json:"unshifted,omitzero"`      // the due time that the schedule gave a firing which has been shifted
	ShiftedTo Time  `json:"shifted_to,omitzero"`     // where the shifts put it, before a calendar moved it
	ShiftOwed int64 `json:"shift_owed_ms,omitempty"` // how far the firing after this one is to be shifted
	ByHand    bool  `json:"by_hand,omitempty"`       // the next attempt was asked for, and passes time off
	Snoozed   bool  `json:"snoozed,omitempty"`       // retry_at is a receiver's wish, and no failure's backoff
	Tick      Time  `json:"tick,omitzero"`           // the due time before a calendar moved or dropped it
	Replayed  bool  `json:"replayed,omitempty"`
	ToStream  bool  `json:"to_stream,omitempty"` // the target was seen to be a stream's
}

type exportedRest struct {
	*Standing
	*Position
}

// MarshalJSON writes one flat object.
func (e Exported) MarshalJSON() ([]byte, error) {
	return encodeWithSpec(&e.Spec, exportedRest{&e.Standing, &e.Position})
}

// UnmarshalJSON refuses unknown fields, since an import must lose nothing.
func (e *Exported) UnmarshalJSON(data []byte) error {
	rest := struct {
		Standing
		Position
	}{}
	err := decodeWithSpec(data, &e.Spec, &rest, Decode)
	e.Standing, e.Position = rest.Standing, rest.Position
	return err
}

// Validate checks the declaration, as [Spec.Validate] does, and the progress.
func (e *Exported) Validate() error {
	if !e.Rejected {
		if err := e.Spec.Validate(); err != nil {
			return err
		}
	}
	if err := e.State.tidy(); err != nil {
		return err
	}
	// No job lives to count so far, and the counts must have room to grow.
	const mostCount = 1 << 53
	switch {
	case e.Rejected && (e.State != StateDead || CheckID(e.ID) != nil):
		return Invalid(FieldState, `of a rejected submission must be "dead", and it needs a plain id`)
	case max(e.Runs, e.DeadFirings, e.Missed, int64(e.BurstStep)) > mostCount || e.Failures > math.MaxInt32:
		return Errorf(CodeInvalidRequest, "a count in the job's progress is too large: give the one that was exported")
	case e.PayloadOmitted:
		return Invalid(FieldPayload, "was omitted from this job: fetch it with the payload operation")
	case e.Revision != 0 && e.Payload == nil:
		return Invalid(FieldPayload, "is missing, as it is from a list of jobs: import what export gives")
	case min(e.Runs, e.DeadFirings, e.Missed, int64(e.Failures), int64(e.BurstStep)) < 0:
		return Errorf(CodeInvalidRequest, "a count in the job's progress is negative: give zero or more")
	case !e.Due.IsZero() && (e.Next.IsZero() || e.Next.Before(e.Due.Time)):
		return Invalid("due", `needs a "next" that is no earlier: to move the job, give "next" alone`)
	case !e.PausedUntil.IsZero() && e.State != StatePaused:
		return Invalid("paused_until", `is given, and the state is not "paused": leave it out`)
	case max(e.ShiftOwed, -e.ShiftOwed) > MaxAhead.Milliseconds():
		return Invalid("shift_owed_ms", "%v", errTooLong)
	case e.State == StateDead && e.Firing == "":
		return Invalid(FieldState, `is "dead" and there is no firing id: add "firing"`)
	case e.Firing != "" && (e.Next.IsZero() || e.ID == "" || CheckID(e.Firing) != nil):
		return Errorf(CodeInvalidRequest, `firing %s needs "id" and "next", and must be plain text`, Quote(e.Firing))
	}
	return nil
}

// Status says what an add did.
type Status string

// A job is unchanged if it was declared the same before, or kept on request.
// A request is a duplicate if its id was seen within [DuplicateWindow].
const (
	StatusCreated   Status = "created"
	StatusReplaced  Status = "replaced"
	StatusUnchanged Status = "unchanged"
	StatusDuplicate Status = "duplicate"
)

// Added answers an add.
type Added struct {
	ID      string  `json:"id"`
	Status  Status  `json:"status"`
	Next    Time    `json:"next,omitzero"`     // absent for a duplicate whose job is gone
	Dialect Dialect `json:"dialect,omitempty"` // how the cron entry was read
	// FirstStatus is what the first request did, if this one is a duplicate.
	FirstStatus Status `json:"first_status,omitempty"`
}

// Encode writes the reply as JSON, reusing buffer.
func (a *Added) Encode(buffer []byte) []byte {
	return jsonObject(buffer[:0]).text("id", a.ID).text("status", string(a.Status)).
		time("next", a.Next).text("dialect", string(a.Dialect)).text("first_status", string(a.FirstStatus)).end()
}
