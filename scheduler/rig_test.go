package scheduler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/core"
	"github.com/natsched/natsched/scheduler/internal/index"
	"github.com/natsched/natsched/scheduler/internal/store"
	"github.com/natsched/natsched/scheduler/internal/store/memory"
)

const (
	ms  = time.Millisecond
	sec = time.Second
	day = 24 * time.Hour
)

// epoch is when every synctest bubble starts.
var epoch = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

func compactEagerly(c *Config) {
	c.compaction, c.CacheBytes = core.CompactionLimits{SlackBytes: 4 << 10, SlackCommits: 24, SegmentBytes: 2 << 10}, 2<<10
}

func pageEagerly(c *Config) {
	c.indexLimits, c.lookahead = index.Limits{Changes: 2, Bytes: 8 << 10}, 400*ms
}

func keepNoHistory(c *Config) { c.KeepFired = -1 }

// rig is a leading Scheduler in a synctest bubble, with fakes around it.
type rig struct {
	*Scheduler
	t       *testing.T
	ctx     context.Context
	config  Config
	journal *memJournal
	sender  *fakeSender

	skew, clockReads atomic.Int64
	leaseLapsed      atomic.Bool
	lost             chan struct{}
	cancel           func()
	ended            chan error

	mu     sync.Mutex
	events []payload.Event
}

// withRig runs a test with every job in memory, and again with nearly all of them on disk.
func withRig(t *testing.T, test func(*rig), options ...func(*Config)) {
	t.Helper()
	if withOneRig(t, test, options...); !t.Failed() {
		t.Log("with the index on disk:")
		withOneRig(t, test, append([]func(*Config){pageEagerly}, options...)...)
	}
}

func withOneRig(t *testing.T, test func(*rig), options ...func(*Config)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(newRig(t, new(memJournal), options...)) })
}

func newRig(t *testing.T, journal *memJournal, options ...func(*Config)) *rig {
	r := &rig{t: t, ctx: t.Context(), journal: journal}
	r.config = Config{Journal: journal, ExactBackoff: true, Logger: slog.New(slog.DiscardHandler), Now: func() time.Time {
		r.clockReads.Add(1)
		return time.Now().Add(time.Duration(r.skew.Load()))
	}}
	for _, option := range options {
		option(&r.config)
	}
	r.sender = &fakeSender{now: r.config.Now, script: answer(Delivered)}
	r.start()
	t.Cleanup(func() { _ = r.stop() }) // some tests end the term on purpose
	return r
}

func (r *rig) start() {
	r.t.Helper()
	engine := new(memory.Engine)
	if r.Scheduler != nil {
		engine = r.engine()
	}
	r.Scheduler = r.instance(engine)
	r.lead()
}

func (r *rig) instance(engine *memory.Engine) *Scheduler {
	cfg := r.config
	cfg.store = store.Store{Engine: engine}
	return Must(New(cfg))
}

func (r *rig) engine() *memory.Engine { return r.cfg.store.Engine.(*memory.Engine) }

func (r *rig) lead() {
	r.t.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	// A term may end right after it is ready. One channel keeps the two in order, as a select would not.
	s, began, ended := r.Scheduler, make(chan error, 2), make(chan error, 1)
	r.cancel, r.ended, r.lost = cancel, ended, make(chan struct{})
	term := Term{
		Sender: r.sender, Lost: r.lost, Ready: func() { began <- nil }, Held: func() bool { return !r.leaseLapsed.Load() },
		Grace: func() time.Duration { return 5 * sec },
		Publish: func(events []payload.Event) {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.events = append(r.events, events...)
		},
	}
	go func() {
		err := s.Lead(ctx, term)
		began <- cmp.Or(err, errors.New("stopped before it was ready"))
		ended <- err
		close(ended)
	}()
	if err := <-began; err != nil {
		r.t.Fatalf("cannot lead: %v", err)
	}
}

func (r *rig) stop() error {
	r.cancel()
	return <-r.ended
}

// kill ends the term with nothing more written.
func (r *rig) kill() {
	close(r.lost)
	if <-r.ended == nil {
		r.t.Error("a term that was lost ended without an error")
	}
	r.cancel()
	r.journal.crashAt(0, false)
}

func (r *rig) restart() {
	r.t.Helper()
	if err := r.stop(); err != nil {
		r.t.Fatalf("stop: %v", err)
	}
	r.start()
}

func (r *rig) wait(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// jump steps the wall clock, and has the scheduler notice.
func (r *rig) jump(d time.Duration) {
	r.skew.Add(int64(d))
	r.stats()
	synctest.Wait()
}

func (r *rig) script(script func(*arrival)) {
	r.sender.mu.Lock()
	defer r.sender.mu.Unlock()
	r.sender.script = script
}

// take returns what has been sent since it was last called.
func (r *rig) take() []*arrival {
	synctest.Wait()
	r.sender.mu.Lock()
	defer r.sender.mu.Unlock()
	taken := r.sender.arrivals
	r.sender.arrivals = nil
	return taken
}

func (r *rig) takeOne() *arrival {
	r.t.Helper()
	taken := r.take()
	if len(taken) != 1 {
		r.t.Fatalf("%d firings were sent, want 1: %v", len(taken), jobIDs(taken))
	}
	return taken[0]
}

func (r *rig) eventsOf(kind payload.EventKind) []payload.Event {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(r.events), func(e payload.Event) bool { return e.Kind != kind })
}

