package scheduler

import (
	"testing"
	"time"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/store/memory"
)

// closeOn replaces the calendar "off" with some days of January 2000, whose first is a Saturday.
func (r *rig) closeOn(days ...string) {
	Must(r.SetCalendar(r.ctx, payload.Calendar{Name: "off", Dates: Each(days, func(d string) string { return "2000-01-" + d })}).Wait(r.ctx))
}

// passDays steps the clock, which is quicker than waiting, and gives the due times sent.
func (r *rig) passDays(days int) []string {
	for range 4 * days {
		r.jump(6 * time.Hour)
		Check(r.WaitIdle(r.ctx))
	}
	return Each(r.take(), func(a *arrival) string { return time.UnixMilli(a.Due).UTC().Format("02T15") })
}

func TestJobsFollowAChangeToTheirCalendar(t *testing.T) {
	for name, c := range map[string]struct {
		spec          payload.Spec
		before, after []string // The calendar changes at the start of the 3rd.
		want          []string
	}{
		"a new day off":                  {payload.Spec{Cron: "0 9 * * *"}, nil, []string{"03", "04"}, []string{"01T09", "02T09", "05T09"}},
		"a day that opens":               {payload.Spec{Cron: "0 9 * * *"}, []string{"02", "03", "04"}, []string{"04"}, []string{"01T09", "03T09", "05T09"}},
		"a period keeps its grid":        {payload.Spec{Period: 25 * time.Hour}, []string{"03", "04"}, []string{"03"}, []string{"02T01", "04T03", "05T04"}},
		"an interval":                    {payload.Spec{Every: payload.Interval{Days: 2}, At: epoch.Add(time.Hour), OffDay: "next"}, nil, []string{"03"}, []string{"01T01", "04T01", "05T01"}},
		"sent early, and not again":      {payload.Spec{Cron: "0 9 4 * *", OffDay: "previous"}, []string{"03", "04"}, nil, []string{"02T09"}},
		"too late to be sent early":      {payload.Spec{Cron: "0 9 4 * *", OffDay: "previous"}, nil, []string{"03", "04"}, []string{"05T09"}},
		"put off, and no longer":         {payload.Spec{Delay: 33 * time.Hour}, []string{"02", "03", "04"}, nil, []string{"03T00"}},
		"one shot is put off":            {payload.Spec{Delay: 57 * time.Hour}, nil, []string{"03"}, []string{"04T09"}},
		"one shot is dropped on request": {payload.Spec{Delay: 57 * time.Hour, OffDay: "skip"}, nil, []string{"03"}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				r.closeOn(c.before...)
				c.spec.Calendar = "off"
				r.add(c.spec)
				sent := r.passDays(2)
				r.restart()
				r.closeOn(c.after...)
				Equal(t, "due times", append(sent, r.passDays(3)...), c.want)
				r.checkReplay()
			})
		})
	}
}

func TestACalendarInUseStaysThroughCompactionAndCheckpoints(t *testing.T) {
	withRig(t, func(r *rig) {
		remove := func() payload.Code {
			return code(r.RemoveCalendar(r.ctx, payload.CalendarRef{Name: "off"}).Wait(r.ctx))
		}
		Equal(t, "before it exists", code(r.try(payload.Spec{Delay: day, Calendar: "off"})), "invalid_calendar")
		r.closeOn("02")
		r.addMany("user", 50, payload.Spec{Target: "work", Delay: day, Calendar: "off"})
		for range 200 {
			r.add(payload.Spec{Immediate: true, Payload: make([]byte, 300)})
			r.wait(100 * ms)
		}
		r.restart()
		Equal(t, "the floor has risen", r.audit().Index.Floor > 3, true)
		Equal(t, "calendars", Must(r.Calendars(r.ctx)).Calendars, []payload.Calendar{{Name: "off", Dates: []string{"2000-01-02"}, Jobs: 50}})
		Equal(t, "in use", remove(), payload.CodeConflict)
		r.wait(sec)
		r.checkReplay(r.instance(new(memory.Engine)))
		r.remove(payload.All())
		Equal(t, "unused, and then gone", []payload.Code{remove(), remove()}, []payload.Code{"", payload.CodeNotFound})
	}, compactEagerly, keepNoHistory)
}

func TestACrashWhileJobsFollowACalendarSendsNothingInTimeOff(t *testing.T) {
	const jobs = 10_000
	for _, downtime := range []time.Duration{0, 40 * time.Hour} {
		withRig(t, func(r *rig) {
			r.closeOn()
			r.addMany("user", jobs, payload.Spec{Target: "work", At: epoch.Add(33 * time.Hour), Calendar: "off"})
			r.journal.crashAt(3, false)
			r.closeOn("02")
			r.wait(10 * ms)
			r.kill()
			r.skew.Add(int64(downtime))
			r.start()
			Check(r.WaitIdle(r.ctx))
			moved := Must(r.List(r.ctx, payload.ListQuery{From: after(57 * time.Hour)})).Total
			Equal(t, "jobs moved, and firings sent", []int{moved, len(r.take())}, []int{jobs, 0})
		}, func(c *Config) { c.indexLimits.Changes *= 500 })
	}
}

func TestUpdateAndImportKeepWhatACalendarHasDone(t *testing.T) {
	withRig(t, func(r *rig) {
		r.closeOn("02")
		Equal(t, "moved", r.add(payload.Spec{Delay: 33 * time.Hour, Calendar: "off"}).Next, after(57*time.Hour))
		exported := r.exportAll()
		r.remove(payload.All())
		Must(r.Import(r.ctx, payload.Import{Jobs: exported}).Wait(r.ctx))
		Equal(t, "imported", r.get("job").Next, after(57*time.Hour))
		Equal(t, "with no calendar", Must(r.update(payload.Spec{}, payload.FieldCalendar)).Next, after(33*time.Hour))
		Equal(t, "with it again", Must(r.update(payload.Spec{Calendar: "off"})).Next, after(57*time.Hour))
	})
}

func TestOnlyANewEntryNeedsADialect(t *testing.T) {
	withOneRig(t, func(r *rig) {
		stored := payload.Exported{Spec: payload.Spec{ID: "job", Target: "work", Cron: "0 0 9 ? * 3"}, Standing: payload.Standing{Next: after(81 * time.Hour)}}
		Must(r.Import(r.ctx, payload.Import{Jobs: []payload.Exported{stored}}).Wait(r.ctx))
		Equal(t, "another payload", Must(r.update(payload.Spec{Payload: []byte("x")})).Dialect, payload.DialectQuartz)
		Equal(t, "another entry", code(r.update(payload.Spec{Cron: "0 0 9 ? * 4"})), "invalid_dialect")
		Equal(t, "declared again", code(r.try(stored.Spec)), "invalid_dialect")
		Equal(t, "another zone", Must(r.update(payload.Spec{Zone: "Asia/Tokyo"})).Dialect, payload.DialectQuartz)
		Equal(t, "five fields", Must(r.update(payload.Spec{Cron: "0 9 * * 3"})).Dialect, payload.DialectUnix)
		Equal(t, "an interval in its place", Must(r.update(payload.Spec{Cron: "@every 5m"})).Period, 5*time.Minute)

		r.config.Dialect = payload.DialectSpring
		r.restart()
		r.add(stored.Spec)
		r.config.Dialect = payload.DialectQuartz
		r.restart()
		Equal(t, "what the tenant settled", r.get("job").Dialect, payload.DialectSpring)
	})
}
