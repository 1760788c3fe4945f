package gateway

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/natsched/natsched/internal/intake"
	"github.com/natsched/natsched/journal/jsapi"
	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler"
	"github.com/natsched/natsched/scheduler/sleep"
	"golang.org/x/time/rate"
)

const (
	intakePause  = 500 * time.Millisecond
	intakeUpkeep = 2 * time.Second
	// With no submission for this long, the intake does without a consumer.
	intakeIdleAfter = time.Minute
	// A submission that has been taken stays this long, so that a backup of the journal
	// and a later one of the intake have it between them.
	keepTaken = time.Hour
)

// errOlderCopy means that the stream has been restored from a backup, and gives sequences out again.
var errOlderCopy = errors.New("the stream is an older copy of itself")

// intakeConsumer turns one term's submissions into jobs.
type intakeConsumer struct {
	*Tenant
	logLimit *rate.Limiter

	stream   jetstream.Stream
	readAt   time.Time // This is when the stream's state was last read.
	tookAt   time.Time
	identity string
	taken    uint64 // Every submission up to this sequence is in the journal.
	// passed is where the stream ended when the consumer last found nothing more. It is past taken if the last submissions were deleted.
	passed   uint64
	unpurged int64 // This many bytes have been read since the last upkeep.
	takenBy  []takenMark
}

// takenMark says how far the stream had been taken at a time.
type takenMark struct {
	at       time.Time
	sequence uint64
}

func (t *Tenant) runIntake(ctx context.Context) {
	const warnAfter = 10 // An election causes fewer failures in a row than this.
	f := &intakeConsumer{Tenant: t, logLimit: rate.NewLimiter(10, 100)}
	warn := rate.Sometimes{Interval: time.Minute}
	defer t.Intake.noteEmpty(time.Time{})
	var err error
	for failures := 0; ; failures++ {
		began := time.Now()
		if err = f.consume(ctx, errors.Is(err, errOlderCopy)); time.Since(began) > 3*intakeUpkeep {
			failures = 0
		}
		if err == nil {
			continue
		}
		if ctx.Err() == nil && failures >= warnAfter {
			warn.Do(func() { t.Logger.Warn("submissions are not being taken; still trying", "error", err) })
		}
		if !sleep.For(ctx, intakePause) {
			return
		}
	}
}

func (f *intakeConsumer) refresh(ctx context.Context) (*jetstream.StreamInfo, error) {
	stream, err := f.Intake.bind(ctx)
	if err != nil {
		return nil, err
	}
	f.stream, f.readAt = stream, time.Now()
	return stream.CachedInfo(), jsapi.CheckLeader(stream.CachedInfo())
}

// consume may read a submission again, since the scheduler passes over those that it has taken.
// It returns nil when a spell of idleness ends.
func (f *intakeConsumer) consume(ctx context.Context, fromStart bool) error {
	info, err := f.refresh(ctx)
	if err != nil {
		return err
	}
	at, err := f.Scheduler.Intake(ctx)
	if err != nil {
		return err
	}
	identity, behind := intake.Identity(info), at.Sequence > info.State.LastSeq
	if at.Stream != identity || behind && at.Stored == 0 {
		at = scheduler.IntakePosition{Stream: identity}
		if err := f.Scheduler.RestartIntake(ctx, identity); err != nil {
			return err
		}
	}
	// Reading the last one again shows whether it is still the same.
	from := max(at.Sequence, 1)
	if behind || fromStart {
		from = 1
	}
	if f.identity != identity || from == 1 {
		f.takenBy = nil
	}
	f.identity, f.taken, f.passed = identity, 0, 0
	if from > info.State.LastSeq || info.State.Msgs == 0 {
		f.taken = info.State.LastSeq
	}
	if f.noteIfEmpty(info); f.isIdle(info) {
		return f.rest(ctx, info.State)
	}
	reader, err := openReader(ctx, f.Intake.js, f.stream, from)
	if err != nil {
		return err
	}
	defer reader.close()
	for !f.isIdle(info) {
		batch, err := reader.next(ctx)
		if err != nil {
			return err
		}
		if len(batch) > 0 && batch[0].sequence == at.Sequence && from > 1 && !at.Covers(f.positionOf(&batch[0])) {
			return errOlderCopy
		}
		if len(batch) == 0 {
			f.passed = info.State.LastSeq
		}
		if err := f.take(ctx, batch); err != nil {
			return err
		}
		if len(batch) == 0 || time.Since(f.readAt) >= intakeUpkeep || f.unpurged > max(info.Config.MaxBytes/8, 0) && info.Config.MaxBytes > 0 {
			if info, err = f.upkeep(ctx); err != nil {
				return err
			}
		}
	}
	reader.close()
	return f.rest(ctx, info.State)
}

