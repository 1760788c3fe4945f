// Package lock provides leases in a JetStream key-value bucket: locks that
// renew themselves, expire when their holder is gone, and carry a fencing token.
//
// A lock changes hands only by a write that is conditional on its revision. A
// contender overwrites a holder once it has itself watched one revision stand
// for the holder's TTL, and a holder trusts a renewal for a little less than
// that, counted from before it was sent. So clocks need not agree on the time,
// only roughly on its rate. A holder that has released may also invite a waiter
// to overwrite it at once.
package lock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/natsched/natsched/scheduler/sleep"
)

// DefaultBucket holds the locks unless a [Config] names another.
const DefaultBucket = "natsched-locks"

const (
	defaultTTL = 5 * time.Second
	// A lease rides out an outage of 0.65 of its TTL, and an election takes 4 to 7 s or, after a node is cut off, more.
	defaultReplicatedTTL = 20 * time.Second

	minTTL        = 100 * time.Millisecond
	maxTTL        = 24 * time.Hour
	maxOwnerBytes = 1024
	maxReplicas   = 5

	// patience bounds the calls that promise an answer. It outlasts the
	// election of a stream leader.
	patience = 15 * time.Second
	// retryPause separates attempts after a request has failed.
	retryPause = 50 * time.Millisecond
)

// Config says where locks are kept and how this process holds them.
type Config struct {
	// Bucket is the key-value bucket; empty means "natsched-locks".
	Bucket string
	// Replicas applies when the bucket is created; zero means 3 on a cluster, else 1.
	Replicas int
	// Owner is the name that others see as the holder; empty means a fresh unique name.
	Owner string
	// TTL is how long a lease outlives its last renewal, from 100 ms to 24 h; zero means
	// 5 s, or 20 s in a replicated bucket, so that a lease outlasts an election.
	TTL time.Duration
}

func (c Config) withDefaults() Config {
	c.Bucket = cmp.Or(c.Bucket, DefaultBucket)
	if c.Owner == "" {
		host, _ := os.Hostname() // only a help to readers; the UUID makes the name unique
		c.Owner = fmt.Sprintf("%s/%d/%s", host, os.Getpid(), uuid.NewString())
	}
	return c
}

func (c Config) validate() error {
	switch {
	case !plain(c.Bucket):
		return fmt.Errorf("lock: Bucket is %q: use only letters, digits, - and _", c.Bucket)
	case c.Replicas < 0 || c.Replicas > maxReplicas:
		return fmt.Errorf("lock: Replicas is %d: use 1 to %d, or 0 for the default", c.Replicas, maxReplicas)
	case c.TTL != 0 && (c.TTL < minTTL || c.TTL > maxTTL):
		return fmt.Errorf("lock: TTL is %v: use %v to %v, or 0 for the default", c.TTL, minTTL, maxTTL)
	case len(c.Owner) > maxOwnerBytes || !utf8.ValidString(c.Owner):
		return fmt.Errorf("lock: Owner must be UTF-8 text of at most %d bytes", maxOwnerBytes)
	}
	return nil
}

// Locker takes locks in one bucket. It is safe for concurrent use, and two
// acquisitions through one Locker exclude each other like any others.
type Locker struct {
	bucket *bucket
	id     string // tells this Locker from an earlier one with the same owner
	owner  string
	seen   sightings
}

// Open binds to the bucket, creating it if there is none. Several processes may
// call it at once. It never changes an existing bucket, and refuses one whose
// settings could let two holders in or make tokens go back.
func Open(ctx context.Context, js jetstream.JetStream, cfg Config) (*Locker, error) {
	cfg = cfg.withDefaults()
	if err := cfg.validate(); err != nil {
		return nil, err
	}
	b, err := openBucket(ctx, js, cfg)
	if err != nil {
		return nil, fmt.Errorf("open lock bucket %q: %w", cfg.Bucket, err)
	}
	return &Locker{bucket: b, id: uuid.NewString(), owner: cfg.Owner}, nil
}

// Owner returns the name under which this Locker holds locks.
func (l *Locker) Owner() string { return l.owner }

// TTL returns how long this Locker's leases outlive their last renewal.
func (l *Locker) TTL() time.Duration { return l.bucket.ttl }

// Replicas returns how many copies of the bucket the cluster keeps.
func (l *Locker) Replicas() int { return l.bucket.replicas }

// Holder returns the owner of a lock, or "" when it is free. A holder that
// crashed is named until the lock is taken over, or until this Locker has seen
// it stand unrenewed for its TTL.
func (l *Locker) Holder(ctx context.Context, scope, key string) (owner string, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	n := newName(scope, key)
	for {
		e, err := l.bucket.read(ctx, n)
		if err == nil {
			if l.seen.remaining(n, e) <= 0 {
				return "", nil
			}
			return e.holder.Owner, nil
		}
		if hopeless(err) || !sleep.For(ctx, retryPause) {
			return "", fmt.Errorf("read %v: %w", n, errors.Join(err, ctx.Err()))
		}
	}
}

// Do waits for the lock, runs fn and releases the lock, even if fn panics.
//
// The context of fn ends with ctx, or with cause [ErrLost] when the lease is
// lost. Do returns the error of fn, joined with ErrLost if the lease did not
// last. A release that cannot reach NATS is not an error: the work was done
// under the lock, and the lock expires.
func (l *Locker) Do(ctx context.Context, scope, key string, fn func(ctx context.Context, token uint64) error) (err error) {
	lease, err := l.Wait(ctx, scope, key)
	if err != nil {
		return err
	}
	work, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(lease.ctx, func() { cancel(context.Cause(lease.ctx)) })
	defer func() {
		stop()
		cancel(nil)
		if lost := lease.Release(context.WithoutCancel(ctx)); errors.Is(lost, ErrLost) && !errors.Is(err, ErrLost) {
			err = errors.Join(err, lost)
		}
	}()
	return fn(work, lease.token)
}
