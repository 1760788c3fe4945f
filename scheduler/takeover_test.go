package scheduler

import (
	"testing"
	"time"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
)

// runThenFailOver leaves a job's firing with a worker, which the next leader has yet to hear from.
func (r *rig) runThenFailOver(spec payload.Spec, meanwhile func()) *arrival {
	r.worker("work", 4)
	a := r.underWay(spec)
	meanwhile()
	r.failOver()
	return a
}

func TestInheritedFiringEndsWhateverHoldsItsJobBack(t *testing.T) {
	for name, holdBack := range map[string]func(*rig){
		"nothing": func(*rig) {},
		"standby": func(r *rig) { Must(r.hold(true, "")) },
		"a hold":  func(r *rig) { Must(r.hold(true, "work")) },
		"a pause": func(r *rig) { r.setPaused(payload.ByID("job"), true) },
	} {
		t.Run(name, func(t *testing.T) {
			for verdict, dead := range map[Verdict]int{Delivered: 0, Dead: 1} {
				// It ends before the new leader has heard of it, or long after.
				for _, takes := range seconds(0, 60) {
					withRig(t, func(r *rig) {
						a := r.runThenFailOver(payload.Spec{}, func() { holdBack(r) })
						r.wait(takes)
						a.end(verdict)
						r.wait(3 * sec)
						Equal(t, "sent again, jobs, and dead firings", []int{len(r.take()), r.stats().Jobs, r.stats().Dead}, []int{0, 0, dead})
						for _, job := range r.exportAll() {
							Equal(t, "the dead payload", string(job.Payload), "old")
						}
						r.checkReplay()
					})
				}
			}
		})
	}
}

func TestInheritedFiringKeepsItsKeyAndItsJob(t *testing.T) {
	for name, meanwhile := range map[string]func(*rig){
		"removed": func(r *rig) {
			r.add(payload.Spec{ID: "next", Key: "k", Immediate: true})
			r.remove(payload.ByID("job"))
		},
		"declared again":       func(r *rig) { r.add(payload.Spec{Immediate: true}) },
		"overtaken in its key": func(r *rig) { r.add(payload.Spec{ID: "older", Key: "k", At: epoch.Add(-time.Hour)}) },
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				a := r.runThenFailOver(payload.Spec{Key: "k"}, func() { meanwhile(r) })
				r.wait(10 * sec)
				Equal(t, "sent while it runs", runs(r.take()), "")
				a.end(Delivered)
				r.wait(sec)
				r.takeOne()
				r.checkEmpty()
			})
		})
	}
}

func TestRetryThatIsRunningAtAFailoverDoesNotDieOfItsNextTick(t *testing.T) {
	withRig(t, func(r *rig) {
		r.worker("work", 4)
		r.script(leaveRunning)
		r.add(payload.Spec{Immediate: true, Period: 3 * sec, Repeat: new(1), Backoff: sec})
		r.takeOne().end(Failed)
		r.wait(4 * sec)
		r.takeOne()
		r.failOver()
		r.wait(3 * sec)
		Equal(t, "dead, and sent", []int{r.stats().Dead, len(r.take())}, []int{0, 0})
	})
}

func TestNewLeaderWaitsOnlyForTheWorkersThatTheLastHad(t *testing.T) {
	for name, c := range map[string]struct {
		fault    func(*fakeWorker)
		want     string
		from, to time.Duration
	}{
		"all are heard": {func(*fakeWorker) {}, "new#1", 0, 200 * ms},
		"one is gone":   {(*fakeWorker).disconnect, "job#1 new#1", 2 * sec, 2200 * ms},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				a := r.runThenFailOver(payload.Spec{}, func() { r.worker("work", 4) })
				c.fault(a.worker)
				r.add(dueNow("new"))
				r.add(payload.Spec{ID: "unrelated", Target: "other", Immediate: true})
				Equal(t, "at once", runs(r.take()), "unrelated#1")
				r.wait(5 * sec)
				sent := r.take()
				Equal(t, "sent", runs(sent), c.want)
				r.checkSentBetween(sent[0], c.from, c.to)
			})
		})
	}
}

func TestFreshWorkerDoesNotStandInForOneThatIsAwaited(t *testing.T) {
	withRig(t, func(r *rig) {
		a := r.runThenFailOver(payload.Spec{}, func() {})
		a.worker.freeze()
		r.worker("work", 4)
		r.wait(1900 * ms)
		a.worker.thaw()
		r.wait(5 * sec)
		Equal(t, "sent again", runs(r.take()), "")
	})
}

func TestGroupsThroughAFailover(t *testing.T) {
	for name, c := range map[string]struct {
		before, after []Verdict
		takes         time.Duration
		again         string
	}{
		"both succeed afterwards":       {nil, []Verdict{Delivered, Delivered}, 5 * sec, ""},
		"one fails afterwards":          {nil, []Verdict{Failed, Delivered}, 5 * sec, "job#2 job#2"},
		"one fails before it is heard":  {nil, []Verdict{Failed, Delivered}, 0, "job#2 job#2"},
		"the other does":                {nil, []Verdict{Delivered, Failed}, 0, "job#2 job#2"},
		"one told only the last leader": {[]Verdict{Failed}, []Verdict{Delivered}, 5 * sec, "job#1 job#1"},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				r.workerIn("billing", "work", 1)
				r.workerIn("audit", "work", 1)
				r.script(leaveRunning)
				r.add(dueNow("job"))
				sent := r.take()
				r.script(answer(Delivered))
				for i, verdict := range c.before {
					sent[i].end(verdict)
				}
				r.wait(2 * sec)
				r.failOver()
				r.wait(c.takes)
				for i, verdict := range c.after {
					sent[len(c.before)+i].end(verdict)
					r.wait(10 * ms)
				}
				r.wait(5 * sec)
				Equal(t, "sent again", runs(r.take()), c.again)
				r.checkEmpty()
			})
		})
	}
}

func TestStoppingLeaderHandsItsWorkersOn(t *testing.T) {
	withRig(t, func(r *rig) {
		r.worker("work", 4)
		a := r.underWay(payload.Spec{})
		Check(r.stop())
		r.startForWorkers()
		r.wait(300 * ms)
		Equal(t, "the job", r.get("job").State, payload.StateRunning)
		a.end(Delivered)
		Equal(t, "sent again", runs(r.take()), "")
		r.checkEmpty()
	})
}
