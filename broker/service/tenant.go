package service

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/natsched/natsched/broker"
	"github.com/natsched/natsched/broker/webhook"
	"github.com/natsched/natsched/journal"
	"github.com/natsched/natsched/journal/lock"
	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler"
)

const (
	leaderBucket = "natsched-leaders"
	leaseTTL     = 3 * time.Second

	// How long stopping waits for deliveries: alone, and with a successor waiting.
	loneGrace     = 10 * time.Second
	handOverGrace = 500 * time.Millisecond
)

// tenant follows a journal, and leads it whenever it holds the lease.
type tenant struct {
	broker.Tenant
	service *Service
	commits *journal.Journal

	lease      atomic.Pointer[lock.Lease] // while it has one
	replayed   atomic.Bool                // in this term
	caughtUpAt atomic.Int64               // as a follower, since started
	started    time.Time
}

func (s *Service) openTenant(ctx context.Context, cfg Tenant) (*tenant, error) {
	log := s.cfg.Logger.With("tenant", cfg.Name)
	callbacks, err := webhook.New(webhook.Config{Allow: cfg.CallbackHosts, Secret: cfg.CallbackSecret})
	if err != nil {
		return nil, err
	}
	t := &tenant{service: s, started: time.Now(), Tenant: broker.Tenant{
		Name: cfg.Name, Identity: s.identity(), Logger: log,
		Policy:   &broker.Policy{Tenant: cfg.Name, Targets: cfg.Targets, Callbacks: callbacks, Streams: s.streams},
		OnEvents: func(events []payload.Event) { s.cfg.Observer.Events(cfg.Name, events) },
	}}
	storage, js, err := s.conns.open(cfg.Name + " journal")
	if err != nil {
		return nil, err
	}
	err = patiently(ctx, log, func(ctx context.Context) (err error) {
		if t.commits, err = journal.Open(ctx, storage, journal.Config{Name: cfg.Name, Replicas: s.cfg.Replicas, Logger: log, Disk: s.cfg.Disk}); err == nil {
			t.Intake, err = broker.OpenIntake(ctx, js, cfg.Name, s.cfg.Replicas)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	t.Scheduler, err = scheduler.New(scheduler.Config{
		Journal: t.commits, Name: cfg.Name, MaxBytes: cfg.MaxBytes, MaxJobs: cfg.MaxJobs, KeepFired: s.cfg.KeepFired, MaxMessage: int(storage.MaxPayload()),
		Admit: t.Policy.Admit, Now: s.cfg.Now, Logger: log,
		OnCommit: func(took time.Duration, bytes int) { s.cfg.Observer.Commit(cfg.Name, took, bytes) },
	})
	if err != nil {
		return nil, err
	}
	if t.Requests, _, err = s.conns.open(cfg.Name + " requests"); err != nil {
		return nil, err
	}
	if t.Deliveries, _, err = s.conns.open(cfg.Name + " deliveries"); err != nil {
		return nil, err
	}
	log.Info(durability(t.commits.Replicas(), s.cfg.Synced), "replicas", t.commits.Replicas())
	if t.commits.Replicas() < s.cfg.Replicas {
		log.Warn("the journal has fewer replicas than asked for, and is left as it is: raise them with nats stream edit",
			"stream", "KV_"+journal.Bucket(cfg.Name), "asked", s.cfg.Replicas)
	}
	return t, t.AnswerPings()
}

// durability says what an acknowledgement means. A client cannot read a server's sync setting.
func durability(replicas int, synced bool) string {
	const unsynced = "; it is on disk only if the server has sync_interval: always, which natsched cannot see"
	switch {
	case replicas > 1:
		return fmt.Sprintf("an acknowledged job is held by at least %d of %d NATS servers", replicas/2+1, replicas) + unsynced
	case synced:
		return "an acknowledged job is on disk (fsync on every commit)"
	}
	return "an acknowledged job is held by one NATS server" + unsynced
}

func (t *tenant) serving() bool {
	lease := t.lease.Load()
	return lease != nil && t.replayed.Load() && lease.Held()
}

func (t *tenant) following() bool {
	at := t.caughtUpAt.Load()
	return at != 0 && time.Since(t.started)-time.Duration(at) < leaseTTL
}

// run returns nil when ctx ends, and an error if the tenant cannot be served.
func (t *tenant) run(ctx context.Context) error {
	for ctx.Err() == nil {
		lease, err := t.followUntilElected(ctx)
		if lease == nil {
			return err
		}
		if err == nil {
			err = t.lead(ctx, lease)
		}
		t.lease.Store(nil)
		releaseCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		_ = lease.Release(releaseCtx) // if not, it expires
		cancel()
		t.service.peers.announceSoon()
		if scheduler.IsUnreadable(err) {
			return err
		}
		if err != nil {
			t.Logger.Warn("no longer leading", "error", err)
			time.Sleep(100 * time.Millisecond) // an error that recurs must not spin
		}
	}
	return nil
}

// followUntilElected replays while it waits for the lease, so that taking over is quick.
func (t *tenant) followUntilElected(ctx context.Context) (*lock.Lease, error) {
	waiting, stop := context.WithCancel(ctx)
	defer stop()
	var follower sync.WaitGroup
	var damage error
	follower.Go(func() {
		defer stop()
		damage = t.Scheduler.Follow(waiting, func() { t.caughtUpAt.Store(int64(time.Since(t.started))) })
	})
	// A key that could be guessed could be overwritten through a reply subject.
	lease, err := t.service.locker.Campaign(waiting, t.Name, t.commits.Secret(), lock.CampaignOptions{
		Reclaim: t.service.cfg.Reclaim,
		Defer:   func() time.Duration { return t.service.peers.deference(t.Name) },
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
	peers := t.service.peers
	peers.announceSoon()
	ctx, stepDown := context.WithCancel(ctx)
	var balancer sync.WaitGroup
	defer balancer.Wait()
	defer stepDown()
	defer t.replayed.Store(false)
	defer t.caughtUpAt.Store(0)
	return t.Lead(ctx, broker.Lease{
		Held: lease.Held, Lost: lease.Context().Done(), Grace: t.grace,
		Ready: func() {
			t.replayed.Store(true)
			t.Logger.Info("leading", "instance", t.service.cfg.Instance)
			balancer.Go(func() {
				if successor := peers.awaitBetterLeader(ctx, t.Name); successor != "" {
					t.Logger.Info("handing over", "to", successor)
					stepDown()
				}
			})
		},
	})
}

func (t *tenant) grace() time.Duration {
	s := t.service
	s.mu.Lock()
	shuttingDown, deadline := s.state == StateShutDown, s.deadline
	s.mu.Unlock()
	grace := loneGrace
	if shuttingDown && s.peers.otherFollows(t.Name) {
		grace = handOverGrace
	}
	if !deadline.IsZero() {
		grace = min(grace, time.Until(deadline)*3/4)
	}
	return grace
}

// describe is what this instance tells the others.
func (s *Service) describe() member {
	m := member{Instance: s.cfg.Instance, State: s.State()}
	for _, t := range s.tenants {
		if lease := t.lease.Load(); lease != nil && lease.Context().Err() == nil {
			m.Leads = append(m.Leads, t.Name)
		} else if t.following() {
			m.Follows = append(m.Follows, t.Name)
		}
	}
	return m
}
