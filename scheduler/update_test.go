package scheduler

import (
	"fmt"
	"testing"
	"time"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
)

func TestUpdateRules(t *testing.T) {
	type spec = payload.Spec
	type cleared = []payload.Field
	period, cron, once := spec{Period: 10 * sec}, spec{Cron: everyTenSeconds}, spec{Delay: 30 * sec}
	// Each update comes at 13 s, and each job is watched until 45 s.
	for name, c := range map[string]struct {
		old, set spec
		clear    cleared
		want     []time.Duration
		refusal  payload.Code
	}{
		"payload":              {old: period, set: spec{Payload: []byte("new")}, want: seconds(20, 30, 40)},
		"target":               {old: once, set: spec{Target: "other"}, want: seconds(30)},
		"the same period":      {old: period, set: period, want: seconds(20, 30, 40)},
		"a new period":         {old: period, set: spec{Period: 15 * sec}, want: seconds(28, 43)},
		"the same delay":       {old: once, set: once, want: seconds(43)},
		"a new time":           {old: period, set: spec{At: epoch.Add(25 * sec)}, want: seconds(25, 35, 45)},
		"a period, unstarted":  {old: once, set: spec{Period: 7 * sec}, want: seconds(30, 37, 44)},
		"a spent start again":  {old: spec{At: epoch, Period: 10 * sec}, set: spec{At: epoch, Period: 15 * sec}, want: seconds(28, 43)},
		"no start, unstarted":  {old: spec{Delay: day, Period: 15 * sec}, clear: cleared{payload.FieldDelay}, want: seconds(28, 43)},
		"no start, started":    {old: spec{Delay: sec, Period: 20 * sec}, clear: cleared{payload.FieldDelay}, want: seconds(21, 41)},
		"no period":            {old: spec{Delay: sec, Period: 10 * sec}, clear: cleared{payload.FieldPeriod}, want: seconds(21)},
		"the same cron":        {old: cron, set: cron, want: seconds(20, 30, 40)},
		"a new cron":           {old: cron, set: spec{Cron: "*/15 * * * * *"}, want: seconds(15, 30, 45)},
		"a shift":              {old: cron, set: spec{Delay: 2 * sec}, want: seconds(22, 32, 42)},
		"a zone":               {old: spec{Cron: "17 0 1 * * *"}, set: spec{Zone: "Europe/Berlin"}, want: seconds(17)},
		"delay to cron":        {old: once, set: cron, want: seconds(20, 30, 40)},
		"cron to period":       {old: cron, set: spec{Period: 15 * sec}, clear: cleared{payload.FieldCron}, want: seconds(28, 43)},
		"bursts for a cron":    {old: spec{Cron: "*/20 * * * * *"}, set: spec{Period: sec, Repeat: new(1)}, want: seconds(20, 21, 40, 41)},
		"a limit":              {old: period, set: spec{Limit: 2}, want: seconds(20)},
		"a repeat":             {old: period, set: spec{Repeat: new(2)}, want: seconds(20, 30)},
		"a limit that is met":  {old: period, set: spec{Limit: 1}, want: seconds(20, 30, 40), refusal: "invalid_limit"},
		"a repeat used up":     {old: period, set: spec{Repeat: new(0)}, want: seconds(20, 30, 40), refusal: "invalid_repeat"},
		"an end before next":   {old: period, set: spec{Until: epoch.Add(15 * sec)}, want: seconds(20, 30, 40), refusal: "invalid_until"},
		"a cron never to fire": {old: cron, set: spec{Cron: "0 0 30 2 *"}, want: seconds(20, 30, 40), refusal: "invalid_cron"},
		"no timing left":       {old: cron, clear: cleared{payload.FieldCron}, want: seconds(20, 30, 40), refusal: payload.CodeInvalidRequest},
		"a job that is gone":   {old: spec{Delay: sec}, set: once, refusal: payload.CodeNotFound},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				r.add(c.old)
				r.wait(13 * sec)
				r.take()
				Equal(t, "refusal", code(r.update(c.set, c.clear...)), c.refusal)
				r.restart()
				r.wait(32 * sec)
				Equal(t, "sent at", sentAt(r.take()), c.want)
			})
		})
	}
}

// underWay adds a job and returns its first firing, which the test must end.
func (r *rig) underWay(spec payload.Spec) *arrival {
	r.script(leaveRunning)
	spec.Immediate, spec.Payload = true, []byte("old")
	r.add(spec)
	a := r.takeOne()
	r.script(answer(Delivered))
	return a
}

