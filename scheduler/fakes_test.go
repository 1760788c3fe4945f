package scheduler

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/sleep"
)

var (
	errFenced = errors.New("another writer has appended")
	errCrash  = errors.New("the process has died")
)

// lostCommit is how memJournal reports damage.
type lostCommit uint64

func (c lostCommit) Error() string      { return fmt.Sprintf("commit %d is missing", uint64(c)) }
func (c lostCommit) Unreadable() uint64 { return uint64(c) }

// memJournal is a Journal in memory that can be slow, small, damaged or killed.
type memJournal struct {
	mu      sync.Mutex
	commits [][]byte // commit n is at n-1; nil once it is trimmed or damaged
	trimmed uint64
	stored  int64
	scanned int64 // bytes
	limit   int64 // zero for none
	latency time.Duration
	readErr error

	writesLeft int  // appends and trims until the crash; zero for no crash
	lastLands  bool // whether the write that crashes takes effect
	crashed    bool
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

func (j *memJournal) write(effect func()) error {
	if j.crashed {
		return errCrash
	}
	j.writesLeft--
	if j.crashed = j.writesLeft == 0; !j.crashed || j.lastLands {
		effect()
	}
	if j.crashed {
		return errCrash
	}
	return nil
}

func (j *memJournal) Append(ctx context.Context, seq uint64, body []byte) (err error) {
	for full := true; full; {
		var wait time.Duration
		j.with(func() { wait = j.latency })
		if wait > 0 && !sleep.For(ctx, wait) {
			return ctx.Err()
		}
		j.with(func() {
			switch full = j.limit > 0 && j.stored+int64(len(body)) > j.limit; {
			case full:
			case len(body) > j.MaxBody():
				err = fmt.Errorf("commit %d is %d bytes", seq, len(body))
			case seq != uint64(len(j.commits))+1:
				err = errFenced
			default:
				err = j.write(func() { j.commits, j.stored = append(j.commits, bytes.Clone(body)), j.stored+int64(len(body)) })
			}
		})
		if full && !sleep.For(ctx, 50*time.Millisecond) {
			return ctx.Err()
		}
	}
	return err
}

func (j *memJournal) Scan(_ context.Context, from, through uint64, visit func(uint64, []byte) error) error {
	for seq := from; seq <= through; seq++ {
		var body []byte
		var err error
		j.with(func() {
			body, err = j.commits[seq-1], j.readErr
			j.scanned += int64(len(body))
		})
		if err != nil {
			return err
		}
		if body == nil {
			return lostCommit(seq)
		}
		if err := visit(seq, body); err != nil {
			return err
		}
	}
	return nil
}

func (j *memJournal) Bounds(context.Context) (first, last uint64, err error) {
	j.with(func() { first, last = j.trimmed+1, uint64(len(j.commits)) })
	return first, last, nil
}

func (j *memJournal) Trim(_ context.Context, before uint64) (first uint64, err error) {
	j.with(func() {
		if before > j.trimmed+1 {
			err = j.write(func() {
				for ; j.trimmed+1 < before; j.trimmed++ {
					j.stored -= int64(len(j.commits[j.trimmed]))
					j.commits[j.trimmed] = nil
				}
			})
		}
		first = j.trimmed + 1
	})
	return first, err
}

func (j *memJournal) Room() (stored, free, headroom int64) {
	j.with(func() {
		if stored, free = j.stored, math.MaxInt64; j.limit > 0 {
			free, headroom = j.limit-j.stored, j.limit/3
		}
	})
	return stored, free, headroom
}

func (j *memJournal) MaxBody() int { return 1 << 20 }

// arrival is a firing as its target would see it.
type arrival struct {
	*Firing
	header  payload.Header
	payload string
	at      time.Time
	report  func([]Outcome)
}

func (a *arrival) end(verdict Verdict) {
	a.report([]Outcome{{Firing: a.Firing, Verdict: verdict, Confirmed: verdict == Delivered && a.Confirm > 0, Error: "it broke"}})
}

// fakeSender hands each firing to a script, which must see that it ends.
type fakeSender struct {
	now func() time.Time

	mu       sync.Mutex
	script   func(*arrival)
	arrivals []*arrival
}

func (s *fakeSender) Captured(subject string) bool { return subject == "work.stream" }

func (s *fakeSender) Send(firings []*Firing, report func([]Outcome)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, f := range firings {
		a := &arrival{Firing: f, header: payload.Header{}, at: s.now(), report: report}
		a.payload = string(f.Message(a.header))
		s.arrivals = append(s.arrivals, a)
		s.script(a)
	}
}

// answer is a script that ends every firing at once.
func answer(verdict Verdict) func(*arrival) {
	return func(a *arrival) {
		a.Begin()
		a.end(verdict)
	}
}

// answerAfter is a script whose firings take a while.
func answerAfter(d time.Duration, verdict Verdict) func(*arrival) {
	return func(a *arrival) {
		a.Begin()
		time.AfterFunc(d, func() { a.end(verdict) })
	}
}

// leaveQueued is a script under which the test begins and ends firings itself.
func leaveQueued(*arrival) {}
