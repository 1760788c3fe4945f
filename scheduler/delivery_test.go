package scheduler

import (
	"fmt"
	"slices"
	"testing"
	"time"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
)

func TestOrderForOneTarget(t *testing.T) {
	withRig(t, func(r *rig) {
		Must(r.SetStandby(r.ctx, true, payload.Hold{}).Wait(r.ctx))
		var want []string
		for i := range 300 {
			r.add(payload.Spec{ID: fmt.Sprint(i), Delay: time.Duration(3-i%3) * sec})
			want = append(want, fmt.Sprint(i%100*3+2-i/100))
		}
		r.restart()
		r.wait(time.Minute)
		Equal(t, "firings in standby", len(r.take()), 0)
		Must(r.SetStandby(r.ctx, false, payload.Hold{}).Wait(r.ctx))
		r.wait(sec)
		Equal(t, "order", jobIDs(r.take()), want)
	}, compactEagerly)
}

func TestHeldTargetIsProbedWithOneFiring(t *testing.T) {
	withRig(t, func(r *rig) {
		r.script(answer(NoSubscriber))
		r.addMany("job", 500, payload.Spec{Target: "work", Delay: sec})
		r.add(payload.Spec{ID: "stale", Delay: sec, Misfire: payload.MisfireSkip, Grace: 5 * sec})
		r.wait(2 * sec)
		r.take()
		Equal(t, "held", len(r.list(payload.StateHeld)), 501)
		commits := r.lastCommit()
		r.wait(3 * sec)
		Equal(t, "probes", slices.Compact(jobIDs(r.take())), []string{"job0"})
		Equal(t, "commits", r.lastCommit(), commits)
		r.wait(2 * sec)
		Equal(t, "skipped", Each(r.eventsOf(payload.EventSkipped), func(e payload.Event) string { return e.ID }), []string{"stale"})
		Equal(t, "held", r.stats().Held, 500)
		Equal(t, "idle", r.WaitIdle(r.ctx), nil)

		r.take()
		r.script(answerAfter(20*sec, Delivered))
		r.wait(2 * sec)
		sent := r.take()
		Equal(t, "firings while the probe is at work", len(sent), payload.DefaultMaxInFlight)
		r.wait(20 * sec)
		sent = append(sent, r.take()...)
		Equal(t, "firings", len(sent), 500)
		for i, a := range sent {
			Equal(t, "job and attempt", fmt.Sprintln(a.JobID, a.Attempt), fmt.Sprintf("job%d 1\n", i))
		}
		r.wait(time.Minute + day)
		r.checkEmpty()
	})
}

func TestRetriesThenDeath(t *testing.T) {
	withRig(t, func(r *rig) {
		r.script(answer(Failed))
		r.add(payload.Spec{Immediate: true, Attempts: 4, Backoff: 2 * sec, Payload: []byte("p")})
		r.wait(3 * sec)
		r.restart()
		Equal(t, "meanwhile", standing(r.get("job")), payload.Standing{State: payload.StateRetrying, Next: after(0), Failures: 2, LastError: "it broke", RetryAt: after(6 * sec)})
		r.wait(time.Minute)
		sent := r.take()
		Equal(t, "sent at", sentAt(sent), seconds(0, 2, 6, 14))
		Equal(t, "attempts", headers(sent, payload.HeaderFiredAttempt), []string{"", "2", "3", "4"})
		Equal(t, "ids", distinct(headers(sent, payload.HeaderMsgID)), 1)
		Equal(t, "events", []int{len(r.eventsOf(payload.EventFailed)), len(r.eventsOf(payload.EventDead))}, []int{4, 1})

		r.restart()
		Equal(t, "removed with the jobs", r.remove(payload.All()).Removed, 0)
		Equal(t, "dead", standing(r.list(payload.StateDead)[0]), payload.Standing{State: payload.StateDead, Next: after(0), Firing: sent[0].ID(), Failures: 4, LastError: "it broke"})
		r.script(answer(Dead))
		Equal(t, "retried", Must(r.Retry(r.ctx, payload.ByID("job")).Wait(r.ctx)).Changed, 1)
		a := r.takeOne()
		Equal(t, "the retry", a.ID()+a.payload, sent[0].ID()+"p")
		Equal(t, "removed by its id", r.remove(payload.Selection{Firing: a.ID()}).Removed, 1)
		r.checkEmpty()
	})
}

func TestRetryAfterIsRemembered(t *testing.T) {
	withRig(t, func(r *rig) {
		r.underWay(payload.Spec{}).endWithWait(Failed, 42*sec)
		r.wait(sec)
		r.restart()
		r.wait(time.Minute)
		Equal(t, "sent at", sentAt(r.take()), seconds(42))
	})
}

func TestStreamIsRemembered(t *testing.T) {
	withRig(t, func(r *rig) {
		r.underWay(payload.Spec{Target: "work.stream", Backoff: 10 * sec}).end(Failed)
		r.wait(sec)
		r.restart()
		r.wait(time.Minute)
		Equal(t, "to a stream", r.takeOne().ToStream, true)
	})
}

