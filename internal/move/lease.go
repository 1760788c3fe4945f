package move

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/natsched/natsched/journal/lock"
	"github.com/natsched/natsched/scheduler/sleep"
)

const (
	leaseTTL = 3 * time.Second
	// forcedWait outlasts a leader's grace for its firings, and the lease of one that has died.
	forcedWait = 30 * time.Second
)

// ErrBusy means that the tenant's leader has kept the lease for all of [Options.Wait].
var ErrBusy = errors.New("its leader still has firings under way, or is too old to hand it over")

// asLeader calls act with the tenant's lease in hand, so that no instance fires or takes a request meanwhile.
func (m *mover) asLeader(ctx context.Context, act func(context.Context) error) error {
	locker, err := lock.Open(ctx, m.from.JetStream, lock.Config{Bucket: m.from.Leases, TTL: leaseTTL})
	if err != nil {
		return err
	}
	var notifier sync.WaitGroup
	defer notifier.Wait()
	notifying, stop := context.WithCancel(ctx)
	defer stop()
	notifier.Go(func() { m.askForLease(notifying) })

	// Only a group can tell that the lease of an instance which has died is free.
	group := locker.Group(lock.GroupOptions{})
	defer group.Close(context.WithoutCancel(ctx))
	lease, err := m.campaign(ctx, group)
	if lease != nil {
		defer lease.Release(context.WithoutCancel(ctx)) //nolint:errcheck // A lease that is not released expires.
	}
	if err != nil {
		return err
	}
	return act(ctx)
}

// campaign goes on copying while it waits, since the leader still takes jobs. It may return both a lease and an error.
func (m *mover) campaign(ctx context.Context, group *lock.Group) (*lock.Lease, error) {
	wait := max(m.opts.Wait, time.Second)
	if m.opts.Force {
		wait += forcedWait
	}
	waiting, stop := context.WithTimeout(ctx, wait)
	defer stop()
	var copier sync.WaitGroup
	var copyErr error
	copier.Go(func() {
		defer stop()
		for copyErr == nil && sleep.For(waiting, 10*noticeEvery) {
			_, copyErr = m.copyCommits(ctx)
		}
	})
	lease, err := group.Campaign(waiting, m.tenant, m.from.Journal.Secret(), lock.CampaignOptions{})
	stop()
	copier.Wait()
	held, isHeld := errors.AsType[*lock.HeldError](err)
	switch {
	case copyErr != nil:
		return lease, copyErr
	case isHeld && ctx.Err() == nil:
		return nil, fmt.Errorf("after %s, %w (instance %s)", wait, ErrBusy, held.Owner)
	case err != nil:
		// The error names the lock's key, which is the journal's secret.
		return nil, errors.New(strings.ReplaceAll(err.Error(), m.from.Journal.Secret(), "lease"))
	}
	return lease, nil
}
