// Package scheduler runs one tenant's jobs. It is a part of broker/service, which is what programs use.
//
// A tenant's state is a function of its journal, which is a log of commands. A
// [Scheduler] follows that log until it is told to lead; it then takes requests,
// writes commands and hands due firings to a [Sender]. The decisions are made in
// internal/core. This package gives that its clock, its goroutines and its I/O.
package scheduler

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/core"
	"github.com/natsched/natsched/scheduler/internal/draft"
	"github.com/natsched/natsched/scheduler/internal/index"
	"github.com/natsched/natsched/scheduler/internal/query"
	"github.com/natsched/natsched/scheduler/internal/record"
	"github.com/natsched/natsched/scheduler/internal/replica"
	"github.com/natsched/natsched/scheduler/internal/sets"
	"github.com/natsched/natsched/scheduler/internal/spool"
	"github.com/natsched/natsched/scheduler/internal/store"
	"github.com/natsched/natsched/scheduler/internal/store/disk"
)

// Defaults of a [Config].
const (
	DefaultMaxBytes  = 10 << 30
	DefaultMaxJobs   = 200_000_000
	DefaultKeepFired = 24 * time.Hour
)

// Journal stores commits, numbered from 1. An error with the method
// Unreadable() uint64 says that the commit it names can never be read.
type Journal interface {
	// Append writes commit seq if seq-1 is the last, and keeps trying until it knows.
	Append(ctx context.Context, seq uint64, body []byte) error
	// Scan visits commits in order, both ends included. The visitor may keep a body.
	Scan(ctx context.Context, from, through uint64, visit func(seq uint64, body []byte) error) error
	// Bounds gives the first and last commits: 1 and 0 if there has been none.
	Bounds(ctx context.Context) (first, last uint64, err error)
	// Trim drops the commits before one, and returns the first that is left.
	Trim(ctx context.Context, before uint64) (first uint64, err error)
	// Room gives the bytes held, the bytes free, and how many of those adds must leave.
	Room() (stored, free, headroom int64)
	// MaxBody is the size of the largest commit.
	MaxBody() int
}

// Config sets up a Scheduler. Only Journal is required.
type Config struct {
	Journal      Journal
	Name         string          // begins each firing's id; empty means the default tenant
	MaxBytes     int64           // budget for live jobs; zero means DefaultMaxBytes
	MaxJobs      int             // zero means DefaultMaxJobs
	KeepFired    time.Duration   // how long history lasts; zero means DefaultKeepFired, negative none
	MaxMessage   int             // largest delivery or reply; zero means 1 MiB
	CacheBytes   int             // payloads held ahead of time, for each million jobs; zero means 64 MiB
	IndexDir     string          // holds the index of a large tenant; empty means that every job stays in memory
	IdleFollow   time.Duration   // the longest that a follower leaves an idle journal unread; at least 250 ms
	IdleTrim     time.Duration   // the longest that a leader leaves an idle journal untrimmed; at least 2 s
	LeasePoll    time.Duration   // how often a leader whose lease has lapsed looks for it; at least 10 ms
	ExactBackoff bool            // keeps retries from being spread out, for tests
	Dialect      payload.Dialect // settles cron entries that the dialects read differently; empty refuses them

	// Admit may refuse a valid job, and says whether a stream captures its target.
	Admit    func(*payload.Spec) (toStream bool, err error)
	OnCommit func(took time.Duration, bytes int) // must be quick
	Now      func() time.Time                    // nil means time.Now
	Steady   func() time.Time                    // rates and rests run on this, which must never go back; nil means time.Now
	Logger   *slog.Logger                        // nil means slog.Default()

	// Tests make these small.
	compaction   core.CompactionLimits
	jobsPerCache int64
	lookahead    time.Duration
	indexLimits  index.Limits
	store        store.Store
}

func (c Config) withDefaults() Config {
	c.Name = cmp.Or(c.Name, payload.DefaultTenant)
	c.MaxBytes = cmp.Or(c.MaxBytes, DefaultMaxBytes)
	c.MaxJobs = cmp.Or(c.MaxJobs, DefaultMaxJobs)
	c.KeepFired = max(cmp.Or(c.KeepFired, DefaultKeepFired), 0)
	c.MaxMessage = cmp.Or(c.MaxMessage, 1<<20)
	c.CacheBytes = cmp.Or(c.CacheBytes, 64<<20)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	c.compaction = cmp.Or(c.compaction, core.DefaultCompaction)
	c.indexLimits = cmp.Or(c.indexLimits, index.DefaultLimits)
	c.lookahead = cmp.Or(c.lookahead, core.DefaultLookahead)
	c.jobsPerCache = cmp.Or(c.jobsPerCache, 1<<20)
	if c.Admit == nil {
		c.Admit = func(*payload.Spec) (bool, error) { return false, nil }
	}
	if c.OnCommit == nil {
		c.OnCommit = func(time.Duration, int) {}
	}
	if c.Steady == nil {
		c.Steady = time.Now
	}
	if c.Now == nil {
		c.Now = time.Now
	}
	return c
}

