package lock

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/broker/ports"
)

// behindLink opens a Locker named "a" whose link the test controls, and a direct one named "b".
func behindLink(t *testing.T, ttl time.Duration) (a, b *Locker, toA *link) {
	addr := startServer(t)
	toA = newLink(t, addr)
	return open(t, toA.addr, "a", ttl), open(t, addr, "b", longTTL), toA
}

func TestDoIsCancelledWhenCutOff(t *testing.T) {
	t.Parallel()
	a, _, link := behindLink(t, shortTTL)
	err := a.Do(within(t, Patience), "s", "k", func(ctx context.Context, _ uint64) error {
		link.set(linkCut)
		<-ctx.Done()
		if cause := context.Cause(ctx); !errors.Is(cause, ErrLost) {
			t.Errorf("cause = %v, want ErrLost", cause)
		}
		return nil
	})
	if !errors.Is(err, ErrLost) {
		t.Errorf("Do = %v, want ErrLost", err)
	}
}

func TestHolderGivesUpBeforeItsSuccessorStarts(t *testing.T) {
	t.Parallel()
	a, b, link := behindLink(t, shortTTL)
	old := campaign(t, a, CampaignOptions{})
	link.set(linkStalled)
	next := hold(t, b)
	if old.Held() {
		t.Error("two holders")
	}
	if old.Context().Err() != nil {
		t.Error("the campaign ended before it could know of a successor")
	}
	link.set(linkUp) // the held-back renewal arrives now
	Eventually(t, "the old leader learns", func() bool { return errors.Is(context.Cause(old.Context()), ErrLost) })
	Check(next.Release(t.Context()))
}

func TestCampaignComesBackAfterAnOutage(t *testing.T) {
	t.Parallel()
	// Behind a deaf link, a renewal lands without the holder hearing of it.
	for name, fault := range map[string]linkState{"cut": linkCut, "stalled": linkStalled, "deaf": linkDeaf} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, _, link := behindLink(t, shortTTL)
			lease := campaign(t, a, CampaignOptions{})
			link.set(fault)
			Eventually(t, "Held is false", func() bool { return !lease.Held() })
			link.set(linkUp)
			Eventually(t, "Held is true", lease.Held)
			Check(lease.Release(t.Context()))
		})
	}
}

func TestCampaignEndsIfSomeoneCameAndWent(t *testing.T) {
	t.Parallel()
	a, b, link := behindLink(t, shortTTL)
	lease := campaign(t, a, CampaignOptions{})
	link.set(linkCut)
	b.bucket.markerTTL = time.Second
	Check(hold(t, b).Release(t.Context()))
	Eventually(t, "no trace is left", func() bool { return current(t, b).revision == 0 })
	link.set(linkUp)
	Eventually(t, "the lease is lost", func() bool { return errors.Is(context.Cause(lease.Context()), ErrLost) })
}

func TestCampaignAndWaitRideOutAServerRestart(t *testing.T) {
	t.Parallel()
	opts := serverOptions(t)
	opts.Port = Must(ports.Unused())
	s := runServer(t, opts)
	l := open(t, s.Addr().String(), "a", shortTTL)
	leader := campaign(t, l, CampaignOptions{})
	s.Shutdown()
	s.WaitForShutdown()
	waited := make(chan error, 1)
	ctx := within(t, Patience)
	go func() {
		lease, err := l.Wait(ctx, "s", "other")
		if err == nil {
			crash(lease)
		}
		waited <- err
	}()
	Eventually(t, "Held is false", func() bool { return !leader.Held() })
	runServer(t, opts)
	Eventually(t, "Held is true", leader.Held)
	Check(<-waited)
}

func TestUnacknowledgedAcquisitionIsNotWaitedOut(t *testing.T) {
	t.Parallel()
	a, b, link := behindLink(t, longTTL)
	writes := 0
	lease := campaign(t, a, CampaignOptions{Defer: func() time.Duration {
		if writes++; writes == 1 {
			link.set(linkDeaf)
			time.AfterFunc(a.bucket.writeTimeout+time.Second, func() { link.set(linkUp) })
		}
		return 0
	}})
	if e := current(t, b); e.revision != lease.Token() {
		t.Errorf("token = %d, but the lock is at %+v", lease.Token(), e)
	}
}

func TestReclaimTakesOnlyAPredecessorsLease(t *testing.T) {
	t.Parallel()
	addr := startServer(t)
	first := open(t, addr, "a", longTTL)
	old := hold(t, first)
	for who, c := range map[string]struct {
		locker  *Locker
		reclaim bool
	}{
		"the same Locker": {first, true},
		"another owner":   {open(t, addr, "b", longTTL), true},
		"no Reclaim":      {open(t, addr, "a", longTTL), false},
	} {
		if _, err := c.locker.Campaign(within(t, 300*time.Millisecond), "s", "k", CampaignOptions{Reclaim: c.reclaim}); err == nil {
			t.Fatalf("%s took the lock", who)
		}
	}
	crash(old)
	if next := campaign(t, open(t, addr, "a", longTTL), CampaignOptions{Reclaim: true}); next.Token() <= old.Token() {
		t.Errorf("token went from %d to %d", old.Token(), next.Token())
	}
}

func TestDeferLetsAPeerGoFirst(t *testing.T) {
	t.Parallel()
	addr := startServer(t)
	busy, idle := open(t, addr, "busy", longTTL), open(t, addr, "idle", longTTL)
	if _, err := busy.Campaign(within(t, 300*time.Millisecond), "s", "k", CampaignOptions{
		Defer: func() time.Duration { return time.Hour },
	}); !errors.Is(err, context.DeadlineExceeded) || errors.Is(err, ErrHeld) {
		t.Errorf("Campaign while holding back = %v, want only the deadline", err)
	}
	var peer *Lease
	ctx, cancel := context.WithCancel(within(t, Patience))
	defer cancel()
	_, err := busy.Campaign(ctx, "s", "k", CampaignOptions{Defer: func() time.Duration {
		peer = hold(t, idle)
		time.AfterFunc(time.Second, cancel)
		return 0
	}})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("Campaign = %v, want it to wait behind the peer", err)
	}
	Check(peer.Release(t.Context()))
}

func TestDefaultLeaseOutlastsAnElection(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	nc := Must(nats.Connect(strings.Join(c.addrs, ","), nats.ReconnectWait(100*time.Millisecond)))
	t.Cleanup(nc.Close)
	locker := Must(Open(t.Context(), Must(jetstream.New(nc)), Config{}))
	lease := hold(t, locker)
	c.stopLeader(t)
	Eventually(t, "the lease is renewed or lost", func() bool {
		e, err := locker.bucket.read(t.Context(), lease.name)
		return err == nil && e.revision > lease.Token() || lease.Context().Err() != nil
	})
	if !lease.Held() || locker.TTL() != 20*time.Second {
		t.Errorf("with a TTL of %v, held is %v", locker.TTL(), lease.Held())
	}
}
