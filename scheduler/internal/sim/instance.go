package sim

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"time"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/core"
	"github.com/natsched/natsched/scheduler/internal/draft"
	"github.com/natsched/natsched/scheduler/internal/index"
	"github.com/natsched/natsched/scheduler/internal/record"
	"github.com/natsched/natsched/scheduler/internal/replica"
	"github.com/natsched/natsched/scheduler/internal/spool"
	"github.com/natsched/natsched/scheduler/internal/store"
	"github.com/natsched/natsched/scheduler/internal/store/memory"
)

const leaseTime = 600 * ms

// focus is the way of delivering that a seed tries hardest.
type focus int

const (
	onNothing focus = iota
	onWorkers       // Nearly all jobs go to them, and the journal and the disks seldom fail.
	onStream        // Steps are long enough for atomic batches.
)

// settings are what a seed's instances have in common.
type settings struct {
	core    core.Config
	limits  index.Limits
	focus   focus
	latency time.Duration // This is the most that a message usually takes.
	ack     time.Duration // This is what the clients give, where they give a time to confirm.
}

// chooseSettings keeps the limits tiny, so that compaction, trimming and reading run all the time.
// A quarter of SlackBytes must hold the settings, or each rise of the floor would call for the next.
func chooseSettings(w *world) settings {
	limits := index.Limits{Changes: pick(w, 0, 1, 2, 8), Bytes: pick[int64](w, 2<<10, 1<<20)}
	if limits.Changes == 0 {
		limits.Bytes = 0
	}
	focus, latency := pick(w, onNothing, onNothing, onNothing, onWorkers, onWorkers, onStream), pick(w, ms, 5*ms, 25*ms)
	if focus == onWorkers {
		latency = min(latency, 5*ms) // It has more jobs, and a slow journal would leave its leader far behind.
	}
	turns, slackCommits := chooseLimits(w, focus, latency), pick(w, 24, 100, 1000)
	if turns.CommitBytes < 4<<10 || turns.CopyTurn == 1 {
		slackCommits = max(slackCommits, 400) // Or the commits of one pass of compaction would call for the next.
	}
	ack := pick(w, 300*ms, sec, 5*sec)
	return settings{focus: focus, latency: latency, ack: ack, limits: limits, core: core.Config{
		Tenant: tenant, MaxBytes: pick[int64](w, 8<<10, 1<<20, 1<<20), MaxJobs: pick(w, 30, 1000, 1000), KeepFired: pick(w, 0, 5*sec, time.Hour),
		CacheBytes: pick(w, 256, 2<<10, 64<<10), JobsPerCache: 1 << 20, Lookahead: pick(w, 16*ms, 400*ms),
		Limits:     turns,
		Compaction: core.CompactionLimits{SlackBytes: 16 << 10, SlackCommits: slackCommits, SegmentBytes: pick[int64](w, 1<<10, 8<<10)},
	}}
}

// parts is all that a process makes for itself when it starts. Nothing else in this package makes any of them.
type parts struct {
	disk    *memory.Engine
	config  core.Config
	replica *replica.Replica
	sources core.Sources // Each read adds its own Report.
}

func newParts(w *world, journal record.Log, disk *memory.Engine) parts {
	drafts := &draft.Maker{
		Limits: func() (int, int) { return w.journal.MaxBody(), w.journal.MaxBody() },
		Admit:  func(spec *payload.Spec) (bool, error) { return spec.Target == streamSubject, nil },
		NewID:  func() string { return strconv.FormatUint(w.rand.Uint64(), 32) },
	}
	rows := store.Store{Engine: disk}
	follower := replica.New(replica.Config{Journal: journal, Store: rows, Limits: w.settings.limits, Now: w.wall, Logger: slog.New(slog.DiscardHandler)})
	return parts{disk: disk, config: w.settings.core, replica: follower, sources: core.Sources{Journal: journal, Records: &spool.Spool{Journal: journal}, Store: rows, Drafts: drafts}}
}

// lease is what the server knows. An instance's own belief may differ.
type lease struct {
	holder  *instance
	expires time.Duration
}

// instance is one process. It follows the journal, and leads while it believes that it has the lease.
type instance struct {
	*world
	parts
	number int
	offset time.Duration // Its wall clock is this far ahead of the world's.

	crashed     bool
	takingOver  bool
	term        *term
	leasedUntil time.Duration
	cutOffUntil time.Duration // It cannot reach the lease until then.
}

func startInstance(w *world, number int, disk *memory.Engine) *instance {
	in := &instance{world: w, parts: newParts(w, flakyLog{w}, disk), number: number, offset: w.upTo(20 * ms)}
	w.after(w.upTo(300*ms), in.tick)
	return in
}

func (in *instance) crash() {
	if in.crashed = true; in.term != nil {
		in.term.over, in.term = true, nil
	}
}

func (in *instance) tick() {
	if in.crashed {
		return
	}
	in.after(100*ms+in.upTo(150*ms), in.tick)
	if in.now >= in.cutOffUntil {
		in.renewLease()
	}
	if in.term != nil || in.takingOver {
		return
	}
	leased := in.now < in.leasedUntil
	if err := in.replica.CatchUp(context.Background(), leased); err != nil && !isInjected(err) && !isIndexDamage(err) {
		failf("lost: instance %d cannot follow the journal: %v", in.number, err)
	} else if err == nil && leased {
		in.takeOver()
	} else if err == nil {
		_ = in.replica.Tend(context.Background()) // It mends what it finds, and the next tick goes on.
	}
}

func isIndexDamage(err error) bool { return errors.As(err, new(*store.DamageError)) }

func (in *instance) renewLease() {
	if in.lease.holder == in || in.now >= in.lease.expires {
		in.leasedUntil = in.now + leaseTime
		in.lease = lease{in, in.leasedUntil}
	} else if in.leasedUntil = 0; in.term != nil {
		in.term.end(errDeposed)
	}
}

func (in *instance) takeOver() {
	number, env := in.rand.Uint64()|1, in.env()
	first := core.TakeOver(in.replica.Index(), number, &env)
	in.takingOver = true
	in.write(first.Seq, first.Body, &in.crashed, func(err error) {
		if in.takingOver = false; err != nil {
			return
		}
		c, err := core.New(in.config, in.replica.Index(), first)
		if err != nil {
			failf("instance %d cannot begin its term: %v", in.number, err)
		}
		in.logf("instance %d leads from commit %d", in.number, first.Seq)
		in.term = &term{world: in.world, host: in, core: c, number: number, firstVersion: in.replica.Index().Version}
		in.term.calls = map[*core.Firing]bool{}
		in.term.observer = newObserver(in.term)
		if in.term.current() {
			in.model.leader = in.term
		}
		in.term.wake(0)
	})
}

func (in *instance) env() core.Env {
	env := core.Env{
		Wall: in.wall().Add(in.offset), Steady: epoch.Add(in.now), Real: epoch.Add(in.now), Leased: in.now < in.leasedUntil,
		MaxCommit: in.journal.MaxBody(), MaxMessage: in.journal.MaxBody(), Routes: in.receivers,
	}
	env.Room.Stored, env.Room.Free, env.Room.Headroom = in.journal.Room()
	return env
}
