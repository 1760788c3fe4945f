package core

import (
	"cmp"
	"errors"
	"maps"
	"strings"
	"time"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/draft"
	"github.com/natsched/natsched/scheduler/internal/index"
	"github.com/natsched/natsched/scheduler/internal/record"
)

// Submission is a message from the intake.
type Submission struct {
	Position record.IntakePosition
	Header   payload.Header
	Payload  []byte
	Since    time.Time // A delay counts from this.
}

// NewTake drafts submissions. It is for the caller's goroutine, and fails only if that should try again.
func NewTake(maker *draft.Maker, submissions []Submission) (*Take, error) {
	r := &Take{Submissions: submissions, Drafts: make([]draft.Draft, len(submissions)), Refusals: make([]error, len(submissions))}
	for i, sub := range submissions {
		var spec payload.Spec
		if r.Refusals[i] = spec.ReadRequest(sub.Header, sub.Payload); r.Refusals[i] == nil {
			r.Drafts[i], r.Refusals[i] = maker.Declare(&spec, sub.Since)
		}
		if errors.Is(r.Refusals[i], payload.ErrUnavailable) {
			return r, r.Refusals[i]
		}
	}
	return r, nil
}

// intake takes submissions in order and once each, since what becomes of one is committed together with its position.
type intake struct {
	*step
	jobs  *index.Index
	log   *committer
	adder *adder
}

func (in *intake) restart(stream string) {
	in.log.write(in.log.commands().Intake(record.IntakePosition{Stream: stream}))
}

func (in *intake) takeAll(r *Take) {
	r.Reply = make([]Result, len(r.Submissions))
	defer func() { in.adder.precedence.full = len(r.Reply) < len(r.Submissions) }()
	for i := range r.Submissions {
		if !in.take(&r.Submissions[i], r.Drafts[i:i+1], r.Refusals[i], r.Reply[i:i+1]) {
			r.Reply = r.Reply[:i]
			return
		}
	}
}

// take reports false if the submission must wait for room.
func (in *intake) take(sub *Submission, drafts []draft.Draft, refusal error, result []Result) bool {
	at, next := in.jobs.Settings.Intake, sub.Position
	if at.Covers(next) {
		return true
	}
	if at.Stream == next.Stream {
		next.Stored = max(next.Stored, at.Stored)
	}
	position := record.Writer(nil).Intake(next)
	if d := &drafts[0]; refusal == nil && in.jobs.Withdrawals.Covers(sub.Position, d.ID, d.Target, d.Tags, d.Job.State.Due) {
		in.log.write(position)
		// If a job has the id, the submission has only been replaced.
		if in.jobs.Find(d.Job.Key) == 0 {
			in.log.emit(payload.Event{Kind: payload.EventRemoved, ID: d.ID})
		}
		return true
	}
	if refusal == nil {
		if refusal = in.adder.add(drafts, result, record.IntakePosition{}, position); refusal == nil || errors.Is(refusal, payload.ErrFull) || errors.Is(refusal, payload.ErrUnavailable) {
			return refusal == nil
		}
	}
	cause := payload.AsError(refusal, payload.CodeInvalidRequest)
	dead := in.deadRecord(sub, cause)
	if err := in.adder.add([]draft.Draft{dead}, result, record.IntakePosition{}, position); errors.Is(err, payload.ErrFull) {
		return false
	} else if err != nil {
		in.log.write(position) // The tenant's whole budget is less than an empty record.
	}
	result[0] = Result{Added: payload.Added{ID: dead.ID}, Err: cause}
	in.log.emit(payload.Event{Kind: payload.EventRejected, ID: dead.ID, Code: cause.Code, Error: cause.Message})
	return true
}

// deadRecord keeps a submission as it came, so that it can be put right and sent again.
func (in *intake) deadRecord(sub *Submission, cause *payload.Error) draft.Draft {
	const targetHeader = "Sched-Target"
	spec := payload.Spec{
		ID: strings.TrimSpace(sub.Header.Get("Sched-Id")), Target: strings.TrimSpace(sub.Header.Get(targetHeader)),
		Headers: maps.Clone(sub.Header), Payload: sub.Payload,
	}
	// As the target, a URL has its credentials hidden.
	maps.DeleteFunc(spec.Headers, func(name string, _ []string) bool { return strings.EqualFold(name, targetHeader) })
	firing := record.Identity{Serial: in.log.newSerial(), Run: 1, Due: sub.Since.UnixMilli()}
	if payload.CheckID(spec.ID) != nil {
		spec.ID = firing.ID(in.Tenant)
	}
	rejected := func(preface string) draft.Draft {
		d := draft.Rejected(&spec, firing.ID(in.Tenant))
		d.Job.State.Due, d.Job.State.LastError = firing.Due, record.ShortError(preface+string(cause.Code)+": "+cause.Message)
		return d
	}
	d := rejected("")
	if !in.fits(&d.Job) || int64(len(in.log.commands().Job(record.OpPut, &d.Job))) > in.MaxBytes {
		spec.Headers, spec.Payload = nil, nil
		d = rejected("its headers and payload are too large to keep; ")
	}
	return d
}

// waiting counts the submissions, up to the last that is known, among which a selection may match some.
func (in *intake) waiting(sel payload.Selection, last record.IntakePosition) int {
	at := in.jobs.Settings.Intake
	switch {
	case last.Sequence == 0 || at.Covers(last) || sel.Firing != "" || cmp.Or(sel.State, payload.StatePending) != payload.StatePending:
		return 0
	case at.Stream != last.Stream:
		return int(last.Sequence)
	}
	return int(max(int64(last.Sequence)-int64(at.Sequence), 1))
}

// withdraw makes a removal cover the submissions that wait.
func (in *intake) withdraw(sel payload.Selection, last record.IntakePosition) {
	in.log.write(withdrawing(in.log.commands(), in.jobs, record.Withdrawal{Through: last, ID: sel.ID, Span: record.SpanOfSelection(sel)}))
}

// withdrawing appends a withdrawal, which lasts only while the intake's position is in the same stream.
func withdrawing(w record.Writer, jobs *index.Index, withdrawal record.Withdrawal) record.Writer {
	if stream := withdrawal.Through.Stream; jobs.Settings.Intake.Stream != stream {
		w = w.Intake(record.IntakePosition{Stream: stream})
	}
	return w.Withdrawal(withdrawal)
}
