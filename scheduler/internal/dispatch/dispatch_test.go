package dispatch

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
)

// rig numbers the items in the order in which they are added.
type rig struct {
	*Dispatcher
	now   time.Time
	need  Need
	items uint32
}

type started struct {
	*Ticket
	Item
}

func newRig(runners ...payload.Runner) *rig {
	r := &rig{Dispatcher: New(), now: time.Unix(1000, 0)}
	r.SetRules(Rules{Runners: runners})
	return r
}

func (r *rig) add(n int, target, key string, priority int8) {
	for range n {
		r.items++
		r.Add(target, key, Item{Serial: uint64(r.items), Handle: r.items, Priority: priority})
	}
}

// setWorkers gives each subject a pool with so many free places.
func (r *rig) setWorkers(free map[string]int) map[string]*Pool {
	pools := map[string]*Pool{}
	for subject := range free {
		pools[subject] = &Pool{Subject: subject}
	}
	r.SetPools(slices.Collect(maps.Values(pools)))
	for _, subject := range slices.Sorted(maps.Keys(pools)) {
		r.SetFree(pools[subject], free[subject])
	}
	return pools
}

// takePlace gives a firing to the last pool that has room, which here is the narrowest.
func (r *rig) takePlace(ln *Lane) {
	for _, p := range slices.Backward(ln.Groups()[0]) {
		if p.free > 0 {
			r.SetFree(p, p.free-1)
			return
		}
	}
	panic("a firing was admitted with no place for it")
}

// start starts every firing that may start.
func (r *rig) start() (all []started) {
	for r.Advance(r.now); r.Runnable() > 0; r.Advance(r.now) {
		for q := r.Next(); ; {
			head, waits := q.Head()
			if !waits {
				r.Release(q)
				break
			} else if !r.Admit(q, r.need, r.now) {
				break
			}
			all = append(all, started{new(Ticket), head})
			r.Start(q, r.need, all[len(all)-1].Ticket, r.now)
			if head.Lane.Attended {
				r.takePlace(head.Lane)
			}
		}
	}
	r.Tidy(r.now)
	return all
}

// drain finishes each firing at once, and gives their numbers in the order in which they started.
func (r *rig) drain() (order []uint32) {
	for all := r.start(); len(all) > 0; all = r.start() {
		for _, s := range all {
			r.Finish(s.Ticket, Prompt, r.now)
			order = append(order, s.Handle)
		}
	}
	return order
}

// putBack ends a firing that nobody took.
func (r *rig) putBack(s started) {
	r.Finish(s.Ticket, Absent, r.now)
	r.Add(s.Item.Lane.Target, s.Queue.key, s.Item)
}

func TestQueueGoesByDueTimeAndThenSerial(t *testing.T) {
	r := newRig()
	for _, item := range []Item{{Due: 2, Serial: 1, Handle: 3}, {Due: 1, Serial: 9, Handle: 2}, {Due: 1, Serial: 5, Handle: 1}, {Due: 1, Serial: 7, Handle: 4}} {
		r.Add("a", "", item)
	}
	r.Remove("a", "", Item{Due: 1, Serial: 7, Handle: 4})
	Equal(t, "order", r.drain(), []uint32{1, 2, 3})
	Equal(t, "what is left", r.Counts(), Counts{})
}

func TestWindows(t *testing.T) {
	for name, c := range map[string]struct {
		targets []string
		need    Need
		want    int
	}{
		"a plain subject":          {[]string{"a"}, Need{}, plainWindow},
		"one that confirms":        {[]string{"a"}, Need{Confirms: true}, payload.DefaultMaxInFlight},
		"URLs on one host":         {[]string{"https://example.com/1", "https://EXAMPLE.com:443/2"}, Need{}, payload.DefaultMaxCalls},
		"a host with a runner":     {[]string{"https://example.org/1", "https://example.org/2"}, Need{}, 100},
		"large jobs":               {[]string{"a", "b"}, Need{Bytes: mostLaneBytes + 1}, 2},
		"subjects with one runner": {[]string{"work.a", "work.b"}, Need{}, 3},
		"runners beneath a rate":   {[]string{"slow.a", "slow.b"}, Need{}, 1},
		"workers' places":          {[]string{"pool.a", "pool.b"}, Need{}, 5},
	} {
		r := newRig(payload.Runner{Target: "slow.>", MaxInFlight: 9, Rate: 10}, payload.Runner{Target: "slow.a", MaxInFlight: 9}, payload.Runner{Target: "slow.b", MaxInFlight: 9},
			payload.Runner{Target: "work.*", MaxInFlight: 3}, payload.Runner{Target: "work.a", MaxInFlight: 9}, payload.Runner{Target: "https://example.org", MaxInFlight: 100})
		r.setWorkers(map[string]int{"pool.*": 5})
		for _, target := range c.targets {
			r.add(plainWindow+1, target, "", 0)
		}
		r.need = c.need
		Equal(t, name, len(r.start()), c.want)
	}
}