// Scheduler is one tenant's scheduler. Its requests fail with
// [payload.ErrUnavailable] while it does not lead. [Scheduler.Follow] and
// [Scheduler.Lead] take turns; all else is safe from any goroutine.
type Scheduler struct {
	cfg       Config
	replica   *replica.Replica // This is Follow's or Lead's alone.
	disk      *disk.Disk
	records   spool.Spool
	drafts    draft.Maker
	queries   query.Reader
	sets      sets.Applier
	leader    atomic.Pointer[leader]
	stopped   atomic.Bool // This instance is not to start firings.
	listeners listeners
	reads     *trouble
}

// New returns a Scheduler that has yet to read its journal.
func New(cfg Config) (*Scheduler, error) {
	switch {
	case cfg.Journal == nil:
		return nil, errors.New("scheduler: Config.Journal is nil")
	case cfg.MaxBytes < 0 || cfg.MaxJobs < 0 || cfg.MaxMessage < 0 || cfg.CacheBytes < 0:
		return nil, errors.New("scheduler: a budget is negative: give zero for the default, or more")
	}
	s := &Scheduler{cfg: cfg.withDefaults()}
	s.listeners.log, s.reads = s.cfg.Logger, newTrouble("the journal cannot be read", s.cfg.Logger)
	if s.records.Journal = cfg.Journal; cfg.IndexDir != "" {
		s.records.Dir = filepath.Dir(cfg.IndexDir)
		s.disk = disk.New(cfg.IndexDir, s.cfg.Logger)
		s.cfg.store = store.Store{Engine: s.disk}
	}
	if s.cfg.store.Engine == nil {
		s.cfg.indexLimits = index.Limits{}
	}
	s.replica = replica.New(replica.Config{Journal: cfg.Journal, Store: s.cfg.store, Limits: s.cfg.indexLimits, Now: s.cfg.Now, Logger: s.cfg.Logger})
	s.drafts = draft.Maker{
		Limits: func() (int, int) { return s.maxMessage(), cfg.Journal.MaxBody() }, Admit: s.cfg.Admit, Dialect: cfg.Dialect,
		NewID: func() string { return uuid.Must(uuid.NewV7()).String() },
	}
	s.queries = query.Reader{
		Tenant: s.cfg.Name, KeepFired: s.cfg.KeepFired, Journal: cfg.Journal, Records: &s.records, Store: s.cfg.store, MaxMessage: s.maxMessage, Steady: time.Now,
		Read: s.read, Change: s.change,
	}
	s.sets = sets.Applier{Queries: &s.queries, Drafts: &s.drafts, Now: s.cfg.Now}
	return s, nil
}

// Close lets go of the index on disk. It comes after following and leading have ended.
func (s *Scheduler) Close() error {
	if s.disk == nil {
		return nil
	}
	return s.disk.Close()
}

// Progress describes a long replay of the journal that is under way, or is empty.
func (s *Scheduler) Progress() string { return s.replica.Progress() }

// maxMessage follows the journal down, since the server's limit can be lowered.
func (s *Scheduler) maxMessage() int { return min(s.cfg.MaxMessage, s.cfg.Journal.MaxBody()+512) }

// Now reads the scheduler's clock.
func (s *Scheduler) Now() time.Time { return s.cfg.Now() }

// StopDispatching stops this instance from starting firings. It goes on taking
// requests. Unlike [Scheduler.SetStandby], this is not journalled.
func (s *Scheduler) StopDispatching() { s.stopped.Store(true) }

// StartDispatching undoes [Scheduler.StopDispatching].
func (s *Scheduler) StartDispatching() {
	s.stopped.Store(false)
	s.Wake()
}

// Wake has a leader look again at its surroundings.
func (s *Scheduler) Wake() {
	if l := s.leader.Load(); l != nil {
		l.inputs.Post(core.Woken{})
	}
}

// Leading reports whether the Scheduler takes requests.
func (s *Scheduler) Leading() bool { return s.leader.Load() != nil }

// ShortOfRoom reports whether the store is so full that adds are refused, or nearly so.
func (s *Scheduler) ShortOfRoom() bool { return s.room().Short() }

func (s *Scheduler) room() (r core.Room) {
	r.Stored, r.Free, r.Headroom = s.cfg.Journal.Room()
	return r
}

// IsUnreadable reports whether err says that the journal is damaged or too new.
func IsUnreadable(err error) bool { return record.IsUnreadable(err) }
