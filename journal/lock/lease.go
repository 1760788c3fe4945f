package lock

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/natsched/natsched/journal/jsapi"
	"github.com/natsched/natsched/scheduler/sleep"
)

const (
	renewalsPerTTL = 4
	// maxDoubts is how many refused writes, with no later revision in sight to
	// explain them, prove that the lease's record is gone. One does not: the
	// read may have been answered by a deposed stream leader.
	maxDoubts = 3
)

var errTaken = errors.New("the lock was taken over or deleted")

// trusted is how long a holder relies on a write. The rest of the TTL is a
// margin for clock drift and for acting on the answer of Held.
func trusted(ttl time.Duration) time.Duration { return ttl - ttl/10 }

// Lease is one acquisition of a lock. It renews itself until it is released or
// lost, and is safe for concurrent use.
type Lease struct {
	bucket   *bucket
	name     name
	record   record // as renewals write it
	token    uint64
	campaign bool
	queue    *queue  // This is nil if the lease keeps none.
	anchor   *anchor // This is set for a member of a [Group], which has no time or renewals of its own.

	// hurry, if set, gives a TTL to use in place of the bucket's, or zero.
	hurry    func() time.Duration
	releases atomic.Uint64
	renewNow chan struct{}

	ctx    context.Context
	cancel context.CancelCauseFunc
	start  time.Time
	until  atomic.Int64 // how long after start the lease can be trusted

	// These belong to keep until it closes stopped, and then to Release.
	revision uint64
	doubts   int
	slowAt   time.Time // This is when a renewal last took too long for the shorter TTL.
	stopped  chan struct{}

	release    sync.Once
	releaseErr error
}

func startLease(c *contender, token uint64, sent time.Time, q *queue) *Lease {
	l := &Lease{
		bucket: c.locker.bucket, name: c.name, record: c.record, token: token, campaign: c.campaign, queue: q,
		start: sent, revision: token, stopped: make(chan struct{}), hurry: c.hurry, renewNow: make(chan struct{}, 1),
	}
	l.record.Token = token
	l.ctx, l.cancel = context.WithCancelCause(context.Background())
	l.until.Store(int64(trusted(l.record.TTL)))
	go l.keep()
	return l
}

// Token returns the fencing token, which is greater than that of every earlier
// lease on this lock. A resource that refuses tokens below the highest it has
// seen is safe even from a holder that was paused after checking Held.
func (l *Lease) Token() uint64 { return l.token }

// Context is cancelled with a cause that matches [ErrLost] when the lease is
// lost, and with [context.Canceled] on Release. It does not depend on the
// context that acquired the lease.
func (l *Lease) Context() context.Context { return l.ctx }

// Held reports whether the lock is certainly ours. It turns false a tenth of
// the TTL before anyone else can take over, and costs one reading of the
// monotonic clock.
func (l *Lease) Held() bool { return l.left() > 0 && l.ctx.Err() == nil }

func (l *Lease) left() time.Duration {
	if l.anchor != nil {
		return l.anchor.left()
	}
	return time.Duration(l.until.Load()) - time.Since(l.start)
}

func (l *Lease) lose() {
	if l.cancel(ErrLost); l.lost() {
		l.queue.close()
	}
}

func (l *Lease) lost() bool { return errors.Is(context.Cause(l.ctx), ErrLost) }

// lapse ends a lease that has run out, unless it is one that may come back.
func (l *Lease) lapse() {
	if !l.campaign && l.left() <= 0 {
		l.lose()
	}
}

// keep renews the lease until its context ends.
func (l *Lease) keep() {
	defer close(l.stopped)
	expiry := time.AfterFunc(l.left(), l.lapse)
	defer expiry.Stop()
	var err error
	for pause := l.record.TTL/renewalsPerTTL - time.Since(l.start); l.rest(pause); {
		pause = retryPause
		if err != nil {
			err = l.settle(l.ctx, err)
		}
		// Reading first keeps the time-out short during an election. But reads
		// are also refused while only the cluster's metadata has no leader.
		if err == nil || jsapi.Code(err) == jsapi.ClusterUnavailable {
			sent := time.Now()
			if err = l.renew(sent); err == nil {
				expiry.Reset(l.left())
				pause = l.record.TTL/renewalsPerTTL - time.Since(sent)
			}
		}
		if errors.Is(err, errTaken) || hopeless(err) {
			l.lose()
		}
	}
}

