package scheduler

import (
	"context"
	"errors"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/natsched/natsched/scheduler/internal/core"
	"github.com/natsched/natsched/scheduler/mailbox"
)

// lastCommitWait is how long stopping waits for the journal.
const lastCommitWait = 5 * time.Second

// Idle leaders wake on a common beat, since waking a thread costs more than their steps.
const idleBeat = 100 * time.Millisecond

// leader is the one goroutine that steps a term's core. It never waits on the network or on users' code.
type leader struct {
	scheduler *Scheduler
	term      Term
	core      *core.Core
	performer *performer
	inbox     inbox
	inputs    *mailbox.Box[core.Input]
	stopping  bool
	submitted atomic.Pointer[IntakePosition] // See [Scheduler.NoteSubmitted].
}

func (l *leader) env() core.Env {
	s := l.scheduler
	return core.Env{
		Wall: s.cfg.Now(), Steady: s.cfg.Steady(), Real: time.Now(), Leased: l.term.Held(), Standby: s.stopped.Load(), Stopping: l.stopping,
		Room: s.room(), MaxCommit: s.cfg.Journal.MaxBody(), MaxMessage: s.maxMessage(), Routes: l.term.Sender,
	}
}

func (l *leader) run(ctx context.Context) error {
	alarm := time.NewTimer(0)
	defer alarm.Stop()
	stop := ctx.Done()
	var graceEnds time.Time
	var inputs, reports []core.Input
	for {
		reports = l.inputs.Take(reports)
		inputs = append(inputs, reports...)
		began := time.Now()
		effects := l.core.Step(l.env(), inputs)
		clear(inputs)
		if inputs = inputs[:0]; effects.Err != nil {
			return effects.Err
		}
		l.performer.perform(effects)
		wait := effects.Sleep - time.Since(began)
		if effects.Sleep >= time.Second {
			wait -= time.Duration(time.Now().Add(wait).UnixNano()) % idleBeat
		}
		if l.stopping {
			late := time.Since(graceEnds)
			if effects.Settled && len(l.inbox.requests) == 0 && (effects.InFlight == 0 || late >= 0) {
				return nil
			}
			if late > lastCommitWait {
				return errors.New("stopped before the journal took the last commits")
			}
			wait = min(wait, 10*time.Millisecond)
		}
		var requests <-chan core.Request
		if effects.TakesRequests {
			requests = l.inbox.requests
		}
		if effects.Sleep == 0 {
			runtime.Gosched()
		}
		alarm.Reset(wait)
		select {
		case <-l.inputs.Ready():
		case <-alarm.C:
		case r := <-requests:
			inputs = append(inputs, r)
		case r := <-l.inbox.intake:
			inputs = append(inputs, r)
		case <-l.term.Lost:
			return ErrDeposed
		case err := <-l.performer.failed:
			return err
		case <-stop:
			stop, l.stopping, graceEnds = nil, true, time.Now().Add(l.term.Grace())
		}
		// The requests that are already there share a commit.
		for range len(requests) {
			inputs = append(inputs, <-requests)
		}
	}
}
