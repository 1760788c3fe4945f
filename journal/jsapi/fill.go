package jsapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/natsched/natsched/scheduler/sleep"
)

const (
	// A copy sends or asks for this much at once.
	batchMessages = 256
	batchBytes    = 2 << 20

	// A copy that has made no progress for stallLimit gives up. That outlasts an election.
	stallLimit    = 30 * time.Second
	answerTimeout = 3 * time.Second
	stallPause    = 50 * time.Millisecond
)

// Batch is a run of messages to store together.
type Batch struct {
	Messages [][]byte
	Bytes    int
}

// Add keeps a message, and reports whether the batch should now be stored.
func (b *Batch) Add(message []byte) (full bool) {
	b.Messages = append(b.Messages, message)
	b.Bytes += len(message)
	return len(b.Messages) >= batchMessages || b.Bytes >= batchBytes
}

// Filler appends to a stream that nobody else writes to, without a round trip for each message.
type Filler struct {
	js              jetstream.JetStream
	stream, subject string
	stored          uint64 // This is the stream's last sequence.
	batch           Batch
}

// NewFiller goes on from the stream's last sequence, which it must be given.
func NewFiller(js jetstream.JetStream, stream, subject string, last uint64) *Filler {
	return &Filler{js: js, stream: stream, subject: subject, stored: last}
}

// Next is the sequence that the next message will have.
func (f *Filler) Next() uint64 { return f.stored + uint64(len(f.batch.Messages)) + 1 }

// Add keeps the message, which is stored by the time that [Filler.Flush] succeeds.
func (f *Filler) Add(ctx context.Context, message []byte) error {
	if f.batch.Add(message) {
		return f.Flush(ctx)
	}
	return nil
}

// Flush stores each message once. Each names the sequence before it, so after a lost one the
// server refuses the rest, and the stream's state says where to go on.
func (f *Filler) Flush(ctx context.Context) error {
	before, last := f.stored, f.Next()-1
	for progressAt := time.Now(); f.stored < last; {
		known := f.stored
		err := f.send(ctx, f.batch.Messages[f.stored-before:])
		if err == nil {
			break
		}
		if f.stored > known {
			progressAt = time.Now()
		}
		mayPass := MayPass(err) || IsBusy(err) || Code(err) == WriteInFlight || Code(err) == jetstream.JSErrCodeStreamWrongLastSequence
		if !mayPass || time.Since(progressAt) > stallLimit || !sleep.For(ctx, stallPause) {
			return fmt.Errorf("write to stream %s: %w", f.stream, errors.Join(err, ctx.Err()))
		}
		switch state, err := ReadState(ctx, f.js, f.stream); {
		case errors.Is(err, jetstream.ErrStreamNotFound):
			return err
		case err == nil && state.LastSeq > last:
			return fmt.Errorf("something else writes to stream %s", f.stream)
		case err == nil && state.LastSeq > f.stored:
			f.stored, progressAt = state.LastSeq, time.Now()
		}
	}
	f.batch = Batch{}
	return nil
}

// send notes the acknowledgements that come before the first failure.
func (f *Filler) send(ctx context.Context, messages [][]byte) error {
	nc := f.js.Conn()
	earlier := nc.LastError()
	acks, err := nc.SubscribeSync(nc.NewInbox())
	if err != nil {
		return err
	}
	defer acks.Unsubscribe() //nolint:errcheck // It fails only on a closed connection.
	for i, data := range messages {
		header := nats.Header{jetstream.ExpectedLastSeqHeader: {strconv.FormatUint(f.stored+uint64(i), 10)}}
		if err := nc.PublishMsg(&nats.Msg{Subject: f.subject, Reply: acks.Subject, Header: header, Data: data}); err != nil {
			return err
		}
	}
	for last := f.stored + uint64(len(messages)); f.stored < last; {
		reply, err := awaitAnswer(ctx, nc, acks, earlier)
		if err != nil {
			return err
		}
		var ack struct {
			jetstream.PubAck
			Error *jetstream.APIError `json:"error"`
		}
		if json.Unmarshal(reply.Data, &ack) != nil || ack.Stream != f.stream {
			continue // Some other subscriber has answered.
		}
		if ack.Error != nil {
			return ack.Error
		}
		f.stored = max(f.stored, ack.Sequence)
	}
	return nil
}

// awaitAnswer tells silence from a denial, given the connection's last error before the request.
func awaitAnswer(ctx context.Context, nc *nats.Conn, answers *nats.Subscription, earlier error) (*nats.Msg, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	msg, err := answers.NextMsgWithContext(ctx)
	if err != nil && DeniedSince(nc, earlier).Publish {
		return nil, LacksRight(nc)
	}
	return msg, err
}

// ReadState asks a stream's leader for its state.
func ReadState(ctx context.Context, js jetstream.JetStream, name string) (jetstream.StreamState, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	stream, err := js.Stream(ctx, name)
	if err != nil {
		return jetstream.StreamState{}, fmt.Errorf("read the state of %s: %w", name, err)
	}
	return stream.CachedInfo().State, CheckLeader(stream.CachedInfo())
}
