package scheduler

import (
	"testing"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
)

func (r *rig) register(target string) {
	Must(r.Register(r.ctx, payload.Registration{Runner: payload.Runner{Target: target}}).Wait(r.ctx))
	r.wait(sec)
}

// holdThenSendToSilence leaves three kept firings.
func (r *rig) holdThenSendToSilence(between func()) {
	r.script(answer(NoSubscriber))
	r.addMany("held", 3, payload.Spec{Target: "work", Immediate: true})
	r.wait(100 * ms)
	between()
	r.script(sayNothing)
	r.wait(sec)
	Equal(r.t, "jobs left", r.stats().Jobs, 0)
	r.take()
}

func TestBeingHeldOutlastsTheLeader(t *testing.T) {
	withRig(t, func(r *rig) {
		r.holdThenSendToSilence(func() {
			r.kill()
			r.script(sayNothing)
			r.start()
		})
		r.register("work")
		Equal(t, "sent to the first worker", jobIDs(r.take()), []string{"held0", "held1", "held2"})
	})
}

func TestPauseReachesKeptFirings(t *testing.T) {
	withRig(t, func(r *rig) {
		r.holdThenSendToSilence(func() {})
		r.setPaused(payload.All(), true)
		r.register("work")
		Equal(t, "sent while paused", len(r.take()), 0)
		Equal(t, "resumed", r.setPaused(payload.All(), false), 3)
		r.wait(sec)
		Equal(t, "sent afterwards", len(r.take()), 3)
	})
}

func TestLateFailureBringsBackNoJobThatWasDeclaredAgain(t *testing.T) {
	for name, again := range map[string]payload.Spec{"pending": {Delay: day}, "fired": {Immediate: true}} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				r.script(sayNothing)
				r.add(payload.Spec{Immediate: true})
				old := r.takeOne()
				r.wait(sec)
				r.add(again)
				r.wait(sec)
				r.take()
				old.end(Failed)
				r.wait(10 * sec)
				Equal(t, "sent again", len(r.take()), 0)
			})
		})
	}
}
