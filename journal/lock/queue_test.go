package lock

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	. "github.com/natsched/natsched/broker/expect"
)

func queued(l *Lease) int {
	l.queue.mu.Lock()
	defer l.queue.mu.Unlock()
	return len(l.queue.tickets)
}

// line is a holder and those who wait behind it.
type line struct {
	*testing.T
	holder  *Lease
	waiters sync.WaitGroup
	mu      sync.Mutex
	served  []string
}

// add returns once the holder knows of the waiter.
func (l *line) add(ctx context.Context, locker *Locker) {
	before := queued(l.holder)
	l.waiters.Go(func() {
		_ = locker.Do(ctx, "s", "k", func(context.Context, uint64) error {
			l.mu.Lock()
			defer l.mu.Unlock()
			l.served = append(l.served, locker.Owner())
			return nil
		})
	})
	Eventually(l.T, "the waiter is queued", func() bool { return queued(l.holder) > before })
}

func (l *line) release() []string {
	Check(l.holder.Release(l.Context()))
	l.waiters.Wait()
	return l.served
}

func TestWaitersAreServedInOrderWithOneWriteEach(t *testing.T) {
	t.Parallel()
	addr := startServer(t)
	first := open(t, addr, "first", longTTL)
	l, want := &line{T: t, holder: hold(t, first)}, []string{"g", "c", "h", "a", "f", "b", "e", "d"}
	for _, owner := range want {
		l.add(within(t, Patience), open(t, addr, owner, longTTL))
	}
	if got := l.release(); !slices.Equal(got, want) {
		t.Errorf("served %q, want %q", got, want)
	}
	if e := current(t, first); e.held || e.revision != l.holder.Token()+uint64(len(want))+1 {
		t.Errorf("the lock went from revision %d to %+v", l.holder.Token(), e)
	}
}

func TestWaitersThatAreGoneArePassedOver(t *testing.T) {
	t.Parallel()
	addr := startServer(t)
	l, toFrozen := &line{T: t, holder: hold(t, open(t, addr, "first", longTTL))}, newLink(t, addr)
	impatient, giveUp := context.WithCancel(t.Context())
	dead := open(t, addr, "dead", longTTL)
	l.add(impatient, open(t, addr, "impatient", longTTL))
	l.add(t.Context(), dead)
	l.add(within(t, Patience), open(t, toFrozen.addr, "frozen", longTTL))
	l.add(within(t, Patience), open(t, addr, "last", longTTL))
	giveUp()
	Eventually(t, "the one that gave up has left", func() bool { return queued(l.holder) == 3 })
	dead.bucket.js.Conn().Close()
	toFrozen.set(linkDeaf)
	Check(l.holder.Release(t.Context()))
	Eventually(t, "the last is served", func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		return len(l.served) > 0
	})
	toFrozen.set(linkUp) // The offer arrives now.
	if got := l.release(); !slices.Equal(got, []string{"last", "frozen"}) {
		t.Errorf("served %q", got)
	}
}

func TestAnOutdatedOfferTakesNothing(t *testing.T) {
	t.Parallel()
	addr := startServer(t)
	locker := open(t, addr, "first", longTTL)
	l := &line{T: t, holder: hold(t, locker)}
	l.add(within(t, Patience), open(t, addr, "next", longTTL))
	// A renewal lands without the holder's knowing.
	Must(locker.bucket.claim(t.Context(), l.holder.name, l.holder.record, l.holder.Token()))
	Eventually(t, "the offer is refused", func() bool {
		answer, _ := l.holder.queue.offer(t.Context(), l.holder.Token(), l.holder.queue.seal())
		return answer == outdated
	})
	if got := l.release(); !slices.Equal(got, []string{"next"}) {
		t.Errorf("served %q", got)
	}
}

func TestReleaseToAWaiterReportsALockThatWasDeleted(t *testing.T) {
	t.Parallel()
	addr := startServer(t)
	locker := open(t, addr, "first", longTTL)
	l := &line{T: t, holder: hold(t, locker)}
	l.add(within(t, Patience), open(t, addr, "next", longTTL))
	Check(locker.bucket.free(t.Context(), l.holder.name, l.holder.Token()))
	if err := l.holder.Release(t.Context()); !errors.Is(err, ErrLost) {
		t.Errorf("Release = %v, want ErrLost", err)
	}
	l.waiters.Wait()
}

func TestQueueNeedsOneSubjectAndLocksWorkWithoutIt(t *testing.T) {
	t.Parallel()
	user := func(name string, more ...string) *server.User {
		return &server.User{Username: name, Password: "p", Permissions: &server.Permissions{
			Publish: &server.SubjectPermission{Allow: append(more,
				"$KV.natsched-locks.s.*", "$JS.API.STREAM.INFO.KV_natsched-locks", "$JS.API.STREAM.MSG.GET.KV_natsched-locks")},
			Subscribe: &server.SubjectPermission{Allow: append(more, "_INBOX.>")},
		}}
	}
	opts := serverOptions(t)
	opts.Users = []*server.User{{Username: "admin", Password: "p"}, user("queues", "$NATSCHED.locks.s.>"), user("polls")}
	addr := runServer(t, opts).Addr().String()
	open(t, "admin:p@"+addr, "admin", longTTL)

	l := &line{T: t, holder: hold(t, open(t, "queues:p@"+addr, "first", longTTL))}
	l.add(within(t, Patience), open(t, "queues:p@"+addr, "next", longTTL))
	if got := l.release(); !slices.Equal(got, []string{"next"}) {
		t.Errorf("served %q", got)
	}

	var refusals atomic.Int64
	var all sync.WaitGroup
	for range 3 {
		polls := open(t, "polls:p@"+addr, "", longTTL)
		polls.bucket.js.Conn().SetErrorHandler(func(*nats.Conn, *nats.Subscription, error) { refusals.Add(1) })
		all.Go(func() {
			for range 10 {
				if err := polls.Do(within(t, Patience), "s", "k", func(context.Context, uint64) error { time.Sleep(time.Millisecond); return nil }); err != nil {
					t.Error(err)
				}
			}
		})
	}
	if all.Wait(); refusals.Load() > 3*8 {
		t.Errorf("three Lockers were refused %d times", refusals.Load())
	}
}
