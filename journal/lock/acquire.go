package lock

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/google/uuid"
	"github.com/nats-io/nats.go"
	"github.com/natsched/natsched/scheduler/sleep"
)

// A waiter looks again quickly at first, since most locks are held briefly.
const (
	firstPoll = 5 * time.Millisecond
	lastPoll  = 80 * time.Millisecond
)

// CampaignOptions adjust when [Locker.Campaign] takes a lock.
type CampaignOptions struct {
	// Reclaim takes at once a lease that another Locker holds under our Owner
	// name. Set it only with proof that the earlier process is gone.
	Reclaim bool
	// Defer, if set, is asked each time the lock is found free or expired how
	// long to hold back, so that a less loaded peer gets it first. It is not
	// asked before reclaiming.
	Defer func() time.Duration
}

// Try takes the lock, or returns a [*HeldError] if it has a live holder.
//
// It answers at once unless the holder looks overdue. Then it watches for up
// to the holder's TTL, and takes the lock if no renewal comes. It gives up when
// NATS has not answered for 15 s.
func (l *Locker) Try(ctx context.Context, scope, key string) (*Lease, error) {
	c := l.contend(scope, key)
	c.once = true
	return c.run(ctx)
}

// Wait takes the lock as soon as it is released or has expired, riding out
// NATS outages. Waiters are served in order of arrival. If ctx ends first, the error
// matches ctx.Err() and, if the lock was last seen held, [ErrHeld].
func (l *Locker) Wait(ctx context.Context, scope, key string) (*Lease, error) {
	return l.contend(scope, key).run(ctx)
}

// Campaign is [Locker.Wait] for leadership: its lease survives a NATS outage,
// and candidates do not queue.
//
// While renewals are overdue, Held is false but the context lives on. Held
// turns true again, with the same token, if nobody took the lock meanwhile. So
// check Held before each act. The context ends on Release, when the lock is
// known to have been taken, or when the connection is closed for good.
func (l *Locker) Campaign(ctx context.Context, scope, key string, opts CampaignOptions) (*Lease, error) {
	c := l.contend(scope, key)
	c.campaign, c.opts = true, opts
	return c.run(ctx)
}

// contender is one call's attempt to get a lock.
type contender struct {
	locker   *Locker
	name     name
	record   record
	once     bool // refuse a live lock rather than wait for it
	campaign bool
	opts     CampaignOptions
	hurry    func() time.Duration // See [Lease.hurry].

	held    *HeldError // the holder at the last look, if there was one
	watched uint64     // the revision at that look
	poll    time.Duration
	place   place
	offer   *offer // The next step takes this up.

	group   *Group
	watch   *watch
	changed <-chan struct{} // This is the watch's, from before the last look.
}

func (l *Locker) contend(scope, key string) *contender {
	return &contender{
		locker: l,
		name:   newName(scope, key),
		record: record{Owner: l.owner, Locker: l.id, ID: uuid.NewString(), TTL: l.TTL()},
		poll:   firstPoll,
	}
}

func (c *contender) run(ctx context.Context) (*Lease, error) {
	defer c.place.leave()
	var failure error
	for lastGood := time.Now(); ctx.Err() == nil; {
		lease, pause, err := c.step(ctx)
		switch {
		case lease != nil:
			c.place.close()
			return lease, nil
		case errors.Is(err, ErrHeld):
			return nil, err
		case err == nil:
			failure, lastGood = nil, time.Now()
		case hopeless(err), errors.Is(err, nats.ErrPermissionViolation), c.once && time.Since(lastGood) > patience:
			return nil, fmt.Errorf("take %v: %w", c.name, err)
		case ctx.Err() == nil:
			failure, pause, c.poll = err, retryPause, lastPoll
		}
		c.offer = c.place.await(ctx, min(c.nextPoll(), pause), pause)
	}
	err := fmt.Errorf("take %v: %w", c.name, ctx.Err())
	if c.held != nil {
		err = fmt.Errorf("%w: %w", c.held, ctx.Err())
	}
	if failure != nil {
		err = fmt.Errorf("%w (last failure: %w)", err, failure)
	}
	return nil, err
}

