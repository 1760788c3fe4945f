package scheduler

import (
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
)

func (r *rig) checkSentBetween(a *arrival, from, to time.Duration) {
	r.t.Helper()
	if at := a.at.Sub(epoch); at < from || at > to {
		r.t.Errorf("%s was sent at %v, want from %v to %v", a.JobID, at, from, to)
	}
}

func (r *rig) outcomes() []payload.Outcome {
	return Each(r.history(payload.HistoryQuery{}), func(f payload.Firing) payload.Outcome { return f.Outcome })
}

func TestStallWithinAckRunsTheJobOnce(t *testing.T) {
	withRig(t, func(r *rig) {
		r.setRunner(payload.Runner{Target: "work", Ack: payload.Duration(5 * time.Minute)})
		w := r.worker("work", 4)
		a := r.underWay(payload.Spec{Key: "k"})
		r.worker("work", 4)
		r.add(payload.Spec{ID: "next", Key: "k", Immediate: true})
		w.freeze()
		r.wait(299 * sec)
		w.thaw()
		r.wait(10 * sec)
		Equal(t, "sent meanwhile", runs(r.take()), "")
		a.end(Delivered)
		r.wait(sec)
		Equal(t, "then", runs(r.take()), "next#1")
		r.checkEmpty()
	})
}

func TestLiveWorkerOutlastsAck(t *testing.T) {
	withRig(t, func(r *rig) {
		r.worker("work", 4)
		a := r.underWay(payload.Spec{Ack: 2 * sec})
		r.wait(time.Minute)
		a.end(Delivered)
		Equal(t, "sent again", runs(r.take()), "")
		r.checkEmpty()
	})
}

func TestSilentWorkerLosesEachFiringAfterItsAck(t *testing.T) {
	withRig(t, func(r *rig) {
		w := r.worker("work", 4)
		r.underWay(payload.Spec{ID: "quick", Ack: 5 * sec, Backoff: day})
		r.underWay(payload.Spec{ID: "slow", Backoff: day})
		w.freeze()
		r.worker("work", 4)
		r.wait(time.Minute)
		sent := r.take()
		Equal(t, "sent again", runs(sent), "quick#2 slow#2")
		r.checkSentBetween(sent[0], 5*sec, 6*sec)
		r.checkSentBetween(sent[1], payload.DefaultAck, payload.DefaultAck+sec)
		r.checkEmpty()
	})
}

func TestKilledWorkersFiringsStartAgainWithinFourSeconds(t *testing.T) {
	withRig(t, func(r *rig) {
		w := r.worker("work", 4)
		r.underWay(payload.Spec{Backoff: day})
		r.worker("work", 4)
		w.disconnect()
		r.wait(10 * sec)
		a := r.takeOne()
		r.checkSentBetween(a, 3*sec, 4*sec)
		Equal(t, "the attempt, and workers", []int{a.Attempt, r.onlyRunner().Workers}, []int{2, 1})
		Equal(t, "the error names the worker", strings.Contains(r.eventsOf(payload.EventFailed)[0].Error, w.name), true)
		r.checkEmpty()
	})
}

func TestQuickReconnectionsLoseNothing(t *testing.T) {
	withRig(t, func(r *rig) {
		w := r.worker("work", 4)
		a := r.underWay(payload.Spec{Attempts: 1})
		r.worker("work", 4)
		for range 3 {
			w.disconnect()
			r.wait(2900 * ms)
			w.reconnect()
		}
		a.end(Delivered)
		r.checkEmpty()
		Equal(t, "sent again, and history", []any{runs(r.take()), r.outcomes()}, []any{"", []payload.Outcome{payload.OutcomeDelivered}})
	})
}

func TestFiringForAClosedConnectionGoesElsewhereAtOnce(t *testing.T) {
	withRig(t, func(r *rig) {
		dead, live := r.worker("work", 4), r.worker("work", 4)
		dead.disconnect()
		r.addMany("job", 2, dueNow(""))
		sent := r.take()
		Equal(t, "who has them", workersOf(sent), []*fakeWorker{live, live})
		Equal(t, "attempts", []int{sent[0].Attempt, sent[1].Attempt}, []int{1, 1})
	})
}

