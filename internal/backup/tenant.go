package backup

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/natsched/natsched/internal/intake"
	"github.com/natsched/natsched/journal"
	"github.com/natsched/natsched/journal/jsapi"
	"github.com/natsched/natsched/journal/lock"
)

// lockKey is in the tenant's scope, among the leases.
const lockKey = "natsched-restore"

// Exclusively runs write while nobody else restores the tenant, or moves one here. It waits for whoever does.
func Exclusively(ctx context.Context, js jetstream.JetStream, cfg journal.Config, write func(context.Context) error) error {
	locker, err := lock.Open(ctx, js, lock.Config{Bucket: cfg.Leases, Replicas: cfg.Replicas})
	if err != nil {
		return err
	}
	lease, err := awaitLock(ctx, locker, cfg)
	if err != nil {
		return err
	}
	defer lease.Release(context.WithoutCancel(ctx)) //nolint:errcheck // A lease that is not released expires.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(lease.Context(), cancel)()
	if err = write(ctx); err != nil && lease.Context().Err() != nil {
		return errors.Join(err, context.Cause(lease.Context()))
	}
	return err
}

// awaitLock waits for as long as the lock has a holder, but not for a store that refuses to note ours.
func awaitLock(ctx context.Context, locker *lock.Locker, cfg journal.Config) (*lock.Lease, error) {
	if holder, _ := locker.Holder(ctx, cfg.Name, lockKey); holder != "" { // Waiting meets any error again.
		cfg.Logger.Warn("waiting for a restore or a move of this tenant to end, or for its lock to expire", "holder", holder, "expires_after", locker.TTL())
	}
	for {
		waiting, cancel := context.WithTimeout(ctx, locker.TTL()+2*time.Second)
		lease, err := locker.Wait(waiting, cfg.Name, lockKey)
		cancel()
		if !errors.Is(err, lock.ErrHeld) || ctx.Err() != nil {
			return lease, err
		}
	}
}

// BeginTenant deletes a tenant's journal and intake, and begins a journal that cannot be opened until [FinishTenant].
func BeginTenant(ctx context.Context, js jetstream.JetStream, cfg journal.Config, first uint64, room jsapi.Room) (restoration *journal.Restoration, err error) {
	err = patiently(ctx, js, cfg, func(ctx context.Context) (err error) {
		// The journal goes first, or it could be served without its submissions.
		if err := journal.Retire(ctx, js, cfg.Name); err != nil {
			return err
		}
		if err := intake.Delete(ctx, js, cfg.Name); err != nil {
			return err
		}
		restoration, err = journal.BeginRestore(ctx, js, cfg, first, room)
		return err
	})
	return restoration, err
}

// FinishTenant lets a tenant be served. Its intake opens last, since until then all may be written again.
func FinishTenant(ctx context.Context, js jetstream.JetStream, cfg journal.Config, restoration *journal.Restoration) error {
	return patiently(ctx, js, cfg, func(ctx context.Context) error {
		if err := restoration.Finish(ctx); err != nil {
			return err
		}
		if err := intake.OpenCopy(ctx, js, cfg.Name, restoration.Journal()); err != nil {
			return fmt.Errorf("open the intake: %w", err)
		}
		return nil
	})
}

func patiently(ctx context.Context, js jetstream.JetStream, cfg journal.Config, try func(context.Context) error) error {
	return jsapi.PatientlyOnCluster(ctx, js.Conn(), cfg.Logger, try)
}
