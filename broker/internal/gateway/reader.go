package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/natsched/natsched/internal/intake"
	"github.com/natsched/natsched/journal/jsapi"
)

const (
	// One name serves every leader, so that one that crashed leaves no consumer to count against a limit.
	consumerName = "natsched"
	pullMessages = 256
	pullBytes    = 16 << 20
)

// submitted is a message of the intake.
type submitted struct {
	*nats.Msg
	sequence uint64
	stored   time.Time
}

// reader pulls from a consumer itself. The jetstream package tells the server's
// notices from messages by a header, which a submission may have too.
type reader struct {
	nc       *nats.Conn
	subject  string
	batch    int
	inbox    string
	sub      *nats.Subscription
	messages chan *nats.Msg

	pull      string // This is the reply subject of the pull that is open, if one is.
	pulls     int
	left      int
	delivered uint64
}

func openReader(ctx context.Context, js jetstream.JetStream, stream jetstream.Stream, from uint64) (*reader, error) {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	if stream.CachedInfo().State.Consumers > 0 {
		if err := stream.DeleteConsumer(ctx, consumerName); err != nil && !errors.Is(err, jetstream.ErrConsumerNotFound) {
			return nil, err
		}
	}
	consumer, err := stream.CreateConsumer(ctx, jetstream.ConsumerConfig{
		Name: consumerName, DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: from, InactiveThreshold: 30 * time.Second,
		AckPolicy: jetstream.AckNonePolicy, Replicas: 1, MemoryStorage: true,
	})
	if err != nil {
		return nil, err
	}
	info := consumer.CachedInfo()
	r := &reader{
		nc: js.Conn(), subject: jsapi.Subject(js, "CONSUMER.MSG.NEXT."+info.Stream+"."+consumerName), inbox: js.Conn().NewInbox() + ".",
		batch: min(pullMessages, cmp.Or(info.Config.MaxRequestBatch, pullMessages)), messages: make(chan *nats.Msg, 2*pullMessages),
	}
	r.sub, err = r.nc.ChanSubscribe(r.inbox+"*", r.messages)
	return r, err
}

func (r *reader) close() { _ = r.sub.Unsubscribe() } // It fails only on a closed connection.

// next returns the messages that are there, or none if a pull has ended without any.
func (r *reader) next(ctx context.Context) (batch []submitted, err error) {
	if r.pull == "" {
		r.pulls++
		r.pull, r.left = r.inbox+strconv.Itoa(r.pulls), r.batch
		// The largest message must fit, with its subjects.
		request := fmt.Appendf(nil, `{"batch":%d,"max_bytes":%d,"expires":%d}`, r.batch, pullBytes+r.nc.MaxPayload(), intakeUpkeep)
		if err := r.nc.PublishRequest(r.subject, r.pull, request); err != nil {
			return nil, err
		}
	}
	for err == nil && r.pull != "" && (len(batch) == 0 || len(r.messages) > 0) {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(2 * intakeUpkeep):
			return nil, errors.New("the intake's consumer does not answer")
		case msg := <-r.messages:
			batch, err = r.receive(batch, msg)
		}
	}
	return batch, err
}

func (r *reader) receive(batch []submitted, msg *nats.Msg) ([]submitted, error) {
	if msg.Reply == "" {
		if msg.Subject != r.pull {
			return batch, nil
		}
		r.pull = ""
		const timedOut = "408"
		if status := msg.Header.Get("Status"); status != timedOut && r.left == r.batch {
			return nil, fmt.Errorf("the intake's consumer answered %s %s", status, msg.Header.Get("Description"))
		}
		return batch, nil
	}
	meta, err := msg.Metadata()
	if r.delivered++; err != nil || meta.Sequence.Consumer != r.delivered {
		return nil, errors.New("a submission went astray on its way from the consumer")
	}
	if r.left--; r.left == 0 {
		r.pull = ""
	}
	s, holdsOne, err := intake.Read(jsapi.Stored{Msg: msg, Sequence: meta.Sequence.Stream, Time: meta.Timestamp})
	if !holdsOne {
		return batch, err
	}
	msg.Header, msg.Data = s.Header, s.Payload
	return append(batch, submitted{msg, s.Sequence, s.Stored}), nil
}
