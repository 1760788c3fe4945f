package scheduler

import (
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/timing"
)

const everyTenSeconds = "*/10 * * * * *"

func TestWhenJobsFire(t *testing.T) {
	for name, c := range map[string]struct {
		spec payload.Spec
		want []time.Duration // in the first 35 seconds
	}{
		"delay":                {payload.Spec{Delay: 1500 * ms}, seconds(1.5)},
		"no delay":             {payload.Spec{Immediate: true}, seconds(0)},
		"at, rounded up":       {payload.Spec{At: epoch.Add(2*sec + 1)}, seconds(2.001)},
		"period":               {payload.Spec{Period: 10 * sec}, seconds(10, 20, 30)},
		"period after a delay": {payload.Spec{Delay: sec, Period: 15 * sec}, seconds(1, 16, 31)},
		"repeat":               {payload.Spec{Period: sec, Repeat: new(2)}, seconds(1, 2, 3)},
		"no repeat":            {payload.Spec{Period: sec, Repeat: new(0)}, seconds(1)},
		"back to back":         {payload.Spec{Delay: sec, Repeat: new(2), BackToBack: true}, seconds(1, 1, 1)},
		"until, included":      {payload.Spec{Period: 2 * sec, Until: epoch.Add(6 * sec)}, seconds(2, 4, 6)},
		"limit":                {payload.Spec{Cron: everyTenSeconds, Limit: 2}, seconds(10, 20)},
		"cron":                 {payload.Spec{Cron: everyTenSeconds}, seconds(10, 20, 30)},
		"cron from a time":     {payload.Spec{Cron: everyTenSeconds, At: epoch.Add(20 * sec)}, seconds(20, 30)},
		"cron, shifted":        {payload.Spec{Cron: everyTenSeconds, Delay: 3 * sec}, seconds(13, 23, 33)},
		"cron in a zone":       {payload.Spec{Cron: "7 0 1 * * *", Zone: "Europe/Berlin"}, seconds(7)},
		"bursts":               {payload.Spec{Cron: everyTenSeconds, Period: sec, Repeat: new(1)}, seconds(10, 11, 20, 21, 30, 31)},
		"a burst over a tick":  {payload.Spec{Cron: everyTenSeconds, Period: 6 * sec, Repeat: new(2)}, seconds(10, 16, 22, 30)},
		"a burst cut by limit": {payload.Spec{Cron: everyTenSeconds, Period: sec, Repeat: new(1), Limit: 3}, seconds(10, 11, 20)},
		"back-to-back bursts":  {payload.Spec{Cron: "*/15 * * * * *", Repeat: new(1), BackToBack: true}, seconds(15, 15, 30, 30)},
	} {
		t.Run(name, func(t *testing.T) {
			preview := Must(timing.Preview(payload.PreviewQuery{Spec: c.spec, Count: len(c.want)}, "", nil, epoch))
			Equal(t, "preview", Each(preview.Next, func(next payload.Time) time.Duration { return next.Sub(epoch) }), c.want)
			withRig(t, func(r *rig) {
				r.add(c.spec)
				r.wait(35 * sec)
				sent := r.take()
				Equal(t, "sent at", sentAt(sent), c.want)
				Equal(t, "due at", dueAt(sent), c.want)
				Equal(t, "different ids", distinct(headers(sent, payload.HeaderMsgID)), len(c.want))
				for i, a := range sent {
					Equal(t, "run and missed", a.header.Get(payload.HeaderFiredRun)+a.header.Get(payload.HeaderFiredMissed), fmt.Sprint(i+1))
				}
			})
		})
	}
}

func TestPreviewAfterATime(t *testing.T) {
	next := func(spec payload.Spec) []payload.Time {
		return Must(timing.Preview(payload.PreviewQuery{Spec: spec, After: after(20 * sec), Count: 2}, "", nil, epoch)).Next
	}
	want := []payload.Time{after(30 * sec), after(40 * sec)}
	Equal(t, "cron", next(payload.Spec{Cron: everyTenSeconds}), want)
	Equal(t, "a grid that began earlier", next(payload.Spec{At: epoch, Period: 10 * sec}), want)
	Equal(t, "its end", next(payload.Spec{At: epoch, Period: 10 * sec, Repeat: new(3)}), want[:1])
	Equal(t, "a past time", next(payload.Spec{At: epoch}), nil)
	Equal(t, "30 February", next(payload.Spec{Cron: "0 0 30 2 *"}), nil)
	Equal(t, "too many", code(timing.Preview(payload.PreviewQuery{Spec: payload.Spec{Period: sec}, Count: 1001}, "", nil, epoch)), "invalid_count")
}

