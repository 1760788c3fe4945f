package scheduler

import (
	"strings"
	"testing"
	"time"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
)

const hour = time.Hour

// setOff replaces the calendar "off". The first day of a test is a Saturday.
func (r *rig) setOff(c payload.Calendar) payload.Calendar {
	c.Name = "off"
	return Must(r.SetCalendar(r.ctx, c).Wait(r.ctx))
}

func (r *rig) closeAtNight() { r.setOff(payload.Calendar{Windows: []string{"21:00-08:00"}}) }

// goTo steps the clock to a time since the epoch, and stops wherever the scheduler has something to do.
func (r *rig) goTo(since time.Duration) {
	for end := epoch.Add(since); ; {
		Check(r.WaitIdle(r.ctx))
		now := r.Now()
		if !now.Before(end) {
			return
		}
		stop := Must(r.NextWake(r.ctx))
		if !stop.After(now) || stop.After(end) {
			stop = end
		}
		r.jump(stop.Sub(r.Now()))
	}
}

// sentWhen gives the day and the minute of each firing since the last call.
func (r *rig) sentWhen() []string {
	return Each(r.take(), func(a *arrival) string { return a.at.UTC().Format("Mon 15:04") })
}

func (r *rig) explain(id string) payload.Why { return Must(r.Why(r.ctx, payload.Ref{ID: id})) }

func TestRetriesAndSnoozesWaitOutAWindow(t *testing.T) {
	snooze := func(a *arrival) {
		a.endWithWait(Snoozed, 20*time.Minute)
	}
	for name, script := range map[string]func(*arrival){"retry": answer(Failed), "snooze": snooze} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				r.closeAtNight()
				r.script(script)
				r.add(payload.Spec{Delay: 20*hour + 30*time.Minute, Calendar: "off", Backoffs: []time.Duration{20 * time.Minute}})
				r.goTo(23 * hour)
				Equal(t, "in the evening", r.sentWhen(), []string{"Sat 20:30", "Sat 20:50"})
				r.restart()
				job, why := r.get("job"), r.explain("job")
				Equal(t, "next, retry_at and why", []payload.Time{job.Next, job.RetryAt, why.Until}, []payload.Time{after(20*hour + 30*time.Minute), after(32 * hour), after(32 * hour)})
				Equal(t, "the reason", why.Reason, payload.ReasonQuiet)
				r.script(answer(Delivered))
				r.goTo(33 * hour)
				a := r.takeOne()
				Equal(t, "in the morning", a.at.Sub(epoch).Truncate(sec), 32*hour)
				Equal(t, "the attempt", a.Attempt, map[string]int{"retry": 3, "snooze": 1}[name])
				r.checkEmpty()
			})
		})
	}
}

func TestABacklogStopsAtAWindowAndIsListedAtItsEnd(t *testing.T) {
	withRig(t, func(r *rig) {
		r.closeAtNight()
		Must(r.Register(r.ctx, payload.Registration{Runner: payload.Runner{Target: "work", Rate: 1}}).Wait(r.ctx))
		r.addMany("j", 30, payload.Spec{Target: "work", At: epoch.Add(21*hour - 15*sec), Calendar: "off"})
		r.jump(21*hour - 16*sec)
		r.wait(time.Minute)
		evening := r.take()
		Equal(t, "sent before the window", len(evening) >= 14 && evening[len(evening)-1].at.Before(epoch.Add(21*hour)), true)
		left := 30 - len(evening)
		job := r.get("j29")
		Equal(t, "due and next", []payload.Time{job.Due, job.Next, r.stats().Next}, []payload.Time{after(21*hour - 15*sec), after(32 * hour), after(32 * hour)})
		Equal(t, "in a range", Must(r.List(r.ctx, payload.ListQuery{From: after(32 * hour), To: after(32 * hour)})).Total, left)
		Equal(t, "in the chart", r.timeline(payload.TimelineQuery{From: after(31 * hour), Step: payload.Duration(hour), Count: 2}).Counts, []int{0, left})
		r.checkReplay()
		r.restart()
		r.jump(epoch.Add(32*hour - sec).Sub(r.Now()))
		r.wait(time.Minute)
		morning := r.take()
		Equal(t, "sent in the morning, in order", jobIDs(append(evening, morning...))[28:], []string{"j28", "j29"})
		Equal(t, "how many, and from when", []int64{int64(len(morning)), morning[0].at.UnixMilli()}, []int64{int64(left), after(32 * hour).UnixMilli()})
		Equal(t, "the night counts as lateness", r.stats().LatenessP99 > 30_000, false)
		r.checkEmpty()
	})
}

