package scheduler

import (
	"testing"
	"time"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
)

func (r *rig) pauseUntil(sel payload.Selection, until time.Duration) int {
	return Must(r.PauseUntil(r.ctx, payload.Pause{Selection: sel, Until: after(until)}).Wait(r.ctx)).Changed
}

func (r *rig) holdUntil(target string, until time.Duration) payload.Stats {
	return Must(r.SetStandby(r.ctx, true, payload.Hold{Target: target, Until: after(until)}).Wait(r.ctx))
}

func TestAPauseEndsByItself(t *testing.T) {
	withRig(t, func(r *rig) {
		r.add(payload.Spec{Delay: time.Minute})
		r.addMany("far", 20, payload.Spec{Target: "work", Delay: 9 * day})
		Equal(t, "paused", r.pauseUntil(payload.All(), hour), 21)
		r.pauseUntil(payload.ByID("far0"), 2*hour)
		r.churn(20)
		r.take()
		r.restart()
		Equal(t, "get and why", []payload.Time{r.get("job").PausedUntil, r.explain("job").Until}, []payload.Time{after(hour), after(hour)})
		r.goTo(hour - sec)
		Equal(t, "sent and paused before the end", []int{len(r.take()), r.stats().Paused}, []int{0, 21})
		r.wait(2 * sec)
		Equal(t, "sent at the end", sentAt(r.take()), []time.Duration{hour})
		Equal(t, "still paused", r.stats().Paused, 1)
		_, story := r.why("far1")
		Equal(t, "the story", story, "added paused resumed")

		// This one ends while no instance leads.
		r.kill()
		r.skew.Add(int64(day))
		r.start()
		Check(r.WaitIdle(r.ctx))
		Equal(t, "after downtime", r.stats().Paused, 0)
		r.checkReplay()
		r.remove(payload.All())
		r.checkEmpty()
	})
}

func TestWhatBecomesOfTheEndOfAPause(t *testing.T) {
	job, spec := payload.ByID("job"), payload.Spec{Cron: "0 0 1 1 *"}
	for name, c := range map[string]struct {
		then func(*rig)
		want payload.Time
	}{
		"declared again": {func(r *rig) { r.add(payload.Spec{Cron: "0 0 1 2 *"}) }, after(hour)},
		"updated":        {func(r *rig) { Must(r.update(payload.Spec{Cron: "0 0 1 2 *"})) }, after(hour)},
		"shifted":        {func(r *rig) { r.shift(job, day) }, after(hour)},
		"run":            {func(r *rig) { Must(r.Run(r.ctx, payload.Ref{ID: "job"}).Wait(r.ctx)) }, after(hour)},
		"in standby":     {func(r *rig) { Must(r.hold(true, "")) }, after(hour)},
		"imported": {func(r *rig) {
			exported := r.exportAll()
			r.remove(job)
			Must(r.Import(r.ctx, payload.Import{Jobs: exported}).Wait(r.ctx))
		}, after(hour)},
		"brought forward": {func(r *rig) { r.pauseUntil(payload.All(), time.Minute) }, after(time.Minute)},
		"paused for good": {func(r *rig) { r.setPaused(job, true) }, payload.Time{}},
		"resumed, paused": {func(r *rig) { r.setPaused(job, false); r.setPaused(job, true) }, payload.Time{}},
		"one among many":  {func(r *rig) { r.setPaused(job, true); r.pauseUntil(payload.All(), hour) }, payload.Time{}},
		"named":           {func(r *rig) { r.setPaused(job, true); r.pauseUntil(job, hour) }, after(hour)},
		"its state, named": {func(r *rig) {
			r.setPaused(job, true)
			r.pauseUntil(payload.Selection{All: true, State: "paused"}, hour)
		}, after(hour)},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				r.add(spec)
				r.pauseUntil(job, hour)
				c.then(r)
				r.wait(sec)
				Equal(t, "the end", r.get("job").PausedUntil, c.want)
				r.goTo(2 * hour)
				Equal(t, "paused afterwards", r.get("job").State == payload.StatePaused, c.want.IsZero())
			})
		})
	}
}

func TestAStandbyEndsByItself(t *testing.T) {
	withRig(t, func(r *rig) {
		for _, target := range []string{"free", "mail.a", "mail.b"} {
			r.add(payload.Spec{ID: target, Target: target, Delay: time.Minute})
		}
		r.holdUntil("", hour)
		r.holdUntil("mail.>", 5*hour)
		r.holdUntil("mail.>", 2*hour)
		r.holdUntil("mail.b", hour)
		Must(r.hold(true, "mail.b"))
		r.restart()
		stats := r.stats()
		Equal(t, "stats", []any{stats.StandbyUntil, stats.HeldUntil}, []any{after(hour), []payload.HeldUntil{{Target: "mail.>", Until: after(2 * hour)}}})
		Equal(t, "why", r.explain("free").Until, after(hour))
		for _, end := range []time.Duration{hour, 2 * hour} {
			r.jump(epoch.Add(end - 300*ms).Sub(r.Now()))
			r.wait(sec)
			Equal(t, "sent", sentAt(r.take()), []time.Duration{end})
		}
		Equal(t, "what is still held", r.stats().HeldTargets, []string{"mail.b"})
		r.checkReplay()
	})
}

func TestAnEndMustBeToCome(t *testing.T) {
	withOneRig(t, func(r *rig) {
		r.add(payload.Spec{Delay: day})
		for _, until := range []payload.Time{after(-sec), after(0), after(payload.MaxAhead + day)} {
			Equal(t, "pause", code(r.PauseUntil(r.ctx, payload.Pause{Selection: payload.All(), Until: until}).Wait(r.ctx)), "invalid_until")
			Equal(t, "standby", code(r.SetStandby(r.ctx, true, payload.Hold{Until: until}).Wait(r.ctx)), "invalid_until")
		}
		Equal(t, "start", code(r.SetStandby(r.ctx, false, payload.Hold{Until: after(hour)}).Wait(r.ctx)), "invalid_until")
		Equal(t, "nothing has changed", []any{r.stats().Paused, r.stats().State}, []any{0, payload.ModeStarted})
	})
}
