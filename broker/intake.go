package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/natsched/natsched/journal"
	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler"
	"golang.org/x/time/rate"
)

const (
	mostSubmissions = 10_000_000
	takeAtOnce      = 256
	intakePause     = 500 * time.Millisecond
	intakeUpkeep    = 2 * time.Second
	identityKey     = "natsched.id"
)

// Intake is the stream behind a tenant's submit subject. It takes jobs while no scheduler runs.
type Intake struct {
	js     jetstream.JetStream
	config jetstream.StreamConfig

	logLimit *rate.Limiter
}

// OpenIntake creates the tenant's intake if there is none.
func OpenIntake(ctx context.Context, js jetstream.JetStream, tenant string, replicas int) (*Intake, error) {
	in := &Intake{js: js, logLimit: rate.NewLimiter(10, 100), config: jetstream.StreamConfig{
		Name: "natsched-submit-" + tenant, Description: "natsched: jobs that wait for a scheduler",
		Subjects: []string{payload.Subject(tenant, payload.OpSubmit)}, Replicas: replicas,
		MaxMsgs: mostSubmissions, Discard: jetstream.DiscardNew, Duplicates: payload.DuplicateWindow,
	}}
	_, _, err := in.bind(ctx)
	return in, err
}

// bind also returns what tells this stream from an earlier one of its name.
func (in *Intake) bind(ctx context.Context) (stream jetstream.Stream, identity string, err error) {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	stream, err = in.js.Stream(ctx, in.config.Name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		config := in.config
		config.Metadata = map[string]string{identityKey: uuid.NewString()}
		if stream, err = in.js.CreateStream(ctx, config); errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
			stream, err = in.js.Stream(ctx, in.config.Name)
		}
	}
	if err != nil {
		return nil, "", fmt.Errorf("open stream %s: %w", in.config.Name, err)
	}
	info := stream.CachedInfo()
	if fault := journal.Lossy(&info.Config); fault != "" {
		return nil, "", &journal.UnsafeError{Stream: in.config.Name, Fault: fault}
	}
	return stream, cmp.Or(info.Config.Metadata[identityKey], payload.FormatTime(info.Created)), nil
}

// Forget drops the submissions up to a position, so that a new journal does not take them again.
func (in *Intake) Forget(ctx context.Context, through scheduler.IntakePosition) error {
	stream, identity, err := in.bind(ctx)
	if err != nil || identity != through.Stream || through.Sequence == 0 || through.Sequence > stream.CachedInfo().State.LastSeq {
		return err
	}
	return stream.Purge(ctx, jetstream.WithPurgeSequence(through.Sequence+1))
}

// feed turns submissions into jobs until ctx ends.
func (in *Intake) feed(ctx context.Context, t *Tenant) {
	const worrying = 10 // failures in a row, which an election does not cause
	warn := rate.Sometimes{Interval: time.Minute}
	for failures := 0; ; failures++ {
		began := time.Now()
		err := in.consume(ctx, t)
		if time.Since(began) > 3*intakeUpkeep {
			failures = 0
		}
		if ctx.Err() == nil && failures >= worrying {
			warn.Do(func() { t.Logger.Warn("submissions are not being taken; still trying", "error", err) })
		}
		if !pause(ctx, intakePause) {
			return
		}
	}
}

func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

func (in *Intake) consume(ctx context.Context, t *Tenant) error {
	stream, identity, err := in.bind(ctx)
	if err != nil {
		return err
	}
	if info := stream.CachedInfo(); info.Config.Replicas > 1 && info.Cluster != nil && info.Cluster.Leader == "" {
		// A replica that lags would pass for an older copy, and all would be taken again.
		return errors.New("the stream has no leader")
	}
	at, err := t.Scheduler.Intake(ctx)
	if err != nil {
		return err
	}
	if at.Stream != identity || at.Sequence > stream.CachedInfo().State.LastSeq {
		// The stream is new, or is an older copy of itself.
		at = scheduler.IntakePosition{Stream: identity}
		if err := t.Scheduler.RestartIntake(ctx, identity); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	messages, stop, err := listen(ctx, stream, at.Sequence+1)
	if err != nil {
		return err
	}
	defer stop()
	upkeep := time.NewTicker(intakeUpkeep)
	defer upkeep.Stop()
	for waiting := false; ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-upkeep.C:
			stream, current, err := in.bind(ctx)
			if err != nil {
				return err
			}
			state := stream.CachedInfo().State
			// Messages that stay undelivered mean that the consumer has died with its server.
			if current != identity || state.LastSeq < at.Sequence || waiting && len(messages) == 0 {
				return errors.New("the stream or its consumer has changed")
			}
			if waiting = state.Msgs > 0 && state.LastSeq > at.Sequence; state.Msgs > 0 && state.FirstSeq <= at.Sequence {
				_ = stream.Purge(ctx, jetstream.WithPurgeSequence(at.Sequence+1)) // the next upkeep tries again
			}
		case first := <-messages:
			batch := []jetstream.Msg{first}
			for range len(messages) {
				batch = append(batch, <-messages)
			}
			if at, err = in.take(ctx, t, identity, batch); err != nil {
				return err
			}
			waiting = false
		}
	}
}

