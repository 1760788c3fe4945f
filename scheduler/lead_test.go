package scheduler

import (
	"context"
	"errors"
	"testing"
	"time"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
)

func TestLapsedLeaseStopsEverything(t *testing.T) {
	withRig(t, func(r *rig) {
		r.add(payload.Spec{Delay: sec})
		r.wait(ms)
		r.leaseLapsed.Store(true)
		ctx, cancel := context.WithTimeout(r.ctx, 5*sec)
		defer cancel()
		Equal(t, "a read", code(r.Stats(ctx)), payload.CodeUnavailable)
		r.wait(5 * sec)
		Equal(t, "firings", len(r.take()), 0)
		r.leaseLapsed.Store(false)
		r.wait(sec)
		r.takeOne()
	})
}

func TestDeposedLeader(t *testing.T) {
	withRig(t, func(old *rig) {
		old.add(payload.Spec{ID: "kept", Delay: day})
		successor := newRig(old.t, old.journal)
		Equal(t, "a fenced write", code(old.try(payload.Spec{Immediate: true})), payload.CodeOutcomeUnknown)
		Equal(t, "fenced", errors.Is(<-old.ended, errFenced), true)
		Equal(t, "later", []payload.Code{code(old.try(payload.Spec{Delay: sec})), code(old.Stats(old.ctx))}, []payload.Code{payload.CodeUnavailable, payload.CodeUnavailable})
		Equal(t, "leading", old.Leading(), false)
		Equal(t, "firings and events", len(old.take())+len(old.eventsOf(payload.EventScheduled)), 1)
		Equal(t, "jobs", successor.stats().Jobs, 1)
		successor.checkReplay(old.Scheduler)
	})
}

func TestNoAnswerBeforeTheCommit(t *testing.T) {
	withRig(t, func(r *rig) {
		r.journal.with(func() { r.journal.latency = sec })
		r.add(payload.Spec{Immediate: true})
		Equal(t, "answered at", time.Since(epoch), sec)
		Equal(t, "sent at", sentAt(r.take()), seconds(1))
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
		Equal(t, "due at", dueAt(sent), seconds(1, 2, 3, 4, 5))
		Equal(t, "id", sent[0].ID(), first.ID())
	})
}

func TestStoppingWaitsForFirings(t *testing.T) {
	for takes, again := range map[time.Duration]int{2 * sec: 0, time.Hour: 1} {
		withRig(t, func(r *rig) {
			r.script(answerAfter(takes, Delivered))
			r.add(payload.Spec{Immediate: true})
			a := r.takeOne()
			Equal(t, "under way", Must(r.Deliveries(r.ctx)), []Delivery{{JobID: "job", FiringID: a.ID(), Target: "work", Due: epoch, Sent: epoch, Run: 1, Attempt: 1}})
			r.restart()
			Equal(t, "sent again", len(r.take()), again)
		})
	}
}

func TestFollowerKeepsUpAndTakesOver(t *testing.T) {
	withRig(t, func(r *rig) {
		follower := Must(New(r.config))
		ctx, cancel := context.WithCancel(r.ctx)
		followed := make(chan error)
		go func() { followed <- follower.Follow(ctx, func() {}) }()
		r.add(payload.Spec{Delay: time.Minute})
		r.churn(200)
		cancel()
		Equal(t, "follow", <-followed, nil)
		Equal(t, "applied", follower.replica.Index().Applied, r.lastCommit())
		r.kill()
		r.Scheduler = follower
		r.lead()
		r.wait(time.Minute)
		Equal(t, "sent at", sentAt(r.take()), seconds(60))
	}, compactEagerly, keepNoHistory)
}

func TestFollowerNoticesLostCommits(t *testing.T) {
	withRig(t, func(r *rig) {
		r.add(payload.Spec{ID: "lost", Delay: day})
		follower := Must(New(r.config))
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
		Equal(t, "next due of none", Must(r.NextDue(r.ctx)), time.Time{})
		r.StopDispatching()
		r.add(payload.Spec{ID: "paused", Delay: sec})
		r.addMany("next", 2, payload.Spec{Target: "work", Delay: 2 * sec})
		r.add(payload.Spec{Delay: day})
		Must(r.Pause(r.ctx, payload.ByID("paused")).Wait(r.ctx))
		r.checkIdle()
		Equal(t, "state", r.stats().State, payload.ModeStandby)
		Equal(t, "next due", Must(r.NextDue(r.ctx)), epoch.Add(2*sec))
		Equal(t, "due next", Each(Must(r.DueNext(r.ctx)), func(j payload.Job) string { return j.ID }), []string{"next0", "next1"})
		Equal(t, "firings", len(r.take()), 0)
		r.StartDispatching()
		r.StartDispatching()
		Equal(t, "idle", r.WaitIdle(r.ctx), nil)
		Equal(t, "firings", jobIDs(r.take()), []string{"next0", "next1"})
		Equal(t, "next wake", Must(r.NextWake(r.ctx)), epoch.Add(day))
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
		Equal(t, "firings", jobIDs(r.take()), []string{"job", "follow-up"})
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
		Equal(t, "heard", got, []string{"scheduled job", "fired job", "scheduled follow-up", "fired follow-up", "rejected bad"})
		Equal(t, "panics", len(panics), 6)
	})
}
