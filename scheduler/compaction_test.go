package scheduler

import (
	"fmt"
	"strings"
	"testing"
	"time"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/core"
)

// churn leaves waste in the journal, and time to compact it.
func (r *rig) churn(times int) {
	for range times {
		r.add(payload.Spec{ID: "churn", Delay: day, Payload: make([]byte, 200)})
		r.remove(payload.ByID("churn"))
	}
	r.wait(5 * sec)
}

func (r *rig) replayed() (commits int, bytes int64) {
	x := r.audit().Index
	return x.Commits, x.Bytes
}

func (r *rig) exportAll() (jobs []payload.Exported) {
	for q := (payload.ExportQuery{Paging: payload.Paging{Limit: 7}}); ; {
		page, cursor := r.exportPage(q)
		if jobs, q.Cursor = append(jobs, page...), cursor; q.Cursor == "" {
			return jobs
		}
	}
}

func asLines(jobs []payload.Exported) map[string]bool {
	lines := map[string]bool{}
	for _, job := range jobs {
		lines[string(Must(job.MarshalJSON()))] = true
	}
	return lines
}

// addEveryKind leaves one of each thing that compaction must carry forward.
func (r *rig) addEveryKind() {
	r.script(func(a *arrival) { answer(map[string]Verdict{"dead": Dead, "retrying": Failed}[a.JobID])(a) })
	r.add(payload.Spec{ID: "dead", Immediate: true, Payload: []byte("d")})
	r.add(payload.Spec{ID: "retrying", Immediate: true, Backoff: time.Hour})
	r.add(payload.Spec{ID: "burst", Immediate: true, Period: time.Hour, Repeat: new(5), Headers: payload.Header{"A": {"1", "2"}}})
	r.add(payload.Spec{ID: "paused", Cron: "0 9 * * MON", Zone: "Asia/Tokyo", RequestID: "r1"})
	Must(r.Pause(r.ctx, payload.ByID("paused")).Wait(r.ctx))
	Must(r.Register(r.ctx, payload.Registration{Runner: payload.Runner{Target: "work"}}).Wait(r.ctx))
	Equal(r.t, "intake", r.RestartIntake(r.ctx, "stream"), nil)
	r.wait(sec)
	r.take()
}

func TestCrashAtEveryStepOfCompaction(t *testing.T) {
	for n, crashed := 1, true; crashed; n++ {
		for _, lands := range []bool{false, true} {
			withRig(t, func(r *rig) {
				r.addEveryKind()
				for i := range 30 {
					r.add(payload.Spec{ID: fmt.Sprint(i), Delay: day - time.Duration(i)*sec, Payload: fmt.Append(nil, i)})
					r.churn(2)
				}
				r.remove(payload.DueBetween(epoch.Add(day), epoch.Add(day+time.Minute)))
				Must(r.SetStandby(r.ctx, true, payload.Hold{}).Wait(r.ctx))
				r.jump(-5 * sec)
				want := asLines(r.exportAll())
				r.add(payload.Spec{ID: "paused", Delay: sec, IfExists: payload.IfExistsKeep, RequestID: "r2"})
				Equal(t, "stop", r.stop(), nil)

				compactEagerly(&r.config)
				r.journal.crashAt(1+n, lands)
				r.start()
				r.wait(10 * sec)
				r.journal.with(func() { crashed = r.journal.crashed })
				if !crashed && n < 6 {
					t.Errorf("compaction took only %d writes", n-1)
				}
				r.kill()
				r.start()
				r.wait(10 * sec)
				Equal(t, "jobs", asLines(r.exportAll()), want)
				Equal(t, "state", r.stats().State, payload.ModeStandby)
				Equal(t, "runners", len(Must(r.Runners(r.ctx)).Runners), 1)
				Equal(t, "intake", Must(r.Intake(r.ctx)).Stream, "stream")
				Equal(t, "a repeated request", r.add(payload.Spec{Delay: sec, RequestID: "r2"}).Status, payload.StatusDuplicate)
				r.checkReplay()
			}, keepNoHistory)
		}
	}
}

func TestJournalFollowsPendingJobs(t *testing.T) {
	withRig(t, func(r *rig) {
		r.addMany("pending", 50, payload.Spec{Target: "work", Delay: day, Payload: make([]byte, 100)})
		r.add(payload.Spec{Period: 100 * ms})
		for range 5 {
			r.churn(200)
			stats := r.stats()
			if commits, _ := r.replayed(); commits > 40 || stats.JournalBytes > 2*stats.Bytes+8<<10 {
				t.Fatalf("%d commits and %d bytes hold %d bytes of jobs", commits, stats.JournalBytes, stats.Bytes)
			}
		}
		r.remove(payload.All())
		r.checkIdle()
		if stored := r.stats().JournalBytes; stored > 2<<10 {
			t.Errorf("%d bytes hold no job", stored)
		}
	}, compactEagerly, keepNoHistory)
}

func TestSmallCommitsAreMerged(t *testing.T) {
	withRig(t, func(r *rig) {
		for i := range 1000 {
			r.add(payload.Spec{ID: fmt.Sprint(i), Delay: day})
		}
		r.checkIdle()
		if commits, bytes := r.replayed(); commits > 50+int(bytes>>10) {
			t.Errorf("a start would read %d commits", commits)
		}
		r.checkReplay()
	}, func(c *Config) {
		c.compaction = core.CompactionLimits{SlackBytes: 4 << 20, SlackCommits: 50, SegmentBytes: 1 << 20}
	})
}

