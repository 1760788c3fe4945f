package service

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/natsched/natsched/broker/internal/gateway"
	"github.com/natsched/natsched/journal"
	"github.com/natsched/natsched/journal/lock"
	"github.com/natsched/natsched/scheduler"
)

const (
	// A lease is short only while another instance could take over. Otherwise a slow disk would pause firing for nothing.
	leaseTTL, shortLeaseTTL = 3 * time.Second, 1200 * time.Millisecond

	// Stopping waits this long for deliveries, and less if a successor is waiting.
	loneGrace     = 10 * time.Second
	handOverGrace = 1200 * time.Millisecond // Quick firings end by then, and workers tell the next leader of the rest.
)

// tenant follows a journal, and leads it whenever it holds the lease.
type tenant struct {
	gateway.Tenant
	service *Service
	cfg     Tenant
	conns   *connections

	// These are set by the time isOpen is.
	commits   *journal.Journal
	witness   journal.Witness
	journalID journalID
	isOpen    atomic.Bool

	// halted ends, with the cause, when the tenant cannot be served here any more.
	halted context.Context
	halt   context.CancelCauseFunc

	lease      atomic.Pointer[lock.Lease]         // This is nil unless the instance holds the lease.
	stepDown   atomic.Pointer[context.CancelFunc] // This is set while the tenant may be handed over.
	replayed   atomic.Bool                        // The journal has been replayed in this term.
	caughtUpAt atomic.Int64                       // This is when the follower last caught up, counted from started.
	started    time.Time
}

func (t *tenant) isServed() bool { return t.isOpen.Load() && t.halted.Err() == nil }

func (t *tenant) serving() bool {
	lease := t.lease.Load()
	return lease != nil && t.replayed.Load() && lease.Held()
}

func (t *tenant) following() bool {
	at := t.caughtUpAt.Load()
	return at != 0 && time.Since(t.started)-time.Duration(at) < leaseTTL+t.service.idleFollowEvery()
}

// fault says why the tenant has stopped or is in trouble, or is nil.
func (t *tenant) fault() error {
	if t.halted.Err() != nil {
		return context.Cause(t.halted)
	}
	return t.Scheduler.Fault()
}

// stop leaves the other tenants running. With its connections closed, clients see that nobody serves it.
func (t *tenant) stop(cause error) {
	t.halt(cause)
	t.release()
	if len(t.service.cfg.Tenants) > 1 {
		t.Logger.Error("this tenant is not served until the instance is started again; the others go on", "error", cause)
	}
}

func (t *tenant) release() {
	t.Policy.Callbacks.Close()
	if t.witness != nil {
		t.witness.Close()
	}
	t.conns.close()
}

// serve runs the tenant until ctx ends, or until it cannot be served.
func (t *tenant) serve(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(t.halted, cancel)()
	// A full store must still be dealt with while the last commits are written.
	reserving, stopReserving := context.WithCancel(context.WithoutCancel(ctx))
	var reserve sync.WaitGroup
	reserve.Go(func() { t.commits.KeepReserve(reserving) })
	err := t.run(ctx)
	stopReserving()
	reserve.Wait()
	if err := t.Scheduler.Close(); err != nil {
		t.Logger.Warn("the index on disk did not close cleanly", "error", err)
	}
	return cmp.Or(context.Cause(t.halted), err)
}

// run returns nil when ctx ends, and an error if the tenant cannot be served.
func (t *tenant) run(ctx context.Context) error {
	for ctx.Err() == nil {
		lease, err := t.followUntilElected(ctx)
		if lease == nil {
			return err
		}
		// An older instance may have started during the campaign.
		if err == nil && t.heldBackBy() == "" {
			err = t.lead(ctx, lease)
		}
		t.lease.Store(nil)
		releaseCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		_ = lease.Release(releaseCtx) // A lease that is not released expires.
		cancel()
		t.service.peers.announceSoon()
		if scheduler.IsUnreadable(err) || errors.As(err, new(*gateway.DeniedError)) {
			return err
		}
		if err != nil {
			t.Logger.Warn("no longer leading", "error", err)
			time.Sleep(100 * time.Millisecond) // An error that recurs must not spin.
		}
	}
	return nil
}

