package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nats.go/micro"
	"golang.org/x/sync/errgroup"

	"github.com/natsched/natsched/broker/internal/gateway"
	"github.com/natsched/natsched/broker/internal/webhook"
	"github.com/natsched/natsched/journal"
	"github.com/natsched/natsched/journal/jsapi"
	"github.com/natsched/natsched/journal/lock"
	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler"
)

// intakeBytes is the most that all tenants' waiting submissions take together.
const intakeBytes = 1 << 30

// startsAtOnce is how many tenants open, or begin to follow or lead, together. Each spends most of that time waiting for the server's disk.
const startsAtOnce = 16

func (s *Service) bind(ctx context.Context) error {
	control, js, err := s.conns.open("control")
	if err != nil {
		return err
	}
	if err := checkServer(ctx, control, js); err != nil {
		return err
	}
	alone := !othersListen(control)
	if s.peers, err = joinPeers(control, s.cfg.Instance, s.describe, s.checkRivals); err != nil {
		return err
	}
	if !alone {
		s.peers.awaitIntroductions(ctx, s.cfg.Tenants)
	}
	if err := jsapi.Patiently(ctx, control, s.cfg.Logger, func(ctx context.Context) error { return s.openLeases(ctx, js) }); err != nil {
		return err
	}
	s.group = s.locker.Group(lock.GroupOptions{ShortTTL: shortLeaseTTL, Hurry: s.peers.anyFollows, Alive: s.peers.isLeading})
	if s.streams, err = gateway.WatchStreams(js, s.cfg.Logger); err != nil {
		return err
	}
	if err := s.openTenants(ctx); err != nil {
		return err
	}
	_, err = micro.AddService(control, s.identity().MicroConfig("tenants", strings.Join(s.Tenants(), ",")))
	return err
}

// openTenants fails if it can open none, or for a cause that may pass.
func (s *Service) openTenants(ctx context.Context) error {
	group, opening := errgroup.WithContext(ctx)
	// Under an account's limits, each journal takes a share of what those before it have left.
	if group.SetLimit(startsAtOnce); s.limits.Streams > 0 || s.limits.BytesRequired {
		group.SetLimit(1)
	}
	refusals := make([]error, len(s.tenants))
	for i, t := range s.tenants {
		group.Go(func() error {
			err := opening.Err()
			if err == nil {
				err = t.open(opening)
			}
			if err == nil {
				return nil
			}
			if err = fmt.Errorf("tenant %s: %w", t.Name, err); jsapi.MayPass(err) || opening.Err() != nil {
				return err
			}
			refusals[i] = err
			t.stop(err)
			return nil
		})
	}
	if err := group.Wait(); err != nil || slices.Contains(refusals, nil) {
		return err
	}
	return errors.Join(refusals...)
}

func (s *Service) openLeases(ctx context.Context, js jetstream.JetStream) error {
	account, err := js.AccountInfo(ctx)
	if err != nil {
		return fmt.Errorf("reach JetStream: %w", jsapi.NameDomain(js, err))
	}
	if err := checkJetStream(account); err != nil {
		return err
	}
	s.domain = account.Domain
	if s.limits, err = jsapi.ReadLimits(ctx, js, s.cfg.Replicas); err != nil {
		return err
	}
	if s.leases, err = journal.LeaseBucket(ctx, js, s.Tenants(), s.cfg.Replicas); err != nil {
		return err
	}
	s.locker, err = lock.Open(ctx, js, lock.Config{Bucket: s.leases, Replicas: s.cfg.Replicas, Owner: s.cfg.Instance, TTL: leaseTTL})
	return err
}

// newTenant checks what can be told without NATS.
func (s *Service) newTenant(cfg Tenant) (*tenant, error) {
	callbacks, err := webhook.New(webhook.Config{Allow: cfg.CallbackHosts, Secret: cfg.CallbackSecret})
	if err != nil {
		return nil, fmt.Errorf("tenant %s: %w", cfg.Name, err)
	}
	t := &tenant{service: s, cfg: cfg, conns: s.conns.sibling(s.tenantPingEvery()), Tenant: gateway.Tenant{
		Name: cfg.Name, Identity: s.identity(), Logger: s.cfg.Logger.With("tenant", cfg.Name),
		Policy:   &gateway.Policy{Tenant: cfg.Name, Targets: cfg.Targets, Excluded: cfg.excluded, Callbacks: callbacks},
		OnEvents: func(events []payload.Event) { s.cfg.Observer.Events(cfg.Name, events) },
	}}
	t.halted, t.halt = context.WithCancelCause(context.Background())
	return t, nil
}