// Compaction can neither merge nor usefully sort these, so once started it would never end.
func TestLargeJobsAreLeftInPlace(t *testing.T) {
	withRig(t, func(r *rig) {
		for i := range 40 {
			r.add(payload.Spec{ID: fmt.Sprint(i), Delay: day - time.Duration(i)*sec, Payload: make([]byte, 256<<10)})
		}
		r.checkIdle()
		Equal(t, "floor", r.audit().Index.Floor, 1)
	}, func(c *Config) {
		c.compaction, c.CacheBytes = core.CompactionLimits{SlackBytes: 4 << 20, SlackCommits: 10, SegmentBytes: 1 << 20}, 1<<20
		c.Journal.(*memJournal).latency = ms
	})
}

func TestHistoryIsTrimmedByTime(t *testing.T) {
	withRig(t, func(r *rig) {
		r.add(payload.Spec{Immediate: true})
		r.churn(100)
		r.jump(59 * time.Minute)
		r.churn(1)
		Equal(t, "within the hour", len(r.history(payload.HistoryQuery{})), 1)
		before := r.stats().JournalBytes
		r.jump(5 * time.Minute)
		r.wait(5 * sec)
		Equal(t, "after it", len(r.history(payload.HistoryQuery{})), 0)
		if now := r.stats().JournalBytes; now > before/4 {
			t.Errorf("the journal went from %d bytes to %d", before, now)
		}
	}, compactEagerly, func(c *Config) { c.KeepFired = time.Hour })
}

func TestWasteIsKeptOnlyForHistory(t *testing.T) {
	withRig(t, func(r *rig) {
		wasteIsKept := func() bool {
			for i := range 200 {
				r.add(payload.Spec{ID: "pending", Delay: 10 * day, Payload: make([]byte, 200+i)})
			}
			r.wait(5 * sec)
			return r.stats().JournalBytes > 32<<10
		}
		r.add(payload.Spec{ID: "pending", Delay: 10 * day})
		Equal(t, "kept before any firing", wasteIsKept(), false)

		// Compaction moves this job while it is out, and history names its old place.
		r.script(leaveRunning)
		r.add(payload.Spec{Immediate: true})
		out := r.takeOne()
		Equal(t, "kept during one", wasteIsKept(), true)
		out.end(Delivered)
		r.churn(200)
		r.restart()
		Equal(t, "kept after it", wasteIsKept(), true)
		Equal(t, "history", len(r.history(payload.HistoryQuery{})), 1)

		r.jump(2 * day)
		Equal(t, "kept once it has expired", wasteIsKept(), false)
		r.checkReplay()
	}, compactEagerly)
}

func TestHistoryIsTrimmedByBudget(t *testing.T) {
	const budget = 64 << 10
	withRig(t, func(r *rig) {
		for i := range 600 {
			r.add(payload.Spec{ID: fmt.Sprint(i), Immediate: true, Payload: make([]byte, 500)})
			r.wait(100 * ms)
		}
		r.checkIdle()
		lines := r.history(payload.HistoryQuery{})
		if stored := r.stats().JournalBytes; stored > budget || len(lines) < 50 || lines[len(lines)-1].ID != "599" {
			t.Errorf("%d bytes hold %d firings", stored, len(lines))
		}
	}, compactEagerly, func(c *Config) { c.MaxBytes = budget })
}

func TestFullTenantGoesOn(t *testing.T) {
	for name, limit := range map[string]func(*Config){
		"jobs":  func(c *Config) { c.MaxJobs = 500 },
		"bytes": func(c *Config) { c.MaxBytes = 500 << 10 },
		"store": func(c *Config) { c.Journal.(*memJournal).limit = 1 << 20 },
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				body := []byte(strings.Repeat("x", 1000))
				// A frequent job writes records all along, and must not fill what is left.
				r.add(payload.Spec{ID: "pulse", Period: 20 * ms})
				for round := range 2 {
					added := 0
					for ; ; added++ {
						_, err := r.try(payload.Spec{ID: fmt.Sprint(added), Delay: time.Hour, Payload: body})
						if err != nil {
							Equal(t, "refusal", code(0, err), payload.CodeFull)
							break
						}
					}
					if added < 400 {
						t.Fatalf("round %d had room for %d jobs", round, added)
					}
					r.take()
					r.wait(90 * sec)
					if n := len(r.take()); n < 4400 {
						t.Errorf("the frequent job fired %d times", n)
					}
					Equal(t, "listed", len(r.list("")), added+1)
					Equal(t, "removed", r.remove(payload.ByID("0")).Removed, 1)
					r.jump(time.Hour)
					r.wait(10 * sec)
					stats := r.stats()
					Equal(t, "jobs left, and full", fmt.Sprint(stats.Jobs, stats.Full), "1 false")
				}
			}, limit)
		})
	}
}

func TestChangeToManyCannotFillTheStore(t *testing.T) {
	withRig(t, func(r *rig) {
		for code(r.Add(r.ctx, payload.Spec{Target: "a", Delay: day})) == "" {
		}
		pending := payload.Removal{Selection: payload.Selection{All: true, State: payload.StatePending}}
		Equal(t, "pause", code(r.Pause(r.ctx, payload.All()).Wait(r.ctx)), payload.CodeFull)
		Equal(t, "remove by state", code(r.Remove(r.ctx, pending).Wait(r.ctx)), payload.CodeFull)
		Equal(t, "pause one", Must(r.Pause(r.ctx, payload.ByID(r.list("")[0].ID)).Wait(r.ctx)).Changed, 1)
		r.remove(payload.All())
		r.wait(5 * sec)
		r.add(payload.Spec{Delay: day})
	}, func(c *Config) { c.Journal.(*memJournal).limit = 128 << 10 })
}
