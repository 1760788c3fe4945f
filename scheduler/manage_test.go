package scheduler

import (
	"fmt"
	"strings"
	"testing"
	"time"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
)

func (r *rig) shift(sel payload.Selection, by time.Duration) payload.Changed {
	return Must(r.Shift(r.ctx, payload.Shift{Selection: sel, By: payload.Offset(by)}).Wait(r.ctx))
}

func (r *rig) why(id string) (reason payload.Reason, story string) {
	why := Must(r.Why(r.ctx, payload.Ref{ID: id}))
	return why.Reason, strings.Trim(fmt.Sprint(Each(why.Story, func(h payload.Happening) payload.HappeningKind { return h.Kind })), "[]")
}

func TestTagsSelectAndNarrow(t *testing.T) {
	withRig(t, func(r *rig) {
		r.script(func(a *arrival) { answer(map[string]Verdict{"dead": Dead}[a.JobID])(a) })
		for id, delay := range map[string]time.Duration{"fired": 0, "dead": 0, "soon": day, "late": 2 * day} {
			r.add(payload.Spec{ID: id, Delay: delay, Immediate: delay == 0, Tags: []string{"ann", "x"}})
			r.add(payload.Spec{ID: id + "2", Delay: delay, Immediate: delay == 0, Tags: []string{"anna"}})
		}
		r.wait(10 * sec)
		r.restart()
		page := Must(r.List(r.ctx, payload.ListQuery{Tag: " ann "}))
		Equal(t, "listed", fmt.Sprint(page.Total, Each(page.Jobs, func(j payload.Job) string { return j.ID }), page.Jobs[0].Tags), "2 [soon late] [ann x]")
		Equal(t, "history", len(r.history(payload.HistoryQuery{Tag: "ann"})), 2)
		Equal(t, "history by outcome", len(r.history(payload.HistoryQuery{Tag: "ann", Outcome: payload.OutcomeDead})), 1)
		narrowed := payload.DueAt(epoch.Add(day))
		narrowed.Tag = "ann"
		Equal(t, "paused", r.setPaused(narrowed, true), 1)
		Equal(t, "a blank tag", code(r.Remove(r.ctx, payload.Removal{Selection: payload.ByTag(" ")}).Wait(r.ctx)), "invalid_tag")
		Equal(t, "an empty tag", code(r.Remove(r.ctx, payload.Removal{Selection: payload.ByTag("")}).Wait(r.ctx)), payload.CodeInvalidRequest)
		Equal(t, "removed, with the dead firing", r.remove(payload.ByTag("ann")).Removed, 3)
		Equal(t, "left", fmt.Sprint(r.stats().Jobs, r.stats().Dead), "2 0")
		r.checkReplay()
	})
}

func TestShiftMovesTheNextFiringAlone(t *testing.T) {
	for name, c := range map[string]struct {
		spec payload.Spec
		by   time.Duration
		want []time.Duration
	}{
		"one-shot":             {payload.Spec{Delay: 10 * sec}, 5 * sec, seconds(15)},
		"earlier":              {payload.Spec{Period: 10 * sec}, -4 * sec, seconds(6, 20, 30, 40)},
		"a period":             {payload.Spec{Period: 10 * sec}, 3 * sec, seconds(13, 20, 30, 40)},
		"cron, past two ticks": {payload.Spec{Cron: "*/10 * * * * *"}, 25 * sec, seconds(35, 40)},
		"catching up":          {payload.Spec{Period: 10 * sec, Misfire: payload.MisfireAll}, 25 * sec, seconds(35, 35.01, 35.02, 40)},
		"skipping":             {payload.Spec{Period: 10 * sec, Misfire: payload.MisfireSkip, Grace: sec}, 25 * sec, seconds(35, 40)},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				r.add(c.spec)
				Equal(t, "shifted", r.shift(payload.DueBetween(epoch, epoch.Add(day)), c.by), payload.Changed{Changed: 1})
				r.restart()
				if c.spec.Delay == 0 {
					Equal(t, "declared again", r.add(c.spec).Status, payload.StatusUnchanged)
				}
				r.wait(45 * sec)
				round := func(d time.Duration) time.Duration { return d.Round(sec) }
				Equal(t, "sent at", Each(sentAt(r.take()), round), Each(c.want, round))
			})
		})
	}
}

