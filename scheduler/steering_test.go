package scheduler

import (
	"fmt"
	"slices"
	"testing"
	"time"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
)

func (r *rig) hold(standby bool, target string) (payload.Stats, error) {
	return r.SetStandby(r.ctx, standby, payload.Hold{Target: target}).Wait(r.ctx)
}

func TestHoldingATarget(t *testing.T) {
	withRig(t, func(r *rig) {
		Must(r.hold(true, "mail.*"))
		Must(r.hold(true, "https://EXAMPLE.com/"))
		for _, target := range []string{"mail.a", "https://example.com/hook", "other"} {
			r.add(payload.Spec{ID: target, Target: target, Delay: sec})
		}
		r.restart()
		r.wait(time.Minute)
		Equal(t, "sent", jobIDs(r.take()), []string{"other"})
		stats := Must(r.hold(false, ""))
		Equal(t, "held", fmt.Sprint(stats.Held, stats.HeldTargets), "2 [mail.* https://example.com]")
		Equal(t, "starting a part", code(r.hold(false, "mail.a")), "invalid_target")
		Must(r.hold(false, "mail.>"))
		r.wait(ms)
		Equal(t, "sent once started", jobIDs(r.take()), []string{"mail.a"})
	})
}

func TestHoldingAURL(t *testing.T) {
	withRig(t, func(r *rig) {
		Equal(t, "a wildcard", code(r.hold(true, "https://example.com/*")), "invalid_target")
		Must(r.hold(true, "https://example.com/a"))
		for _, target := range []string{"https://example.com/a?x=1", "HTTPS://u:p@Example.com:443/a", "https://example.com/b"} {
			r.add(payload.Spec{ID: target, Target: target, Immediate: true})
		}
		Equal(t, "sent", jobIDs(r.take()), []string{"https://example.com/b"})
		Must(r.hold(true, ">"))
		r.add(payload.Spec{Target: "https://example.org", Immediate: true})
		Equal(t, "sent while all is held", len(r.take()), 0)
		Must(r.hold(false, ">"))
		Equal(t, "sent once started", len(r.take()), 3)
	})
}

func TestStandbyCountsWhatHasLeft(t *testing.T) {
	withRig(t, func(r *rig) {
		r.underWay(payload.Spec{})
		Equal(t, "in flight", Must(r.hold(true, "")).InFlight, 1)
	})
}

func TestReceiverSteersTheNextTry(t *testing.T) {
	withRig(t, func(r *rig) {
		ends := []struct {
			verdict Verdict
			wait    time.Duration
		}{{Snoozed, time.Hour}, {Failed, 0}, {Failed, sec}, {Failed, 0}, {Failed, 0}, {Delivered, 0}}
		r.script(func(a *arrival) {
			a.endWithWait(ends[0].verdict, ends[0].wait)
			ends = ends[1:]
		})
		r.add(payload.Spec{Immediate: true, Backoffs: []time.Duration{day, 3 * day}, Attempts: 5, Key: "k", Tags: []string{"b", "a"}, Zone: "Asia/Tokyo"})
		r.wait(sec)
		r.restart()
		for range 8 {
			r.jump(day - time.Minute)
			r.wait(time.Minute)
		}
		sent := r.take()
		Equal(t, "attempts", Each(sent, func(a *arrival) int { return a.Attempt }), []int{1, 1, 2, 3, 4, 5})
		Equal(t, "days", Each(sentAt(sent), func(d time.Duration) int { return int(d.Round(day) / day) }), []int{0, 1, 2, 2, 5, 8})
		Equal(t, "last", headers(sent, payload.HeaderFiredLast), []string{"", "", "", "", "", "true"})
		h := sent[0].header
		Equal(t, "labels", []string{h.Get(payload.HeaderFiredKey), h.Get(payload.HeaderFiredTags), h.Get(payload.HeaderFiredZone)}, []string{"k", "a,b", "Asia/Tokyo"})
	})
}

func TestRetriesSpreadOutByUpToATenth(t *testing.T) {
	withRig(t, func(r *rig) {
		r.script(answer(Failed))
		r.addMany("job", 200, payload.Spec{Target: "work", Immediate: true, Backoff: 10 * sec, Attempts: 2})
		r.take()
		r.wait(time.Minute)
		times := sentAt(r.take())
		if len(times) != 200 || times[0] < 10*sec || times[199] > 11*sec || len(slices.Compact(times)) < 150 {
			t.Errorf("the retries came at %v", times)
		}
	}, func(c *Config) { c.ExactBackoff = false })
}

func TestLateConfirmationCounts(t *testing.T) {
	for name, spec := range map[string]payload.Spec{
		"waiting to be retried": {Backoff: time.Hour}, "being retried": {Backoff: ms}, "dead": {Attempts: 1}, "recurring": {Backoff: ms, Period: day},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				r.script(sayNothing)
				spec.Immediate, spec.Ack = true, sec
				r.add(spec)
				first := r.takeOne()
				r.wait(1500 * ms)
				Equal(t, "failed", len(r.eventsOf(payload.EventFailed)), 1)
				first.end(Delivered)
				for _, retry := range r.take() {
					retry.end(Delivered)
				}
				r.wait(sec)
				stats := r.stats()
				Equal(t, "confirmed, dead and retrying", []int{int(stats.Confirmed), stats.Dead, stats.Retrying}, []int{1, 0, 0})
				if spec.Period > 0 {
					Equal(t, "the next firing", stats.Next, after(day))
				}
				r.checkReplay()
			})
		})
	}
}
