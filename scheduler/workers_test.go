package scheduler

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
)

// dueNow is a job for the subject "work" that is due at once.
func dueNow(id string) payload.Spec { return payload.Spec{ID: id, Target: "work", Immediate: true} }

func (r *rig) setRunner(runner payload.Runner) {
	Must(r.Register(r.ctx, payload.Registration{Runner: runner}).Wait(r.ctx))
}

func (r *rig) onlyRunner() payload.Runner {
	r.t.Helper()
	runners := Must(r.Runners(r.ctx)).Runners
	if len(runners) != 1 {
		r.t.Fatalf("the runners are %+v, want one", runners)
	}
	return runners[0]
}

func workersOf(as []*arrival) []*fakeWorker {
	return Each(as, func(a *arrival) *fakeWorker { return a.worker })
}

func TestWorkersGetOnlyWhatTheyHavePlacesFor(t *testing.T) {
	withRig(t, func(r *rig) {
		r.worker("work", 1)
		r.script(answerAfter(sec, Delivered))
		r.addMany("job", 60, dueNow(""))
		r.wait(3500 * ms)
		Equal(t, "running", Each(r.list(payload.StateRunning), func(j payload.Job) string { return j.ID }), []string{"job3"})
		Equal(t, "the load", r.onlyRunner().RunnerLoad, payload.RunnerLoad{Announced: true, Workers: 1, InFlight: 1, Backlog: 56, OldestDue: after(0)})
		r.worker("work", 8)
		Equal(t, "sent", len(r.take()), 12)
		Equal(t, "pause", Must(r.Pause(r.ctx, payload.All()).Wait(r.ctx)), payload.Changed{Changed: 57, InFlight: 9})
		r.wait(time.Minute)
		Equal(t, "sent after the pause", len(r.take()), 0)
		Equal(t, "free places", r.onlyRunner().Free, 9)
	})
}

func TestWorkersHaveNoDefaultWindow(t *testing.T) {
	for limit, want := range map[int]int{0: 800, 300: 300} {
		withOneRig(t, func(r *rig) {
			r.setRunner(payload.Runner{Target: "work", MaxInFlight: limit})
			for range 50 {
				r.worker("work", 16)
			}
			r.script(leaveRunning)
			r.addMany("job", 1000, dueNow(""))
			Equal(t, "started", len(r.take()), want)
		})
	}
}

func TestJobsAreHeldWhileTheirWorkersAreGone(t *testing.T) {
	for name, c := range map[string]struct {
		release func(*rig)
		pulled  bool
	}{
		"until one returns":                {func(r *rig) { r.worker("work", 5) }, true},
		"until the runner is unregistered": {func(r *rig) { Must(r.Unregister(r.ctx, payload.Runner{Target: "work"}).Wait(r.ctx)) }, false},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				r.worker("work", 4).leave()
				r.restart()
				r.addMany("job", 5, dueNow(""))
				r.checkIdle()
				reason, _ := r.why("job0")
				Equal(t, "sent, held and why", []any{len(r.take()), len(r.list(payload.StateHeld)), reason}, []any{0, 5, payload.ReasonSubscriber})
				c.release(r)
				sent := r.take()
				Equal(t, "sent", runs(sent), "job0#1 job1#1 job2#1 job3#1 job4#1")
				Equal(t, "pulled", slices.ContainsFunc(sent, func(a *arrival) bool { return a.worker != nil }), c.pulled)
				r.checkEmpty()
			})
		})
	}
}

func TestLiveWorkersKeepARunner(t *testing.T) {
	withRig(t, func(r *rig) {
		w := r.worker("work", 1)
		Equal(t, "its workers", Must(r.Unregister(r.ctx, r.onlyRunner()).Wait(r.ctx)).Workers, 1)
		r.add(dueNow("job"))
		Equal(t, "time to confirm", r.takeOne().Confirm, payload.DefaultAck)
		w.leave()
		Must(r.Unregister(r.ctx, r.onlyRunner()).Wait(r.ctx))
		Equal(t, "runners once they have gone", len(Must(r.Runners(r.ctx)).Runners), 0)
	})
}

