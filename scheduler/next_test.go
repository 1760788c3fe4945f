package scheduler

import (
	"fmt"
	"strings"
	"testing"
	"time"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/record"
)

func nextTimes(jobs []payload.Job) []time.Duration {
	return Each(jobs, func(job payload.Job) time.Duration { return job.Next.Sub(epoch) })
}

func TestEverythingGoesByTheJitteredTime(t *testing.T) {
	withRig(t, func(r *rig) {
		added := r.add(payload.Spec{Immediate: true, Jitter: hour, Tags: []string{"t"}})
		r.addMany("j", 59, payload.Spec{Target: "work", Immediate: true, Jitter: hour})
		job := r.get("job")
		Equal(t, "due", job.Due, after(0))
		Equal(t, "add, why and its event", []payload.Time{added.Next, r.explain("job").Until, r.eventsOf(payload.EventScheduled)[0].Next}, []payload.Time{job.Next, job.Next, job.Next})
		Equal(t, "by tag and time", Must(r.List(r.ctx, payload.ListQuery{Tag: "t", From: job.Next, To: job.Next})).Total, 1)

		before := nextTimes(r.list(""))
		Equal(t, "shifted", r.shift(payload.DueBetween(epoch.Add(ms), epoch.Add(2*hour)), 4*hour).Changed, 60)
		want := Each(before, func(d time.Duration) time.Duration { return d + 4*hour })
		exported := r.exportAll()
		r.remove(payload.All())
		Must(r.Import(r.ctx, payload.Import{Jobs: exported}).Wait(r.ctx))
		r.restart()
		Equal(t, "after a shift, an import and a restart", nextTimes(r.list("")), want)

		half := want[30]
		Equal(t, "the chart", r.timeline(payload.TimelineQuery{Edges: []payload.Time{after(0), after(half), after(day)}}).Counts, []int{30, 30})
		Equal(t, "removed", r.remove(payload.DueBetween(epoch.Add(half), epoch.Add(day))).Removed, 30)
		r.checkReplay()
		r.goTo(day)
		sent := r.take()
		for i, a := range sent {
			Equal(t, "sent at its time, and due without jitter", []any{(a.at.Sub(epoch) - want[i]).Truncate(sec), a.Due}, []any{time.Duration(0), after(4 * hour).UnixMilli()})
		}
		Equal(t, "sent, and late", []any{len(sent), r.stats().LatenessP99 > 1000}, []any{30, false})
		r.checkEmpty()
	})
}

func TestTheForecastAndTheOutlookIncludeJitter(t *testing.T) {
	withOneRig(t, func(r *rig) {
		r.addMany("j", 5, payload.Spec{Target: "work", Period: 10 * time.Minute, Jitter: 8 * time.Minute})
		const step, spans = 13 * time.Minute, 12
		chart := r.timeline(payload.TimelineQuery{From: after(0), Step: payload.Duration(step), Count: spans, Forecast: true})
		outlook := r.explain("j0").Schedule.Next
		r.goTo(spans*step - ms)
		var own []payload.Time
		for _, a := range r.take() {
			chart.Counts[time.UnixMilli(a.Next).Sub(epoch)/step]--
			if a.JobID == "j0" {
				own = append(own, payload.UnixMilli(a.Next))
			}
		}
		for i := range chart.Counts {
			Equal(t, fmt.Sprint("foreseen less sent, in span ", i), chart.Counts[i]+chart.Later[i], 0)
		}
		Equal(t, "the outlook", outlook, own[:payload.OutlookTicks])
	})
}

// A build that ordered jobs by their due times stored no wait.
func TestAnOldRemovalByTimeTakesTheJobsThatItTook(t *testing.T) {
	s := Must(New(Config{Journal: new(memJournal)}))
	body := make(record.Writer, record.PreambleSize)
	record.Preamble{Term: 7, Floor: 1, Time: epoch.UnixMilli(), Serial: 10}.PutIn(body)
	for i, id := range []string{"before", "within", "after"} {
		d := Must(s.Prepare(&payload.Spec{ID: id, Target: "work", Delay: time.Duration(i+1) * time.Minute, Jitter: day}, epoch))
		d.Job.State.Serial = uint64(i + 1)
		body = body.Job(record.OpPut, &d.Job)
	}
	body = body.DropSpan(record.SpanOf(after(90*sec), after(150*sec), "", "", ""))
	withOneRig(t, func(r *rig) {
		r = newRig(r.t, &memJournal{commits: [][]byte{body}}, pageEagerly)
		Check(r.WaitIdle(r.ctx))
		Equal(t, "jobs", r.stats().Jobs, 2)
		for i, id := range map[int64]string{1: "before", 3: "after"} {
			job := r.get(id)
			Equal(t, id+": due", job.Due, after(time.Duration(i)*time.Minute))
			Equal(t, id+" has its jitter", job.Next.Sub(job.Due.Time) > time.Minute, true)
		}
		r.checkReplay()
	})
}