func TestShiftOfARetryKeepsLaterFiringsOutOfTheWindow(t *testing.T) {
	for name, c := range map[string]struct {
		backoff time.Duration
		by      []time.Duration
		want    []time.Duration
	}{
		"past two ticks":          {3 * sec, seconds(22), seconds(35, 40)},
		"short of a tick":         {3 * sec, seconds(2), seconds(15, 20, 30, 40)},
		"the tick was to be next": {time.Hour, seconds(5), seconds(25, 30, 40)},
		"there and back":          {3 * sec, seconds(22, -20), seconds(15, 20, 30, 40)},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				r.script(answer(Failed))
				r.add(payload.Spec{Period: 10 * sec, Backoff: c.backoff})
				r.wait(11 * sec)
				r.takeOne()
				r.script(answer(Delivered))
				for _, by := range c.by {
					r.shift(payload.All(), by)
				}
				r.restart()
				r.wait(34 * sec)
				Equal(t, "sent at", Each(sentAt(r.take()), func(d time.Duration) time.Duration { return d.Round(sec) }), c.want)
				Equal(t, "dead", r.stats().Dead, 0)
			})
		})
	}
}

func TestShiftIsAllOrNothingAcrossACrash(t *testing.T) {
	for crashAt := 1; crashAt < 5; crashAt++ {
		withRig(t, func(r *rig) {
			r.addMany("job", 9000, payload.Spec{Target: "work", Delay: time.Hour})
			r.wait(10 * sec)
			r.journal.crashAt(crashAt, false)
			_, _ = r.Shift(r.ctx, payload.Shift{Selection: payload.All(), By: payload.Offset(time.Minute)}).Wait(r.ctx) // The last crash may come too late.
			r.kill()
			r.start()
			want := after(time.Hour + time.Minute)
			if crashAt == 1 {
				want = after(time.Hour)
			}
			Equal(t, "jobs at the one time", Must(r.List(r.ctx, payload.ListQuery{From: want, To: want})).Total, 9000)
			r.checkReplay()
		})
	}
}

func TestRequestsAreServedDuringASweepAsIfItWereDone(t *testing.T) {
	withRig(t, func(r *rig) {
		long := strings.Repeat("j", 200)
		r.addMany(long, 10_000, payload.Spec{Target: "work", Delay: time.Hour})
		r.wait(10 * sec)
		r.journal.with(func() { r.journal.latency = ms })
		pausing := r.Pause(r.ctx, payload.All())
		Equal(t, "resumed by id", r.setPaused(payload.ByID(long+"9999"), false), 1)
		r.add(payload.Spec{Delay: day})
		select {
		case <-pausing.done:
			t.Error("the requests waited for the whole sweep")
		default:
		}
		Equal(t, "paused", Must(pausing.Wait(r.ctx)).Changed, 10_000)
		Equal(t, "not paused", Each(r.list(payload.StatePending), func(j payload.Job) string { return j.ID }), []string{long + "9999", "job"})
	})
}

func TestGuardedChangeOfOneJobLeavesASweepAlone(t *testing.T) {
	withRig(t, func(r *rig) {
		r.addMany(strings.Repeat("j", 200), 10_000, payload.Spec{Target: "work", Delay: time.Hour, Tags: []string{"old"}})
		r.wait(10 * sec)
		r.journal.with(func() { r.journal.latency = ms })
		removing := r.Remove(r.ctx, payload.Removal{Selection: payload.ByTag("old")})
		r.add(payload.Spec{Delay: day, Tags: []string{"old"}})
		Must(r.Remove(r.ctx, payload.Removal{Selection: payload.Selection{ID: "none", AtMost: new(1)}}).Wait(r.ctx))
		select {
		case <-removing.done:
			t.Error("the sweep was over too soon")
		default:
		}
		Equal(t, "removed", Must(removing.Wait(r.ctx)).Removed, 10_000)
		Equal(t, "left", Each(r.list(payload.StatePending), func(j payload.Job) string { return j.ID }), []string{"job"})
	})
}