// step looks at the lock once and takes it if it may. With neither a lease nor
// an error, it returns the longest time until the next look.
func (c *contender) step(ctx context.Context) (*Lease, time.Duration, error) {
	if c.offer != nil {
		return c.accept(ctx, c.offer)
	}
	read := c.locker.bucket.read
	if c.group != nil {
		read = c.group.read
	}
	e, err := read(ctx, c.name)
	if err != nil {
		return nil, 0, err
	}
	if !c.ours(e) {
		if c.group != nil && e.holder.Anchor != "" {
			if err := c.noteHolder(e); !c.outlasts(ctx, e.holder) {
				return nil, 0, err
			}
		} else if remaining := c.locker.seen.remaining(c.name, e); remaining > 0 {
			if !c.once && !c.campaign {
				c.place.join(c.locker.bucket, c.name, e)
			}
			return nil, min(queuedPoll-rand.N(queuedPoll/4), e.holder.TTL/4, remaining), c.noteHolder(e)
		}
		c.held = nil
		if c.opts.Defer != nil && !c.reclaims(e.holder) && !sleep.For(ctx, c.opts.Defer()) {
			return nil, 0, ctx.Err()
		}
	}
	if c.group != nil {
		c.locker.seen.forget(c.name)
		return lookAgainOnConflict(c.group.take(ctx, c.name, e.revision))
	}
	if c.record.Queue = ""; !c.campaign && c.locker.bucket.mayQueue(c.name) {
		c.record.Queue = c.record.ID
	}
	return lookAgainOnConflict(c.take(ctx, e.revision, nil))
}

// accept takes the lock from a holder that has released it, and the queue with it.
func (c *contender) accept(ctx context.Context, o *offer) (*Lease, time.Duration, error) {
	c.record.Queue = c.place.queue
	lease, err := c.take(ctx, o.revision, o.tickets)
	// A holder that gets no answer reads the lock.
	if err == nil {
		_ = o.Respond([]byte(accepted))
	} else if errors.Is(err, errConflict) {
		_ = o.Respond([]byte(outdated))
	}
	return lookAgainOnConflict(lease, err)
}

func lookAgainOnConflict(lease *Lease, err error) (*Lease, time.Duration, error) {
	if errors.Is(err, errConflict) {
		return nil, firstPoll, nil
	}
	return lease, 0, err
}

// ours reports whether e may be overwritten without waiting: it is our own
// write whose acknowledgement was lost, or a dead predecessor's.
func (c *contender) ours(e entry) bool {
	if c.group != nil && e.holder.Anchor != "" {
		return c.group.abandoned(e.holder) // A predecessor's anchor is ended first, or it would stay in the bucket.
	}
	return e.holder.ID == c.record.ID || c.reclaims(e.holder)
}

func (c *contender) reclaims(holder record) bool {
	return c.opts.Reclaim && holder.Owner == c.record.Owner && holder.Locker != c.record.Locker
}

// noteHolder remembers who is in the way, and refuses if there is no point in watching.
func (c *contender) noteHolder(e entry) error {
	renewed := c.held != nil && c.watched != e.revision
	c.held, c.watched = &HeldError{Scope: c.name.scope, Key: c.name.key, Owner: e.holder.Owner}, e.revision
	// This compares two wall clocks, so it may only decide between refusing and watching.
	recent := time.Since(e.written).Abs() < e.holder.TTL
	if c.once && (renewed || recent) {
		return c.held
	}
	return nil
}

func (c *contender) nextPoll() time.Duration {
	c.poll = min(2*c.poll, lastPoll)
	return c.poll - rand.N(c.poll/4) // out of step, or the same waiter would always win
}

func (c *contender) take(ctx context.Context, revision uint64, waiting []string) (_ *Lease, err error) {
	var q *queue
	if c.record.Queue != "" {
		// Waiters may ask as soon as they can read the record.
		if q, err = openQueue(c.locker.bucket.js.Conn(), queueSubject(c.name, c.record.Queue), waiting); err != nil {
			return nil, err
		}
	}
	sent := time.Now()
	// Abandoning the write would leave the lock held by nobody for a TTL.
	token, err := c.locker.bucket.claim(context.WithoutCancel(ctx), c.name, c.record, revision)
	if err == nil && time.Since(sent) >= trusted(c.record.TTL) {
		err = fmt.Errorf("the answer came too late for a TTL of %v: %w", c.record.TTL, nats.ErrTimeout)
	}
	if err != nil {
		q.close()
		return nil, err
	}
	c.locker.seen.forget(c.name)
	return startLease(c, token, sent, q), nil
}
