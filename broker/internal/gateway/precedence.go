package gateway

import (
	"context"
	"time"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler"
	"github.com/natsched/natsched/scheduler/sleep"
)

const (
	// electionTime is how long changes wait for the intake's stream to say where it ends.
	electionTime = 10 * time.Second
	askAgainIn   = 100 * time.Millisecond
)

// intakeEnd tells the scheduler which submissions came before the changes that follow. It asks
// the server only if some may be waiting. Only the goroutine that handles requests uses it.
type intakeEnd struct {
	*Tenant
	reconnects   uint64
	failingSince time.Time

	// These last for one batch of requests. One read is enough, because the whole batch arrived before it.
	checked, read bool
	err           error
}

func (e *intakeEnd) beginBatch() { e.checked, e.read, e.err = false, false, nil }

// precede comes before an operation goes to the scheduler. An error refuses the operation.
func (e *intakeEnd) precede(ctx context.Context, op payload.Op) error {
	switch op {
	case payload.OpRemove:
		// So that a removed job stays removed, this also allows for a submission that was not seen on its way.
		return e.readOnce(ctx)
	case payload.OpApply:
		if err := e.readUnlessQuiet(ctx); err != nil {
			return err
		}
		return e.Scheduler.AwaitSubmissions(ctx)
	case payload.OpAdd, payload.OpBatch, payload.OpImport, payload.OpUpdate, payload.OpRun,
		payload.OpPause, payload.OpResume, payload.OpShift, payload.OpRemoveCalendar:
		return e.readUnlessQuiet(ctx)
	default:
		return nil
	}
}

func (e *intakeEnd) readUnlessQuiet(ctx context.Context) error {
	if e.checked || e.read {
		return e.err
	}
	e.checked = true
	if reconnects := e.Requests.Stats().Reconnects; reconnects != e.reconnects {
		e.reconnects = reconnects
		e.Intake.noteSubmission() // Any that came while the connection was down went unseen.
	}
	if e.Intake.isQuiet() {
		e.Scheduler.NoteSubmitted(scheduler.IntakePosition{})
		return nil
	}
	return e.readOnce(ctx)
}

func (e *intakeEnd) readOnce(ctx context.Context) error {
	for !e.read {
		var last scheduler.IntakePosition
		if last, e.err = e.Intake.last(ctx); e.err == nil {
			e.Scheduler.NoteSubmitted(last)
			e.failingSince = time.Time{}
		} else if e.failingSince.IsZero() {
			e.failingSince = time.Now()
		}
		e.read = e.err == nil || time.Since(e.failingSince) > electionTime || !sleep.For(ctx, askAgainIn)
	}
	return e.err
}

// isQuiet reports whether every submission that has been seen on its way has been taken.
func (in *Intake) isQuiet() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.emptyAt.Sub(in.submittedAt) > storingTime
}