func TestDryRunBehindASweepHoldsUpNothing(t *testing.T) {
	withRig(t, func(r *rig) {
		r.addMany(strings.Repeat("j", 200), 10_000, payload.Spec{Target: "work", Delay: time.Hour, Period: time.Hour})
		r.wait(10 * sec)
		r.journal.with(func() { r.journal.latency = ms })
		pausing := r.Pause(r.ctx, payload.All())
		counting := r.Remove(r.ctx, payload.Removal{Selection: payload.Selection{All: true, State: payload.StatePaused}, DryRun: true})
		r.add(payload.Spec{Delay: day})
		select {
		case <-pausing.done:
			t.Error("the add waited for the whole sweep")
		default:
		}
		Equal(t, "counted", Must(counting.Wait(r.ctx)), payload.Removed{Removed: 10_000, Recurring: 10_000})
	})
}

func TestRequestsThatFollowAGuardedRemovalComeAfterIt(t *testing.T) {
	withRig(t, func(r *rig) {
		const jobs = 20_000
		r.addMany("old", jobs, payload.Spec{Target: "work", Delay: day})
		r.wait(10 * sec)
		removing := r.Remove(r.ctx, payload.Removal{Selection: payload.Selection{All: true, AtMost: new(jobs)}})
		early := r.Batch(r.ctx, []payload.Spec{{ID: "early", Target: "work", Delay: time.Hour}, {ID: "late", Target: "work", Delay: 2 * day}}, "")
		again := r.Batch(r.ctx, []payload.Spec{{ID: "old7", Target: "work", Delay: day}}, "")
		Equal(t, "removed", Must(removing.Wait(r.ctx)).Removed, jobs)
		Must(early.Wait(r.ctx))
		Equal(t, "added again", Must(again.Wait(r.ctx)).Jobs[0].Status, payload.StatusCreated)
		r.restart()
		Equal(t, "left", Each(r.list(payload.StatePending), func(j payload.Job) string { return j.ID }), []string{"early", "old7", "late"})
	})
}

func TestGuards(t *testing.T) {
	withRig(t, func(r *rig) {
		r.addMany("job", 3, payload.Spec{Target: "work", Delay: day})
		guarded := payload.Selection{All: true, AtMost: new(2)}
		_, err := r.Remove(r.ctx, payload.Removal{Selection: guarded}).Wait(r.ctx)
		Equal(t, "the refusal", fmt.Sprint(code(0, err), payload.AsError(err, "").Count), "conflict3")
		Equal(t, "a shift", code(r.Shift(r.ctx, payload.Shift{Selection: guarded, By: payload.Offset(sec)}).Wait(r.ctx)), payload.CodeConflict)
		*guarded.AtMost = 3
		Equal(t, "removed", r.remove(guarded).Removed, 3)

		r.add(payload.Spec{Period: sec})
		seen := []int64{r.get("job").Revision}
		r.wait(5 * sec)
		r.restart()
		edit := func(revision int64) (payload.Job, error) {
			return r.Update(r.ctx, payload.Update{ID: "job", Revision: revision, Set: payload.Spec{Payload: []byte("x")}}).Wait(r.ctx)
		}
		seen = append(seen, Must(edit(seen[0])).Revision)
		Equal(t, "a stale edit", code(edit(seen[0])), payload.CodeConflict)
		r.add(payload.Spec{Period: sec, Payload: []byte("y")})
		Equal(t, "an edit after a replacement", code(edit(seen[1])), payload.CodeConflict)

		replay := payload.ReplayQuery{From: after(0), To: after(day), AtMost: new(4)}
		Equal(t, "a replay", code(r.Replay(r.ctx, replay)), payload.CodeConflict)
	})
}