func (t *tenant) open(ctx context.Context) error {
	s := t.service
	t.Policy.Streams, t.started = s.streams, time.Now()
	storage, js, err := t.conns.open(t.Name + " journal")
	if err != nil {
		return err
	}
	t.witness = journal.NewWitness(js, journal.WitnessConfig{
		Name: t.Name, Bucket: s.leases, Replicas: s.locker.Replicas(), Dir: s.cfg.WitnessDir, Logger: t.Logger,
	})
	if err := t.resumeRestore(ctx, js); err != nil {
		return err
	}
	if err := jsapi.Patiently(ctx, storage, t.Logger, func(ctx context.Context) error { return t.openStreams(ctx, js) }); err != nil {
		return err
	}
	t.Scheduler, err = scheduler.New(scheduler.Config{
		Journal: t.commits, Name: t.Name, MaxBytes: t.cfg.MaxBytes, MaxJobs: t.cfg.MaxJobs, Dialect: t.cfg.Dialect, KeepFired: s.cfg.KeepFired, MaxMessage: int(storage.MaxPayload()),
		IndexDir: t.indexDir(), ExactBackoff: s.cfg.ExactBackoff, IdleFollow: s.idleFollowEvery(), IdleTrim: s.idleCheckEvery(), LeasePoll: s.idleEvery(0, 200*time.Microsecond),
		Admit: t.Policy.Admit, Now: s.cfg.Now, Steady: s.cfg.Steady, Logger: t.Logger,
		OnCommit: func(took time.Duration, bytes int) { s.cfg.Observer.Commit(t.Name, took, bytes) },
	})
	if err != nil {
		return err
	}
	if t.Requests, _, err = t.conns.open(t.Name + " requests"); err != nil {
		return err
	}
	noteServer := t.Requests.ReconnectHandler()
	t.Requests.SetReconnectHandler(func(nc *nats.Conn) {
		noteServer(nc)
		t.Intake.Recheck()
	})
	if t.Deliveries, _, err = t.conns.open(t.Name + " deliveries"); err != nil {
		return err
	}
	t.Logger.Info(durability(t.commits.Replicas(), s.cfg.Synced), "replicas", t.commits.Replicas())
	if asked := cmp.Or(s.cfg.Replicas, s.locker.Replicas()); t.commits.Replicas() < asked {
		t.Logger.Warn("the journal has fewer replicas than asked for, and is left as it is: raise them with nats stream edit",
			"streams", t.commits.Streams(), "asked", asked)
	}
	t.isOpen.Store(true)
	return t.AnswerPings()
}

// indexDir is empty if there is no directory to use, and every job then stays in memory.
func (t *tenant) indexDir() string {
	if dir := t.service.cfg.IndexDir; dir != "" {
		return filepath.Join(dir, t.Name)
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return ""
	}
	// One user may serve tenants of the same name on several systems.
	return filepath.Join(cache, "natsched", "index", t.Name+"-"+t.journalID.Hash)
}

func (t *tenant) openStreams(ctx context.Context, js jetstream.JetStream) (err error) {
	s, tenants := t.service, int64(len(t.service.tenants))
	budget := cmp.Or(t.cfg.MaxBytes, scheduler.DefaultMaxBytes)
	cfg := journal.Config{
		Name: t.Name, Replicas: s.cfg.Replicas, Logger: t.Logger, Disk: s.cfg.Disk, Witness: t.witness, Leases: s.leases, Sentinel: s.sentinel,
		// Compaction needs room for a second copy, and adds leave a third free. Later tenants have less to share.
		MaxBytes: 3*min(budget, 1<<50) + 512<<20, Share: tenants + 1 - int64(slices.Index(s.tenants, t)),
	}
	// A second intake would acknowledge submissions too, so a rival must be found before anything is created.
	others := s.peers.serving(t.Name)
	if len(others) > 0 {
		if _, err := journal.OpenExisting(ctx, js, cfg); errors.Is(err, jetstream.ErrStreamNotFound) && time.Since(t.started) > 2*time.Second {
			return rivalError(others[0].Instance)
		} else if err != nil {
			return err
		}
	}
	if t.commits, err = journal.Open(ctx, js, cfg); err != nil {
		return err
	}
	t.journalID = identify(t.commits, s.domain)
	for _, other := range others {
		if other.Journals[t.Name].Hash != t.journalID.Hash {
			return t.yieldTo(ctx, other.Instance)
		}
	}
	if err := t.commits.Verify(ctx); err != nil {
		return err
	}
	largest := int64(scheduler.LargestSubmission(t.commits))
	t.Intake, err = gateway.OpenIntake(ctx, js, gateway.IntakeConfig{
		Tenant: t.Name, Replicas: t.commits.Replicas(), MaxMessage: int(largest), Logger: t.Logger,
		MaxBytes: max(min(budget, intakeBytes/tenants), 4*largest), Share: 4 * tenants, IdleCheck: s.idleCheckEvery(), Survey: &s.survey,
	})
	return err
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
