package scheduler

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/mailbox"
	"github.com/natsched/natsched/scheduler/sleep"
)

// Term is what a Scheduler needs for one spell of leading. Only Sender is required.
type Term struct {
	Sender Sender
	// Held says whether the lease is good just now. While it is not, nothing is
	// sent and no request is taken: the journal's fence covers only writes.
	Held func() bool
	// Lost is closed once another instance has the lease.
	Lost <-chan struct{}
	// Ready is called when the journal has been replayed and requests are taken.
	Ready func()
	// Publish gets every event, in order. It must not keep the slice, and may be
	// called from several goroutines.
	Publish func([]payload.Event)
	// Grace says how long stopping may wait for the firings under way. Nil means no time.
	Grace func() time.Duration
}

func (t Term) withDefaults() Term {
	if t.Held == nil {
		t.Held = func() bool { return true }
	}
	if t.Ready == nil {
		t.Ready = func() {}
	}
	if t.Publish == nil {
		t.Publish = func([]payload.Event) {}
	}
	if t.Grace == nil {
		t.Grace = func() time.Duration { return 0 }
	}
	return t
}

// ErrDeposed ends a term whose lease went to another instance.
var ErrDeposed = errors.New("another instance has taken over")

const (
	// sliceSize is how many entries a long task handles before the loop looks up.
	sliceSize = 4096
	// longestSleep bounds how long a step of the wall clock goes unseen.
	longestSleep = time.Second
	// lastCommitWait is how long stopping waits for the journal.
	lastCommitWait = 5 * time.Second
)

// leader is the state of one term. Its fields belong to the goroutine in
// [leader.run], but for those that say otherwise.
type leader struct {
	*index
	scheduler *Scheduler
	cfg       *Config
	term      Term
	id        uint64

	ctx     context.Context // ends with the term
	workers sync.WaitGroup
	mail    *mailbox.Box[func()] // what other goroutines have done, to be run in the loop
	inbox   inbox
	failure error

	clock time.Time
	now   int64
	busy  bool // there is more to do without waiting

	nextSerial uint64
	scratch    writer
	slots      []slot

	committer
	dispatcher
	cache    bodyCache
	cleaner  cleaner
	sweep    *sweep // a change to many jobs that is under way
	updating bool   // an update is reading its job; later requests wait their turn
	stopping bool

	receipts     receipts
	lateFailures []lateFailure
	reopening    bool
	reviveFrom   slot // Kept firings from here on have yet to be matched with the runners.

	steppedBack bool
	idleWaiters []func()
	lateness    recentLateness
	firstKept   atomic.Uint64 // the oldest commit that history can read
}

// Lead takes the journal over and runs the scheduler. When ctx ends it finishes
// what is under way and returns nil. Any error but an unreadable commit means
// that the term is over, and that the Scheduler may follow or lead again.
func (s *Scheduler) Lead(ctx context.Context, term Term) error {
	termCtx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	l := &leader{
		scheduler: s, cfg: &s.cfg, term: term.withDefaults(), id: rand.Uint64() | 1, ctx: termCtx,
		mail: mailbox.New[func()](), inbox: newInbox(), reviveFrom: firstSlot,
	}
	if err := l.takeOver(ctx); err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return err
	}
	l.startCommitter()
	l.startDispatcher()
	l.watcher = l
	s.leader.Store(l)
	l.term.Ready()
	err := l.run(ctx)

	s.leader.Store(nil)
	l.recallAll()
	l.inbox.close()
	cancel()
	l.workers.Wait()
	if l.abandonCommits() || err != nil || l.sweep != nil {
		s.index = nil // it may hold commands that the journal does not
	} else {
		l.forgetPlaces()
	}
	return err
}

// takeOver reads to the end of the journal and appends a commit of its own.
// From then on the former leader's writes are refused.
func (l *leader) takeOver(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	var watch sync.WaitGroup
	defer watch.Wait()
	defer cancel()
	watch.Go(func() {
		select {
		case <-l.term.Lost:
			cancel()
		case <-ctx.Done():
		}
	})
	for ctx.Err() == nil {
		err := l.scheduler.catchUp(ctx, true)
		if ctx.Err() == nil {
			l.scheduler.reads.note(err)
		}
		if IsUnreadable(err) {
			return err
		}
		if err == nil && l.term.Held() {
			if err = l.writeFirstCommit(ctx); err == nil {
				return nil
			}
		}
		l.cfg.Logger.Debug("cannot take the journal over yet", "error", err)
		sleep.For(ctx, 50*time.Millisecond)
	}
	return ErrDeposed
}