func listen(ctx context.Context, stream jetstream.Stream, from uint64) (messages chan jetstream.Msg, stop func(), err error) {
	createCtx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	// Not an ordered consumer: stopping one can take ten seconds, and hold up a failover.
	consumer, err := stream.CreateConsumer(createCtx, jetstream.ConsumerConfig{
		DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: from, InactiveThreshold: 30 * time.Second,
		AckPolicy: jetstream.AckNonePolicy, Replicas: 1, MemoryStorage: true,
	})
	if err != nil {
		return nil, nil, err
	}
	messages = make(chan jetstream.Msg, takeAtOnce)
	var delivered uint64
	consuming, err := consumer.Consume(func(msg jetstream.Msg) {
		// After a lost message none is passed on, and the upkeep starts afresh.
		if meta, err := msg.Metadata(); err != nil || meta.Sequence.Consumer != delivered+1 {
			return
		}
		delivered++
		select {
		case messages <- msg:
		case <-ctx.Done():
		}
	}, jetstream.PullMaxBytes(16<<20))
	if err != nil {
		return nil, nil, err
	}
	return messages, consuming.Stop, nil
}

// take hands a batch to the scheduler, and waits for as long as the tenant is full.
func (in *Intake) take(ctx context.Context, t *Tenant, identity string, batch []jetstream.Msg) (scheduler.IntakePosition, error) {
	submissions := make([]scheduler.Submission, len(batch))
	var last scheduler.IntakePosition
	for i, msg := range batch {
		meta, err := msg.Metadata()
		if err != nil {
			return last, err
		}
		last = scheduler.IntakePosition{Stream: identity, Sequence: meta.Sequence.Stream}
		sub := &submissions[i]
		sub.Position = last
		if sub.Draft, sub.Err = prepareSubmission(t.Scheduler, msg, meta.Timestamp); errors.Is(sub.Err, payload.ErrUnavailable) {
			return last, sub.Err
		}
	}
	for {
		results, err := t.Scheduler.Take(ctx, submissions)
		if err != nil {
			return last, err
		}
		for i, result := range results {
			if result.Err != nil {
				id, refusal := jobIDIn(payload.Header(batch[i].Headers())), payload.AsError(result.Err, payload.CodeInvalidRequest)
				t.Scheduler.Reject(id, refusal)
				if in.logLimit.Allow() {
					t.Logger.Warn("refused a submission", "sequence", submissions[i].Position.Sequence, "id", payload.Quote(id), "code", refusal.Code, "error", refusal.Message)
				}
			}
		}
		if submissions, batch = submissions[len(results):], batch[len(results):]; len(submissions) == 0 {
			return last, nil
		}
		if !pause(ctx, intakePause) {
			return last, ctx.Err()
		}
	}
}

func prepareSubmission(s *scheduler.Scheduler, msg jetstream.Msg, stored time.Time) (scheduler.Draft, error) {
	header := payload.Header(msg.Headers())
	// These were meant for the intake's stream, which has acted on them.
	maps.DeleteFunc(header, func(name string, _ []string) bool { return strings.HasPrefix(name, "Nats-Expected-") })
	var spec payload.Spec
	if err := spec.ReadRequest(header, msg.Data()); err != nil {
		return scheduler.Draft{}, err
	}
	// The age is taken first, so that the time between the readings makes nothing early.
	age := max(time.Since(stored), 0)
	return s.Prepare(&spec, s.Now().Add(-age))
}
