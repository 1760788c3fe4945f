package lock

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	. "github.com/natsched/natsched/broker/expect"
)

func TestTryExcludesUntilRelease(t *testing.T) {
	t.Parallel()
	addr := startServer(t)
	a, b := open(t, addr, "a", longTTL), open(t, addr, "b", longTTL)
	ctx, cancel := context.WithCancel(t.Context())
	first := Must(a.Try(ctx, "s", "k"))
	cancel()
	if !first.Held() {
		t.Error("the lease ended with the context that acquired it")
	}
	for _, l := range []*Locker{a, b} {
		_, err := l.Try(within(t, Patience), "s", "k")
		held, ok := errors.AsType[*HeldError](err)
		if !ok || !errors.Is(err, ErrHeld) || errors.Is(err, context.DeadlineExceeded) || *held != (HeldError{"s", "k", "a"}) {
			t.Errorf("Try by %s = %v, want a refusal that names a", l.Owner(), err)
		}
	}
	if owner := Must(b.Holder(t.Context(), "s", "k")); owner != "a" {
		t.Errorf("Holder = %q, want a", owner)
	}
	Check(first.Release(ctx)) // a context that has ended still releases
	if first.Held() || !errors.Is(context.Cause(first.Context()), context.Canceled) {
		t.Errorf("after Release: Held = %v, cause = %v", first.Held(), context.Cause(first.Context()))
	}
	if owner := Must(b.Holder(t.Context(), "s", "k")); owner != "" {
		t.Errorf("Holder = %q after Release", owner)
	}
	second := Must(b.Try(t.Context(), "s", "k"))
	if second.Token() <= first.Token() {
		t.Errorf("token went from %d to %d", first.Token(), second.Token())
	}
	Check(first.Release(t.Context()))
	Check(second.Release(t.Context()))
}

func TestRenewalKeepsWaitersOut(t *testing.T) {
	t.Parallel()
	addr := startServer(t)
	lease := hold(t, open(t, addr, "a", 3*time.Second))
	// The waiter's own TTL is shorter than the gap between renewals, and must not count.
	_, err := open(t, addr, "b", 500*time.Millisecond).Wait(within(t, 4*time.Second), "s", "k")
	if !errors.Is(err, ErrHeld) || !errors.Is(err, context.DeadlineExceeded) || !lease.Held() {
		t.Errorf("Wait = %v and Held = %v, want ErrHeld with the deadline, and true", err, lease.Held())
	}
}

func TestTryWatchesACrashedHolderForItsWholeTTL(t *testing.T) {
	t.Parallel()
	addr := startServer(t)
	dead := hold(t, open(t, addr, "a", shortTTL))
	crash(dead)
	written := current(t, open(t, addr, "observer", longTTL)).written
	Eventually(t, "the lease looks expired", func() bool { return time.Since(written) > shortTTL*4/3 })
	fresh := open(t, addr, "b", longTTL)
	began := time.Now()
	lease := Must(fresh.Try(within(t, Patience), "s", "k"))
	if time.Since(began) < shortTTL {
		t.Error("the lock was taken on the strength of a timestamp")
	}
	if err := dead.Release(t.Context()); !errors.Is(err, ErrLost) {
		t.Errorf("Release by the old holder = %v, want ErrLost", err)
	}
	if e := current(t, fresh); e.holder.Owner != "b" {
		t.Errorf("the old holder's Release left %+v", e)
	}
	Check(lease.Release(t.Context()))
}

func TestTryWithASkewedClockRefusesOnlyOnceRenewed(t *testing.T) {
	for _, skew := range []time.Duration{-time.Hour, time.Hour} {
		c := &contender{once: true}
		e := entry{revision: 7, held: true, holder: record{TTL: time.Second}, written: time.Now().Add(skew)}
		Check(c.noteHolder(e))
		Check(c.noteHolder(e))
		e.revision++
		if err := c.noteHolder(e); !errors.Is(err, ErrHeld) {
			t.Errorf("skew %v: got %v after a renewal, want ErrHeld", skew, err)
		}
	}
}

func TestShortWaitsAddUpToATakeover(t *testing.T) {
	t.Parallel()
	addr := startServer(t)
	crash(hold(t, open(t, addr, "a", shortTTL)))
	b := open(t, addr, "b", longTTL)
	Eventually(t, "a wait shorter than the TTL gets the lock", func() bool {
		lease, err := b.Wait(within(t, shortTTL/4), "s", "k")
		return err == nil && lease.Release(t.Context()) == nil
	})
}

func TestDoReportsTheResultAndReleases(t *testing.T) {
	t.Parallel()
	l := open(t, startServer(t), "", longTTL)
	failed := errors.New("failed")
	for _, want := range []error{nil, failed} {
		err := l.Do(within(t, Patience), "s", "k", func(context.Context, uint64) error { return want })
		if !errors.Is(err, want) || errors.Is(err, ErrLost) {
			t.Errorf("Do = %v, want %v", err, want)
		}
	}
	defer func() {
		if recover() == nil || current(t, l).held {
			t.Error("a panic must pass through Do and free the lock")
		}
	}()
	_ = l.Do(within(t, Patience), "s", "k", func(context.Context, uint64) error { panic(failed) })
}