func TestReplaceWhileFiring(t *testing.T) {
	for _, verdict := range []Verdict{Delivered, Failed, Dead, NoSubscriber} {
		withRig(t, func(r *rig) {
			old := r.underWay(payload.Spec{})
			r.add(payload.Spec{Immediate: true, Payload: []byte("new")})
			Equal(t, "firings that overlap", len(r.take()), 0)
			old.end(verdict)
			r.wait(time.Minute)
			if a := r.takeOne(); a.payload != "new" || a.ID() == old.ID() || a.Attempt != 1 {
				t.Errorf("got %q as attempt %d under the id %s", a.payload, a.Attempt, a.ID())
			}
			r.remove(payload.All()) // A firing is kept if its target was absent.
			r.checkEmpty()
		})
	}
}

func TestRemoveWhileFiring(t *testing.T) {
	for _, sel := range []payload.Selection{payload.ByID("job"), payload.All(), payload.DueAt(epoch)} {
		withRig(t, func(r *rig) {
			a := r.underWay(payload.Spec{Period: sec})
			Equal(t, "reply", r.remove(sel), payload.Removed{Removed: 1, InFlight: 1})
			a.end(Failed)
			r.wait(time.Minute)
			Equal(t, "later firings", len(r.take()), 0)
			r.checkEmpty()
		})
	}
}

func TestUpdateWhileFiring(t *testing.T) {
	withRig(t, func(r *rig) {
		unsent := r.underWay(payload.Spec{})
		Must(r.update(payload.Spec{Payload: []byte("new")}))
		unsent.end(Unsent)
		r.wait(sec)
		a := r.takeOne()
		Equal(t, "the firing", a.payload+a.ID(), "new"+unsent.ID())

		a = r.underWay(payload.Spec{})
		Must(r.update(payload.Spec{Payload: []byte("new")}))
		a.end(Dead)
		r.wait(0)
		Equal(t, "the dead firing", string(Must(r.Get(r.ctx, payload.Ref{Firing: a.ID()})).Payload), "new")

		a = r.underWay(payload.Spec{Period: sec, Repeat: new(2)})
		Must(r.update(payload.Spec{Delay: 10 * sec}))
		a.end(Delivered)
		r.wait(time.Minute)
		sent := r.take()
		Equal(t, "sent at", sentAt(sent), seconds(11, 12))
		Equal(t, "runs", headers(sent, payload.HeaderFiredRun), []string{"2", "3"})
	})
}

func TestRun(t *testing.T) {
	withRig(t, func(r *rig) {
		run := func(id string) payload.Code { return code(r.Run(r.ctx, payload.Ref{ID: id}).Wait(r.ctx)) }
		r.script(answerAfter(sec, Delivered))
		r.add(payload.Spec{Period: 10 * sec, Repeat: new(1)})
		r.add(payload.Spec{ID: "once", Delay: day})
		Must(r.Pause(r.ctx, payload.All()).Wait(r.ctx))
		r.wait(3 * sec)
		Equal(t, "runs", []payload.Code{run("job"), run("once"), run("job"), run("none")}, []payload.Code{"", "", "invalid_state", payload.CodeNotFound})
		r.wait(2 * sec)
		Equal(t, "due at", dueAt(r.take()), seconds(3, 3))
		Equal(t, "afterwards", standing(r.get("job")), payload.Standing{State: payload.StatePaused, Next: after(10 * sec), Runs: 1})

		Must(r.SetStandby(r.ctx, true, payload.Hold{}).Wait(r.ctx))
		Equal(t, "in standby", run("job"), "invalid_state")
		Must(r.SetStandby(r.ctx, false, payload.Hold{}).Wait(r.ctx))
		Equal(t, "resumed", Must(r.Resume(r.ctx, payload.All()).Wait(r.ctx)).Changed, 1)
		r.wait(time.Minute)
		Equal(t, "the schedule", sentAt(r.take()), seconds(10, 20))
		r.checkEmpty()
	})
}

func TestPausedJobsLeaveTheCache(t *testing.T) {
	withRig(t, func(r *rig) {
		r.add(payload.Spec{Delay: sec})
		Must(r.Pause(r.ctx, payload.All()).Wait(r.ctx))
		r.checkIdle()
		Equal(t, "firings", len(r.take()), 0)
		Equal(t, "cached bytes", r.audit().CachedBytes, 0)
	})
}

// Jobs fire between the slices of a removal. Those that move into its range
// were not in it when it was written, and a replay must agree.
func TestRangeRemovalWhileJobsFire(t *testing.T) {
	withRig(t, func(r *rig) {
		const doomed = 4 * 4096
		r.addMany("moves", 100, payload.Spec{Target: "work", Delay: time.Hour, Period: 2 * time.Hour})
		r.addMany("doomed", doomed, payload.Spec{Target: "work", Delay: 2 * time.Hour})
		r.wait(sec / 2)
		r.skew.Add(int64(2 * time.Hour))
		Equal(t, "reply", r.remove(payload.DueBetween(epoch.Add(2*time.Hour), epoch.Add(day))), payload.Removed{Removed: doomed})
		r.wait(sec)
		Equal(t, "firings", len(r.take()), 100)
		Equal(t, "jobs", r.stats().Jobs, 100)
		r.checkReplay()
	})
}

