package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/natsched/natsched/internal/intake"
	"github.com/natsched/natsched/journal"
	"github.com/natsched/natsched/journal/jsapi"
	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler"
)

const (
	// A submission that the server has passed to the desk is stored, or refused, within this time.
	storingTime = 5 * time.Second
)

// IntakeConfig says how to make an intake's stream. A stream that exists keeps the limits that it has.
type IntakeConfig struct {
	Tenant   string
	Replicas int
	// The stream takes up to MaxBytes, and one part in Share of the storage that is free.
	MaxBytes, Share int64
	// Survey, if set, is common to the intakes that share the storage.
	Survey *jsapi.Survey
	// MaxMessage is the size of the largest submission that the journal could keep.
	MaxMessage int
	// IdleCheck is the longest that an idle intake goes unread, in case a submission was not seen on its way. It is at least 2 s.
	IdleCheck time.Duration
	Logger    *slog.Logger
}

// Intake is the stream behind a tenant's submit subject. It takes jobs while no scheduler runs.
type Intake struct {
	js     jetstream.JetStream
	tenant string
	config IntakeConfig
	size   jsapi.Size
	log    *slog.Logger

	idleCheck time.Duration
	recheck   chan struct{}

	lostBytes atomic.Uint64 // This much of a loss has been logged.

	mu                   sync.Mutex
	submittedAt, emptyAt time.Time // when a submission was last seen on its way, and none was last found waiting
}

// OpenIntake creates the tenant's intake if there is none, reopens it if it is closed, and gives it the limits that it lacks.
func OpenIntake(ctx context.Context, js jetstream.JetStream, cfg IntakeConfig) (*Intake, error) {
	in := &Intake{js: js, tenant: cfg.Tenant, config: cfg, log: cmp.Or(cfg.Logger, slog.Default()), size: jsapi.Size{Want: cfg.MaxBytes, Share: cfg.Share, Survey: cfg.Survey, Needed: func(jsapi.Limits) bool { return true }}}
	in.idleCheck, in.recheck = max(cfg.IdleCheck, intakeUpkeep), make(chan struct{}, 1)
	stream, err := in.bind(ctx)
	if err != nil {
		return nil, err
	}
	if stream, err = intake.Reopen(ctx, js, cfg.Tenant, stream); err != nil {
		return nil, err
	}
	if stream, err = intake.LimitMessages(ctx, js, stream, cfg.MaxMessage); err == nil {
		_, err = jsapi.Limit(ctx, js, stream, in.size)
	}
	if err != nil {
		in.log.Warn("cannot limit the size of the intake, so submissions could fill the store", "stream", intake.Name(cfg.Tenant), "error", err)
	}
	return in, nil
}

func (in *Intake) bind(ctx context.Context) (jetstream.Stream, error) {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	config := intake.Config(in.tenant, uuid.NewString(), in.config.Replicas, in.config.MaxMessage)
	stream, err := jsapi.Bind(ctx, in.js, config, in.size)
	if err != nil {
		return nil, fmt.Errorf("open stream %s: %w", config.Name, err)
	}
	if fault := journal.Lossy(&stream.CachedInfo().Config); fault != "" {
		return nil, &journal.UnsafeError{Stream: config.Name, Fault: fault}
	}
	in.lostBytes.Store(ReportIntakeLoss(ctx, in.js, in.tenant, in.lostBytes.Load(), in.log))
	return stream, nil
}

// ReportIntakeLoss logs an error if the server has dropped damaged submissions, unless it is the
// loss of so many bytes that is known. It returns the bytes known now. The tenant's jobs are
// sound, and nothing would bring the submissions back, so this is no reason to stop.
func ReportIntakeLoss(ctx context.Context, js jetstream.JetStream, tenant string, known uint64, log *slog.Logger) uint64 {
	state, err := jsapi.ReadLoss(ctx, js, intake.Name(tenant))
	if err != nil || state.Lost.Bytes == jsapi.UnknownLoss {
		return known // The report lasts, so the next call sees it.
	}
	if lost := state.Lost; lost.Bytes != 0 && lost.Bytes != known {
		what := []any{"stream", intake.Name(tenant), "lost_bytes", lost.Bytes, "last_kept", state.LastSeq, "last_kept_at", state.LastTime}
		if len(lost.Msgs) > 0 {
			what = append(what, "first_lost", slices.Min(lost.Msgs), "last_lost", slices.Max(lost.Msgs))
		}
		log.Error("the intake is damaged, and NATS has dropped submissions that it may have acknowledged: submit again those that are not jobs, and check the disk", what...)
	}
	return state.Lost.Bytes
}

func (in *Intake) noteSubmission() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.submittedAt = time.Now()
	in.Recheck()
}

// Recheck has an idle intake read now, as when submissions may have gone unseen.
func (in *Intake) Recheck() {
	select {
	case in.recheck <- struct{}{}:
	default:
	}
}

func (in *Intake) inUse() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return time.Since(in.submittedAt) < intakeIdleAfter
}

// noteEmpty takes the time at which no submission was waiting, or zero if one may be.
func (in *Intake) noteEmpty(at time.Time) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.emptyAt = at
}

// last is the position of the latest submission, or zero if none can be waiting.
// It asks the server only if one may have come since the intake was last empty, or that is long ago.
func (in *Intake) last(ctx context.Context) (scheduler.IntakePosition, error) {
	in.mu.Lock()
	empty := in.emptyAt.Sub(in.submittedAt) > storingTime && time.Since(in.emptyAt) < 2*intakeUpkeep
	in.mu.Unlock()
	if empty {
		return scheduler.IntakePosition{}, nil
	}
	in.Recheck()
	ctx, cancel := context.WithTimeout(ctx, 500*time.Millisecond)
	defer cancel()
	stream, err := in.js.Stream(ctx, intake.Name(in.tenant))
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return scheduler.IntakePosition{}, nil
	}
	if err == nil {
		err = jsapi.CheckLeader(stream.CachedInfo())
	}
	if err != nil {
		return scheduler.IntakePosition{}, payload.Errorf(payload.CodeUnavailable, "JetStream cannot say just now which submissions wait (%v): try again", err)
	}
	info := stream.CachedInfo()
	if info.State.Msgs == 0 {
		return scheduler.IntakePosition{}, nil
	}
	return intake.Last(info), nil
}

// ForgetSubmissions drops a tenant's submissions up to a position, so that a new journal does not take them again.
func ForgetSubmissions(ctx context.Context, js jetstream.JetStream, tenant string, through scheduler.IntakePosition) error {
	stream, err := js.Stream(ctx, intake.Name(tenant))
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil
	}
	if err != nil || intake.Identity(stream.CachedInfo()) != through.Stream || through.Sequence == 0 || through.Sequence > stream.CachedInfo().State.LastSeq {
		return err
	}
	return stream.Purge(ctx, jetstream.WithPurgeSequence(through.Sequence+1))
}