func TestWorkerTakesOverFromAnAbsentSubscriber(t *testing.T) {
	withRig(t, func(r *rig) {
		r.script(answer(NoSubscriber))
		r.addMany("job", 3, dueNow(""))
		r.wait(5*sec + ms)
		r.take()
		r.script(leaveRunning)
		w := r.worker("work", 3)
		r.wait(300 * ms)
		Equal(t, "who has them", workersOf(r.take()), []*fakeWorker{w, w, w})
	})
}

func TestStreamsAndCallbacksAreNotPulled(t *testing.T) {
	withRig(t, func(r *rig) {
		everything, narrow := r.worker(">", 9), r.worker("other", 1)
		for _, target := range []string{"work.stream", "https://example.com/hook", "work.plain"} {
			r.add(payload.Spec{ID: target, Target: target, Immediate: true})
		}
		Equal(t, "who has them", workersOf(r.take()), []*fakeWorker{nil, nil, everything})
		Equal(t, "told to subscribe", []bool{everything.seen().toldToSubscribe, narrow.seen().toldToSubscribe}, []bool{true, false})
		r.checkEmpty()
	})
}

func TestWildcardWorkerBesideFullNarrowerPools(t *testing.T) {
	withRig(t, func(r *rig) {
		a, b, wide := r.worker("p.a", 1), r.worker("p.b", 1), r.worker("p.*", 3)
		r.script(leaveRunning)
		for i, target := range []string{"p.a", "p.b", "p.c", "p.a", "p.b", "p.a"} {
			r.add(payload.Spec{ID: fmt.Sprint(i), Target: target, Immediate: true})
			r.wait(ms)
		}
		sent := r.take()
		Equal(t, "who has them", workersOf(sent), []*fakeWorker{a, b, wide, wide, wide})
		sent[2].end(Delivered)
		Equal(t, "who has the last", r.takeOne().worker, wide)
	})
}

func TestEachGroupGetsEachFiring(t *testing.T) {
	for name, c := range map[string]struct {
		billing, audit Verdict
		again          string
		dead           int
	}{
		"both succeed":           {Delivered, Delivered, "", 0},
		"the quicker fails":      {Failed, Delivered, "job#2 job#2", 0},
		"the slower fails":       {Delivered, Failed, "job#2 job#2", 0},
		"one gives up":           {Dead, Delivered, "", 1},
		"one gives up, and more": {Dead, Failed, "job#2 job#2", 0},
		"one returns it":         {Unsent, Delivered, "job#1", 0},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				billing := r.workerIn("billing", "work", 1)
				r.workerIn("audit", "work", 1)
				r.workerIn("audit", "work", 1)
				r.script(func(a *arrival) {
					if a.worker == billing {
						a.end(c.billing)
					} else {
						answerAfter(400*ms, c.audit)(a)
					}
				})
				r.add(dueNow("job"))
				Equal(t, "at first", runs(r.take()), "job#1 job#1")
				Equal(t, "while one is at work", r.get("job").State, payload.StateRunning)
				r.script(answer(Delivered))
				r.wait(5 * sec)
				Equal(t, "again", runs(r.take()), c.again)
				Equal(t, "jobs and dead firings", []int{r.stats().Jobs, r.stats().Dead}, []int{0, c.dead})
			})
		})
	}
}

func TestFiringWaitsForAPlaceInEveryGroup(t *testing.T) {
	withRig(t, func(r *rig) {
		r.workerIn("billing", "work", 1)
		r.workerIn("audit", "work", 9)
		r.script(answerAfter(sec, Delivered))
		r.addMany("job", 2, dueNow(""))
		r.wait(3 * sec)
		Equal(t, "sent at", sentAt(r.take()), seconds(0, 0, 1, 1))
		r.checkEmpty()
	})
}

func TestThrottleRestsTheWholeRunner(t *testing.T) {
	for _, pulls := range []bool{true, false} {
		withRig(t, func(r *rig) {
			r.setRunner(payload.Runner{Target: "work.*", MaxInFlight: 1})
			if pulls {
				r.worker("work.*", 4)
			}
			first := r.underWay(payload.Spec{ID: "first", Target: "work.a", Attempts: 1})
			r.add(payload.Spec{ID: "second", Target: "work.a", Immediate: true})
			first.endWithWait(Throttled, 10*sec)
			r.wait(sec)
			r.add(payload.Spec{ID: "sibling", Target: "work.b", Immediate: true})
			r.add(payload.Spec{ID: "unrelated", Target: "other", Immediate: true})
			Equal(t, "meanwhile", runs(r.take()), "unrelated#1")
			why := Must(r.Why(r.ctx, payload.Ref{ID: "sibling"}))
			Equal(t, "why names the throttle: "+why.Summary, strings.Contains(why.Summary, "throttled"), true)
			r.wait(20 * sec)
			sent := r.take()
			Equal(t, "sent at", sentAt(sent), seconds(10, 10, 10))
			Equal(t, "the target's order", runs(slices.DeleteFunc(sent, func(a *arrival) bool { return a.Target != "work.a" })), "first#1 second#1")
			r.checkEmpty()
		})
	}
}

