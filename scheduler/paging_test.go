package scheduler

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/store"
	"github.com/natsched/natsched/scheduler/internal/store/memory"
)

// backlog does the same seeded things to a tenant whether its jobs are in memory or on disk, and notes every answer.
type backlog struct {
	*rig
	rand    *rand.Rand
	answers []string
}

func TestJobsOnDiskAreAnsweredForAsThoseInMemory(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*modelSeeds; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			var runs [][]string
			withRig(t, func(r *rig) {
				b := &backlog{rig: r, rand: rand.New(rand.NewPCG(seed, 2))}
				b.run()
				runs = append(runs, b.answers)
			}, compactEagerly, func(c *Config) { c.indexLimits.Changes *= 1 + int(seed%3)*8 })
			for i := 0; len(runs) == 2 && i < len(runs[0]); i++ {
				if runs[0][i] != runs[1][i] {
					t.Fatalf("answer %d is\n%.3000s\nfrom memory, and from disk\n%.3000s", i, runs[0][i], runs[1][i])
				}
			}
		})
	}
}

func (b *backlog) run() {
	b.script(func(a *arrival) { answer(map[bool]Verdict{true: Dead}[a.Target == "failing"])(a) })
	for range 8 {
		b.addSome()
	}
	actions := []func(){b.addSome, b.change, b.change, b.change, b.pass, b.list, b.list, b.count, b.find, b.export, b.restart}
	for range 150 {
		actions[b.rand.IntN(len(actions))]()
		b.wait(sec)
		// Only the order for each target is promised.
		sent := Each(b.take(), func(a *arrival) string { return fmt.Sprint(a.JobID, a.Run, a.Due, a.payload, a.at) })
		b.note("sent", slices.Sorted(slices.Values(sent)), nil)
	}
	Must(b.SetStandby(b.ctx, true, payload.Hold{}).Wait(b.ctx))
	b.checkIdle()
	if audit := b.audit(); b.cfg.indexLimits.Changes > 0 && audit.InMemory > len(audit.Index.Entries)/2+2*b.cfg.indexLimits.Changes {
		b.t.Errorf("%d entries of %d were in memory", audit.InMemory, len(audit.Index.Entries))
	}
	b.checkReplay(b.instance(new(memory.Engine)))
}

func (b *backlog) note(what string, reply any, err error) {
	b.answers = append(b.answers, fmt.Sprintln(what, string(Must(json.Marshal(reply))), err))
}

func (b *backlog) anyID() string     { return fmt.Sprint("job", b.rand.IntN(400)) }
func (b *backlog) anyTarget() string { return []string{"a", "b", "failing"}[b.rand.IntN(3)] }

func (b *backlog) anyTag() string { return fmt.Sprint("tag", b.rand.IntN(12)) }

// anyTime often gives one that many jobs share.
func (b *backlog) anyTime() time.Time {
	t := b.Now().Add(time.Minute + time.Duration(b.rand.Int64N(int64(3*time.Hour))))
	return t.Truncate([]time.Duration{ms, ms, sec, 20 * time.Minute}[b.rand.IntN(4)]).Add(500 * ms)
}

func (b *backlog) addSome() {
	for range 30 {
		spec := payload.Spec{ID: b.anyID(), Target: b.anyTarget(), At: b.anyTime(), Payload: fmt.Append(nil, b.rand.Int())}
		if spec.Tags = []string{b.anyTag(), "all"}[:b.rand.IntN(3)]; b.rand.IntN(5) == 0 {
			spec.Period = time.Hour
		}
		added, err := b.try(spec)
		b.note("add", added, err)
	}
}

func (b *backlog) anySelection() payload.Selection {
	from := b.anyTime().Add(-20 * time.Minute)
	sel := []payload.Selection{payload.ByID(b.anyID()), payload.DueBetween(from, from.Add(20*time.Minute))}[b.rand.IntN(2)]
	sel.Target = []string{"", b.anyTarget()}[b.rand.IntN(2)]
	sel.State = []payload.State{"", "", "", payload.StatePending, payload.StatePaused, payload.StateDead}[b.rand.IntN(6)]
	if b.rand.IntN(3) == 0 {
		sel = []payload.Selection{sel, {}}[b.rand.IntN(2)]
		sel.Tag = b.anyTag()
	}
	if b.rand.IntN(5) == 0 {
		sel.AtMost = new(b.rand.IntN(20))
	}
	return sel
}