func TestDoReportsALockDeletedUnderIt(t *testing.T) {
	t.Parallel()
	l := open(t, startServer(t), "a", longTTL)
	kv := Must(l.bucket.js.KeyValue(t.Context(), DefaultBucket))
	stream := Must(l.bucket.js.Stream(t.Context(), l.bucket.stream))
	for how, remove := range map[string]func(context.Context, uint64) error{
		"deleted": func(ctx context.Context, _ uint64) error { return kv.Delete(ctx, "s.k") },
		"purged":  func(ctx context.Context, _ uint64) error { return stream.Purge(ctx) },
	} {
		if err := l.Do(within(t, Patience), "s", "k", remove); !errors.Is(err, ErrLost) {
			t.Errorf("%s: Do = %v, want ErrLost", how, err)
		}
	}
}

func TestReleasedLocksLeaveTheBucket(t *testing.T) {
	t.Parallel()
	l := open(t, startServer(t), "a", longTTL)
	l.bucket.markerTTL /= 60
	first := hold(t, l)
	Check(first.Release(t.Context()))
	stream := Must(l.bucket.js.Stream(t.Context(), l.bucket.stream))
	Eventually(t, "the bucket is empty", func() bool { return Must(stream.Info(t.Context())).State.Msgs == 0 })
	if second := hold(t, l); second.Token() <= first.Token() {
		t.Errorf("token went from %d to %d", first.Token(), second.Token())
	}
}

func TestAnyTextNamesItsOwnLock(t *testing.T) {
	t.Parallel()
	l := open(t, startServer(t), "a", longTTL)
	long := strings.Repeat("x", 10000)
	texts := []string{"", "a", "A", "a.a", ".", "=", "=2E", "*", ">", "a \r\n", "é", "\xff", long, long + "y", encode(long)}
	for _, scope := range texts {
		for _, key := range texts {
			t.Cleanup(Must(l.Try(t.Context(), scope, key)).lose)
		}
	}
	t.Cleanup(Must(l.Try(t.Context(), "orders", "order-7_b")).lose)
	kv := Must(l.bucket.js.KeyValue(t.Context(), DefaultBucket))
	Must(kv.Get(t.Context(), "orders.order-7_b"))
	for _, text := range texts {
		Must(kv.Get(t.Context(), newName(text, text).stored))
	}
}

func TestWaitStopsWhenWaitingCannotHelp(t *testing.T) {
	t.Parallel()
	l := open(t, startServer(t), "a", longTTL)
	kv := Must(l.bucket.js.KeyValue(t.Context(), DefaultBucket))
	Must(kv.PutString(t.Context(), "s.k", `{"colour":"red"}`))
	if _, err := l.Wait(within(t, Patience), "s", "k"); !errors.Is(err, errNotLease) || errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("Wait on other data = %v", err)
	}
	l.bucket.js.Conn().Close()
	if _, err := l.Wait(within(t, Patience), "s", "k"); !errors.Is(err, nats.ErrConnectionClosed) || errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("Wait on a closed connection = %v", err)
	}
}

func TestLocksWorkThroughADomain(t *testing.T) {
	t.Parallel()
	opts := serverOptions(t)
	opts.JetStreamDomain = "hub"
	nc := connect(t, runServer(t, opts).Addr().String()).Conn()
	for _, js := range []jetstream.JetStream{
		Must(jetstream.NewWithDomain(nc, "hub")), Must(jetstream.NewWithAPIPrefix(nc, "$JS.hub.API")),
	} {
		Check(hold(t, Must(Open(t.Context(), js, Config{}))).Release(t.Context()))
	}
}

func TestPermissionsCanLimitAUserToAScope(t *testing.T) {
	t.Parallel()
	opts := serverOptions(t)
	opts.Users = []*server.User{{Username: "admin", Password: "p"}, {Username: "worker", Password: "p", Permissions: &server.Permissions{
		Publish: &server.SubjectPermission{Allow: []string{
			"$KV.natsched-locks.s.*", "$JS.API.STREAM.INFO.KV_natsched-locks", "$JS.API.STREAM.MSG.GET.KV_natsched-locks",
		}},
		Subscribe: &server.SubjectPermission{Allow: []string{"_INBOX.>"}},
	}}}
	addr := runServer(t, opts).Addr().String()
	open(t, "admin:p@"+addr, "admin", longTTL)
	worker := open(t, "worker:p@"+addr, "worker", longTTL)
	worker.bucket.js.Conn().SetErrorHandler(func(*nats.Conn, *nats.Subscription, error) {})
	Check(hold(t, worker).Release(t.Context()))
	if _, err := worker.Wait(within(t, Patience), "other", "k"); !errors.Is(err, nats.ErrPermissionViolation) {
		t.Errorf("Wait in another scope = %v, want a permission error", err)
	}
	if _, err := Open(t.Context(), worker.bucket.js, Config{Bucket: "other"}); !errors.Is(err, nats.ErrPermissionViolation) {
		t.Errorf("Open of another bucket = %v, want a permission error", err)
	}
}
