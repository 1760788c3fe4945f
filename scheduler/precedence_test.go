package scheduler

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/core"
)

func version(id, text string) payload.Spec {
	return payload.Spec{ID: id, Target: "work", Delay: day, Payload: []byte(text)}
}

func TestSubmissionsPassAnyNumberOfChangesThatWaitForThem(t *testing.T) {
	withRig(t, func(r *rig) {
		first := submission(1, version("x", "submitted"))
		r.NoteSubmitted(first.Position)
		var changes sync.WaitGroup
		for range 2 * core.DefaultLimits.WaitingRequests {
			changes.Go(func() { Equal(t, "a change", code(r.Pause(r.ctx, payload.ByID("x")).Wait(r.ctx)), "") })
		}
		synctest.Wait()
		Equal(t, "the position", Must(r.Intake(r.ctx)), IntakePosition{})
		Must(r.Take(r.ctx, []Submission{first}))
		changes.Wait()
		Equal(t, "the state", r.get("x").State, payload.StatePaused)
		Equal(t, "they waited out their patience", time.Since(epoch) >= core.IntakePatience, false)
	})
}

func TestChangesWhileTheIntakeIsFarBehind(t *testing.T) {
	withRig(t, func(r *rig) {
		r.add(version("updated", "stored"))
		var waiting []Submission
		for i, id := range []string{"added", "updated", "other"} {
			waiting = append(waiting, submission(uint64(i+1), version(id, "submitted")))
		}
		r.NoteSubmitted(waiting[2].Position)
		waits := func(change func()) bool {
			began := time.Now()
			change()
			return time.Since(began) >= core.IntakePatience
		}
		update := func() (payload.Job, error) {
			return r.Update(r.ctx, payload.Update{ID: "updated", Set: payload.Spec{Payload: []byte("updated")}}).Wait(r.ctx)
		}
		Equal(t, "an add with no id waits", waits(func() { Must(r.Add(r.ctx, version("", "added"))) }), false)
		Equal(t, "the first change waits", waits(func() { r.add(version("added", "added")) }), true)
		Equal(t, "the next waits", waits(func() { Equal(t, "an update", code(update()), payload.CodeUnavailable) }), false)

		r.restart()
		Must(r.Take(r.ctx, waiting))
		Must(update())
		later := submission(4, version("other", "later"))
		Must(r.Take(r.ctx, []Submission{later}))
		for id, want := range map[string]string{"added": "added", "updated": "updated", "other": "later"} {
			Equal(t, "the payload of "+id, string(r.get(id).Payload), want)
		}
		r.checkReplay()
	})
}
