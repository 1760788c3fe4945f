package lock

import (
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/natsched/natsched/broker/expect"
)

func group(t *testing.T, l *Locker, opts GroupOptions) *Group {
	g := l.Group(opts)
	t.Cleanup(func() { g.Close(t.Context()) })
	return g
}

func member(t *testing.T, g *Group, key string) *Lease {
	return Must(g.Campaign(within(t, Patience), "s", key, CampaignOptions{}))
}

func keptOut(t *testing.T, g *Group, d time.Duration) bool {
	_, err := g.Campaign(within(t, d), "s", "k", CampaignOptions{})
	return errors.Is(err, ErrHeld)
}

func keys(t *testing.T, l *Locker) []string {
	found, _ := Must(l.bucket.js.KeyValue(t.Context(), DefaultBucket)).Keys(t.Context())
	return found
}

func TestAGroupRenewsOneLeaseAndLosesAllWithIt(t *testing.T) {
	t.Parallel()
	a, b, link := behindLink(t, shortTTL)
	ours, theirs := group(t, a, GroupOptions{}), group(t, b, GroupOptions{})
	leases := []*Lease{member(t, ours, "k"), member(t, ours, "l"), member(t, ours, "m")}
	if _, err := b.Wait(within(t, shortTTL*3/2), "s", "k"); !errors.Is(err, ErrHeld) || current(t, b).revision != leases[0].Token() {
		t.Errorf("Wait = %v, and the lock is at %+v", err, current(t, b))
	}
	link.set(linkStalled)
	if next := member(t, theirs, "k"); next.Token() <= leases[0].Token() {
		t.Errorf("token went from %d to %d", leases[0].Token(), next.Token())
	}
	link.set(linkUp)
	for i, lease := range leases {
		if lease.Held() {
			t.Errorf("lease %d is held after the takeover", i)
		}
		Eventually(t, "the lease is lost", lease.lost)
	}
	if !member(t, ours, "l").Held() {
		t.Error("the Group holds nothing after a loss")
	}
}

func TestAMembersReleaseFreesItAloneEvenIfItFailsAtFirst(t *testing.T) {
	t.Parallel()
	a, b, link := behindLink(t, longTTL)
	ours, theirs := group(t, a, GroupOptions{}), group(t, b, GroupOptions{})
	released, kept := member(t, ours, "k"), member(t, ours, "l")
	link.set(linkCut)
	if err := released.Release(within(t, 100*time.Millisecond)); err == nil || released.Held() {
		t.Errorf("Release = %v, and Held = %v", err, released.Held())
	}
	time.AfterFunc(300*time.Millisecond, func() { link.set(linkUp) })
	next := Must(theirs.Campaign(within(t, memberPoll*2/3), "s", "k", CampaignOptions{}))
	if !kept.Held() {
		t.Error("another member was lost")
	}
	Check(errors.Join(kept.Release(t.Context()), next.Release(t.Context())))
	Eventually(t, "no anchor is left", func() bool { return len(keys(t, b)) == 0 })
}

func TestAnAnchorIsGivenItsTimeAgainAfterAnOutage(t *testing.T) {
	t.Parallel()
	watcher, holder, link := behindLink(t, longTTL)
	dead := member(t, group(t, holder, GroupOptions{ShortTTL: shortTTL, Hurry: func() bool { return true }}), "k")
	crash(dead.anchor.Lease)
	var backAt atomic.Pointer[time.Time]
	time.AfterFunc(shortTTL/5, func() {
		link.set(linkCut)
		time.Sleep(shortTTL)
		backAt.Store(new(time.Now()))
		link.set(linkUp)
	})
	member(t, group(t, watcher, GroupOptions{}), "k")
	if at := backAt.Load(); at == nil || time.Since(*at) < shortTTL {
		t.Errorf("the lock was taken at %v, and NATS was back at %v", time.Now(), at)
	}
}

func TestAnOwnerThatIsAliveKeepsItsLocksLonger(t *testing.T) {
	t.Parallel()
	addr := startServer(t)
	crash(member(t, group(t, open(t, addr, "a", shortTTL), GroupOptions{}), "k").anchor.Lease)
	var alive atomic.Bool
	alive.Store(true)
	b := group(t, open(t, addr, "b", longTTL), GroupOptions{Alive: func(owner string) bool { return owner == "a" && alive.Load() }})
	if !keptOut(t, b, 2*shortTTL) {
		t.Error("the lock was taken from an owner that is alive")
	}
	alive.Store(false)
	member(t, b, "k")
}

func TestAShorterTTLCountsEvenIfItIsNotAcknowledged(t *testing.T) {
	t.Parallel()
	a, b, link := behindLink(t, longTTL)
	var hurry atomic.Bool
	old := member(t, group(t, a, GroupOptions{ShortTTL: shortTTL, Hurry: hurry.Load}), "k")
	link.set(linkDeaf)
	hurry.Store(true)
	old.anchor.noteRelease()
	if member(t, group(t, b, GroupOptions{}), "k"); old.Held() {
		t.Error("two holders")
	}
	link.set(linkUp)
}

func TestAGroupWaitsOutAPlainLease(t *testing.T) {
	t.Parallel()
	addr := startServer(t)
	plain, g := campaign(t, open(t, addr, "a", 3*time.Second), CampaignOptions{}), group(t, open(t, addr, "b", minTTL), GroupOptions{})
	if !keptOut(t, g, 2*time.Second) || !plain.Held() {
		t.Error("the Group went by its own TTL")
	}
	Check(plain.Release(t.Context()))
	member(t, group(t, open(t, addr, "c", longTTL), GroupOptions{}), "k")
}

func TestReclaimEndsAPredecessorsAnchor(t *testing.T) {
	t.Parallel()
	addr := startServer(t)
	before, after := group(t, open(t, addr, "a", longTTL), GroupOptions{}), group(t, open(t, addr, "a", longTTL), GroupOptions{})
	for i := range 3 {
		member(t, before, fmt.Sprint(i))
	}
	crash(before.anchor.Lease)
	for i := range 3 {
		Must(after.Campaign(within(t, Patience), "s", fmt.Sprint(i), CampaignOptions{Reclaim: true}))
	}
	if left := keys(t, after.locker); len(left) != 4 {
		t.Errorf("the bucket holds %q", left)
	}
}

func TestAMemberWhoseKeyIsDeletedIsLost(t *testing.T) {
	t.Parallel()
	l := open(t, startServer(t), "a", longTTL)
	lease := member(t, group(t, l, GroupOptions{}), "k")
	Check(Must(l.bucket.js.KeyValue(t.Context(), DefaultBucket)).Delete(t.Context(), "s.k"))
	Eventually(t, "the lease is lost", lease.lost)
}
