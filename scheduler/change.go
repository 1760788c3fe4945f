package scheduler

import (
	"cmp"
	"context"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/core"
)

// Update changes some fields of a job. Only a change of timing moves its due
// time, and that ends any firing that is failing or under way.
func (s *Scheduler) Update(ctx context.Context, u payload.Update) *Pending[payload.Job] {
	err := u.Validate()
	r := &core.Update{Update: u}
	return ask(ctx, s, r, err, at(&r.Reply))
}

// Run fires a job now, paused or not. A recurring job keeps its schedule.
func (s *Scheduler) Run(ctx context.Context, ref payload.Ref) *Pending[payload.Job] {
	ref.Firing = ""
	err := ref.Validate()
	r := &core.Run{ID: ref.ID}
	return ask(ctx, s, r, err, at(&r.Reply))
}

// Remove removes a selection. No firing of those jobs starts after its answer.
func (s *Scheduler) Remove(ctx context.Context, removal payload.Removal) *Pending[payload.Removed] {
	err := removal.Validate()
	r := &core.Remove{Removal: removal}
	return ask(ctx, s, r, err, at(&r.Reply))
}

// Pause stops jobs from firing, and keeps their due times.
func (s *Scheduler) Pause(ctx context.Context, sel payload.Selection) *Pending[payload.Changed] {
	return s.restate(ctx, payload.OpPause, sel)
}

// PauseUntil is [Scheduler.Pause] that may end by itself.
func (s *Scheduler) PauseUntil(ctx context.Context, pause payload.Pause) *Pending[payload.Changed] {
	return s.restateUntil(ctx, payload.OpPause, pause.Selection, pause.Until)
}

// Resume lets paused jobs fire. What they missed is left to their misfire policy.
func (s *Scheduler) Resume(ctx context.Context, sel payload.Selection) *Pending[payload.Changed] {
	return s.restate(ctx, payload.OpResume, sel)
}

// Retry sends dead firings again, under their ids and with their attempts restored.
func (s *Scheduler) Retry(ctx context.Context, sel payload.Selection) *Pending[payload.Changed] {
	return s.restate(ctx, payload.OpRetry, sel)
}

func (s *Scheduler) restate(ctx context.Context, op payload.Op, sel payload.Selection) *Pending[payload.Changed] {
	return s.restateUntil(ctx, op, sel, payload.Time{})
}

func (s *Scheduler) restateUntil(ctx context.Context, op payload.Op, sel payload.Selection, until payload.Time) *Pending[payload.Changed] {
	err := sel.Validate()
	switch {
	case err != nil:
	case op != payload.OpRetry && sel.State == payload.StateDead:
		err = payload.Invalid(payload.FieldState, `"dead" selects dead firings, which can only be retried or removed`)
	case op == payload.OpRetry && cmp.Or(sel.State, payload.StateDead) != payload.StateDead:
		err = payload.Invalid(payload.FieldState, `%q cannot be retried: give "dead", or leave it out`, sel.State)
	case op == payload.OpRetry:
		sel.State = payload.StateDead
	}
	r := &core.Restate{Op: op, Selection: sel, Until: until}
	return ask(ctx, s, r, err, at(&r.Reply))
}

// Shift moves the next firing of each job in a selection: all of them or, if it is refused, none.
func (s *Scheduler) Shift(ctx context.Context, shift payload.Shift) *Pending[payload.Changed] {
	err := shift.Validate()
	r := &core.Shift{Shift: shift}
	return ask(ctx, s, r, err, at(&r.Reply))
}

// Replay sends delivered firings again, each under its first id.
func (s *Scheduler) Replay(ctx context.Context, q payload.ReplayQuery) (payload.Replayed, error) {
	return s.queries.Replay(ctx, q)
}

// Apply makes the tenant equal to a set. It takes many commits, so other requests may come between them.
func (s *Scheduler) Apply(ctx context.Context, set payload.Set) (payload.Applied, error) {
	return s.sets.Apply(ctx, set)
}

// SetStandby holds the tenant or some targets, or starts them. In standby they accept
// jobs and fire none, on any instance and after a restart.
func (s *Scheduler) SetStandby(ctx context.Context, standby bool, hold payload.Hold) *Pending[payload.Stats] {
	err := hold.Validate()
	if !standby && !hold.Until.IsZero() {
		err = payload.Invalid(payload.FieldUntil, "is for standby, and start takes effect at once: leave it out")
	}
	r := &core.SetStandby{Standby: standby, Target: hold.Target, Until: hold.Until}
	return ask(ctx, s, r, err, func() payload.Stats { return s.withFault(r.Reply) })
}

// Register makes a runner, or changes the settings given of the one with its target.
func (s *Scheduler) Register(ctx context.Context, request payload.Registration) *Pending[payload.Runner] {
	err := request.Validate()
	r := &core.Register{Registration: request}
	return ask(ctx, s, r, err, at(&r.Reply))
}

// Unregister removes the runner with exactly this target, and returns it. It
// also forgets what has been learned of the subjects that the target matches.
func (s *Scheduler) Unregister(ctx context.Context, runner payload.Runner) *Pending[payload.Runner] {
	err := runner.Validate()
	r := &core.Unregister{Target: runner.Target}
	return ask(ctx, s, r, err, at(&r.Reply))
}
