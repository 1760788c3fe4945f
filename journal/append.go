package journal

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/natsched/natsched/journal/jsapi"
	"github.com/natsched/natsched/scheduler/sleep"
)

// ErrFenced means that the commit did not land, because another writer's did.
var ErrFenced = errors.New("another instance has written to the journal")

var errRolled = errors.New("the journal has gone on in another bucket")

// Append writes commit seq, provided that commit seq-1 is the last. It tries
// until it knows the outcome or ctx ends; only then is the outcome unknown.
//
// A write that timed out may have landed, and no read can tell that it never
// will. So the same bytes are sent again on the same condition, and if that is
// refused, they are compared with what the journal holds at seq.
func (j *Journal) Append(ctx context.Context, seq uint64, body []byte) error {
	j.frame = appendFrame(j.frame[:0], seq, j.writer, body)
	warnAt := time.Now().Add(2 * time.Second)
	var refusedAt time.Time
	if head := j.head(); j.shouldRoll(head, seq) && head.unsealed.Load() == seq-1 {
		j.roll(ctx, head, seq)
	}
	for {
		head := j.head()
		err := j.checkFollows(ctx, head, seq)
		if err == nil {
			err = j.publish(ctx, head, seq, j.frame)
		}
		if jsapi.Code(err) == jetstream.JSErrCodeStreamWrongLastSequence {
			refusedAt = cmp.Or(refusedAt, time.Now())
			err = j.confirm(ctx, seq, refusedAt)
		} else if errors.Is(err, jetstream.ErrNoStreamResponse) && head != j.base {
			_, _ = j.info(ctx) // This finds the head if the part has been trimmed. Other causes are reported below.
		}
		if err != nil && j.head() != head {
			continue
		}
		switch {
		case err == nil:
			head.noteUnsealed(seq)
			j.noteFormat(j.frame)
			j.withSpace(func(s *space) { s.stored += int64(len(j.frame)) + storedOverhead })
			j.measureDisk()
			j.wakeReserve()
			j.written.raise(seq)
			j.cfg.Witness.note(j.markAt(seq))
			return nil
		case errors.Is(err, ErrFenced), errors.Is(err, nats.ErrConnectionClosed), errors.Is(err, nats.ErrMaxPayload),
			j.restoring && jsapi.Code(err) != 0 && !jsapi.IsBusy(err) && !jsapi.MayPass(err) && jsapi.Code(err) != jsapi.WriteInFlight:
			return fmt.Errorf("write commit %d: %w", seq, err)
		case jsapi.IsFull(err):
			j.spendReserve(ctx)
		}
		if time.Now().After(warnAt) {
			if _, err := j.info(ctx); errors.As(err, new(*ReplacedError)) || errors.As(err, new(*LostError)) {
				return err
			}
			j.log.Warn("the journal is not taking writes; still trying", "commit", seq, "error", err)
			warnAt = time.Now().Add(30 * time.Second)
		}
		if !sleep.For(ctx, retryPause) {
			return context.Cause(ctx)
		}
	}
}

// checkFollows makes sure that the message before seq is not a seal, which would meet the condition as well as a commit.
func (j *Journal) checkFollows(ctx context.Context, head *bucket, seq uint64) error {
	if seq-1 <= head.unsealed.Load() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	switch end, err := j.findEnd(ctx); {
	case err != nil:
		return err
	case end.head != head:
		return errRolled
	case end.missing != nil, end.last < seq-1 && j.doubt == 0:
		return ErrFenced
	}
	return nil
}

func (j *Journal) publish(ctx context.Context, b *bucket, seq uint64, frame []byte) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	ack, err := j.js.Publish(ctx, jsapi.KeySubject(j.js, b.subject), frame, jetstream.WithExpectLastSequence(seq-1), jetstream.WithRetryAttempts(0))
	if err == nil && (ack.Stream != b.stream() || ack.Sequence != seq) {
		return fmt.Errorf("the acknowledgement is for message %d of stream %q", ack.Sequence, ack.Stream)
	}
	return err
}

// confirm tells our own earlier try from another writer's commit.
func (j *Journal) confirm(ctx context.Context, seq uint64, refusedAt time.Time) error {
	stored, err := j.readFrame(ctx, seq)
	if errors.Is(err, jetstream.ErrMsgNotFound) && j.isGone(ctx, seq, refusedAt) || err == nil && !bytes.Equal(stored, j.frame) {
		return ErrFenced
	}
	return err
}