func (l *leader) writeFirstCommit(ctx context.Context) error {
	l.index = l.scheduler.index
	l.clock = l.cfg.Now()
	l.now = l.clock.UnixMilli()
	l.steppedBack = l.now < l.latest.time-clockStep
	// Starting from the time keeps firing ids apart from those of a journal that was restored or made anew.
	l.nextSerial = max(l.latest.serial, uint64(time.Now().UnixNano()))
	body := make([]byte, preambleSize)
	preamble{l.id, l.ledger.floor, l.now, l.nextSerial}.putIn(body)
	if err := l.cfg.Journal.Append(ctx, l.applied+1, body); err != nil {
		return err
	}
	return l.applyCommit(l.applied+1, body)
}

func (l *leader) run(ctx context.Context) (err error) {
	// A fault of ours ends this tenant's term, and not the process with all its tenants.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("internal error: %v\n%s", cause, debug.Stack())
		}
	}()
	alarm := time.NewTimer(longestSleep)
	defer alarm.Stop()
	stop := ctx.Done()
	var graceEnds time.Time
	for {
		l.readClock()
		for _, done := range l.mail.Take(nil) {
			done()
		}
		if l.failure != nil {
			return l.failure
		}
		wait := l.turn()
		if l.stopping {
			late := time.Since(graceEnds)
			if l.settled() && (l.inFlight == 0 || late >= 0) {
				return nil
			}
			if late > lastCommitWait {
				return errors.New("stopped before the journal took the last commits")
			}
			wait = min(wait, 10*time.Millisecond)
		}
		var requests <-chan request
		if l.takesRequests() {
			requests = l.inbox.requests
		}
		if l.busy {
			wait = 0
			runtime.Gosched()
		}
		alarm.Reset(wait)
		select {
		case <-l.mail.Ready():
		case <-alarm.C:
		case r := <-requests:
			l.serve(r)
		case <-l.term.Lost:
			return ErrDeposed
		case <-stop:
			stop, l.stopping, graceEnds = nil, true, time.Now().Add(l.term.Grace())
		}
		l.serveWaiting()
	}
}

// turn does one slice of each kind of work, and says how long the loop may sleep.
func (l *leader) turn() time.Duration {
	l.busy = false
	if !l.term.Held() {
		l.flush()
		return 10 * time.Millisecond
	}
	l.rewindAfterClockStep()
	l.advanceSweep()
	l.receipts.expire(l.now, l.cfg.KeepFired.Milliseconds())
	l.readLateFailures()
	l.tendKept()
	wait := longestSleep
	if l.dispatching() {
		l.promote()
		wait = min(wait, l.dispatch())
		l.loadBodies()
		if wake := l.nextWake(); wake < l.now+longestSleep.Milliseconds() && l.mayRecord() {
			wait = min(wait, time.UnixMilli(wake).Sub(l.cfg.Now()))
		}
	} else {
		l.placeChanged()
	}
	l.clean()
	l.releaseIdleWaiters()
	return min(wait, l.flush())
}

func (l *leader) readClock() {
	l.clock = l.cfg.Now()
	now := l.clock.UnixMilli()
	l.steppedBack = l.steppedBack || now < l.now-clockStep
	l.now = now
	l.requests.advance(now)
}

func (l *leader) rewindAfterClockStep() {
	if !l.steppedBack || l.sweep != nil {
		return
	}
	l.steppedBack = false
	l.cfg.Logger.Warn("the clock has stepped back; recurring jobs follow it")
	l.sweep = &sweep{span: everything, orders: []order{l.byDue}, from: firstSlot, done: func() {}, visit: func(h handle) {
		// A firing under way is seen to when it ends.
		if s := l.stateOf(h); l.flights[h] == nil && l.rulesOf(h).rewind(&s, l.now) {
			l.write(l.commands().stateChange(l.key(h), &s))
		}
	}}
}

func (l *leader) dispatching() bool {
	return !l.stopping && !l.settings.Standby && !l.scheduler.stopped.Load()
}

// settled reports whether every request has been served and every commit written.
func (l *leader) settled() bool {
	return len(l.inbox.requests) == 0 && l.sweep == nil && !l.updating && !l.reopening && len(l.queue) == 0
}

func (l *leader) rulesOf(h handle) *rules { return l.profileOf(l.at(h)).rules }

func (l *leader) fail(err error) {
	if l.failure == nil {
		l.failure, l.busy = err, true
	}
}

// mustApply ends the term on a command of our own that the index refuses.
func (l *leader) mustApply(err error) {
	if err != nil {
		l.fail(fmt.Errorf("internal error: %s", err.Error()))
	}
}
