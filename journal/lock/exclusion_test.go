package lock

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/scheduler/sleep"
)

// observation is a lease being granted, or its Held answering true.
type observation struct {
	granted bool
	token   uint64
}

// exclusion is the promise of a lock: each grant has a higher token than all
// before it, and only the latest grant is held.
var exclusion = porcupine.Model{
	Init: func() any { return uint64(0) },
	Step: func(state, _, output any) (bool, any) {
		latest, o := state.(uint64), output.(observation)
		if o.granted {
			return o.token > latest, o.token
		}
		return o.token == latest, latest
	},
}

type history struct {
	start  time.Time
	grants atomic.Int64
	mu     sync.Mutex
	ops    []porcupine.Operation
}

func (h *history) add(called time.Time, o observation) {
	op := porcupine.Operation{Call: int64(called.Sub(h.start)), Return: int64(time.Since(h.start)), Output: o}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.ops = append(h.ops, op)
	if o.granted {
		h.grants.Add(1)
	}
}

func (h *history) observe(lease *Lease) {
	if called := time.Now(); lease.Held() {
		h.add(called, observation{token: lease.Token()})
	}
}

func (h *history) check() porcupine.CheckResult {
	return porcupine.CheckOperationsTimeout(exclusion, h.ops, Patience)
}

func (h *history) awaitGrants(t *testing.T, more int64) {
	t.Helper()
	want := h.grants.Load() + more
	Eventually(t, "the lock changes hands", func() bool { return h.grants.Load() >= want })
}

// compete takes and releases the lock until ctx ends. A holder stays for as
// long as its link is faulty, so others must take over while it still asks Held.
func (h *history) compete(ctx context.Context, l *Locker, link *link, rng *rand.Rand, holding func()) {
	leadership := func(ctx context.Context, scope, key string) (*Lease, error) {
		return l.Campaign(ctx, scope, key, CampaignOptions{})
	}
	ways := []func(context.Context, string, string) (*Lease, error){l.Try, l.Wait, leadership}
	for sleep.For(ctx, time.Duration(rng.IntN(40))*time.Millisecond) {
		called := time.Now()
		lease, err := ways[rng.IntN(len(ways))](ctx, "s", "k")
		if err != nil {
			continue
		}
		h.add(called, observation{granted: true, token: lease.Token()})
		holding()
		for looks := 1 + rng.IntN(4); (looks > 0 || link.get() != linkUp) && sleep.For(ctx, 5*time.Millisecond); looks-- {
			h.observe(lease)
		}
		_ = lease.Release(ctx) // faults make it fail; the history is what is judged
	}
}

// runFaults has four clients compete while their links fail, and then during finale.
func runFaults(t *testing.T, addrs []string, faults int, finale func(*history)) {
	const seed, clients, ttl = 20, 4, 600 * time.Millisecond
	h := &history{start: time.Now()}
	ctx, cancel := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	defer wg.Wait()
	defer cancel()
	var links []*link
	holder := make(chan *link)
	for i := range clients {
		link := newLink(t, addrs[i%len(addrs)])
		links = append(links, link)
		l := open(t, link.addr, "", ttl)
		wg.Go(func() {
			h.compete(ctx, l, link, rand.New(rand.NewPCG(seed, uint64(i))), func() {
				select {
				case holder <- link:
				default:
				}
			})
		})
	}
	rng := rand.New(rand.NewPCG(seed, clients))
	for i := range faults {
		victim := links[rng.IntN(clients)]
		if i%4 != 3 {
			select {
			case victim = <-holder:
			case <-time.After(Patience):
				t.Fatal("nobody gets the lock")
			}
		}
		victim.set([]linkState{linkCut, linkStalled, linkDeaf}[i%3])
		h.awaitGrants(t, 3)
		victim.set(linkUp)
	}
	finale(h)
	cancel()
	wg.Wait()
	t.Logf("seed %d: %d grants in %d operations", seed, h.grants.Load(), len(h.ops))
	if result := h.check(); result != porcupine.Ok {
		t.Errorf("the history is %v", result)
	}
}

func TestExclusionWhileLinksFail(t *testing.T) {
	t.Parallel()
	runFaults(t, []string{startServer(t)}, 12, func(h *history) { h.awaitGrants(t, 20) })
}

func TestExclusionWhileAClusterLosesItsLeader(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	if replicas := openAtOnce(t, c.addrs...); replicas != 3 {
		t.Errorf("replicas = %d, want 3", replicas)
	}
	runFaults(t, c.addrs, 4, func(h *history) {
		restart := c.stopLeader(t)
		h.awaitGrants(t, 10)
		restart()
		h.awaitGrants(t, 20)
	})
}

func TestTheCheckCatchesRealViolations(t *testing.T) {
	t.Parallel()
	for name, breakPromise := range map[string]func(*testing.T, string, *history, *Lease){
		"reclaiming from a live holder": func(t *testing.T, addr string, h *history, first *Lease) {
			called := time.Now()
			second := campaign(t, open(t, addr, "a", longTTL), CampaignOptions{Reclaim: true})
			h.add(called, observation{granted: true, token: second.Token()})
			h.observe(first)
		},
		"deleting the bucket": func(t *testing.T, addr string, h *history, first *Lease) {
			Check(first.Release(t.Context()))
			Check(connect(t, addr).DeleteKeyValue(t.Context(), DefaultBucket))
			called := time.Now()
			h.add(called, observation{granted: true, token: hold(t, open(t, addr, "b", longTTL)).Token()})
		},
	} {
		t.Run(name, func(t *testing.T) {
			addr := startServer(t)
			h := &history{start: time.Now()}
			first := hold(t, open(t, addr, "a", longTTL))
			h.add(h.start, observation{granted: true, token: first.Token()})
			h.observe(first)
			if result := h.check(); result != porcupine.Ok {
				t.Fatalf("the history is %v before any violation", result)
			}
			breakPromise(t, addr, h, first)
			if result := h.check(); result != porcupine.Illegal {
				t.Errorf("the history is %v, want Illegal", result)
			}
		})
	}
}