func TestALateFiringWaitsOutAWindowOrIsSkipped(t *testing.T) {
	withRig(t, func(r *rig) {
		r.closeAtNight()
		r.add(payload.Spec{ID: "late", Delay: 20 * hour, Calendar: "off"})
		r.add(payload.Spec{ID: "skips", Delay: 20 * hour, Calendar: "off", Misfire: payload.MisfireSkip, Grace: 4 * hour})
		r.add(payload.Spec{ID: "in grace", Delay: 20 * hour, Calendar: "off", Misfire: payload.MisfireSkip, Grace: 13 * hour})
		r.jump(22 * hour)
		Equal(t, "when it is skipped", r.explain("skips").Until, after(24*hour+ms))
		r.goTo(25 * hour)
		Equal(t, "sent and skipped by night", []int{len(r.take()), len(r.eventsOf(payload.EventSkipped))}, []int{0, 1})
		r.goTo(33 * hour)
		Equal(t, "sent", r.sentWhen(), []string{"Sun 08:00", "Sun 08:00"})
		r.checkEmpty()
	})
}

func TestWhatWaitsForAWindowGoesWhenTheCalendarDropsIt(t *testing.T) {
	withRig(t, func(r *rig) {
		r.setOff(payload.Calendar{})
		r.script(answer(Failed))
		r.add(payload.Spec{ID: "failing", Delay: 20 * hour, Calendar: "off", Backoff: 90 * time.Minute})
		r.add(payload.Spec{ID: "late", Delay: 20*hour + time.Minute, Calendar: "off"})
		r.goTo(20 * hour)
		r.takeOne()
		r.script(answer(Delivered))
		r.closeAtNight()
		r.jump(2 * hour)
		r.goTo(23 * hour)
		Equal(t, "under the window", len(r.take()), 0)
		r.setOff(payload.Calendar{})
		r.wait(sec)
		Equal(t, "without it", r.sentWhen(), []string{"Sat 23:00", "Sat 23:00"})
		r.checkEmpty()
	})
}

func TestDaysOffBarSendingOnlyInAQuietCalendar(t *testing.T) {
	for quiet, want := range map[bool]string{false: "Sun 01:00", true: "Mon 00:00"} {
		withRig(t, func(r *rig) {
			r.setOff(payload.Calendar{Weekdays: []string{"SUN"}, Quiet: quiet})
			r.script(answer(Failed))
			r.add(payload.Spec{Delay: 23 * hour, Calendar: "off", Backoff: 2 * hour, Attempts: 2})
			r.restart()
			r.goTo(3 * day)
			Equal(t, "attempts", r.sentWhen(), []string{"Sat 23:00", want})
		})
	}
}