// admit waits for a turn to start something, so that many tenants' requests do not time out behind
// one another. The turn ends by itself after a while, since a long replay must not hold the others up.
func (s *Service) admit(ctx context.Context) (done func()) {
	select {
	case <-ctx.Done():
		return func() {}
	case s.starting <- struct{}{}:
	}
	done = sync.OnceFunc(func() { <-s.starting })
	time.AfterFunc(time.Second/2, done)
	return done
}

// followUntilElected replays while it waits for the lease, so that taking over is quick.
func (t *tenant) followUntilElected(ctx context.Context) (*lock.Lease, error) {
	started := t.service.admit(ctx)
	waiting, stop := context.WithCancel(ctx)
	defer stop()
	var follower sync.WaitGroup
	var damage error
	follower.Go(func() {
		defer stop()
		defer started()
		damage = t.Scheduler.Follow(waiting, func() {
			t.caughtUpAt.Store(int64(time.Since(t.started)))
			started()
		})
	})
	t.awaitOlderInstances(waiting)
	// A key that could be guessed could be overwritten through a reply subject.
	lease, err := t.service.group.Campaign(waiting, t.Name, t.commits.Secret(), lock.CampaignOptions{
		Reclaim: t.service.cfg.Reclaim,
		Defer:   t.deference,
	})
	t.lease.Store(lease)
	stop()
	follower.Wait()
	if damage != nil || ctx.Err() != nil {
		return lease, damage
	}
	return lease, err
}

func (t *tenant) lead(ctx context.Context, lease *lock.Lease) error {
	t.service.leading.Add(1)
	defer t.service.leading.Add(-1)
	t.service.peers.announceSoon()
	started := t.service.admit(ctx)
	defer started()
	// A follower may not have seen the last commits before they were lost.
	if err := t.commits.Verify(ctx); err != nil && ctx.Err() == nil {
		return err
	}
	ctx, stepDown := context.WithCancel(ctx)
	defer stepDown()
	defer t.stepDown.Store(nil)
	defer t.replayed.Store(false)
	defer t.caughtUpAt.Store(0)
	return t.Lead(ctx, gateway.Lease{
		Held: lease.Held, Lost: lease.Context().Done(), Grace: t.grace,
		Ready: func() {
			t.replayed.Store(true)
			started()
			t.Logger.Info("leading", "instance", t.service.cfg.Instance)
			t.stepDown.Store(&stepDown)
		},
	})
}

func (t *tenant) grace() time.Duration {
	s := t.service
	s.mu.Lock()
	deadline := s.deadline
	s.mu.Unlock()
	grace := loneGrace
	// A move has waited for the firings already.
	if t.halted.Err() != nil || t.isMoving() {
		return 0
	}
	if s.peers.otherFollows(t.Name) {
		grace = handOverGrace
	}
	if !deadline.IsZero() {
		grace = min(grace, time.Until(deadline)*3/4)
	}
	return grace
}

// describe is what this instance tells the others.
func (s *Service) describe() member {
	m := member{Instance: s.cfg.Instance, State: s.State(), Format: journal.Version, Journals: map[string]journalID{}}
	for _, t := range s.opened() {
		m.Journals[t.Name] = t.journalID
		if m.isRunning() && t.heldBackBy() != "" {
			m.State = stateHoldingBack
		}
		if lease := t.lease.Load(); lease != nil && lease.Context().Err() == nil {
			m.Leads = append(m.Leads, t.Name)
		} else if t.following() {
			m.Follows = append(m.Follows, t.Name)
		}
	}
	return m
}