func TestSubscribersGetCopiesOfPulledFirings(t *testing.T) {
	withRig(t, func(r *rig) {
		r.worker("work", 9)
		r.add(dueNow("unheard"))
		r.take()
		r.sender.listen()
		r.wait(100 * ms)
		spec := dueNow("")
		spec.Payload = []byte("p")
		r.addMany("job", 3, spec)
		pulled, copies := r.take(), r.sender.takeCopies()
		Equal(t, "the copies", headers(copies, payload.HeaderFiredCopy), []string{"job0", "job1", "job2"})
		Equal(t, "their job headers", headers(copies, payload.HeaderFiredJob), make([]string, 3))
		Equal(t, "their ids", headers(copies, payload.HeaderMsgID), headers(pulled, payload.HeaderMsgID))
		Equal(t, "their payloads", Each(copies, func(a *arrival) string { return a.payload }), []string{"p", "p", "p"})
		for _, a := range copies {
			a.end(Failed)
		}
		r.wait(time.Minute)
		Equal(t, "sent again for a reply to a copy", runs(r.take()), "")
		r.checkEmpty()
	})
}

func TestSeveralGroupsMakeOneCopy(t *testing.T) {
	withRig(t, func(r *rig) {
		r.sender.listen()
		r.workerIn("billing", "work", 1)
		r.workerIn("audit", "work", 1)
		r.add(dueNow("job"))
		Equal(t, "pulled, and copies", []int{len(r.take()), len(r.sender.takeCopies())}, []int{2, 1})
	})
}

func TestJobThatIsAddedAgainWaitsForItsRemovedRun(t *testing.T) {
	for name, between := range map[string]func(*rig){"under one leader": func(*rig) {}, "through a failover": (*rig).failOver} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				r.worker("work", 4)
				old := r.underWay(payload.Spec{})
				r.remove(payload.ByID("job"))
				between(r)
				r.add(payload.Spec{Immediate: true, Payload: []byte("new")})
				r.wait(10 * sec)
				Equal(t, "runs that overlap", runs(r.take()), "")
				old.end(Failed)
				a := r.takeOne()
				Equal(t, "the new run", fmt.Sprint(a.payload, a.Attempt, a.ID() == old.ID()), "new1 false")
				r.checkEmpty()
			})
		})
	}
}

func TestPauseOfAKeptFiringByItsJobsID(t *testing.T) {
	withRig(t, func(r *rig) {
		r.holdThenSendToSilence(func() {})
		Equal(t, "paused", r.setPaused(payload.ByID("held1"), true), 1)
		r.script(answer(Delivered))
		r.worker("work", 4)
		r.wait(sec)
		Equal(t, "sent to the first worker", jobIDs(r.take()), []string{"held0", "held2"})
		Equal(t, "resumed", r.setPaused(payload.ByID("held1"), false), 1)
		Equal(t, "sent afterwards", r.takeOne().JobID, "held1")
		r.checkEmpty()
	})
}

func TestWorkerThatStaysIdleCostsNoCommits(t *testing.T) {
	withOneRig(t, func(r *rig) {
		r.worker("work", 4)
		r.checkIdle()
	})
}

func TestStreamThatAcknowledgedThroughAMappingComesBeforeWorkers(t *testing.T) {
	withRig(t, func(r *rig) {
		r.sender.mapToStream("work")
		r.add(dueNow("first"))
		r.takeOne()
		r.worker("work", 4)
		r.failOver()
		r.add(dueNow("second"))
		r.wait(sec)
		Equal(t, "who has it", r.takeOne().worker, nil)
		r.checkEmpty()
	})
}
