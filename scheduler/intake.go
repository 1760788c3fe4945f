package scheduler

import (
	"cmp"
	"context"
	"maps"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/natsched/natsched/payload"
)

// IntakePosition is a place in a durable intake.
type IntakePosition struct {
	Stream   string `json:"stream"` // tells a stream from a later one of the same name
	Sequence uint64 `json:"sequence"`
	// Stored is in nanoseconds by the server's clock, or zero if it is not known. A
	// stream that is restored from a backup gives sequences out again, at later times.
	Stored int64 `json:"stored,omitempty"`
}

// Covers reports whether a submission is at this position or before it.
func (p IntakePosition) Covers(sub IntakePosition) bool {
	return p.Stream == sub.Stream && sub.Sequence <= p.Sequence && (p.Stored == 0 || sub.Stored <= p.Stored)
}

// Submission is a message from the intake.
type Submission struct {
	Position IntakePosition
	Header   payload.Header
	Payload  []byte
	Since    time.Time // A delay counts from this.
}

// LargestSubmission is the size, with its headers, of the largest that a journal can keep if it is refused.
func LargestSubmission(journal Journal) int { return journal.MaxBody() - stateMargin - 256 }

// Intake is the position of the last submission taken.
func (s *Scheduler) Intake(ctx context.Context) (IntakePosition, error) {
	return read(ctx, s, func(l *leader) (IntakePosition, error) { return l.settings.Intake, nil })
}

// RestartIntake goes back to the start of a stream.
func (s *Scheduler) RestartIntake(ctx context.Context, stream string) error {
	_, err := change(ctx, s, func(l *leader) (struct{}, error) {
		l.write(l.commands().intake(IntakePosition{Stream: stream}))
		return struct{}{}, nil
	}).Wait(ctx)
	return err
}

// Take makes a job or a dead record of each submission, in order and once, since
// that is committed together with its position. It stops at the first that there
// is no room for, and returns a result for each before that.
func (s *Scheduler) Take(ctx context.Context, submissions []Submission) ([]Result, error) {
	drafts, refusals := make([]Draft, len(submissions)), make([]error, len(submissions))
	for i := range submissions {
		sub := &submissions[i]
		var spec payload.Spec
		if refusals[i] = spec.ReadRequest(sub.Header, sub.Payload); refusals[i] == nil {
			drafts[i], refusals[i] = s.Prepare(&spec, sub.Since)
		}
		if hasCode(refusals[i], payload.CodeUnavailable) {
			return nil, refusals[i]
		}
	}
	return change(ctx, s, func(l *leader) ([]Result, error) {
		results := make([]Result, len(submissions))
		for i := range submissions {
			if !l.take(&submissions[i], drafts[i:i+1], refusals[i], results[i:i+1]) {
				return results[:i], nil
			}
		}
		return results, nil
	}).Wait(ctx)
}

func hasCode(err error, code payload.Code) bool {
	return err != nil && payload.AsError(err, "").Code == code
}

// take reports false if the submission must wait for room.
func (l *leader) take(sub *Submission, draft []Draft, refusal error, result []Result) bool {
	at, next := l.settings.Intake, sub.Position
	if at.Covers(next) {
		return true
	}
	if at.Stream == next.Stream {
		next.Stored = max(next.Stored, at.Stored)
	}
	position := writer(nil).intake(next)
	if d := &draft[0]; refusal == nil && l.withdrawals.covers(sub.Position, d) {
		l.write(position)
		l.emit(payload.Event{Kind: payload.EventRemoved, ID: d.id})
		return true
	}
	if refusal == nil {
		if refusal = l.addAll(draft, result, position); refusal == nil || hasCode(refusal, payload.CodeFull) {
			return refusal == nil
		}
	}
	cause := payload.AsError(refusal, payload.CodeInvalidRequest)
	dead := l.deadSubmission(sub, cause)
	if err := l.addAll([]Draft{dead}, result, position); hasCode(err, payload.CodeFull) {
		return false
	} else if err != nil {
		l.write(position) // The tenant's whole budget is less than an empty record.
	}
	result[0] = Result{Added: payload.Added{ID: dead.id}, Err: cause}
	l.emit(payload.Event{Kind: payload.EventRejected, ID: dead.id, Code: cause.Code, Error: cause.Message})
	return true
}

// deadSubmission keeps a submission as it came, so that it can be put right and sent again.
func (l *leader) deadSubmission(sub *Submission, cause *payload.Error) Draft {
	const targetHeader = "Sched-Target"
	spec := payload.Spec{
		ID: strings.TrimSpace(sub.Header.Get("Sched-Id")), Target: strings.TrimSpace(sub.Header.Get(targetHeader)),
		Headers: maps.Clone(sub.Header), Payload: sub.Payload,
	}
	// As the target, a URL has its credentials hidden.
	maps.DeleteFunc(spec.Headers, func(name string, _ []string) bool { return strings.EqualFold(name, targetHeader) })
	if payload.CheckID(spec.ID) != nil {
		spec.ID = uuid.Must(uuid.NewV7()).String()
	}
	due := sub.Since.UnixMilli()
	firing := identity{serial: l.newSerial(), run: 1, due: due}
	draft := func(preface string) Draft {
		d := rejectedDraft(&spec, firing.id(l.cfg.Name))
		d.record.state.due, d.record.state.lastError = due, shortError(preface+string(cause.Code)+": "+cause.Message)
		return d
	}
	d := draft("")
	if !l.fitsCommit(len(d.record.body)+len(d.record.profile)) || int64(len(l.commands().record(opPut, &d.record))) > l.cfg.MaxBytes {
		spec.Headers, spec.Payload = nil, nil
		d = draft("its headers and payload are too large to keep; ")
	}
	return d
}

func rejectedDraft(spec *payload.Spec, firing string) Draft {
	target := strings.ToValidUTF8(spec.Target[:min(len(spec.Target), payload.MaxTargetBytes)], "")
	d := Draft{rules: plainRules, id: spec.ID, target: target, restores: true, ifExists: spec.IfExists}
	d.record = record{key: firingKey(firing), profile: writer(nil).text(target), body: writer(nil).body(spec)}
	d.record.state = state{flags: flagAlone | flagDead | flagRejected, progress: progress{jobID: spec.ID}}
	return d
}

// withdraw makes a removal cover the submissions that wait, up to the last that is known. It returns how many wait.
func (l *leader) withdraw(sel payload.Selection, last IntakePosition) int {
	at := l.settings.Intake
	if last.Sequence == 0 || at.Covers(last) || sel.Firing != "" || cmp.Or(sel.State, payload.StatePending) != payload.StatePending {
		return 0
	}
	w := l.commands()
	if at.Stream != last.Stream {
		at = IntakePosition{Stream: last.Stream}
		w = w.intake(at)
	}
	l.write(w.withdrawal(withdrawal{through: last, id: sel.ID, span: spanOfSelection(sel)}))
	return int(max(int64(last.Sequence)-int64(at.Sequence), 1))
}
