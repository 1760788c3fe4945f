package scheduler

import (
	"fmt"
	"slices"
	"testing"
	"time"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
)

func (r *rig) timeline(q payload.TimelineQuery) payload.Timeline { return Must(r.Timeline(r.ctx, q)) }

func sinceEpoch(times []payload.Time) []time.Duration {
	return Each(times, func(t payload.Time) time.Duration { return t.Sub(epoch) })
}

func TestForecastIsWhatThenFires(t *testing.T) {
	const hour, minute = time.Hour, time.Minute
	withRig(t, func(r *rig) {
		Must(r.SetCalendar(r.ctx, payload.Calendar{Name: "nights", Windows: []string{"22:00-07:00"}}).Wait(r.ctx))
		specs := map[string]payload.Spec{
			"once":     {Delay: 5 * hour, Attempts: 2},
			"period":   {Period: 50 * minute},
			"repeats":  {Period: 3 * hour, Repeat: new(6)},
			"limit":    {Cron: "*/30 * * * *", Limit: 20},
			"until":    {Cron: "10 * * * *", Until: epoch.Add(30 * hour)},
			"burst":    {Cron: "0 */12 * * *", Period: 2 * hour, Repeat: new(2)},
			"calendar": {Cron: "20 * * * *", Calendar: "nights", OffDay: payload.OffDayNext},
			"interval": {Every: payload.Interval{Days: 1}, At: epoch.Add(hour), Zone: "Asia/Tokyo"},
			"shifted":  {Period: 4 * hour},
			"at once":  {Delay: hour, Repeat: new(3), BackToBack: true},
		}
		for name, spec := range specs {
			for twin := range 2 {
				spec.ID, spec.Tags = fmt.Sprint(name, twin), []string{name}
				r.add(spec)
			}
		}
		r.shift(payload.ByTag("shifted"), 5*hour)
		r.wait(10 * sec)
		r.restart()
		edges := []payload.Time{after(30 * minute), after(3 * hour), after(13 * hour), after(14 * hour), after(37 * hour), after(50 * hour)}
		forecasts, outlooks := map[string]payload.Timeline{}, map[string][]time.Duration{}
		for name := range specs {
			forecasts[name] = r.timeline(payload.TimelineQuery{Edges: edges, Tag: name, Forecast: true})
			outlooks[name] = sinceEpoch(Must(r.Why(r.ctx, payload.Ref{ID: name + "0"})).Schedule.Next)
		}
		r.wait(6 * day)
		fired := r.take()
		for name, forecast := range forecasts {
			dues := dueAt(slices.DeleteFunc(slices.Clone(fired), func(a *arrival) bool { return a.JobID != name+"0" }))
			Equal(t, "the outlook of "+name, outlooks[name], dues[:min(len(dues), payload.OutlookTicks)])
			for i, edge := range sinceEpoch(edges[1:]) {
				first, _ := slices.BinarySearch(dues, edges[i].Sub(epoch))
				end, _ := slices.BinarySearch(dues, edge)
				Equal(t, fmt.Sprint(name, " in span ", i), forecast.Counts[i]+forecast.Later[i], 2*(end-first))
			}
		}
	})
}

func TestTimelineAndListFollowFilters(t *testing.T) {
	withRig(t, func(r *rig) {
		r.add(payload.Spec{ID: "Öl-1", Target: "a.x", Period: time.Hour})
		r.add(payload.Spec{ID: "öl-12", Target: "a.y", Period: time.Hour, Paused: true})
		r.add(payload.Spec{ID: "other", Target: "b", Delay: 2 * time.Hour})
		r.wait(10 * sec)
		r.restart()
		for want, q := range map[string]payload.TimelineQuery{
			"[2 1] [0 1]": {}, "[2 0] [0 1]": {Search: "ÖL-"}, "[0 1] [0 0]": {Target: "*"}, "[1 0] [0 0]": {State: payload.StatePaused},
		} {
			q.From, q.Step, q.Count, q.Forecast = after(time.Hour), payload.Duration(time.Hour), 2, true
			got := r.timeline(q)
			Equal(t, fmt.Sprint(q), fmt.Sprint(got.Counts, got.Later), want)
		}
		Equal(t, "in any case", Must(r.List(r.ctx, payload.ListQuery{Search: "öL-1"})).Total, 2)
		Equal(t, "a whole id", Must(r.List(r.ctx, payload.ListQuery{ID: "Öl-1"})).Total, 1)
		Equal(t, "recurring", Must(r.Remove(r.ctx, payload.Removal{Selection: payload.All(), DryRun: true}).Wait(r.ctx)).Recurring, 2)
		Equal(t, "edges out of order", code(r.Timeline(r.ctx, payload.TimelineQuery{Edges: []payload.Time{after(day), after(sec)}})), "invalid_edges")
	})
}

