package jsapi

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/natsched/natsched/scheduler/sleep"
)

// Stored is a message as it was published, with its place in a stream.
type Stored struct {
	*nats.Msg
	Sequence uint64
	Time     time.Time
}

// Scan visits in order the messages that a stream has from one sequence to another, both included.
// The stream must allow direct gets. Those need no consumer, of which an account may have none to spare.
func Scan(ctx context.Context, js jetstream.JetStream, stream string, from, through uint64, visit func(Stored) error) error {
	for progressAt := time.Now(); from <= through; {
		batch, err := readBatch(ctx, js, stream, from)
		for _, msg := range batch {
			if msg.Sequence > through {
				return nil
			}
			if err := visit(msg); err != nil {
				return err
			}
			from, progressAt = msg.Sequence+1, time.Now()
		}
		if len(batch) > 0 {
			continue
		}
		if err == nil {
			// Any replica may have answered, and it may lag.
			if err = checkEndsBefore(ctx, js, stream, from, time.Since(progressAt)); err == nil {
				return nil
			}
		}
		mayPass := MayPass(err) && !errors.Is(err, jetstream.ErrStreamNotFound) || errors.Is(err, errUnread)
		if !mayPass || time.Since(progressAt) > stallLimit || !sleep.For(ctx, stallPause) {
			return fmt.Errorf("read stream %s: %w", stream, errors.Join(err, ctx.Err()))
		}
	}
	return nil
}

var errUnread = errors.New("its leader has messages that no server has given")

// checkEndsBefore returns errUnread if a stream has a message at a sequence or after it, which has been sought for some time.
func checkEndsBefore(ctx context.Context, js jetstream.JetStream, stream string, sequence uint64, sought time.Duration) error {
	state, err := ReadState(ctx, js, stream)
	if err != nil || state.Msgs == 0 || state.LastSeq < sequence {
		return err
	}
	// The last messages may have been deleted by hand. By now every replica will have been asked for them.
	if uint64(state.NumDeleted) > state.LastSeq-sequence && sought > time.Second {
		return nil
	}
	return errUnread
}

// readBatch returns the next messages from a sequence on, as far as none has gone astray.
func readBatch(ctx context.Context, js jetstream.JetStream, stream string, from uint64) (batch []Stored, err error) {
	nc := js.Conn()
	earlier := nc.LastError()
	replies, err := nc.SubscribeSync(nc.NewInbox())
	if err != nil {
		return nil, err
	}
	defer replies.Unsubscribe() //nolint:errcheck // It fails only on a closed connection.
	request := fmt.Appendf(nil, `{"seq":%d,"batch":%d,"max_bytes":%d}`, max(from, 1), batchMessages, batchBytes)
	if err := nc.PublishRequest(Subject(js, "DIRECT.GET."+stream), replies.Subject, request); err != nil {
		return nil, err
	}
	for previous := "0"; ; {
		reply, err := awaitAnswer(ctx, nc, replies, earlier)
		if err != nil {
			return batch, err
		}
		// A stored message may have a Status header, but the server's notices have no sequence.
		sequence := takeHeader(reply.Header, jetstream.SequenceHeader)
		if sequence == "" {
			return batch, nil
		}
		if takeHeader(reply.Header, jetstream.LastSequenceHeader) != previous {
			return batch, errUnread
		}
		msg, err := asStored(reply, sequence)
		if err != nil {
			return batch, fmt.Errorf("read the server's reply: %w", err)
		}
		batch, previous = append(batch, msg), sequence
	}
}

func asStored(reply *nats.Msg, sequence string) (msg Stored, err error) {
	takeHeader(reply.Header, jetstream.StreamHeader)
	takeHeader(reply.Header, "Nats-Num-Pending")
	msg.Msg = &nats.Msg{Subject: takeHeader(reply.Header, jetstream.SubjectHeader), Header: reply.Header, Data: reply.Data}
	if msg.Sequence, err = strconv.ParseUint(sequence, 10, 64); err != nil {
		return msg, err
	}
	msg.Time, err = time.Parse(time.RFC3339Nano, takeHeader(reply.Header, jetstream.TimeStampHeaer))
	return msg, err
}

// takeHeader removes the value that the server has added, which comes after any that the publisher gave.
func takeHeader(header nats.Header, name string) string {
	values := header[name]
	if len(values) == 0 {
		return ""
	}
	last := len(values) - 1
	if header[name] = values[:last]; last == 0 {
		delete(header, name)
	}
	return values[last]
}