func TestOnceOutlastsTheJob(t *testing.T) {
	withRig(t, func(r *rig) {
		r.add(payload.Spec{ID: "fired", Immediate: true})
		for _, id := range []string{"pending", "removed"} {
			r.add(payload.Spec{ID: id, Delay: 10 * day})
		}
		r.add(payload.Spec{ID: "in a range", Delay: day})
		r.remove(payload.ByID("removed"))
		r.remove(payload.DueAt(epoch.Add(day)))
		statuses := func(ids ...string) []payload.Status {
			return Each(ids, func(id string) payload.Status {
				return r.add(payload.Spec{ID: id, Delay: 10 * day, IfExists: payload.IfExistsOnce}).Status
			})
		}
		r.churn(200)
		r.restart()
		Equal(t, "within the hour", fmt.Sprint(statuses("fired", "pending", "removed", "in a range", "new", "new")), "[duplicate duplicate duplicate duplicate created duplicate]")
		r.jump(61 * time.Minute)
		Equal(t, "after it", fmt.Sprint(statuses("fired", "pending", "removed", "in a range")), "[created duplicate created created]")
	}, compactEagerly, func(c *Config) { c.KeepFired = time.Hour })
}

func TestWhyTellsTheStory(t *testing.T) {
	withRig(t, func(r *rig) {
		check := func(reason payload.Reason, story string) {
			t.Helper()
			got, told := r.why("job")
			Equal(t, "why", fmt.Sprint(got, ": ", told), fmt.Sprint(reason, ": ", story))
		}
		Equal(t, "an unknown id", code(r.Why(r.ctx, payload.Ref{ID: "job"})), payload.CodeNotFound)
		r.add(payload.Spec{Delay: time.Minute, Paused: true, Backoff: time.Minute})
		check(payload.ReasonPaused, "added")
		r.setPaused(payload.All(), false)
		Must(r.update(payload.Spec{Payload: []byte("x")}))
		r.shift(payload.ByID("job"), sec)
		story := "added resumed changed shifted"
		check(payload.ReasonTime, story)
		Must(r.hold(true, "work"))
		check(payload.ReasonStandby, story)
		Must(r.hold(false, "work"))
		r.script(answer(NoSubscriber))
		r.wait(62 * sec)
		check(payload.ReasonSubscriber, story+" held")
		r.script(answer(Failed))
		r.wait(sec)
		r.restart()
		check(payload.ReasonRetry, story+" held failed")
		r.script(answerAfter(10*sec, Delivered))
		r.wait(time.Minute)
		check(payload.ReasonRunning, story+" held failed")
		r.wait(time.Minute)
		check(payload.ReasonDone, story+" held failed delivered")
		r.add(payload.Spec{Delay: day})
		r.remove(payload.All())
		r.churn(100)
		r.restart()
		check(payload.ReasonRemoved, story+" held failed delivered added removed")
	}, compactEagerly)
}

func TestWhyNamesWhatADueJobWaitsFor(t *testing.T) {
	withRig(t, func(r *rig) {
		for _, runner := range []payload.Runner{{Target: "rate", Rate: 0.001}, {Target: "window", MaxInFlight: 1}} {
			Must(r.Register(r.ctx, payload.Registration{Runner: runner}).Wait(r.ctx))
		}
		r.script(func(a *arrival) {
			if a.Target == "dead" {
				a.end(Dead)
			}
		})
		for _, target := range []string{"rate", "window", "key", "dead"} {
			r.addMany(target, 2, payload.Spec{Target: target, Immediate: true, Key: map[string]string{"key": "k"}[target]})
			r.wait(sec)
			reason, _ := r.why(target + "1")
			Equal(t, "the reason", string(reason), target)
		}
	})
}
