package backup

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/natsched/natsched/internal/intake"
	"github.com/natsched/natsched/journal"
	"github.com/natsched/natsched/journal/jsapi"
)

// Options say how to restore.
type Options struct {
	// DeleteFirst lets a restore delete the old tenant first, if the new cannot be written beside it.
	// If that is cut short, there is neither.
	DeleteFirst bool
	// CheckUnserved is called just before the old tenant is given up, and an error keeps it.
	CheckUnserved func() error
	Progress      Progress
}

// The error of a restore says what it has left.
var (
	ErrUnchanged = errors.New("nothing was changed")
	ErrSwitched  = errors.New("the restore is not complete, but the server has the backup, and the tenant will start from that")
	errOldOrNew  = errors.New("the tenant will start as the old one or the new: run the restore again")
	errNeither   = errors.New("the restore is not complete, so run it again before you start the tenant")

	// ErrNotBeside comes with ErrUnchanged where [Options.DeleteFirst] may help.
	ErrNotBeside = errors.New("the backup cannot be written beside the tenant")
)

// Restore puts the backup in place of a tenant, which nobody may be serving.
//
// It stores the backup in a stage, and then switches by deleting the old journal. Until
// then the tenant is the old one. From then on it is the new, which [Resume] finishes.
func (b *Backup) Restore(ctx context.Context, js jetstream.JetStream, cfg journal.Config, opts Options) error {
	left := ErrUnchanged
	err := Exclusively(ctx, js, cfg, func(ctx context.Context) error {
		s, p, err := b.stage(ctx, js, cfg, opts)
		if err != nil {
			return err
		}
		left = errOldOrNew
		if err := s.complete(ctx, cfg, b, p); err != nil {
			return err
		}
		if err := patiently(ctx, js, cfg, func(ctx context.Context) error { return journal.Retire(ctx, js, cfg.Name) }); err != nil {
			return err
		}
		left = ErrSwitched
		return b.install(ctx, js, cfg, p, opts.Progress)
	})
	if errors.Is(left, ErrUnchanged) && cannotStage(err) {
		if opts.DeleteFirst {
			return b.restoreInPlace(ctx, js, cfg, opts)
		}
		err = fmt.Errorf("%w: %w", ErrNotBeside, err)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", left, err)
	}
	return nil
}

var (
	errFewStreams = errors.New("the account may have too few streams: remove one, or raise its max_streams")
	errEarlier    = errors.New("an earlier restore was cut short, and cannot be finished")
)

func cannotStage(err error) bool {
	return jsapi.LacksRoom(err) || errors.Is(err, nats.ErrPermissionViolation) ||
		errors.Is(err, errDiskFull) || errors.Is(err, errFewStreams) || errors.Is(err, errEarlier)
}

// stage does all that can be undone, and undoes it if it fails. It leaves the intake
// closed, so that no submission is acknowledged after the switch and then dropped.
func (b *Backup) stage(ctx context.Context, js jetstream.JetStream, cfg journal.Config, opts Options) (s *stage, p plan, err error) {
	if err := settle(ctx, js, cfg, opts.Progress); err != nil {
		return nil, p, fmt.Errorf("%w: %w", errEarlier, err)
	}
	defer func() {
		if err != nil {
			tidying, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
			defer cancel()
			_ = deleteStage(tidying, js, cfg) // The tenant's next start deletes it otherwise.
		}
	}()
	if s, err = createStage(ctx, js, cfg); err != nil {
		return nil, p, err
	}
	if p, err = b.plan(ctx, js, s.config.Replicas); err != nil {
		return nil, p, err
	}
	limits, err := jsapi.ReadLimits(ctx, js, p.Replicas)
	if err != nil {
		return nil, p, err
	}
	if limits.Streams > 0 && limits.StreamsInUse+p.newStreams > limits.Streams {
		return nil, p, errFewStreams
	}
	if err := s.fill(ctx, cfg, b, p, opts.Progress); err != nil {
		return nil, p, err
	}
	if err := opts.CheckUnserved(); err != nil {
		return nil, p, err
	}
	// An intake that cannot be reached acknowledges nothing, and a restore may be its cure.
	if err := intake.Close(ctx, js, cfg.Name); err != nil && (!jsapi.MayPass(err) || ctx.Err() != nil) {
		return nil, p, err
	}
	return s, p, nil
}

