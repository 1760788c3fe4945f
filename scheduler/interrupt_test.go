package scheduler

import (
	"strings"
	"testing"
	"time"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
)

func (r *rig) interrupt(sel payload.Selection) payload.Removed {
	return Must(r.Remove(r.ctx, payload.Removal{Selection: sel, Interrupt: true}).Wait(r.ctx))
}

func (r *rig) interrupted(as ...*arrival) []bool {
	r.wait(0)
	return Each(as, func(a *arrival) bool { return a.interrupted.Load() })
}

func TestInterruptReachesAJobThatWasRemovedEarlier(t *testing.T) {
	for _, target := range []string{"work", "https://example.com/hook"} {
		withRig(t, func(r *rig) {
			r.worker("work", 2)
			first, second := r.underWay(payload.Spec{ID: "first", Target: target}), r.underWay(payload.Spec{ID: "second", Target: target})
			r.remove(payload.ByID("first"))
			Equal(t, "interrupted by a plain removal", r.interrupted(first, second), []bool{false, false})
			Equal(t, "the reply", r.interrupt(payload.All()), payload.Removed{Removed: 1, InFlight: 2})
			Equal(t, "interrupted", r.interrupted(first, second), []bool{true, true})
		})
	}
}

func TestSubscribersFiringsAreUnstoppable(t *testing.T) {
	withRig(t, func(r *rig) {
		r.worker("work", 1)
		r.register("replies")
		pulled, published := r.underWay(payload.Spec{ID: "pulled"}), r.underWay(payload.Spec{ID: "published", Target: "replies"})
		Equal(t, "the reply", r.interrupt(payload.All()), payload.Removed{Removed: 2, InFlight: 2, Unstoppable: 1})
		Equal(t, "interrupted", r.interrupted(pulled, published), []bool{true, false})
	})
}

func TestInterruptOutlastsALostAnswer(t *testing.T) {
	withRig(t, func(r *rig) {
		w := r.worker("work", 1)
		a := r.underWay(payload.Spec{})
		w.change(func() { w.answersToLose = 1 })
		r.interrupt(payload.ByID("job"))
		Equal(t, "at once", r.interrupted(a), []bool{false})
		r.wait(2 * sec)
		Equal(t, "with the next answer", r.interrupted(a), []bool{true})
	})
}

func TestInterruptThroughAFailover(t *testing.T) {
	for name, steps := range map[string]func(r *rig, interrupt func()){
		"the leader dies before the worker is told": func(r *rig, interrupt func()) {
			interrupt()
			r.failOver()
		},
		"two leaders do": func(r *rig, interrupt func()) {
			interrupt()
			r.failOver()
			r.wait(sec)
			r.failOver()
		},
		"the worker stalls past the takeover": func(r *rig, interrupt func()) {
			interrupt()
			r.failOver()
			r.wait(10 * sec)
		},
		"the new leader has not heard of the firing": func(r *rig, interrupt func()) {
			r.failOver()
			interrupt()
		},
		"it has": func(r *rig, interrupt func()) {
			r.failOver()
			r.sender.workers["worker0"].thaw()
			r.wait(sec)
			interrupt()
		},
	} {
		for _, sel := range []payload.Selection{payload.ByID("job"), payload.ByTag("doomed")} {
			t.Run(name, func(t *testing.T) {
				withRig(t, func(r *rig) {
					w := r.worker("work", 4)
					doomed, spared := r.underWay(payload.Spec{Tags: []string{"doomed"}}), r.underWay(payload.Spec{ID: "spared"})
					// It has been answered, so nothing reaches it until it asks again.
					w.freeze()
					r.wait(sec)
					steps(r, func() { r.interrupt(sel) })
					w.thaw()
					r.wait(sec)
					Equal(t, "interrupted", r.interrupted(doomed, spared), []bool{true, false})
					doomed.end(Failed)
					spared.end(Delivered)
					r.checkEmpty()
					Equal(t, "whether the journal still has it", strings.Contains(r.audit().Index.Settings, `"interrupts"`), false)
				})
			})
		}
	}
}

func TestInterruptSparesAJobThatIsAddedLater(t *testing.T) {
	withRig(t, func(r *rig) {
		r.worker("work", 4)
		// This one ignores its interrupt, which keeps the removal in the journal.
		r.underWay(payload.Spec{ID: "stubborn"})
		r.interrupt(payload.All())
		later := r.underWay(payload.Spec{})
		r.remove(payload.ByID("job"))
		r.failOver()
		r.wait(time.Minute)
		Equal(t, "interrupted", r.interrupted(later), []bool{false})
	})
}