func TestChangesThatAreNotAwaitedKeepTheirOrder(t *testing.T) {
	withRig(t, func(r *rig) {
		ids := []string{"a", "b", "c"}
		for _, id := range ids {
			r.add(payload.Spec{ID: id, Delay: day})
		}
		var pending []*Pending[payload.Job]
		for _, set := range []payload.Spec{{Payload: []byte("first")}, {Target: "other"}, {Attempts: 7}, {Payload: []byte("last")}} {
			for _, id := range ids {
				pending = append(pending, r.Update(r.ctx, payload.Update{ID: id, Set: set}))
			}
		}
		removal := r.Remove(r.ctx, payload.Removal{Selection: payload.ByID("c")})
		late := r.Update(r.ctx, payload.Update{ID: "c", Set: payload.Spec{Attempts: 2}})
		for _, p := range pending {
			Must(p.Wait(r.ctx))
		}
		Equal(t, "removed", Must(removal.Wait(r.ctx)).Removed, 1)
		Equal(t, "an update after the removal", code(late.Wait(r.ctx)), payload.CodeNotFound)
		for _, id := range ids[:2] {
			job := r.get(id)
			Equal(t, "job "+id, fmt.Sprint(string(job.Payload), " ", job.Target, " ", job.Attempts), "last other 7")
		}
	})
}

func TestPauseStopsAManualRunThatHasBegun(t *testing.T) {
	withRig(t, func(r *rig) {
		r.script(answer(Failed))
		r.add(payload.Spec{Period: day, Backoff: sec})
		Must(r.Run(r.ctx, payload.Ref{ID: "job"}).Wait(r.ctx))
		r.takeOne()
		r.setPaused(payload.ByID("job"), true)
		Must(r.Import(r.ctx, payload.Import{Jobs: r.exportAll()}).Wait(r.ctx))
		r.restart()
		r.wait(time.Hour)
		Equal(t, "sent while paused", len(r.take()), 0)
		r.script(answer(Delivered))
		r.setPaused(payload.ByID("job"), false)
		Equal(t, "attempt once resumed", r.takeOne().Attempt, 2)
	})
}

func TestUpdateOfAPeriodsStartSendsNoDueTimeTwice(t *testing.T) {
	withRig(t, func(r *rig) {
		r.add(payload.Spec{At: epoch.Add(-3 * time.Hour), Period: time.Hour, Misfire: payload.MisfireAll})
		r.wait(sec)
		Equal(t, "caught up", len(r.take()), 4)
		Equal(t, "next", Must(r.update(payload.Spec{At: epoch.Add(-4 * time.Hour)})).Next, after(time.Hour))
	})
}

func TestRemovalOfARecurringJobTakesItsRetriedFirings(t *testing.T) {
	withRig(t, func(r *rig) {
		r.script(answer(Dead))
		r.add(payload.Spec{Immediate: true, Period: time.Hour})
		r.wait(sec)
		// In standby the firing leaves memory.
		Must(r.hold(true, ""))
		Must(r.Retry(r.ctx, payload.Selection{ID: "job", State: payload.StateDead}).Wait(r.ctx))
		r.addMany("older", 50, payload.Spec{Target: "other", At: epoch.Add(-time.Minute)})
		r.wait(10 * sec)
		r.restart()
		r.remove(payload.DueBetween(epoch.Add(time.Minute), epoch.Add(day)))
		Equal(t, "jobs", r.stats().Jobs, 50)
	})
}

func TestRemovalIsHeldToARevision(t *testing.T) {
	withRig(t, func(r *rig) {
		remove := func(sel payload.Selection, revision int64) payload.Code {
			return code(r.Remove(r.ctx, payload.Removal{Selection: sel, Revision: revision}).Wait(r.ctx))
		}
		r.add(payload.Spec{Delay: day})
		seen := r.get("job").Revision
		r.add(payload.Spec{Period: day})
		Equal(t, "an old revision", remove(payload.ByID("job"), seen), payload.CodeConflict)
		Equal(t, "with no id", remove(payload.All(), seen), "invalid_revision")
		Equal(t, "the present one", remove(payload.ByID("job"), r.get("job").Revision), "")
		r.checkEmpty()
	})
}

func TestJobLeavesAStreamThatIsGoneOnlyForAReceiverThatConfirms(t *testing.T) {
	withRig(t, func(r *rig) {
		job := payload.Exported{Spec: payload.Spec{ID: "job", Target: "work", Delay: day}, Position: payload.Position{ToStream: true}}
		Must(r.Import(r.ctx, payload.Import{Jobs: []payload.Exported{job}}).Wait(r.ctx))
		for _, want := range []bool{true, false} {
			Must(r.update(payload.Spec{Priority: 1}))
			Equal(t, "whether only a stream will do", r.exportAll()[0].ToStream, want)
			r.register("work")
		}
	})
}