func TestLongSearchesSayWhereTheyStopped(t *testing.T) {
	const jobs = 17_000
	withOneRig(t, func(r *rig) {
		r.addMany("j", jobs, payload.Spec{Delay: 90 * time.Minute, Period: time.Hour, Target: "a"})
		r.add(payload.Spec{ID: "needle", Delay: 3 * time.Hour})
		slow := epoch
		r.queries.Steady = func() time.Time { slow = slow.Add(300 * time.Millisecond); return slow }
		got := r.timeline(payload.TimelineQuery{From: after(0), Step: payload.Duration(time.Hour), Count: 4, Target: "a", Forecast: true})
		Equal(t, "stopped at", []payload.Time{got.CountedUntil, got.ForecastUntil}, []payload.Time{after(90 * time.Minute), after(90 * time.Minute)})
		Equal(t, "some were counted", 0 < got.Counts[1] && got.Counts[1] < jobs, true)

		r.queries.Steady = func() time.Time { slow = slow.Add(sec); return slow }
		first := Must(r.List(r.ctx, payload.ListQuery{Search: "needle", Quick: true}))
		Equal(t, "the first page", fmt.Sprint(first.Partial, len(first.Jobs)), "true 0")
		last := Must(r.List(r.ctx, payload.ListQuery{Search: "needle", Quick: true, Paging: payload.Paging{Cursor: first.Cursor}}))
		Equal(t, "the last page", fmt.Sprint(last.Partial, len(last.Jobs), last.Cursor == ""), "true 1 true")
	})
}

func TestDryRunOfAnUpdateChangesNothing(t *testing.T) {
	withRig(t, func(r *rig) {
		r.add(payload.Spec{ID: "j", At: epoch.Add(time.Hour), Period: time.Hour})
		r.wait(150 * time.Minute)
		before := r.get("j")
		update := payload.Update{ID: "j", Set: payload.Spec{Until: epoch.Add(5 * time.Hour)}, DryRun: true}
		tried := Must(r.Update(r.ctx, update).Wait(r.ctx))
		Equal(t, "with an end", sinceEpoch(tried.Schedule.Next), seconds(3*3600, 4*3600, 5*3600))
		update.Set = payload.Spec{Period: 7 * time.Minute}
		tried = Must(r.Update(r.ctx, update).Wait(r.ctx))
		Equal(t, "afterwards", r.get("j"), before)
		update.DryRun = false
		Must(r.Update(r.ctx, update).Wait(r.ctx))
		Equal(t, "once saved", Must(r.Why(r.ctx, payload.Ref{ID: "j"})).Schedule, tried.Schedule)
	})
}

func TestActivityCountsByRunner(t *testing.T) {
	withOneRig(t, func(r *rig) {
		Must(r.Register(r.ctx, payload.Registration{Runner: payload.Runner{Target: "work.>"}}).Wait(r.ctx))
		r.script(func(a *arrival) { answer(map[string]Verdict{"work.bad": Dead}[a.JobID])(a) })
		for _, target := range []string{"work.bad", "work.a", "work.b", "plain"} {
			r.add(payload.Spec{ID: target, Target: target, Immediate: true})
		}
		show := func() string {
			return fmt.Sprint(Each(Must(r.Activity(r.ctx)).Targets, func(a payload.TargetActivity) string {
				return fmt.Sprint(a.Target, " ", a.Delivered, a.Failed, a.PerSecond)
			}))
		}
		r.wait(10 * sec)
		Equal(t, "at first", show(), "[work.> 2 1 0.2 plain 1 0 0.1]")
		r.wait(time.Minute)
		Equal(t, "a minute on", show(), "[work.> 2 1 0 plain 1 0 0]")
	})
}