func TestFailingFiringMakesWayForTheNext(t *testing.T) {
	for policy, want := range map[payload.Misfire][]time.Duration{
		payload.MisfireOnce: seconds(10, 11, 13, 17, 20, 21, 23), payload.MisfireAll: seconds(10, 11, 13, 17, 25),
	} {
		withRig(t, func(r *rig) {
			r.script(answer(Failed))
			r.add(payload.Spec{Period: 10 * sec, Misfire: policy})
			r.wait(26 * sec)
			Equal(t, "sent at", sentAt(r.take()), want)
			Equal(t, "a firing died", r.stats().Dead == 1, policy == payload.MisfireOnce)
		})
	}
}

func TestAllDeadFiringsAreKept(t *testing.T) {
	withRig(t, func(r *rig) {
		r.script(answer(Dead))
		r.add(payload.Spec{Period: sec})
		r.wait(130*sec + sec/2)
		r.restart()
		dead := r.list(payload.StateDead)
		Equal(t, "kept", len(dead), 130)
		Equal(t, "the oldest", dead[0].Next, after(sec))
		Equal(t, "counted", r.get("job").DeadFirings, 130)
		r.remove(payload.ByID("job"))
		Equal(t, "after its job is gone", r.stats().Dead, 130)
	}, compactEagerly)
}

func TestTroubleDelaysNoNewJob(t *testing.T) {
	withRig(t, func(r *rig) {
		r.script(func(a *arrival) {
			if a.Target == "work" {
				answer(Failed)(a)
			}
		})
		r.addMany("failing", 5000, payload.Spec{Target: "work", Immediate: true, Backoff: time.Minute})
		r.addMany("hanging", 200, payload.Spec{Target: "https://example.com/hook", Immediate: true})
		r.wait(sec)
		stats := r.stats()
		Equal(t, "retrying and in flight", []int{stats.Retrying, stats.InFlight}, []int{5000, 64})
		r.take()
		r.add(payload.Spec{Delay: 250 * ms})
		r.wait(sec / 2)
		Equal(t, "sent at", sentAt(r.take()), seconds(1.25))
	})
}

func TestRunnerWindow(t *testing.T) {
	withRig(t, func(r *rig) {
		Must(r.Register(r.ctx, payload.Registration{Runner: payload.Runner{Target: "work.*", MaxInFlight: 3}}).Wait(r.ctx))
		Must(r.Register(r.ctx, payload.Registration{Runner: payload.Runner{Target: "work.own", MaxInFlight: 1, Ack: payload.Duration(sec)}}).Wait(r.ctx))
		r.restart()
		r.script(answerAfter(sec, Delivered))
		for _, target := range []string{"work.a", "work.b", "work.own", "work.stream"} {
			r.addMany(target, 6, payload.Spec{Target: target, Delay: sec})
		}
		r.wait(time.Minute)
		byAck := map[time.Duration][]*arrival{}
		for _, a := range r.take() {
			byAck[a.Confirm] = append(byAck[a.Confirm], a)
		}
		all, own := append(sentAt(byAck[payload.DefaultAck]), sentAt(byAck[sec])...), sentAt(byAck[sec])
		slices.Sort(all)
		Equal(t, "the first of all that the wider runner matches", all[:12], seconds(1, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 4))
		Equal(t, "seconds in which the narrower sent", len(slices.Compact(own)), 6)
		Equal(t, "a stream's", sentAt(byAck[0]), seconds(1, 1, 1, 1, 1, 1))
	})
}

func TestRunnerRate(t *testing.T) {
	withRig(t, func(r *rig) {
		runner := Must(r.Register(r.ctx, payload.Registration{Runner: payload.Runner{Target: "work", Rate: 10}}).Wait(r.ctx))
		Equal(t, "runners", Must(r.Runners(r.ctx)).Runners, []payload.Runner{runner})
		r.addMany("job", 100, payload.Spec{Target: "work", Immediate: true})
		r.wait(2050 * ms)
		Equal(t, "firings in two seconds", len(r.take()), 21)
		r.script(sayNothing) // A reply would be learned, which makes a runner again.
		Must(r.Unregister(r.ctx, runner).Wait(r.ctx))
		Equal(t, "the rest", len(r.take()), 79)
		Equal(t, "again", code(r.Unregister(r.ctx, runner).Wait(r.ctx)), payload.CodeNotFound)
	})
}

func TestRequestsGetInDuringABurst(t *testing.T) {
	withRig(t, func(r *rig) {
		// Long ids make long records, so that firing outruns the journal.
		const jobs = 30_000
		r.addMany(fmt.Sprintf("%0240d", 0), jobs, payload.Spec{Target: "work", Delay: sec})
		r.journal.with(func() { r.journal.latency = 100 * ms })
		r.wait(sec + ms)
		if paused := Must(r.Pause(r.ctx, payload.All()).Wait(r.ctx)).Changed; paused < jobs/4 {
			t.Errorf("only %d jobs were left to pause", paused)
		}
	})
}