func (r *rig) add(spec payload.Spec) payload.Added {
	r.t.Helper()
	added, err := r.try(spec)
	if err != nil {
		r.t.Fatalf("add: %v", err)
	}
	return added
}

// try fills in the id "job" and the target "work" where spec has none.
func (r *rig) try(spec payload.Spec) (payload.Added, error) {
	if spec.ID == "" {
		spec.ID = "job"
	}
	if spec.Target == "" {
		spec.Target = "work"
	}
	return r.Add(r.ctx, spec)
}

// addMany adds jobs named by a prefix and their number.
func (r *rig) addMany(prefix string, n int, spec payload.Spec) {
	specs := make([]payload.Spec, n)
	for i := range specs {
		specs[i], specs[i].ID = spec, fmt.Sprint(prefix, i)
	}
	for chunk := range slices.Chunk(specs, 1000) {
		Must(r.Batch(r.ctx, chunk, "").Wait(r.ctx))
	}
}

// standing leaves out the revision, which is no small number, and a due time that is the same as the next.
func standing(job payload.Job) payload.Standing {
	job.Revision = 0
	if job.Due == job.Next {
		job.Due = payload.Time{}
	}
	return job.Standing
}

func (r *rig) get(id string) payload.Job { return Must(r.Get(r.ctx, payload.Ref{ID: id})) }
func (r *rig) stats() payload.Stats      { return Must(r.Stats(r.ctx)) }

func (r *rig) list(state payload.State) []payload.Job {
	return Must(r.List(r.ctx, payload.ListQuery{State: state, Paging: payload.Paging{Limit: payload.MaxPage}})).Jobs
}

func (r *rig) exportPage(q payload.ExportQuery) (jobs []payload.Exported, cursor string) {
	page := Must(r.Export(r.ctx, q))
	jobs = make([]payload.Exported, len(page.Jobs))
	for i, encoded := range page.Jobs {
		Check(jobs[i].UnmarshalJSON(encoded))
	}
	return jobs, page.Cursor
}

func (r *rig) remove(sel payload.Selection) payload.Removed {
	return Must(r.Remove(r.ctx, payload.Removal{Selection: sel}).Wait(r.ctx))
}

func (r *rig) update(set payload.Spec, cleared ...payload.Field) (payload.Job, error) {
	return r.Update(r.ctx, payload.Update{ID: "job", Set: set, Clear: cleared}).Wait(r.ctx)
}

func (r *rig) audit() *core.Audit {
	audit := new(core.Audit)
	Check(r.read(r.ctx, audit))
	return audit
}

func (r *rig) setPaused(sel payload.Selection, paused bool) int {
	op := map[bool]payload.Op{true: payload.OpPause, false: payload.OpResume}[paused]
	return Must(r.restate(r.ctx, op, sel).Wait(r.ctx)).Changed
}

// checkReplay compares the leader, which must be at rest, with a fresh replay and with any followers.
func (r *rig) checkReplay(followers ...*Scheduler) {
	r.t.Helper()
	want := r.audit().Index
	for i, s := range append(followers, Must(New(r.config))) {
		if err := s.catchUp(r.ctx, true); err != nil {
			r.t.Fatalf("reader %d: %v", i, err)
		}
		if got := Must(s.replica.Snapshot()); !reflect.DeepEqual(got, want) {
			r.t.Fatalf("reader %d has\n%.2000s\nand the leader has\n%.2000s", i, fmt.Sprintf("%#v", got), fmt.Sprintf("%#v", want))
		}
	}
}

// checkEmpty sees that nothing is left on the books once every job is gone.
func (r *rig) checkEmpty() {
	r.t.Helper()
	r.wait(sec)
	audit := r.audit()
	Equal(r.t, "what is left", fmt.Sprint(audit.Leftovers, audit.Index.Totals), fmt.Sprint(0, index.Snapshot{}.Totals))
}

// checkIdle sees that the loop sleeps and writes nothing.
func (r *rig) checkIdle() {
	r.t.Helper()
	r.wait(10 * sec)
	reads, commits := r.clockReads.Load(), r.lastCommit()
	r.wait(10 * sec)
	if n := r.clockReads.Load() - reads; n > 100 || r.lastCommit() != commits {
		r.t.Errorf("in ten idle seconds the loop read the clock %d times and wrote %d commits", n, r.lastCommit()-commits)
	}
}

func (r *rig) lastCommit() uint64 {
	_, last, _ := r.journal.Bounds(r.ctx)
	return last
}

// code is the code of a call's refusal, or empty.
func code[T any](_ T, err error) payload.Code {
	if err == nil {
		return ""
	}
	return payload.AsError(err, "other").Code
}

func jobIDs(as []*arrival) []string { return Each(as, func(a *arrival) string { return a.JobID }) }

func sentAt(as []*arrival) []time.Duration {
	return Each(as, func(a *arrival) time.Duration { return a.at.Sub(epoch) })
}

func dueAt(as []*arrival) []time.Duration {
	return Each(as, func(a *arrival) time.Duration { return time.UnixMilli(a.Due).Sub(epoch) })
}

func headers(as []*arrival, name string) []string {
	return Each(as, func(a *arrival) string { return a.header.Get(name) })
}

func distinct(texts []string) int { return len(slices.Compact(slices.Sorted(slices.Values(texts)))) }

func seconds(values ...float64) []time.Duration {
	return Each(values, func(v float64) time.Duration { return time.Duration(v * float64(sec)).Round(ms) })
}

func after(d time.Duration) payload.Time { return payload.TimeOf(epoch.Add(d)) }
