package scheduler

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/core"
	"github.com/natsched/natsched/scheduler/internal/record"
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

// Lead takes the journal over and runs the scheduler. When ctx ends it finishes
// what is under way and returns nil. Any error but an unreadable commit means
// that the term is over, and that the Scheduler may follow or lead again.
func (s *Scheduler) Lead(ctx context.Context, term Term) error {
	termCtx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	l := &leader{scheduler: s, term: term.withDefaults(), inputs: mailbox.New[core.Input](), inbox: newInbox()}
	if err := l.takeOver(ctx); err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return err
	}
	l.performer = startPerformer(termCtx, s, l.term, l.inputs)
	s.leader.Store(l)
	l.term.Ready()
	err := l.run(ctx)

	s.leader.Store(nil)
	l.turnAwayWorkers()
	unanswered, indexIsDurable := l.core.Close()
	l.inbox.close()
	cancel()
	l.performer.wait()
	s.records.Clear()
	for _, r := range unanswered {
		r.Header().Done()
	}
	if !indexIsDurable || err != nil {
		s.replica.Forget(err)
	}
	// A successor may have compacted that commit away, which is no damage.
	if commit, unreadable := record.UnreadableCommit(err); unreadable && s.replica.IsCompacted(ctx, commit) {
		return ErrDeposed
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
	for s := l.scheduler; ctx.Err() == nil; sleep.For(ctx, 50*time.Millisecond) {
		err := s.catchUp(ctx, true)
		if IsUnreadable(err) {
			return err
		}
		if err == nil && l.term.Held() {
			env := l.env()
			first := core.TakeOver(s.replica.Index(), rand.Uint64()|1, &env)
			if err = s.cfg.Journal.Append(ctx, first.Seq, first.Body); err == nil {
				l.core, err = core.New(s.cfg.forCore(), s.replica.Index(), first)
				return err
			}
		}
		s.cfg.Logger.Debug("cannot take the journal over yet", "error", err)
	}
	return ErrDeposed
}

func (c *Config) forCore() core.Config {
	return core.Config{
		Tenant: c.Name, MaxBytes: c.MaxBytes, MaxJobs: c.MaxJobs, KeepFired: c.KeepFired,
		CacheBytes: c.CacheBytes, JobsPerCache: c.jobsPerCache, Compaction: c.compaction, Lookahead: c.lookahead, ExactBackoff: c.ExactBackoff, IdleTrim: c.IdleTrim, LeasePoll: c.LeasePoll,
	}
}
