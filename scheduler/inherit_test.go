package scheduler

import (
	"testing"
	"time"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
)

// runThenCrash leaves a job's firing with a worker, and the next leader without word of it.
func (r *rig) runThenCrash(spec payload.Spec, meanwhile func()) payload.Described {
	r.register("work")
	r.setWorkers(Pool{Subject: "work", Workers: 1, Places: 4, Own: 4})
	r.script(func(a *arrival) { a.Begin() })
	spec.Immediate = true
	r.add(spec)
	r.wait(sec)
	a := r.takeOne()
	meanwhile()
	r.kill()
	r.start()
	return payload.Described{Firing: a.ID(), Job: a.JobID, Subject: a.Target, Due: payload.UnixMilli(a.Due), Attempt: a.Attempt, Key: spec.Key}
}

func (r *rig) inherit(d payload.Described) *arrival {
	r.t.Helper()
	r.sender.mu.Lock()
	r.sender.inheritance = []Inherited{{Described: d}}
	r.sender.mu.Unlock()
	r.Wake()
	r.wait(2 * sec)
	a := r.takeOne()
	Equal(r.t, "inherited, and its id", []any{a.Inherited, a.ID()}, []any{true, d.Firing})
	return a
}

func TestInheritedFiringEndsWhateverHoldsItsJobBack(t *testing.T) {
	for name, holdBack := range map[string]func(*rig){
		"standby": func(r *rig) { Must(r.hold(true, "")) },
		"a hold":  func(r *rig) { Must(r.hold(true, "work")) },
		"a pause": func(r *rig) { r.setPaused(payload.ByID("job"), true) },
	} {
		t.Run(name, func(t *testing.T) {
			for verdict, dead := range map[Verdict]int{Delivered: 0, Dead: 1} {
				withRig(t, func(r *rig) {
					r.inherit(r.runThenCrash(payload.Spec{Payload: []byte("kept")}, func() { holdBack(r) })).end(verdict)
					r.wait(sec)
					Equal(t, "jobs, and dead firings", []int{r.stats().Jobs, r.stats().Dead}, []int{0, dead})
					for _, job := range r.exportAll() {
						Equal(t, "the dead payload", string(job.Payload), "kept")
					}
					r.checkReplay()
				})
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
				r.inherit(r.runThenCrash(payload.Spec{Key: "k"}, func() { meanwhile(r) })).end(Delivered)
				r.wait(sec)
				r.takeOne().end(Delivered)
				r.checkEmpty()
			})
		})
	}
}

func TestInheritedFiringCanBeInterrupted(t *testing.T) {
	for _, beforeItIsKnown := range []bool{true, false} {
		withRig(t, func(r *rig) {
			running := r.runThenCrash(payload.Spec{}, func() { r.setPaused(payload.ByID("job"), true) })
			if !beforeItIsKnown {
				r.inherit(running)
			}
			Must(r.Remove(r.ctx, payload.Removal{Selection: payload.ByID("job"), Interrupt: true}).Wait(r.ctx))
			if beforeItIsKnown {
				r.inherit(running)
			}
			r.wait(ms)
			Equal(t, "interrupted", Each(r.sender.interrupted, (*Firing).ID), []string{running.Firing})
		})
	}
}

func TestLiveWorkersKeepARunner(t *testing.T) {
	withRig(t, func(r *rig) {
		r.register("work")
		r.setWorkers(Pool{Subject: "work", Workers: 1, Places: 1, Own: 1})
		Equal(t, "its workers", Must(r.Unregister(r.ctx, payload.Runner{Target: "work"}).Wait(r.ctx)).Workers, 1)
		r.add(payload.Spec{Immediate: true})
		r.wait(sec)
		Equal(t, "time to confirm", r.takeOne().Confirm, payload.DefaultAck)
		r.setWorkers()
		Must(r.Unregister(r.ctx, payload.Runner{Target: "work"}).Wait(r.ctx))
		Equal(t, "runners once they have gone", len(Must(r.Runners(r.ctx)).Runners), 0)
	})
}

func TestRetryThatIsRunningAtAFailoverDoesNotDieOfItsNextTick(t *testing.T) {
	withRig(t, func(r *rig) {
		r.register("work")
		r.setWorkers(Pool{Subject: "work", Workers: 1, Places: 4, Own: 4})
		r.script(func(a *arrival) { a.Begin() })
		r.add(payload.Spec{Immediate: true, Period: 3 * sec, Repeat: new(1), Backoff: sec})
		r.takeOne().end(Failed)
		r.wait(4 * sec)
		a := r.takeOne()
		r.kill()
		r.start()
		r.wait(100 * ms)
		r.inherit(payload.Described{Firing: a.ID(), Job: a.JobID, Subject: a.Target, Due: payload.UnixMilli(a.Due), Attempt: a.Attempt})
		Equal(t, "dead", r.stats().Dead, 0)
	})
}