func TestSubjectsOfOneStreamShareItsWindow(t *testing.T) {
	r := newRig()
	for i := range 2 * streamWindow {
		r.add(1, fmt.Sprint("s.", i), "", 0)
		r.SetStream(r.Lane(fmt.Sprint("s.", i)), Stream{Name: "S"})
	}
	Equal(t, "started", len(r.start()), streamWindow)
}

func TestHeldLaneRestsAndThenSendsOneProbe(t *testing.T) {
	r := newRig()
	r.add(1, "a", "", 0)
	r.putBack(r.start()[0])
	r.add(2, "a", "k", 0)
	Equal(t, "held", r.Counts().Held, 3)
	r.now = r.now.Add(probeRest - 1)
	Equal(t, "started while it rests", len(r.start()), 0)
	r.now = r.now.Add(1)
	probes := r.start()
	Equal(t, "probes", len(probes), 1)
	r.Taken(probes[0].Ticket, r.now)
	Equal(t, "started once it has a subscriber", len(r.start()), 1)
}

func TestKeysTakeTurnsAndPrioritiesGoFirst(t *testing.T) {
	r := newRig(payload.Runner{Target: "w.*", MaxInFlight: 1})
	r.add(3, "w.a", "big", 0)
	r.add(1, "w.b", "small", 0)
	r.add(1, "w.a", "", -1)
	r.add(2, "w.b", "", 9)
	r.add(1, "w.b", "big", 0)
	Equal(t, "order", r.drain(), []uint32{6, 7, 1, 4, 2, 3, 8, 5})
}

func TestKeyHasThePriorityOfItsHighestFiringUntilThatHasGone(t *testing.T) {
	r := newRig(payload.Runner{Target: "w", MaxInFlight: 1})
	r.add(2, "w", "other", 0)
	r.add(1, "w", "urgent", -9)
	r.add(1, "w", "urgent", 9)
	r.add(1, "w", "urgent", -9)
	Equal(t, "order", r.drain(), []uint32{3, 4, 1, 2, 5})
}

func TestKeyStaysExclusiveWhenARunnerIsRegisteredAboveIt(t *testing.T) {
	r := newRig()
	r.add(2, "w.a", "k", 0)
	first := r.start()
	r.SetRules(Rules{Runners: []payload.Runner{{Target: "w.*", MaxInFlight: 9}}})
	r.add(1, "w.b", "k", 0)
	Equal(t, "started", []int{len(first), len(r.start())}, []int{1, 0})
	r.Finish(first[0].Ticket, Prompt, r.now)
	Equal(t, "the rest", r.drain(), []uint32{2, 3})
	Equal(t, "what is left", r.Counts(), Counts{})
}

func TestRatePerKeyOutlastsAnEmptyQueue(t *testing.T) {
	r := newRig(payload.Runner{Target: "w", MaxInFlight: 9, RatePerKey: 1})
	r.add(1, "w", "k", 0)
	r.drain()
	r.add(1, "w", "k", 0)
	r.add(1, "w", "other", 0)
	Equal(t, "at once", r.drain(), []uint32{3})
	r.now = r.now.Add(time.Second)
	Equal(t, "a second later", r.drain(), []uint32{2})
}

func TestKeyFollowsAChangeOfItsRate(t *testing.T) {
	r := newRig(payload.Runner{Target: "w", MaxInFlight: 9, RatePerKey: 0.001})
	r.add(3, "w", "k", 0)
	Equal(t, "at first", r.drain(), []uint32{1})
	r.SetRules(Rules{Runners: []payload.Runner{{Target: "w", MaxInFlight: 9, RatePerKey: 1}}})
	Equal(t, "at once", len(r.drain()), 0)
	r.now = r.now.Add(time.Second)
	Equal(t, "a second later", r.drain(), []uint32{2})
	r.SetRules(Rules{})
	Equal(t, "with no rate", r.drain(), []uint32{3})
}

func TestWildcardWorkersPlacesAreNotAllTakenByANarrowerSubject(t *testing.T) {
	r := newRig()
	pools := r.setWorkers(map[string]int{"p.>": 2, "p.a": 6})
	r.add(20, "p.a", "", 0)
	running := r.start()
	r.add(1, "p.b", "", 9)
	Equal(t, "started while all are busy", len(r.start()), 0)
	r.Finish(running[7].Ticket, Prompt, r.now)
	r.SetFree(pools["p.>"], 1)
	Equal(t, "the next", Each(r.start(), func(s started) string { return s.Item.Lane.Target }), []string{"p.b"})
}

