package lock

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/natsched/natsched/journal/jserror"
)

var (
	// errConflict means that a conditional write was refused for good. Any
	// other failure of a write leaves open whether it landed, or still will.
	errConflict = errors.New("the lock's revision has changed")
	errNotLease = errors.New("its value is not a lease: delete the key, and keep other data in another bucket")
)

// record is the value of a held lock.
type record struct {
	Owner  string        `json:"owner"`
	Locker string        `json:"locker"`
	ID     string        `json:"id"` // unique to one acquisition
	TTL    time.Duration `json:"ttl_ns"`
	// Token is zero in the write that acquires, whose revision becomes the token.
	Token uint64 `json:"token,omitempty"`
}

// entry is the state of a lock at one revision.
type entry struct {
	revision uint64 // zero when the bucket has nothing for the lock
	held     bool
	holder   record
	written  time.Time // by the server's clock, so only ever a hint
}

// bucket reads and conditionally writes the keys of locks.
type bucket struct {
	js       jetstream.JetStream
	stream   string
	subjects string // what comes before a key in its subject
	api      string

	// A request sent during an election gets no answer, so these are short.
	readTimeout, writeTimeout time.Duration
	// markerTTL is how long the marker of a release stays; zero means for ever.
	markerTTL time.Duration
}

// read asks the stream's leader. KeyValue.Get would ask any replica, and one
// that is cut off can give the same old answer for a long time.
func (b *bucket) read(ctx context.Context, n name) (entry, error) {
	if err := b.connected(); err != nil {
		return entry{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, b.readTimeout)
	defer cancel()
	request := fmt.Appendf(nil, `{"last_by_subj":%q}`, b.subjects+n.stored)
	subject := b.api + "STREAM.MSG.GET." + b.stream
	msg, err := b.js.Conn().RequestWithContext(ctx, subject, request)
	if err != nil {
		return entry{}, b.unanswered(err, subject)
	}
	var reply struct {
		Error   *jetstream.APIError `json:"error"`
		Message struct {
			Seq  uint64    `json:"seq"`
			Data []byte    `json:"data"`
			Time time.Time `json:"time"`
		} `json:"message"`
	}
	if err := json.Unmarshal(msg.Data, &reply); err != nil {
		return entry{}, fmt.Errorf("decode the server's reply: %w", err)
	}
	if reply.Error != nil && reply.Error.ErrorCode != jetstream.JSErrCodeMessageNotFound {
		return entry{}, reply.Error
	}
	e := entry{revision: reply.Message.Seq, held: len(reply.Message.Data) > 0, written: reply.Message.Time}
	if e.held && (json.Unmarshal(reply.Message.Data, &e.holder) != nil || e.holder.ID == "" || e.holder.TTL <= 0) {
		return entry{}, fmt.Errorf("key %s: %w", n.stored, errNotLease)
	}
	return e, nil
}

// claim writes r if the lock is still at the given revision, and returns the new one.
func (b *bucket) claim(ctx context.Context, n name, r record, revision uint64) (uint64, error) {
	value, err := json.Marshal(r)
	if err != nil {
		return 0, err
	}
	return b.write(ctx, n, &nats.Msg{Data: value}, revision)
}

// free writes a delete marker if the lock is still at the given revision.
//
// The server may drop the marker whenever it likes: that turns one free state
// into another, and revisions count across the whole bucket, so none returns.
func (b *bucket) free(ctx context.Context, n name, revision uint64) error {
	marker := &nats.Msg{Header: nats.Header{"KV-Operation": {"DEL"}}}
	if b.markerTTL > 0 {
		marker.Header.Set(jetstream.MsgTTLHeader, b.markerTTL.String())
	}
	_, err := b.write(ctx, n, marker, revision)
	return err
}

func (b *bucket) write(ctx context.Context, n name, msg *nats.Msg, revision uint64) (uint64, error) {
	if err := b.connected(); err != nil {
		return 0, err
	}
	ctx, cancel := context.WithTimeout(ctx, b.writeTimeout)
	defer cancel()
	msg.Subject = b.subjects + n.stored
	if b.api != jetstream.DefaultAPIPrefix {
		msg.Subject = b.api + msg.Subject
	}
	ack, err := b.js.PublishMsg(ctx, msg,
		jetstream.WithExpectLastSequencePerSubject(revision), jetstream.WithRetryAttempts(0))
	switch {
	case jserror.Code(err) == jetstream.JSErrCodeStreamWrongLastSequence:
		return 0, errConflict
	case err != nil: // includes 10164, which only says that another write is in flight
		return 0, b.unanswered(err, msg.Subject)
	case ack.Stream != b.stream:
		return 0, fmt.Errorf("the write was acknowledged by %q, not by stream %s", ack.Stream, b.stream)
	}
	return ack.Sequence, nil
}

// connected keeps requests out of the reconnect buffer. A late write is
// harmless, being conditional, but it could hold a lock for nobody for one TTL.
func (b *bucket) connected() error {
	switch b.js.Conn().Status() {
	case nats.CLOSED:
		return nats.ErrConnectionClosed
	case nats.CONNECTING, nats.RECONNECTING, nats.DISCONNECTED:
		return nats.ErrDisconnected
	}
	return nil
}

// unanswered explains a request that timed out, so that it does not look like
// the caller's deadline. A forbidden publish shows only in the connection's last error.
func (b *bucket) unanswered(err error, subject string) error {
	if !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	last := b.js.Conn().LastError()
	if errors.Is(last, nats.ErrPermissionViolation) && strings.Contains(last.Error(), strconv.Quote(subject)) {
		return last
	}
	return nats.ErrTimeout
}

// hopeless reports whether trying again cannot help.
func hopeless(err error) bool {
	return errors.Is(err, nats.ErrConnectionClosed) || errors.Is(err, errNotLease)
}