func TestRunRetryAndReplayPassAWindowOnce(t *testing.T) {
	withRig(t, func(r *rig) {
		r.closeAtNight()
		r.add(payload.Spec{ID: "done", Delay: 19 * hour, Calendar: "off"})
		r.goTo(19 * hour)
		r.script(answer(Dead))
		r.add(payload.Spec{ID: "dead", Immediate: true, Calendar: "off", Backoff: sec})
		r.add(payload.Spec{ID: "daily", Cron: "0 12 * * *", Calendar: "off", Backoff: sec})
		r.goTo(22 * hour)
		r.take()
		r.script(answer(Failed))
		Must(r.Run(r.ctx, payload.Ref{ID: "daily"}).Wait(r.ctx))
		r.goTo(22*hour + time.Minute)
		Must(r.Retry(r.ctx, payload.ByID("dead")).Wait(r.ctx))
		r.goTo(22*hour + 2*time.Minute)
		Must(r.Replay(r.ctx, payload.ReplayQuery{ID: "done", From: after(0), To: after(day)}))
		r.goTo(22*hour + 3*time.Minute)
		Must(r.Run(r.ctx, payload.Ref{ID: "daily"}).Wait(r.ctx)) // It waits for its retry.
		r.goTo(31 * hour)
		Equal(t, "by night", r.sentWhen(), []string{"Sat 22:00", "Sat 22:01", "Sat 22:02", "Sat 22:03"})
		r.script(answer(Delivered))
		r.goTo(33 * hour)
		Equal(t, "their retries", r.sentWhen(), []string{"Sun 08:00", "Sun 08:00", "Sun 08:00"})
	})
}

func TestJitterStaysOutOfTimeOff(t *testing.T) {
	const evening = 21*hour - 5*time.Minute
	for name, c := range map[string]struct {
		spec     payload.Spec
		from, to time.Duration
	}{
		"moved back":        {payload.Spec{Delay: 23 * hour, OffDay: payload.OffDayPrevious, Jitter: 10 * time.Minute}, evening - 10*time.Minute, evening},
		"before the window": {payload.Spec{Delay: 20 * hour, Jitter: 5 * hour}, 20 * hour, evening},
		"just before it":    {payload.Spec{Delay: 21*hour - 2*time.Minute, Jitter: hour}, 21*hour - 2*time.Minute, 21*hour - time.Minute},
		"moved on":          {payload.Spec{Delay: 23 * hour, Jitter: hour}, 32 * hour, 33 * hour},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				r.closeAtNight()
				c.spec.Target, c.spec.Calendar = "work", "off"
				r.addMany("j", 40, c.spec)
				jobs := r.list("")
				first, last := jobs[0].Next.Sub(epoch), jobs[len(jobs)-1].Next.Sub(epoch)
				if first < c.from || last > c.to || last-first < (c.to-c.from)/2 {
					t.Errorf("they are spread from %v to %v, want %v to %v", first, last, c.from, c.to)
				}
				r.goTo(2 * day)
				Equal(t, "sent", jobIDs(r.take()), Each(jobs, func(job payload.Job) string { return job.ID }))
			})
		})
	}
}

func TestAJobTooLateForTheMarginStillGoesBeforeTheWindow(t *testing.T) {
	withOneRig(t, func(r *rig) {
		r.closeAtNight()
		r.jump(21*hour - 2*time.Minute)
		r.add(payload.Spec{At: epoch.Add(31 * hour), Calendar: "off", OffDay: payload.OffDayPrevious})
		r.goTo(2 * day)
		Equal(t, "sent", r.sentWhen(), []string{"Sat 20:58"})
	})
}

func TestACalendarThatLeavesAJobNoFiringSaysSo(t *testing.T) {
	withRig(t, func(r *rig) {
		r.setOff(payload.Calendar{})
		r.add(payload.Spec{Cron: "0 9 * * MON", Calendar: "off"})
		warning := r.setOff(payload.Calendar{Weekdays: []string{"MON"}}).Warning
		Equal(t, "the warning names it", strings.Contains(warning, `no firing: "job"`), true)
		r.goTo(8 * day)
		r.restart()
		why := r.explain("job")
		Equal(t, "next times", []payload.Time{r.get("job").Next, r.list("")[0].Next, r.stats().Next}, make([]payload.Time, 3))
		Equal(t, "why", []any{why.Reason, len(why.Schedule.Next)}, []any{payload.ReasonQuiet, 0})
		Equal(t, "once it is put right", r.setOff(payload.Calendar{Weekdays: []string{"TUE"}}).Warning, "")
		r.goTo(10 * day)
		Equal(t, "sent", dueAt(r.take()), []time.Duration{9*day + 9*hour})
	})
}