func TestProbesCostNoTokensAndKeepToTheRateOnceHeard(t *testing.T) {
	r := newRig(payload.Runner{Target: "w.*", MaxInFlight: 256, Rate: 100})
	for i := range 1000 {
		r.add(1, fmt.Sprint("w.", i), "", 0)
	}
	heardIn := func(d time.Duration, isHeard func(target string) bool) (n int) {
		for end := r.now.Add(d); r.now.Before(end); r.now = r.now.Add(100 * time.Microsecond) {
			for _, s := range r.start() {
				if !isHeard(s.Item.Lane.Target) {
					r.putBack(s)
					continue
				}
				r.Finish(s.Ticket, Prompt, r.now)
				n++
			}
		}
		return n
	}
	one := func(target string) bool { return target == "w.heard" }
	heardIn(time.Second, one)
	r.add(500, "w.heard", "", 0)
	Equal(t, "firings of the one that is heard", heardIn(time.Second, one), 100)
	if n := heardIn(time.Second, func(string) bool { return true }); n < 99 || n > 101 {
		t.Errorf("%d firings were heard in a second", n)
	}
}

// Whatever is changed meanwhile, no limit is passed, a key keeps its order, and every firing goes in the end.
func TestLimitsHoldUnderChange(t *testing.T) {
	for seed := range uint64(40) {
		random, r := rand.New(rand.NewPCG(seed, 0)), newRig(payload.Runner{Target: "w.*", MaxInFlight: 3})
		var running []started
		var done int
		lastOf := map[string]uint32{}
		for step := 0; step < 400 || done < int(r.items); step++ {
			if r.now = r.now.Add(10 * time.Millisecond); step > 5000 {
				t.Fatalf("seed %d: %d of %d have gone", seed, done, r.items)
			}
			rules := Rules{Runners: []payload.Runner{{Target: "w.*", MaxInFlight: 3, Rate: 200}, {Target: "w.a", MaxInFlight: 2}}[:1+random.IntN(2)]}
			switch n := random.IntN(10); {
			case step == 400:
				r.SetRules(rules)
				r.SetPools(nil)
			case step < 400 && n == 0:
				rules.Holds = []string{"w.b"}[:random.IntN(2)]
				r.SetRules(rules)
			case step < 400 && n == 1:
				r.setWorkers([]map[string]int{nil, {"w.a": random.IntN(3)}}[random.IntN(2)])
			case step < 400 && n < 5:
				r.add(1, []string{"w.a", "w.b"}[random.IntN(2)], []string{"", "x", "y"}[random.IntN(3)], int8(random.IntN(3)))
			case len(running) > 0:
				i := random.IntN(len(running))
				if s := running[i]; random.IntN(8) == 0 {
					r.putBack(s)
				} else {
					r.Finish(s.Ticket, Prompt, r.now)
					done, lastOf[s.Queue.key] = done+1, s.Handle
				}
				running = slices.Delete(running, i, i+1)
			}
			for _, s := range r.start() {
				sameKey := slices.ContainsFunc(running, func(other started) bool { return other.Queue.key == s.Queue.key })
				if running = append(running, s); len(running) > 3 || s.Queue.key != "" && (sameKey || s.Handle < lastOf[s.Queue.key]) {
					t.Fatalf("seed %d: item %d of key %q started beside %d others", seed, s.Handle, s.Queue.key, len(running)-1)
				}
			}
		}
		r.start()
		Equal(t, "what is left", r.Counts(), Counts{})
	}
}

func TestProbesSlowDownUntilASubscriberComes(t *testing.T) {
	const targets, tick = 6000, 10 * time.Millisecond
	r := newRig()
	for i := range targets {
		r.add(1, fmt.Sprint("user.", i), "", 0)
	}
	probesIn := func(span time.Duration) (probes int) {
		for range span / tick {
			r.now = r.now.Add(tick)
			for _, s := range r.start() {
				r.putBack(s)
				probes++
			}
		}
		return probes
	}
	probesIn(8 * time.Second)
	Equal(t, "probes in eight seconds at rest", probesIn(8*time.Second), 8*restingProbeRate)

	for len(r.drain()) == 0 {
		r.now = r.now.Add(tick)
	}
	for range 2 * time.Second * targets / stragglerRate / tick {
		r.now = r.now.Add(tick)
		r.drain()
	}
	Equal(t, "firings left soon after a wildcard subscriber came", r.Counts().Firings, 0)
}

func TestProbesAreChargedByTheirBytes(t *testing.T) {
	const targets, size, tick = 1500, 500 << 10, 100 * time.Millisecond
	r := newRig()
	r.need.Bytes = size
	for i := range targets {
		r.add(1, fmt.Sprint("user.", i), "", 0)
	}
	bytesIn := func(span time.Duration) (bytes int) {
		for range span / tick {
			r.now = r.now.Add(tick)
			for _, s := range r.start() {
				r.putBack(s)
				bytes += size
			}
		}
		return bytes
	}
	bytesIn(5 * time.Minute)
	if perSecond := bytesIn(10*time.Minute) / 600; perSecond == 0 || perSecond > restingProbeRate*bytesPerProbe*11/10 {
		t.Errorf("probes at rest send %d bytes a second", perSecond)
	}
}