func (f *intakeConsumer) isIdle(info *jetstream.StreamInfo) bool {
	return f.taken >= info.State.LastSeq && !f.Intake.inUse() && (info.State.Msgs == 0 || time.Since(f.tookAt) > intakeIdleAfter)
}

// rest keeps the stream up, less and less often, until a submission is seen on its way or found there.
func (f *intakeConsumer) rest(ctx context.Context, idle jetstream.StreamState) error {
	for pause := intakeUpkeep; !f.Intake.inUse(); pause = min(8*pause, f.Intake.idleCheck) {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-f.Intake.recheck:
			pause = intakeUpkeep / 8
		case <-time.After(pause - rand.N(pause/4)):
		}
		if info, err := f.upkeep(ctx); err != nil || info.State.LastSeq != idle.LastSeq || !info.State.LastTime.Equal(idle.LastTime) {
			return err
		}
	}
	return nil
}

func (f *intakeConsumer) noteIfEmpty(info *jetstream.StreamInfo) {
	if max(f.taken, f.passed) >= info.State.LastSeq {
		f.Intake.noteEmpty(f.readAt)
	} else {
		f.Intake.noteEmpty(time.Time{})
	}
}

// upkeep drops the submissions that were taken long ago or, if the stream or the store needs the room, all that were taken.
func (f *intakeConsumer) upkeep(ctx context.Context) (*jetstream.StreamInfo, error) {
	// A stream that is being deleted is made again only after a pause, or the server would delete the new one's files.
	if _, err := f.stream.Info(ctx); err != nil {
		return nil, err
	}
	info, err := f.refresh(ctx)
	if err != nil {
		return nil, err
	}
	if intake.Identity(info) != f.identity || info.State.LastSeq < f.taken {
		return nil, errors.New("the stream has changed")
	}
	f.noteIfEmpty(info)
	if n := len(f.takenBy); n == 0 || f.takenBy[n-1].sequence < f.taken {
		f.takenBy = append(f.takenBy, takenMark{f.readAt, f.taken})
	}
	var through uint64
	for ; len(f.takenBy) > 0 && time.Since(f.takenBy[0].at) > keepTaken; f.takenBy = f.takenBy[1:] {
		through = f.takenBy[0].sequence
	}
	if int64(info.State.Bytes) > info.Config.MaxBytes/4 || info.State.Msgs > intake.MostSubmissions/4 || f.Scheduler.ShortOfRoom() {
		through = f.taken
	}
	if f.unpurged = 0; info.State.Msgs > 0 && info.State.FirstSeq <= through {
		_ = f.stream.Purge(ctx, jetstream.WithPurgeSequence(through+1)) // A later upkeep makes up for it.
	}
	return info, nil
}

func (f *intakeConsumer) positionOf(msg *submitted) scheduler.IntakePosition {
	return scheduler.IntakePosition{Stream: f.identity, Sequence: msg.sequence, Stored: msg.stored.UnixNano()}
}

// take hands a batch to the scheduler, and waits for as long as the tenant is full.
func (f *intakeConsumer) take(ctx context.Context, batch []submitted) error {
	// An age is measured on the server's clock alone, and is never too great, so nothing is early.
	serverNow := f.stream.CachedInfo().TimeStamp.Add(time.Since(f.readAt))
	now := f.Scheduler.Now()
	submissions := make([]scheduler.Submission, len(batch))
	for i := range batch {
		header := payload.Header(batch[i].Header)
		// These were meant for the intake's stream, which has acted on them.
		maps.DeleteFunc(header, func(name string, _ []string) bool { return strings.HasPrefix(name, "Nats-Expected-") })
		since := now.Add(-max(serverNow.Sub(batch[i].stored), 0))
		submissions[i] = scheduler.Submission{Position: f.positionOf(&batch[i]), Header: header, Payload: batch[i].Data, Since: since}
		f.unpurged += int64(batch[i].Size())
	}
	for len(submissions) > 0 {
		f.tookAt = time.Now()
		results, err := f.Scheduler.Take(ctx, submissions)
		if err != nil {
			return err
		}
		for i, result := range results {
			if f.taken = submissions[i].Position.Sequence; result.Err != nil && f.logLimit.Allow() {
				refusal := payload.AsError(result.Err, payload.CodeInvalidRequest)
				f.Logger.Warn("refused a submission, and kept it as a dead record", "id", payload.Quote(result.ID), "code", refusal.Code, "error", refusal.Message)
			}
		}
		if submissions = submissions[len(results):]; len(submissions) == 0 {
			break
		}
		if _, err := f.upkeep(ctx); err != nil {
			return err
		}
		if !sleep.For(ctx, intakePause) {
			return ctx.Err()
		}
	}
	return nil
}