// restoreInPlace takes no lock, for which a full store has no room.
func (b *Backup) restoreInPlace(ctx context.Context, js jetstream.JetStream, cfg journal.Config, opts Options) error {
	p, err := b.plan(ctx, js, cfg.Replicas)
	if err == nil {
		err = opts.CheckUnserved()
	}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrUnchanged, err)
	}
	if err = deleteStage(ctx, js, cfg); err == nil {
		err = b.install(ctx, js, cfg, p, opts.Progress)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", errNeither, err)
	}
	return nil
}

// install deletes the tenant's journal and intake, puts those of the backup in their place, and
// deletes any stage. It may begin again at any point before the new journal can be opened.
func (b *Backup) install(ctx context.Context, js jetstream.JetStream, cfg journal.Config, p plan, progress Progress) error {
	cfg.Replicas = p.Replicas
	restoration, err := BeginTenant(ctx, js, cfg, b.First, p.Journal)
	if err != nil {
		return err
	}
	if err := b.installIntake(ctx, js, cfg, restoration.Journal().Replicas(), p.Intake); err != nil {
		return err
	}
	err = b.eachCommit(ctx, func(body []byte) error {
		progress("Restored", "commit", int(restoration.Next()-b.First), b.Commits())
		return restoration.Append(ctx, body)
	})
	if err != nil {
		return err
	}
	if err := restoration.Flush(ctx); err != nil {
		return err
	}
	if err := FinishTenant(ctx, js, cfg, restoration); err != nil {
		return err
	}
	return deleteStage(ctx, js, cfg)
}

func (b *Backup) installIntake(ctx context.Context, js jetstream.JetStream, cfg journal.Config, replicas int, room jsapi.Room) error {
	if b.origin == nil {
		return nil
	}
	var copied *intake.Copy
	err := patiently(ctx, js, cfg, func(ctx context.Context) (err error) {
		copied, err = intake.BeginCopy(ctx, js, cfg.Name, *b.origin, replicas, room)
		return err
	})
	if err != nil {
		return err
	}
	err = b.eachSubmission(ctx, func(encoded []byte) error {
		s, err := intake.Decode(encoded)
		if err != nil {
			return err
		}
		return copied.Add(ctx, &s)
	})
	if err != nil {
		return err
	}
	return copied.Flush(ctx)
}

// Resume finishes a tenant's restore if that was cut short after its switch, and otherwise clears
// away what it left. It waits for one that is running. It comes before the journal is opened.
func Resume(ctx context.Context, js jetstream.JetStream, cfg journal.Config) error {
	var found bool
	err := jsapi.Patiently(ctx, js.Conn(), cfg.Logger, func(ctx context.Context) (err error) {
		found, err = hasStage(ctx, js, cfg.Name)
		return err
	})
	if err != nil || !found {
		return err
	}
	err = Exclusively(ctx, js, cfg, func(ctx context.Context) error { return settle(ctx, js, cfg, Quiet) })
	if err != nil {
		return fmt.Errorf("finish a restore that was cut short: %w", err)
	}
	return nil
}

// settle is [Resume] for a caller who has the lock.
func settle(ctx context.Context, js jetstream.JetStream, cfg journal.Config, progress Progress) error {
	var found, stands bool
	err := patiently(ctx, js, cfg, func(ctx context.Context) (err error) {
		if found, err = hasStage(ctx, js, cfg.Name); found {
			stands, err = journal.Stands(ctx, js, cfg.Name)
		}
		return err
	})
	if err != nil || !found {
		return err
	}
	if !stands {
		b, p, err := readStage(ctx, js, cfg, progress)
		if err != nil {
			return err
		}
		if b != nil {
			cfg.Logger.Warn("finishing a restore that was cut short", "backup_taken", b.Taken)
			return b.install(ctx, js, cfg, p, progress)
		}
	}
	cfg.Logger.Warn("a restore was cut short, and has left the tenant whole; deleting its copy of the backup", "stream", stageName(cfg.Name))
	return deleteStage(ctx, js, cfg)
}