func (b *backlog) change() {
	switch sel := b.anySelection(); b.rand.IntN(6) {
	case 2:
		reply, err := b.Shift(b.ctx, payload.Shift{Selection: sel, By: payload.Offset(time.Duration(b.rand.IntN(50)-10) * time.Minute)}).Wait(b.ctx)
		b.note("shift", reply, err)
	case 0:
		reply, err := b.Remove(b.ctx, payload.Removal{Selection: sel, DryRun: b.rand.IntN(4) == 0}).Wait(b.ctx)
		b.note("remove", reply, err)
	case 1:
		job, err := b.Update(b.ctx, payload.Update{ID: b.anyID(), Set: payload.Spec{At: b.anyTime()}}).Wait(b.ctx)
		b.note("update", job.Next, errors.New(string(code(job, err))))
	default:
		reply, err := b.restate(b.ctx, []payload.Op{payload.OpPause, payload.OpResume, payload.OpRetry}[b.rand.IntN(3)], sel).Wait(b.ctx)
		b.note("restate", reply, err)
	}
}

func (b *backlog) pass() { b.wait(time.Duration(b.rand.IntN(600)) * sec) }

// shown leaves out the ids of firings, whose serials depend on the order in which targets were served.
func shown(job payload.Job) string {
	return fmt.Sprintln(job.ID, job.Target, job.State, job.Next, job.Runs, string(job.Payload))
}

func (b *backlog) list() {
	sel := b.anySelection()
	q := payload.ListQuery{From: sel.From, Target: sel.Target, Tag: sel.Tag, State: sel.State, Search: []string{"", "", "7"}[b.rand.IntN(3)]}
	var jobs []string
	for q.Limit = 1 + b.rand.IntN(60); ; {
		page := Must(b.List(b.ctx, q))
		b.note("list", []int{len(page.Jobs), page.Total}, nil)
		if jobs, q.Cursor = append(jobs, Each(page.Jobs, shown)...), page.Cursor; q.Cursor == "" {
			break
		}
	}
	if q.State == payload.StateDead {
		slices.Sort(jobs)
	}
	b.note("listed", jobs, nil)
}

func (b *backlog) count() {
	step := []time.Duration{700 * ms, 7 * sec, 3 * time.Minute}[b.rand.IntN(3)]
	timeline, err := b.Timeline(b.ctx, payload.TimelineQuery{From: payload.TimeOf(b.anyTime()), Step: payload.Duration(step)})
	b.note("timeline", timeline, err)
	stats := b.stats()
	b.note("stats", fmt.Sprintln(stats.Jobs, stats.Dead, stats.Paused, stats.Retrying, stats.Next), nil)
	b.note("due next", Each(Must(b.DueNext(b.ctx)), shown), nil)
}

func (b *backlog) find() {
	for range 10 {
		id := b.anyID()
		job, err := b.Get(b.ctx, payload.Ref{ID: id})
		b.note("get", fmt.Sprint(shown(job), code(job, err), strings.Contains(fmt.Sprint(err), "left a firing")), nil)
		why, err := b.Why(b.ctx, payload.Ref{ID: id})
		b.note("why", fmt.Sprint(why.Reason, why.Until, code(why, err)), nil)
		b.note("history", Each(b.history(payload.HistoryQuery{ID: id}), func(f payload.Firing) string { return fmt.Sprint(f.Due, f.Outcome) }), nil)
	}
}

func (b *backlog) export() {
	jobs := Each(b.exportAll(), func(job payload.Exported) string { return shown(payload.Job{Spec: job.Spec, Standing: job.Standing}) })
	stats := b.stats()
	Equal(b.t, "jobs exported", len(jobs), stats.Jobs+stats.Dead)
	b.note("export", slices.Sorted(slices.Values(jobs)), nil)
}

// withBacklog has 200 jobs on disk, and a log.
func withBacklog(t *testing.T, test func(r *rig, log *strings.Builder)) {
	t.Helper()
	var log strings.Builder
	withOneRig(t, func(r *rig) {
		r.addMany("job", 200, payload.Spec{Target: "work", Delay: day, Payload: make([]byte, 1000)})
		r.add(payload.Spec{Delay: 2 * day})
		r.wait(10 * sec)
		test(r, &log)
	}, pageEagerly, func(c *Config) { c.Logger = slog.New(slog.NewTextHandler(&log, nil)) })
}

func (r *rig) checkBacklogFires(jobs int) {
	r.t.Helper()
	r.checkReplay()
	r.jump(2 * day)
	r.wait(10 * sec)
	Equal(r.t, "jobs that fired", distinct(jobIDs(r.take())), jobs)
	r.checkEmpty()
}

func TestStartReadsOnlyWhatFollowsTheCheckpoint(t *testing.T) {
	withBacklog(t, func(r *rig, log *strings.Builder) {
		r.kill()
		before := r.journal.bytesRead()
		r.start()
		if read := r.journal.bytesRead() - before; read > 1000 || r.audit().InMemory > 20 {
			t.Errorf("the start read %d bytes", read)
		}
		Equal(t, "the log", log.String(), "")
		r.checkBacklogFires(201)
	})
}

