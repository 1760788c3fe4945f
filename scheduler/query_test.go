package scheduler

import (
	"fmt"
	"slices"
	"testing"
	"time"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
)

func (r *rig) history(q payload.HistoryQuery) (lines []payload.Firing) {
	for {
		page := Must(r.History(r.ctx, q))
		if lines, q.Cursor = append(lines, page.Firings...), page.Cursor; q.Cursor == "" {
			return lines
		}
	}
}

func TestListPagesAndTotals(t *testing.T) {
	withRig(t, func(r *rig) {
		for i := range 30 {
			r.add(payload.Spec{ID: fmt.Sprint(i), Target: fmt.Sprint("work.", i%2), Delay: time.Duration(1+i/3) * time.Hour})
		}
		Must(r.Pause(r.ctx, payload.DueAt(epoch.Add(2*time.Hour))).Wait(r.ctx))
		for want, q := range map[string]payload.ListQuery{
			"[0 1 2 3 4 5]":                        {To: after(2 * time.Hour)},
			"[24 25 26 27 28 29]":                  {From: after(9 * time.Hour), Target: "work.*"},
			"[3 5 7 9 11]":                         {From: after(2 * time.Hour), To: after(4 * time.Hour), Target: "work.1"},
			"[3 4 5]":                              {State: payload.StatePaused},
			"[0 1 2 6 7 8]":                        {State: payload.StatePending, To: after(3 * time.Hour)},
			"[1 10 11 12 13 14 15 16 17 18 19 21]": {Search: "1"},
			"[]":                                   {State: payload.StateHeld},
		} {
			var ids []string
			var totals []int
			for q.Limit = 2; len(totals) == 0 || q.Cursor != ""; {
				page := Must(r.List(r.ctx, q))
				ids, totals, q.Cursor = append(ids, Each(page.Jobs, func(j payload.Job) string { return j.ID })...), append(totals, page.Total), page.Cursor
			}
			Equal(t, "ids", fmt.Sprint(ids), want)
			Equal(t, "totals", totals, slices.Repeat([]int{len(ids)}, max((len(ids)+1)/2, 1)))
		}
		Equal(t, "a bad cursor", code(r.List(r.ctx, payload.ListQuery{Paging: payload.Paging{Cursor: "?"}})), "invalid_cursor")
		Equal(t, "a dry run", Must(r.Remove(r.ctx, payload.Removal{Selection: payload.All(), DryRun: true}).Wait(r.ctx)).Removed, 30)

		timeline := Must(r.Timeline(r.ctx, payload.TimelineQuery{From: after(2 * time.Hour), Step: payload.Duration(90 * time.Minute), Count: 3}))
		Equal(t, "timeline", fmt.Sprint(timeline.Before, timeline.Counts, timeline.After), "3 [6 3 6] 12")
	})
}

func TestPageFitsInOneMessage(t *testing.T) {
	withRig(t, func(r *rig) {
		for i := range 100 {
			r.add(payload.Spec{ID: fmt.Sprint(i), Delay: day})
		}
		page := Must(r.List(r.ctx, payload.ListQuery{}))
		if n := len(page.Jobs); n < 10 || n > 50 || page.Cursor == "" {
			t.Fatalf("a page has %d jobs and the cursor %q", n, page.Cursor)
		}
		Equal(t, "the next page", Must(r.List(r.ctx, payload.ListQuery{Paging: payload.Paging{Cursor: page.Cursor}})).Jobs[0].ID, fmt.Sprint(len(page.Jobs)))
	}, func(c *Config) { c.MaxMessage = 4096 })
}

