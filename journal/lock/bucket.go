package lock

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/natsched/natsched/journal/jsapi"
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
	// Queue names the queue that the holder keeps, if it keeps one. It passes from holder to holder.
	Queue string `json:"queue,omitempty"`
	// Anchor is the key of the lease that is renewed in place of this one. See [Group].
	Anchor string `json:"anchor,omitempty"`
	// Releases counts the members that an anchor has let go.
	Releases uint64 `json:"releases,omitempty"`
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
	replicas int
	ttl      time.Duration // of the leases taken through it

	// A request sent during an election gets no answer, so these are short.
	readTimeout, writeTimeout time.Duration
	// markerTTL is how long the marker of a release stays; zero means for ever.
	markerTTL time.Duration

	unqueued sync.Map // The keys are the scopes whose queues permissions forbid.
}

func (b *bucket) read(ctx context.Context, n name) (entry, error) {
	if err := b.connected(); err != nil {
		return entry{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, b.readTimeout)
	defer cancel()
	msg, err := jsapi.ReadFromLeader(ctx, b.js, b.stream, jsapi.Query{LastSubject: b.subjects + n.stored})
	if err != nil && !errors.Is(err, jetstream.ErrMsgNotFound) {
		return entry{}, b.unanswered(err, jsapi.Subject(b.js, "STREAM.MSG.GET."+b.stream))
	}
	e := entry{revision: msg.Sequence, held: len(msg.Data) > 0, written: msg.Time}
	if e.held && (json.Unmarshal(msg.Data, &e.holder) != nil || e.holder.ID == "" || e.holder.TTL <= 0) {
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
	msg.Subject = jsapi.KeySubject(b.js, b.subjects+n.stored)
	ack, err := b.js.PublishMsg(ctx, msg,
		jetstream.WithExpectLastSequencePerSubject(revision), jetstream.WithRetryAttempts(0))
	switch {
	case jsapi.Code(err) == jetstream.JSErrCodeStreamWrongLastSequence:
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
	if last := b.js.Conn().LastError(); jsapi.DenialIn(last).Subject == subject {
		return last
	}
	return nats.ErrTimeout
}

// hopeless reports whether trying again cannot help.
func hopeless(err error) bool {
	return errors.Is(err, nats.ErrConnectionClosed) || errors.Is(err, errNotLease)
}