func TestGridSurvivesRestart(t *testing.T) {
	withRig(t, func(r *rig) {
		r.wait(137 * ms)
		r.add(payload.Spec{Period: 1250 * ms})
		r.wait(3 * sec)
		r.restart()
		r.wait(3 * sec)
		r.kill()
		r.start()
		r.wait(2 * sec)
		Equal(t, "sent at", sentAt(r.take()), seconds(1.387, 2.637, 3.887, 5.137, 6.387, 7.637))
	})
}

func TestNothingIsEarly(t *testing.T) {
	withRig(t, func(r *rig) {
		asked := map[string]time.Time{}
		for i := range 300 {
			r.wait(7_777_777)
			delay := time.Duration(i+1) * 3_333_333
			asked[r.add(payload.Spec{ID: fmt.Sprint(i), Delay: delay}).ID] = time.Now().Add(delay)
		}
		r.wait(2 * sec)
		sent := r.take()
		Equal(t, "firings", len(sent), 300)
		for _, a := range sent {
			if late := a.at.Sub(asked[a.JobID]); late < 0 || late >= ms {
				t.Errorf("job %s was %v late", a.JobID, late)
			}
		}
	})
}

func TestLongDelaysAreExact(t *testing.T) {
	for _, delay := range []time.Duration{1 << 32 * ms, 400 * day, payload.MaxAhead} {
		withRig(t, func(r *rig) {
			Equal(t, "next", r.add(payload.Spec{Delay: delay}).Next, after(delay))
			r.restart()
			r.jump(delay - ms)
			Equal(t, "firings before time", len(r.take()), 0)
			r.wait(ms)
			Equal(t, "sent at", sentAt(r.take()), []time.Duration{delay})
		})
	}
}

func TestSchedulesThatAreRefused(t *testing.T) {
	withRig(t, func(r *rig) {
		Equal(t, "2^63-1 ms", code(0, new(payload.Spec).Set(payload.FieldDelay, fmt.Sprint(math.MaxInt64, "ms"))), "invalid_delay")
		for _, c := range []struct {
			spec payload.Spec
			want payload.Code
		}{
			{payload.Spec{Delay: math.MaxInt64}, "invalid_delay"},
			{payload.Spec{At: epoch.AddDate(101, 0, 0)}, "invalid_at"},
			{payload.Spec{At: time.UnixMilli(math.MaxInt64)}, "invalid_at"},
			{payload.Spec{Cron: "0 0 30 2 *"}, "invalid_cron"},
			{payload.Spec{Cron: "61 * * * *"}, "invalid_cron"},
			{payload.Spec{Period: time.Hour, Until: epoch.Add(time.Minute)}, "invalid_until"},
			{payload.Spec{Delay: sec, Payload: make([]byte, 1<<20)}, payload.CodeTooLarge},
		} {
			Equal(t, "refusal", code(r.try(c.spec)), c.want)
		}
		Equal(t, "jobs", r.stats().Jobs, 0)
	})
}

func TestJitterSurvivesRestart(t *testing.T) {
	withRig(t, func(r *rig) {
		r.addMany("job", 50, payload.Spec{Target: "work", Delay: 10 * sec, Jitter: 5 * sec})
		before := new(memJournal)
		r.journal.with(func() { before.commits = slices.Clone(r.journal.commits) })
		r.wait(20 * sec)
		first := r.take()
		times := sentAt(first)
		if len(first) != 50 || times[0] < 10*sec || times[49] > 15*sec || times[49]-times[0] < 2*sec {
			t.Fatalf("sent at %v", times)
		}
		Equal(t, "due at", slices.Compact(dueAt(first)), seconds(10))

		again := newRig(r.t, before, func(c *Config) { c.Now = func() time.Time { return time.Now().Add(-20 * sec) } })
		again.wait(20 * sec)
		second := again.take()
		Equal(t, "times", sentAt(second), times)
		Equal(t, "ids", headers(second, payload.HeaderMsgID), headers(first, payload.HeaderMsgID))
	})
}

func TestSlowReceiverNeverOverlaps(t *testing.T) {
	for spacing, want := range map[payload.Spacing][]time.Duration{payload.SpacingRate: seconds(1, 4.5, 8, 11.5), payload.SpacingDelay: seconds(1, 5.5, 10)} {
		withRig(t, func(r *rig) {
			r.script(answerAfter(3500*ms, Delivered))
			r.add(payload.Spec{Period: sec, Spacing: spacing})
			r.wait(12 * sec)
			Equal(t, "sent at", sentAt(r.take()), want)
		})
	}
}