func TestLateSuccessEndsAFiring(t *testing.T) {
	for name, c := range map[string]struct {
		spec      payload.Spec
		meanwhile func(*rig)
		dead      int
	}{
		"dead":                     {payload.Spec{Attempts: 1}, func(*rig) {}, 1},
		"dead, and a new leader":   {payload.Spec{Attempts: 1}, (*rig).failOver, 1},
		"dead, of a recurring job": {payload.Spec{Attempts: 1, Period: day}, func(*rig) {}, 1},
		"waiting for a worker":     {payload.Spec{}, func(*rig) {}, 0},
		"paused":                   {payload.Spec{}, func(r *rig) { r.setPaused(payload.ByID("job"), true) }, 0},
	} {
		for when, speaksFirst := range map[string]bool{"in its first request": false, "after it has been heard": true} {
			t.Run(name+"/"+when, func(t *testing.T) {
				withRig(t, func(r *rig) {
					w := r.worker("work", 1)
					c.spec.Ack = 5 * sec
					a := r.underWay(c.spec)
					w.freeze()
					r.wait(6 * sec)
					Equal(t, "dead meanwhile", r.stats().Dead, c.dead)
					c.meanwhile(r)
					// These push the firing out of memory, where the index is on disk.
					r.addMany("later", 50, payload.Spec{Target: "other", Delay: 2 * day})
					r.wait(20 * sec)
					if speaksFirst {
						w.thaw()
						r.wait(sec)
					}
					a.end(Delivered)
					w.thaw()
					r.wait(5 * sec)
					Equal(t, "sent again", runs(r.take()), "")
					r.checkReplay()
					r.restart()
					Equal(t, "confirmed, and dead", []int{int(r.stats().Confirmed), r.stats().Dead}, []int{1, 0})
					if c.spec.Period > 0 {
						Equal(t, "the next firing", r.get("job").Next, after(day))
						return
					}
					reason, _ := r.why("job")
					Equal(t, "why", reason, payload.ReasonDone)
				})
			})
		}
	}
}

func TestLateSuccessOvertakesTheRetryAndKeepsTheKeyForIt(t *testing.T) {
	withRig(t, func(r *rig) {
		w := r.worker("work", 4)
		first := r.underWay(payload.Spec{Ack: 5 * sec, Key: "k"})
		r.add(payload.Spec{ID: "next", Key: "k", Immediate: true})
		w.freeze()
		r.script(leaveRunning)
		r.worker("work", 4)
		r.wait(6 * sec)
		retry := r.takeOne()
		first.end(Delivered)
		w.thaw()
		r.wait(sec)
		Equal(t, "sent while the retry runs", runs(r.take()), "")
		r.script(answer(Delivered))
		retry.end(Failed)
		r.wait(time.Minute)
		Equal(t, "then", runs(r.take()), "next#1")
		Equal(t, "history", r.outcomes(), []payload.Outcome{payload.OutcomeDelivered, payload.OutcomeDelivered})
		r.checkEmpty()
	})
}

func TestLateFailureIsNotCountedTwice(t *testing.T) {
	withRig(t, func(r *rig) {
		w := r.worker("work", 1)
		a := r.underWay(payload.Spec{Ack: 5 * sec, Attempts: 2})
		w.freeze()
		r.wait(6 * sec)
		a.end(Failed)
		w.thaw()
		r.wait(5 * sec)
		Equal(t, "sent again", runs(r.take()), "job#2")
		r.checkEmpty()
	})
}

func TestFrozenWorkerDelaysOnlyItsOwnFirings(t *testing.T) {
	withRig(t, func(r *rig) {
		frozen := r.worker("work", 16)
		for range 3 {
			r.worker("work", 16)
		}
		frozen.freeze()
		r.script(answerAfter(10*ms, Delivered))
		for i := range 200 {
			r.add(payload.Spec{ID: strings.Repeat("j", i+1), Delay: time.Duration(i+1) * 20 * ms})
		}
		r.wait(5 * sec)
		sent := r.take()
		Equal(t, "sent by the others", len(sent), 199)
		Equal(t, "sent at", sentAt(sent), dueAt(sent))
		Equal(t, "live workers", r.onlyRunner().Workers, 3)
		r.wait(payload.DefaultAck)
		Equal(t, "its own", runs(r.take()), "j#2")
		frozen.thaw()
		Equal(t, "started from its stale answer", runs(r.take()), "")
		r.checkEmpty()
	})
}