// rest reports whether to renew.
func (l *Lease) rest(pause time.Duration) bool {
	select {
	case <-l.ctx.Done():
	case <-l.renewNow:
	case <-time.After(pause):
	}
	return l.ctx.Err() == nil
}

// noteRelease tells those who watch an anchor to look at its members again.
func (l *Lease) noteRelease() {
	l.releases.Add(1)
	select {
	case l.renewNow <- struct{}{}:
	default:
	}
}

func (l *Lease) renew(sent time.Time) error {
	var short time.Duration
	if l.hurry != nil {
		short = l.hurry()
	}
	l.record.TTL, l.record.Releases = l.bucket.ttl, l.releases.Load()
	if short > 0 && time.Since(l.slowAt) > calmAfter {
		l.record.TTL = short
	}
	// Contenders go by this write's TTL if it lands, acknowledged or not.
	until := int64(sent.Sub(l.start) + trusted(l.record.TTL))
	l.until.Store(min(l.until.Load(), until))
	revision, err := l.bucket.claim(l.ctx, l.name, l.record, l.revision)
	if err != nil {
		return err
	}
	l.revision, l.doubts = revision, 0
	l.lapse() // after a pause of the process, this can run before the timer does
	l.until.Store(until)
	if short > 0 && time.Since(sent) > short/3 {
		l.slowAt = time.Now()
	}
	return nil
}

// settle finds the revision to write at after a write has failed, or returns
// errTaken. It never extends the lease: only an acknowledged write does that.
func (l *Lease) settle(ctx context.Context, failure error) error {
	if errors.Is(failure, errConflict) {
		l.doubts++
	}
	e, err := l.bucket.read(ctx, l.name)
	switch {
	case errors.Is(err, errNotLease):
		return errTaken
	case err != nil:
		return err
	case e.revision > l.revision && e.holder.ID == l.record.ID: // a renewal landed unacknowledged
		l.revision, l.doubts = e.revision, 0
	case e.revision > l.revision, l.doubts >= maxDoubts:
		return errTaken
	}
	return nil
}

// Release ends the lease and passes the lock to the first waiter or frees it,
// unless someone else has it by now.
//
// It returns an error that matches [ErrLost] if the lease was lost first. Any
// other error means that NATS did not confirm, and the lock will expire. It
// tries until ctx ends, for about the TTL and at most 15 s. A ctx that has ended
// already still gets a short try, so a deferred call works during shutdown.
// Later calls return the result of the first.
func (l *Lease) Release(ctx context.Context) error {
	l.release.Do(func() {
		var err error
		if l.anchor != nil {
			err = l.anchor.release(ctx, l)
		} else {
			err = l.end(ctx)
		}
		if l.lost() {
			err = ErrLost
		}
		if err != nil {
			l.releaseErr = fmt.Errorf("release %v: %w", l.name, err)
		}
	})
	return l.releaseErr
}

func (l *Lease) end(ctx context.Context) error {
	l.lapse()
	l.cancel(nil)
	<-l.stopped
	defer l.queue.close()
	ctx, cancel := l.releaseContext(ctx)
	defer cancel()
	return l.free(ctx)
}

func (l *Lease) releaseContext(ctx context.Context) (context.Context, context.CancelFunc) {
	limit := min(max(l.bucket.ttl, 4*l.bucket.writeTimeout), patience)
	if ctx.Err() != nil {
		ctx, limit = context.WithoutCancel(ctx), l.bucket.writeTimeout
	} else if l.lost() { // the record may still be ours, and freeing it spares others the wait
		limit = l.bucket.writeTimeout
	}
	return context.WithTimeout(ctx, limit)
}

func (l *Lease) free(ctx context.Context) error {
	mayHaveLanded := false
	for pause := time.Duration(0); ; pause = retryPause {
		failure := l.queue.handOver(ctx, l.revision)
		if errors.Is(failure, errNobodyWaits) {
			failure = l.bucket.free(ctx, l.name, l.revision)
		}
		if failure == nil {
			return nil
		}
		mayHaveLanded = mayHaveLanded || !errors.Is(failure, errConflict)
		switch err := l.settle(ctx, failure); {
		case errors.Is(err, errTaken) && mayHaveLanded:
			return nil
		case errors.Is(err, errTaken):
			return ErrLost
		case hopeless(err):
			return err
		}
		if !sleep.For(ctx, pause) {
			return fmt.Errorf("%w (last failure: %w)", ctx.Err(), failure)
		}
	}
}