func TestMisfirePolicies(t *testing.T) {
	for _, spec := range []payload.Spec{{Period: 10 * sec}, {Cron: everyTenSeconds}} {
		for policy, want := range map[payload.Misfire]struct {
			count    int
			firstDue time.Duration
			missed   string
		}{
			payload.MisfireOnce: {1, 10 * sec, "719"},
			payload.MisfireAll:  {720, 10 * sec, ""},
			payload.MisfireSkip: {6, 7150 * sec, "714"},
		} {
			withRig(t, func(r *rig) {
				spec.Misfire = policy
				r.add(spec)
				r.jump(2*time.Hour + sec)
				r.wait(sec)
				sent := r.take()
				Equal(t, "firings under "+string(policy), len(sent), want.count)
				Equal(t, "first due", dueAt(sent)[0], want.firstDue)
				Equal(t, "missed", headers(sent, payload.HeaderFiredMissed)[0], want.missed)
				Equal(t, "in order", slices.IsSorted(dueAt(sent)), true)
				Equal(t, "next", r.get("job").Next, after(7210*sec))
				Equal(t, "runs", r.get("job").Runs, int64(want.count))
			})
		}
	}
}

func TestRepeatCountsOnlyFiringsSent(t *testing.T) {
	withRig(t, func(r *rig) {
		r.add(payload.Spec{Period: 10 * sec, Repeat: new(2)})
		r.jump(101 * sec)
		r.wait(time.Minute)
		Equal(t, "due at", dueAt(r.take()), seconds(10, 110, 120))
	})
}

func TestSkippingABurstCountsItsFirings(t *testing.T) {
	withRig(t, func(r *rig) {
		r.add(payload.Spec{Cron: "* * * * *", Period: sec, Repeat: new(4), Misfire: payload.MisfireSkip, Grace: sec})
		r.wait(63500 * ms)
		Must(r.update(payload.Spec{Repeat: new(1)}))
		r.take()
		r.jump(70 * sec)
		r.wait(sec)
		Equal(t, "skipped", Each(r.eventsOf(payload.EventSkipped), func(e payload.Event) int64 { return e.Count }), []int64{3})
		Equal(t, "next", r.get("job").Next, after(180*sec))
	})
}

func TestBacklogDelaysNoOtherJob(t *testing.T) {
	withRig(t, func(r *rig) {
		r.script(answerAfter(50*ms, Delivered))
		r.add(payload.Spec{ID: "behind", At: epoch.Add(-day), Period: sec, Misfire: payload.MisfireAll})
		r.add(payload.Spec{Delay: 1234 * ms})
		r.wait(3 * sec)
		sent := slices.DeleteFunc(r.take(), func(a *arrival) bool { return a.JobID == "behind" })
		Equal(t, "sent at", sentAt(sent), seconds(1.234))
	})
}

func TestClockStepsBack(t *testing.T) {
	for name, c := range map[string]struct {
		script  func(*arrival)
		before  time.Duration
		restart bool
	}{
		"between firings":       {answer(Delivered), 25 * sec, false},
		"before the first":      {answer(Delivered), 5 * sec, false},
		"during a firing":       {answerAfter(3*sec, Delivered), 21 * sec, false},
		"while retrying":        {answer(Failed), 12 * sec, false},
		"while nobody is up":    {answer(Delivered), 25 * sec, true},
		"while it fails slowly": {answerAfter(3*sec, Failed), 11 * sec, false},
	} {
		for _, spec := range []payload.Spec{{Period: 10 * sec}, {Cron: everyTenSeconds}} {
			t.Run(name, func(t *testing.T) {
				withRig(t, func(r *rig) {
					r.add(payload.Spec{ID: "done", Immediate: true})
					r.add(payload.Spec{ID: "later", Delay: time.Minute, Period: sec})
					r.script(c.script)
					r.add(spec)
					r.wait(c.before)
					r.script(answer(Delivered))
					if r.take(); c.restart {
						Equal(t, "stop", r.stop(), nil)
						r.skew.Add(int64(-time.Hour))
						r.start()
					} else {
						r.jump(-time.Hour)
					}
					r.add(payload.Spec{ID: "new", Delay: 2 * sec})
					r.wait(time.Minute)
					count := map[string]int{}
					sent := r.take()
					for _, a := range sent {
						count[a.JobID]++
					}
					if count["job"] < 4 || count["job"] > 7 || count["new"] != 1 || len(count) != 2 {
						t.Errorf("the minute after the step had the firings %v", count)
					}
					Equal(t, "different ids", distinct(headers(sent, payload.HeaderMsgID)), len(sent))
				})
			})
		}
	}
}

func TestClockStepRepeatsNoTick(t *testing.T) {
	withRig(t, func(r *rig) {
		r.add(payload.Spec{ID: "daily", Cron: "1 0 * * *"})
		r.wait(70 * sec)
		r.jump(-time.Minute)
		r.wait(2 * time.Minute)
		Equal(t, "a fixed time of day", dueAt(r.take()), seconds(60))

		r.add(payload.Spec{Period: 2 * sec})
		r.wait(5 * sec)
		r.jump(-4 * sec)
		r.wait(6 * sec)
		Equal(t, "a small step", dueAt(r.take()), seconds(132, 134, 136))
	})
}