func TestUnfitIndexIsBuiltAgain(t *testing.T) {
	for name, spoil := range map[string]func(r *rig){
		"missing": func(r *rig) { Check(r.engine().Clear()) },
		"damaged": func(r *rig) { r.engine().FailReads(errors.New("bad checksum")) },
		"foreign": func(r *rig) {
			other := newRig(r.t, new(memJournal), pageEagerly)
			other.addMany("other", 50, payload.Spec{Target: "work", Delay: day})
			other.wait(10 * sec)
			Check(other.stop())
			r.Scheduler = other.Scheduler
		},
		"stale": func(r *rig) {
			old := r.Scheduler
			r.Scheduler = nil
			compactEagerly(&r.config)
			keepNoHistory(&r.config)
			r.start()
			r.churn(2000)
			r.kill()
			r.Scheduler = old
		},
	} {
		t.Run(name, func(t *testing.T) {
			withBacklog(t, func(r *rig, log *strings.Builder) {
				r.kill()
				spoil(r)
				r.start()
				Equal(t, "whether the log says why", strings.Contains(log.String(), "being built again"), name != "missing")
				r.checkBacklogFires(201)
			})
		})
	}
}

func TestDamageFoundWhileLeadingIsMended(t *testing.T) {
	withBacklog(t, func(r *rig, _ *strings.Builder) {
		r.engine().FailReads(errors.New("bad checksum"))
		Equal(t, "the request that met it", code(r.Get(r.ctx, payload.Ref{ID: "job100"})), payload.CodeUnavailable)
		if err := <-r.ended; err == nil || IsUnreadable(err) {
			t.Errorf("the term ended with %v", err)
		}
		r.lead()
		r.checkBacklogFires(201)
	})
}

func TestCrashWithinARemovalByTimeBringsNothingBack(t *testing.T) {
	withBacklog(t, func(r *rig, _ *strings.Builder) {
		r.addMany("more", 10_000, payload.Spec{Target: "work", Delay: time.Hour})
		r.wait(10 * sec)
		// The first checkpoint within the removal is the last that the disk takes.
		r.engine().FailWrites(1, errors.New("no space left on device"))
		Equal(t, "removed", r.remove(payload.DueBetween(epoch, epoch.Add(2*time.Hour))).Removed, 10_000)
		r.kill()
		r.engine().FailWrites(0, nil)
		r.start()
		r.checkBacklogFires(201)
	})
}

func TestFullDiskRefusesAddsAndLosesNothing(t *testing.T) {
	withBacklog(t, func(r *rig, _ *strings.Builder) {
		r.engine().FailWrites(0, errors.New("no space left on device"))
		jobs := 201
		for ; ; jobs++ {
			if _, err := r.try(payload.Spec{ID: fmt.Sprint("more", jobs), Delay: day}); err != nil {
				if !errors.Is(err, payload.ErrFull) || !strings.Contains(err.Error(), "no space left") {
					t.Fatalf("the refusal is %v", err)
				}
				break
			}
		}
		Equal(t, "removed", r.remove(payload.ByID("job7")).Removed, 1)
		r.engine().FailWrites(0, nil)
		r.wait(10 * sec)
		r.add(payload.Spec{ID: "job7", Delay: day})
		r.restart()
		r.checkBacklogFires(jobs)
	})
}

func TestInstanceWithNoDiskKeepsItsJobsInMemory(t *testing.T) {
	withOneRig(t, func(r *rig) {
		r.engine().FailWrites(0, store.ErrNoDisk)
		for round := range 3 {
			r.addMany(fmt.Sprint(round), 50, payload.Spec{Target: "work", Delay: day})
		}
		r.restart()
		r.checkBacklogFires(150)
	}, pageEagerly)
}

func TestExportFindsEachJobWhileAllAreMoved(t *testing.T) {
	withRig(t, func(r *rig) {
		r.addMany("job", 50, payload.Spec{Target: "work", Delay: day})
		var ids []string
		for q := (payload.ExportQuery{Paging: payload.Paging{Limit: 7}}); ; {
			jobs, cursor := r.exportPage(q)
			if ids, q.Cursor = append(ids, Each(jobs, func(j payload.Exported) string { return j.ID })...), cursor; q.Cursor == "" {
				break
			}
			r.addMany("job", 50, payload.Spec{Target: "work", Delay: day, Payload: []byte(q.Cursor)})
			r.churn(20)
		}
		Equal(t, "jobs, and lines", []int{distinct(ids), len(ids)}, []int{50, 50})
	}, compactEagerly, keepNoHistory)
}
