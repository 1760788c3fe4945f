package scheduler

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/natsched/natsched/scheduler/internal/sim/memjournal"
	"github.com/natsched/natsched/scheduler/sleep"
)

var (
	errFenced = memjournal.ErrFenced
	errCrash  = errors.New("the process has died")
)

type lostCommit = memjournal.Missing

// memJournal is the simulation's model of a journal for several goroutines. It can be slow, small, damaged or killed.
type memJournal struct {
	mu      sync.Mutex
	model   memjournal.Journal
	commits [][]byte // Tests may change these two, which the model is given at each call.
	limit   int64
	scanned int64 // bytes
	latency time.Duration
	readErr error

	writesLeft int  // appends and trims until the crash; zero for no crash
	lastLands  bool // whether the write that crashes takes effect
	crashed    bool
}

func (j *memJournal) withModel(use func(*memjournal.Journal)) {
	j.with(func() {
		j.model.Commits, j.model.Limit = j.commits, j.limit
		use(&j.model)
		j.commits = j.model.Commits
	})
}

func (j *memJournal) with(use func()) {
	j.mu.Lock()
	defer j.mu.Unlock()
	use()
}

// crashAt makes the nth write from now fail, and all after it.
func (j *memJournal) crashAt(n int, lands bool) {
	j.with(func() { j.writesLeft, j.lastLands, j.crashed = n, lands, false })
}

func (j *memJournal) write(effect func() error) error {
	if j.crashed {
		return errCrash
	}
	if j.writesLeft != 1 || j.lastLands {
		if err := effect(); err != nil {
			return err
		}
	}
	j.writesLeft--
	if j.crashed = j.writesLeft == 0; j.crashed {
		return errCrash
	}
	return nil
}

func (j *memJournal) Append(ctx context.Context, seq uint64, body []byte) (err error) {
	for {
		var wait time.Duration
		j.with(func() { wait = j.latency })
		if wait > 0 && !sleep.For(ctx, wait) {
			return ctx.Err()
		}
		j.withModel(func(m *memjournal.Journal) { err = j.write(func() error { return m.Append(ctx, seq, body) }) })
		if !errors.Is(err, memjournal.ErrFull) {
			return err
		}
		if !sleep.For(ctx, 50*time.Millisecond) {
			return ctx.Err()
		}
	}
}

// Scan does not hold the lock while it visits.
func (j *memJournal) Scan(ctx context.Context, from, through uint64, visit func(uint64, []byte) error) (err error) {
	for seq := from; seq <= through && err == nil; seq++ {
		var body []byte
		j.withModel(func(m *memjournal.Journal) {
			err = cmp.Or(j.readErr, m.Scan(ctx, seq, seq, func(_ uint64, stored []byte) error {
				body, j.scanned = stored, j.scanned+int64(len(stored))
				return nil
			}))
		})
		if err == nil {
			err = visit(seq, body)
		}
	}
	return err
}

func (j *memJournal) Bounds(ctx context.Context) (first, last uint64, err error) {
	j.withModel(func(m *memjournal.Journal) { first, last, err = m.Bounds(ctx) })
	return first, last, err
}

func (j *memJournal) Trim(ctx context.Context, before uint64) (first uint64, err error) {
	j.withModel(func(m *memjournal.Journal) {
		if first, _, err = m.Bounds(ctx); before > first {
			err = j.write(func() (err error) {
				first, err = m.Trim(ctx, before)
				return err
			})
		}
	})
	return first, err
}

func (j *memJournal) Room() (stored, free, headroom int64) {
	j.withModel(func(m *memjournal.Journal) { stored, free, headroom = m.Room() })
	return stored, free, headroom
}

func (j *memJournal) MaxBody() int { return j.model.MaxBody() }

func (j *memJournal) bytesRead() (bytes int64) {
	j.with(func() { bytes = j.scanned })
	return bytes
}