func TestAShiftMovesTheTimeBeforeTheCalendarHadItsSay(t *testing.T) {
	for name, c := range map[string]struct {
		spec payload.Spec
		by   []time.Duration
		want []string
	}{
		"one shot, moved back":  {payload.Spec{Delay: 31 * hour, OffDay: "previous"}, []time.Duration{6 * hour}, []string{"Sun 13:00"}},
		"one shot, moved on":    {payload.Spec{Delay: 22 * hour}, []time.Duration{-3 * hour}, []string{"Sat 19:00"}},
		"recurring, moved back": {payload.Spec{Cron: "0 7 * * SUN,MON", OffDay: "previous"}, []time.Duration{6 * hour}, []string{"Sun 13:00", "Sun 20:55"}},
		"recurring, moved on":   {payload.Spec{Cron: "0 22 * * *", OffDay: "next"}, []time.Duration{-3 * hour}, []string{"Sat 19:00", "Mon 08:00"}},
		"into a window":         {payload.Spec{Cron: "0 20 * * *"}, []time.Duration{2 * hour}, []string{"Sun 08:00", "Sun 20:00"}},
		"there and back":        {payload.Spec{Cron: "0 20 * * *"}, []time.Duration{2 * hour, -3 * hour}, []string{"Sat 19:00", "Sun 20:00"}},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				r.closeAtNight()
				c.spec.Calendar = "off"
				r.add(c.spec)
				for _, by := range c.by {
					r.shift(payload.ByID("job"), by)
					r.restart()
				}
				r.goTo(2*day + 12*hour)
				Equal(t, "sent", r.sentWhen(), c.want)
			})
		})
	}
}

func TestAShiftOfARunningJobMovesItsNextFiring(t *testing.T) {
	withRig(t, func(r *rig) {
		r.script(leaveRunning)
		r.add(payload.Spec{Period: hour})
		r.jump(hour)
		r.wait(sec)
		running := r.takeOne()
		Equal(t, "the reply", r.shift(payload.All(), 20*time.Minute), payload.Changed{Changed: 1, InFlight: 1})
		Equal(t, "the outlook", r.explain("job").Schedule.Next[:3], []payload.Time{after(hour), after(2*hour + 20*time.Minute), after(3 * hour)})
		r.script(answer(Delivered))
		running.end(Delivered)
		r.goTo(3 * hour)
		Equal(t, "sent", r.sentWhen(), []string{"Sat 02:20", "Sat 03:00"})
		r.checkReplay()
	})
}

func TestAnUpdateToTheFirstTimeUndoesAShift(t *testing.T) {
	at := epoch.Add(hour)
	for name, spec := range map[string]payload.Spec{"once": {At: at}, "period": {At: at, Period: day}, "calendar": {At: at, Calendar: "off"}} {
		withRig(t, func(r *rig) {
			r.setOff(payload.Calendar{})
			r.add(spec)
			r.shift(payload.ByID("job"), day)
			Equal(t, name+": another change", Must(r.update(payload.Spec{Payload: []byte("x")})).Next, after(day+hour))
			Equal(t, name, Must(r.update(payload.Spec{At: at})).Next, after(hour))
		})
	}
}

func TestARecurringJobDoesNotBecomeAOneShotAtATimeThatItHasSent(t *testing.T) {
	for name, spec := range map[string]payload.Spec{"cron": {Cron: "0 * * * *"}, "period": {Period: hour}} {
		withRig(t, func(r *rig) {
			r.add(spec)
			r.goTo(3*hour + time.Minute)
			r.take()
			for _, sent := range []time.Time{epoch.Add(2 * hour), epoch.Add(3 * hour)} {
				Equal(t, name+": declared", code(r.try(payload.Spec{At: sent})), "invalid_at")
				Equal(t, name+": updated", code(r.update(payload.Spec{At: sent}, payload.FieldCron, payload.FieldPeriod)), "invalid_at")
			}
			r.add(payload.Spec{At: epoch.Add(150 * time.Minute)})
			r.wait(sec)
			Equal(t, name+": a time between them", dueAt(r.take()), []time.Duration{150 * time.Minute})
		})
	}
}

func TestADryRunSaysThatAWaitingFiringWillBeDropped(t *testing.T) {
	withRig(t, func(r *rig) {
		r.script(answer(Failed))
		r.add(payload.Spec{Period: hour, Backoff: 2 * hour})
		r.goTo(hour + time.Minute)
		Equal(t, "a retry that will not come", r.get("job").RetryAt, payload.Time{})
		Equal(t, "why", strings.Contains(r.explain("job").Summary, "given up when the next firing is due"), true)
		dropped := func(set payload.Spec, dryRun bool) int64 {
			return Must(r.Update(r.ctx, payload.Update{ID: "job", Set: set, DryRun: dryRun}).Wait(r.ctx)).Dropped
		}
		retimed := payload.Spec{Period: day}
		Equal(t, "dropped", []int64{dropped(payload.Spec{Attempts: 3}, true), dropped(retimed, true), dropped(retimed, false)}, []int64{0, 1, 1})
	})
}

// A key goes by due time, so the leader must have such a job in hand before its jitter is over, also from disk.
func TestAJitteredJobWithAKeyIsPlacedAtItsDueTime(t *testing.T) {
	for key, placed := range map[string]bool{"": false, "k": true} {
		withRig(t, func(r *rig) {
			r.addMany("j", 10, payload.Spec{Target: "work", Delay: hour, Jitter: 300 * day, Key: key})
			r.wait(10 * sec)
			r.restart()
			next := r.list("")[0].Next
			r.restart()
			r.goTo(hour)
			Equal(t, "placed, with the key "+key, Must(r.NextWake(r.ctx)).Equal(next.Time) && r.audit().Leftovers >= 10, placed)
			r.goTo(301 * day)
			Equal(t, "sent", len(r.take()), 10)
			r.checkEmpty()
		})
	}
}