func TestLostAnswerUsesNoAttempt(t *testing.T) {
	withRig(t, func(r *rig) {
		w := r.worker("work", 4)
		w.change(func() { w.answersToLose = 2 })
		spec := dueNow("")
		spec.Attempts, spec.Key = 1, "k"
		r.addMany("job", 2, spec)
		r.wait(10 * sec)
		sent := r.take()
		Equal(t, "sent", runs(sent), "job0#1 job1#1")
		r.checkSentBetween(sent[0], ms, sec)
		r.checkEmpty()
	})
}

func TestResultOfALostRequestComesWithTheNext(t *testing.T) {
	withRig(t, func(r *rig) {
		w := r.worker("work", 1)
		a := r.underWay(payload.Spec{Backoff: day})
		w.change(func() { w.requestsToLose = 2 })
		a.end(Failed)
		r.wait(10 * sec)
		Equal(t, "failures, and firings", []int{r.get("job").Failures, len(r.take())}, []int{1, 0})
	})
}

func TestLeavingWorker(t *testing.T) {
	for name, c := range map[string]struct {
		ends  func(*arrival)
		again string
	}{
		"finishes":           {answer(Delivered), ""},
		"returns its firing": {answer(Unsent), "job#1"},
		"is killed":          {func(a *arrival) { a.worker.disconnect() }, "job#1"},
		"falls silent":       {func(a *arrival) { a.worker.freeze() }, "job#1"},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				w := r.worker("work", 4)
				a := r.underWay(payload.Spec{Attempts: 1, Ack: 3 * sec})
				w.leave()
				r.add(dueNow("new"))
				Equal(t, "sent while it is the only one", runs(r.take()), "")
				other := r.worker("work", 4)
				Equal(t, "who has the new job", r.takeOne().worker, other)
				c.ends(a)
				r.wait(4 * sec)
				Equal(t, "sent again", runs(r.take()), c.again)
				Equal(t, "dead firings, and workers", []int{r.stats().Dead, r.onlyRunner().Workers}, []int{0, 1})
				r.checkEmpty()
			})
		})
	}
}

func TestJobThatKillsItsWorkersTakesNoOtherWithIt(t *testing.T) {
	for _, attempts := range []int{1, 2, 5} {
		withRig(t, func(r *rig) {
			r.script(leaveRunning)
			for _, id := range []string{"sound", "poison", "also sound"} {
				r.add(payload.Spec{ID: id, Delay: sec, Attempts: attempts})
			}
			w := r.worker("work", 4)
			for range 120 {
				r.wait(sec)
				sent := r.take()
				if slices.Contains(jobIDs(sent), "poison") {
					w.disconnect()
					w = r.worker("work", 4)
					continue
				}
				for _, a := range sent {
					a.end(Delivered)
				}
			}
			Equal(t, "dead", Each(r.list(payload.StateDead), func(j payload.Job) string { return j.ID }), []string{"poison"})
			Equal(t, "jobs left, and confirmed", []int{r.stats().Jobs, int(r.stats().Confirmed)}, []int{0, 2})
		})
	}
}

func TestWorkersAreNotBlamedForALapsedLease(t *testing.T) {
	withRig(t, func(r *rig) {
		r.worker("work", 4)
		a := r.underWay(payload.Spec{Attempts: 1, Ack: 3 * sec})
		r.leaseLapsed.Store(true)
		r.wait(10 * sec)
		r.leaseLapsed.Store(false)
		r.wait(10 * sec)
		Equal(t, "the job", r.get("job").State, payload.StateRunning)
		a.end(Delivered)
		r.checkEmpty()
	})
}