func TestHistoryBothWays(t *testing.T) {
	withRig(t, func(r *rig) {
		r.script(sayNothing)
		r.addMany("job", 3, payload.Spec{Target: "work", Period: sec, Limit: 150})
		r.wait(200 * sec)
		want := headers(r.take(), payload.HeaderMsgID)
		r.restart()
		ids := func(q payload.HistoryQuery) []string {
			return Each(r.history(q), func(f payload.Firing) string { return f.Firing })
		}
		for _, limit := range []int{2, 7, 450, 1000} {
			Equal(t, "oldest first", ids(payload.HistoryQuery{Paging: payload.Paging{Limit: limit}}), want)
			newest := ids(payload.HistoryQuery{NewestFirst: true, Paging: payload.Paging{Limit: limit}})
			slices.Reverse(newest)
			Equal(t, "newest first", newest, want)
		}
		Equal(t, "a range", ids(payload.HistoryQuery{From: after(140 * sec), To: after(141 * sec)}), want[417:423])
		Equal(t, "another target", ids(payload.HistoryQuery{Target: "other"}), nil)
		Equal(t, "one line", r.history(payload.HistoryQuery{ID: "job1", To: after(sec)}), []payload.Firing{{
			ID: "job1", Firing: want[1], Target: "work", Run: 1, Due: after(sec), Sent: after(sec), Attempts: 1, Outcome: payload.OutcomeDelivered,
		}})
	}, compactEagerly)
}

func TestReplaySendsWhatWasSent(t *testing.T) {
	withRig(t, func(r *rig) {
		r.add(payload.Spec{Period: sec, Payload: []byte("old"), Misfire: payload.MisfireSkip, Grace: sec})
		r.wait(2500 * ms)
		Must(r.update(payload.Spec{Payload: []byte("new")}))
		r.wait(2 * sec)
		r.remove(payload.All())
		first := r.take()[1:3]
		r.churn(100)

		Must(r.SetStandby(r.ctx, true, payload.Hold{}).Wait(r.ctx))
		q := payload.ReplayQuery{From: after(2 * sec), To: after(3 * sec), DryRun: true}
		Equal(t, "a dry run", Must(r.Replay(r.ctx, q)).Replayed+r.stats().Jobs, 2)
		q.DryRun = false
		Equal(t, "twice", Must(r.Replay(r.ctx, q)).Replayed+Must(r.Replay(r.ctx, q)).Replayed, 4)
		r.restart()
		Must(r.SetStandby(r.ctx, false, payload.Hold{}).Wait(r.ctx))
		r.wait(sec)
		message := func(a *arrival) string { return fmt.Sprint(a.header, a.payload) }
		Equal(t, "messages", Each(r.take(), message), Each(first, message))
		Equal(t, "outcome", r.history(payload.HistoryQuery{NewestFirst: true})[0].Outcome, payload.OutcomeReplayed)
		Equal(t, "lateness", r.stats().LatenessP99, 0)
		r.checkEmpty()
	}, compactEagerly)
}

func TestExportAndImport(t *testing.T) {
	withRig(t, func(r *rig) {
		r.addEveryKind()
		r.addMany("job", 20, payload.Spec{Target: "https://user:secret@example.com/hook", Delay: day, Payload: []byte("p")})
		jobs := r.exportAll()
		want := asLines(jobs)
		Equal(t, "exported", len(want), 24)
		var carried payload.Import
		for _, job := range jobs {
			var read payload.Exported
			Equal(t, "JSON", read.UnmarshalJSON(Must(job.MarshalJSON())), nil)
			read.IfExists = payload.IfExistsKeep
			carried.Jobs = append(carried.Jobs, read)
		}

		other := newRig(r.t, new(memJournal))
		carried.DryRun = true
		Equal(t, "a dry run", Must(other.Import(r.ctx, carried).Wait(r.ctx)).Imported+other.stats().Jobs, 24)
		carried.DryRun = false
		Equal(t, "imported", Must(other.Import(r.ctx, carried).Wait(r.ctx)).Imported, 24)
		Equal(t, "imported again", Must(other.Import(r.ctx, carried).Wait(r.ctx)).Imported, 0)
		other.restart()
		Equal(t, "jobs", asLines(other.exportAll()), want)
		other.jump(time.Hour)
		Equal(t, "carried on", Each(other.take(), func(a *arrival) string { return fmt.Sprint(a.JobID, a.Run, a.Attempt) }), []string{"retrying1 2", "burst2 1"})
	})
}
