package scheduler

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/natsched/natsched/payload"
)

func TestLapsedLeaseStopsEverything(t *testing.T) {
	withRig(t, func(r *rig) {
		r.add(payload.Spec{Delay: sec})
		r.wait(ms)
		r.leaseLapsed.Store(true)
		ctx, cancel := context.WithTimeout(r.ctx, 5*sec)
		defer cancel()
		equal(t, "a read", code(r.Stats(ctx)), payload.CodeUnavailable)
		r.wait(5 * sec)
		equal(t, "firings", len(r.take()), 0)
		r.leaseLapsed.Store(false)
		r.wait(sec)
		r.takeOne()
	})
}

func TestDeposedLeader(t *testing.T) {
	withRig(t, func(old *rig) {
		old.add(payload.Spec{ID: "kept", Delay: day})
		successor := newRig(old.t, old.journal)
		equal(t, "a fenced write", code(old.try(payload.Spec{Immediate: true})), payload.CodeOutcomeUnknown)
		equal(t, "fenced", errors.Is(<-old.ended, errFenced), true)
		equal(t, "later", []payload.Code{code(old.try(payload.Spec{Delay: sec})), code(old.Stats(old.ctx))}, []payload.Code{payload.CodeUnavailable, payload.CodeUnavailable})
		equal(t, "leading", old.Leading(), false)
		equal(t, "firings and events", len(old.take())+len(old.eventsOf(payload.EventScheduled)), 1)
		equal(t, "jobs", successor.stats().Jobs, 1)
		successor.checkReplay(old.Scheduler)
	})
}

func TestNoAnswerBeforeTheCommit(t *testing.T) {
	withRig(t, func(r *rig) {
		r.journal.with(func() { r.journal.latency = sec })
		r.add(payload.Spec{Immediate: true})
		equal(t, "answered at", time.Since(epoch), sec)
		equal(t, "sent at", sentAt(r.take()), seconds(1))
	})
}

func TestUnrecordedFiringIsSentAgainUnderItsID(t *testing.T) {
	withRig(t, func(r *rig) {
		r.add(payload.Spec{Period: sec, Misfire: payload.MisfireAll})
		r.journal.crashAt(1, false)
		r.skew.Add(int64(4 * sec)) // not jump, whose request the crash may cut off
		r.wait(sec)
		first := r.takeOne()
		r.kill()
		r.start()
		r.wait(sec / 2)
		sent := r.take()
		equal(t, "due at", dueAt(sent), seconds(1, 2, 3, 4, 5))
		equal(t, "id", sent[0].ID(), first.ID())
	})
}

func TestStoppingWaitsForFirings(t *testing.T) {
	for takes, again := range map[time.Duration]int{2 * sec: 0, time.Hour: 1} {
		withRig(t, func(r *rig) {
			r.script(answerAfter(takes, Delivered))
			r.add(payload.Spec{Immediate: true})
			a := r.takeOne()
			equal(t, "under way", must(r.Deliveries(r.ctx)), []Delivery{{"job", a.ID(), "work", epoch, epoch, 1, 1}})
			r.restart()
			equal(t, "sent again", len(r.take()), again)
		})
	}
}

func TestFollowerKeepsUpAndTakesOver(t *testing.T) {
	withRig(t, func(r *rig) {
		follower := must(New(r.config))
		ctx, cancel := context.WithCancel(r.ctx)
		followed := make(chan error)
		go func() { followed <- follower.Follow(ctx, func() {}) }()
		r.add(payload.Spec{Delay: time.Minute})
		r.churn(200)
		cancel()
		equal(t, "follow", <-followed, nil)
		equal(t, "applied", follower.index.applied, r.lastCommit())
		r.kill()
		r.Scheduler = follower
		r.lead()
		r.wait(time.Minute)
		equal(t, "sent at", sentAt(r.take()), seconds(60))
	}, cleanEagerly, keepNoHistory)
}

func TestFollowerNoticesLostCommits(t *testing.T) {
	withRig(t, func(r *rig) {
		r.add(payload.Spec{ID: "lost", Delay: day})
		follower := must(New(r.config))
		r.checkReplay(follower)
		r.kill()
		r.journal.commits = r.journal.commits[:1]
		r.start()
		r.add(payload.Spec{Delay: day})
		r.checkReplay(follower)
	})
}

func TestStopAndStartDispatching(t *testing.T) {
	withRig(t, func(r *rig) {
		equal(t, "next due of none", must(r.NextDue(r.ctx)), time.Time{})
		r.StopDispatching()
		r.add(payload.Spec{ID: "paused", Delay: sec})
		r.addMany("next", 2, payload.Spec{Target: "work", Delay: 2 * sec})
		r.add(payload.Spec{Delay: day})
		must(r.Pause(r.ctx, payload.ByID("paused")).Wait(r.ctx))
		r.checkIdle()
		equal(t, "state", r.stats().State, payload.ModeStandby)
		equal(t, "next due", must(r.NextDue(r.ctx)), epoch.Add(2*sec))
		equal(t, "due next", each(must(r.DueNext(r.ctx)), func(j payload.Job) string { return j.ID }), []string{"next0", "next1"})
		equal(t, "firings", len(r.take()), 0)
		r.StartDispatching()
		r.StartDispatching()
		equal(t, "idle", r.WaitIdle(r.ctx), nil)
		equal(t, "firings", jobIDs(r.take()), []string{"next0", "next1"})
		equal(t, "next wake", must(r.NextWake(r.ctx)), epoch.Add(day))
	})
}

func TestListenersHarmNoJob(t *testing.T) {
	withRig(t, func(r *rig) {
		release, heard, panics := make(chan struct{}), make(chan string, 100), make(chan struct{}, 100)
		defer close(release)
		r.AddListener(func(payload.Event) { <-release })
		r.AddListener(func(payload.Event) { panics <- struct{}{}; panic("a listener's fault") })
		r.AddListener(func(e payload.Event) {
			if e.Kind == payload.EventFired && e.ID == "job" {
				r.add(payload.Spec{ID: "follow-up", Delay: sec})
			}
		})
		remove := r.AddListener(func(e payload.Event) { heard <- string(e.Kind) + " " + e.ID })
		r.add(payload.Spec{Delay: sec})
		r.wait(5 * sec)
		equal(t, "firings", jobIDs(r.take()), []string{"job", "follow-up"})
		r.Reject("bad", payload.ErrFull)
		r.wait(sec)
		remove()
		r.add(payload.Spec{Delay: day})
		r.wait(sec)
		close(heard)
		var got []string
		for event := range heard {
			got = append(got, event)
		}
		equal(t, "heard", got, []string{"scheduled job", "fired job", "scheduled follow-up", "fired follow-up", "rejected bad"})
		equal(t, "panics", len(panics), 6)
	})
}
