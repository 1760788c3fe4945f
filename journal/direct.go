package journal

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/natsched/natsched/journal/jsapi"
	"github.com/natsched/natsched/scheduler/sleep"
)

// Commits are read only by direct get. The request that goes to a stream's leader is answered in
// base64, which can take the reply over max_payload, and a leaf link closes on such a message.
//
// Any replica may answer. A sound frame is the same on all of them, so it can be trusted.
// That a frame is missing or damaged may be true only of the replica that said so.

const (
	// firstPatience is how long to wait before asking again, in case the request went to a frozen replica.
	firstPatience = 100 * time.Millisecond
	resamplePause = 5 * time.Millisecond
)

// errNoReplicaHasIt means that no replica that answered has a message, although the leader's state includes it.
var errNoReplicaHasIt = errors.New("the replicas that answered lack it")

// readMessage returns a bucket's message, or [jetstream.ErrMsgNotFound]. It is damaged only if no replica has given a sound copy.
func (j *Journal) readMessage(ctx context.Context, b *bucket, seq uint64) ([]byte, error) {
	replies, err := j.nc.SubscribeSync(j.nc.NewInbox())
	if err != nil {
		return nil, err
	}
	defer replies.Unsubscribe() //nolint:errcheck // fails only on a closed connection
	replicas := b.info.Load().Config.Replicas
	for samples := 1; ; samples++ {
		frame, err := j.askAnyReplica(ctx, b, seq, replies)
		if err == nil && flaw(seq, frame) == "" {
			return frame, nil
		}
		if errors.Is(err, jetstream.ErrMsgNotFound) && replicas > 1 {
			if _, err := j.refresh(ctx, b); err != nil {
				return nil, err
			}
			if seq < b.state().FirstSeq || seq > b.state().LastSeq {
				return nil, err
			}
			err = fmt.Errorf("%w: %w", err, errNoReplicaHasIt)
		} else if err != nil {
			return nil, err
		}
		if replicas <= 1 || samples == samplesPerReplica*replicas {
			return frame, err
		}
		if !sleep.For(ctx, resamplePause) {
			return nil, ctx.Err()
		}
	}
}

// askAnyReplica repeats its request, less and less often, until one of them is answered.
func (j *Journal) askAnyReplica(ctx context.Context, b *bucket, seq uint64, replies *nats.Subscription) ([]byte, error) {
	subject, request := jsapi.Subject(j.js, "DIRECT.GET."+b.stream()), fmt.Appendf(nil, `{"seq":%d}`, seq)
	for patience := firstPatience; ; patience *= 2 {
		if err := j.nc.PublishRequest(subject, replies.Subject, request); err != nil {
			return nil, err
		}
		waiting, cancel := context.WithTimeout(ctx, patience)
		reply, err := replies.NextMsgWithContext(waiting)
		cancel()
		if err == nil {
			return storedMessage(reply, seq)
		}
		// A stream that has been deleted gives no answer, and only JetStream can say so.
		if _, stateErr := j.refresh(ctx, b); stateErr != nil {
			return nil, stateErr
		}
		if !errors.Is(err, context.DeadlineExceeded) {
			return nil, err
		}
	}
}

func storedMessage(reply *nats.Msg, seq uint64) ([]byte, error) {
	if reply.Header.Get(jetstream.SequenceHeader) == strconv.FormatUint(seq, 10) {
		return reply.Data, nil
	}
	const notFound = "404"
	status := reply.Header.Get("Status")
	if status == notFound {
		return nil, jetstream.ErrMsgNotFound
	}
	return nil, fmt.Errorf("a direct get was answered with %q %s", status, reply.Header.Get("Description"))
}
