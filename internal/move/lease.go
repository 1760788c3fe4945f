package move

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/natsched/natsched/journal"
	"github.com/natsched/natsched/journal/jsapi"
	"github.com/natsched/natsched/journal/lock"
	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/sleep"
)

// A move asks for the lease with notices on the tenant's ping subject, where every instance listens.
// They only advise: the lease and the seal decide. If they stop, the instances go on by themselves.
const (
	noticeHeader = "Natsched-Move" // It has the journal's fingerprint.
	forceHeader  = "Natsched-Move-Now"
	noticeEvery  = 25 * time.Millisecond

	// NoticeLasts is how long after a notice an instance starts no firing, and leaves the lease alone.
	NoticeLasts = 2 * time.Second

	leaseTTL = 3 * time.Second
	// forcedWait outlasts a leader's grace for its firings, and the lease of one that has died.
	forcedWait = 30 * time.Second
)

// ErrBusy means that the tenant's leader has kept the lease for all of [Options.Wait].
var ErrBusy = errors.New("its leader still has firings under way, or is too old to hand it over")

// ReadNotice reports whether a ping asks for a journal's lease, and whether its leader must leave with firings under way.
func ReadNotice(ping *nats.Msg, j *journal.Journal) (isNotice, force bool) {
	fingerprint := ping.Header.Get(noticeHeader)
	return fingerprint != "" && fingerprint == j.Fingerprint(), ping.Header.Get(forceHeader) != ""
}

func (m *mover) checkMayNotify() error {
	return jsapi.CheckPermitted(m.from.JetStream.Conn(), payload.PingSubject(m.tenant))
}

func (m *mover) notify(ctx context.Context) {
	notice := &nats.Msg{Subject: payload.PingSubject(m.tenant), Header: nats.Header{noticeHeader: {m.from.Journal.Fingerprint()}}}
	for began := time.Now(); ; {
		if m.opts.Force && time.Since(began) >= m.opts.Wait {
			notice.Header.Set(forceHeader, "true")
		}
		_ = m.from.JetStream.Conn().PublishMsg(notice) // The next makes up for a failure.
		if !sleep.For(ctx, noticeEvery) {
			return
		}
	}
}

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
	notifier.Go(func() { m.notify(notifying) })

	lease, err := m.campaign(ctx, locker)
	if lease != nil {
		defer lease.Release(context.WithoutCancel(ctx)) //nolint:errcheck // A lease that is not released expires.
	}
	if err != nil {
		return err
	}
	return act(ctx)
}

// campaign goes on copying while it waits, since the leader still takes jobs. It may return both a lease and an error.
func (m *mover) campaign(ctx context.Context, locker *lock.Locker) (*lock.Lease, error) {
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
	lease, err := locker.Campaign(waiting, m.tenant, m.from.Journal.Secret(), lock.CampaignOptions{})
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
