package dispatch

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/natsched/natsched/payload"
)

// Route is what governs a lane.
type Route struct {
	// Attended says that workers pull the target's firings. Unattended says that some did, and all are gone.
	Attended, Unattended bool

	suspended bool
	receiver  Stream
	crew      *crew     // This is set while the lane is attended.
	runners   []*runner // These all match.
	narrowest *runner
	windows   []*gate
	rated     []*runner
	own       *namedGate // This is its stream's or its host's.

	scope       string // Keys are told apart within this.
	perKey      int
	strict      bool // A firing that waits for a retry holds up its key.
	keyInterval time.Duration
}

// Runner is the narrowest that matches the lane's target, or nil. Its limits do not apply to a stream.
func (r *Route) Runner() *payload.Runner {
	if r.narrowest == nil {
		return nil
	}
	return &r.narrowest.Runner
}

// runner has the gates of one. Its own is its window.
type runner struct {
	payload.Runner
	gate
	window       float64
	rate, probes gate
	rest         gate // A throttle shuts this for a while.
}

// fullWindow is for subscribers that confirm promptly.
func (r *runner) fullWindow() int { return cmp.Or(r.MaxInFlight, payload.DefaultMaxInFlight) }

// rateFor lets a probe by without a token, unless the rate is in debt for one already.
func (r *runner) rateFor(ln *Lane) *gate {
	if !ln.absent {
		return &r.rate
	}
	r.probes.limit, r.probes.restUntil = r.rate.burst(), r.rate.nextAt.Add(-r.rate.interval)
	return &r.probes
}

// Stream says whether a stream takes a target's firings.
type Stream struct {
	Name     string // This one captures the target.
	Indirect bool   // One has acknowledged for it from behind a mapping or a leaf link.
}

type namedGate struct {
	gate
	name  string
	users int
}

// Rules are the tenant's settings that say what governs a target.
type Rules struct {
	Runners []payload.Runner
	Holds   []string // These targets are in standby.
	Pulled  []string // These subjects have had workers that pull.
}

type routes struct {
	rules   Rules
	runners []*runner
	named   map[string]*namedGate

	pools []*Pool // These are in order of group, and then of subject.
	crews map[string]*crew
	turns uint64 // This counts the firings that crews have started.
}

func newRoutes() routes { return routes{named: map[string]*namedGate{}, crews: map[string]*crew{}} }

// SetRules matches the gates to the rules. A runner that stays keeps its counts.
func (d *Dispatcher) SetRules(rules Rules) {
	old := map[string]*runner{}
	for _, r := range d.runners {
		old[r.Target] = r
	}
	runners := make([]*runner, len(rules.Runners))
	for i, given := range rules.Runners {
		r := old[given.Target]
		if r == nil {
			r = &runner{gate: gate{shared: true}, rate: gate{limit: unlimited, shared: true}, probes: gate{shared: true}, rest: gate{limit: unlimited}}
		}
		resized := r.window == 0 || r.MaxInFlight != given.MaxInFlight
		if r.Rate != given.Rate {
			r.rate.setRate(given.Rate)
			r.rate.nextAt = time.Time{}
		}
		r.Runner, runners[i] = given, r
		if resized {
			r.window, r.limit = float64(r.fullWindow()), r.fullWindow()
		}
	}
	d.unblockShared()
	d.rules, d.runners = rules, runners
	d.reroute()
}

// unblockShared lets every queue find out afresh which gates it has to pass.
func (d *Dispatcher) unblockShared() {
	for _, r := range d.runners {
		d.unblockAll(&r.gate)
		d.unblockAll(&r.rate)
		d.unblockAll(&r.probes)
		d.unblockAll(&r.rest)
	}
	for _, name := range slices.Sorted(maps.Keys(d.crews)) {
		d.unblockAll(&d.crews[name].gate)
	}
	for _, name := range slices.Sorted(maps.Keys(d.named)) {
		d.unblockAll(&d.named[name].gate)
	}
}

func (d *Dispatcher) reroute() {
	rescoped := false
	for _, ln := range d.lanesWhere(func(*Lane) bool { return true }) {
		scope := ln.scope
		d.route(ln)
		rescoped = rescoped || ln.scope != scope
	}
	d.regroupKeys(rescoped)
}

// SetStream says which stream takes a lane's firings, or that none does.
func (d *Dispatcher) SetStream(ln *Lane, stream Stream) {
	if ln.receiver != stream {
		ln.receiver = stream
		d.route(ln)
	}
}

func (d *Dispatcher) route(ln *Lane) {
	old := ln.Route
	d.leaveRoute(ln)
	r, covers := Route{receiver: old.receiver, suspended: old.suspended, scope: ln.Target}, func(pattern string) bool { return payload.Governs(pattern, ln.Target) }
	isURL := payload.IsURL(ln.Target)
	if isURL {
		r.scope = payload.Origin(ln.Target)
	}
	r.matchRunners(d.runners, covers)
	switch {
	case r.receiver.Name != "":
		r.windows, r.rated, r.own = nil, nil, d.gateNamed(r.receiver.Name, streamWindow)
	case isURL && r.narrowest == nil:
		r.own = d.gateNamed(r.scope, payload.DefaultMaxCalls)
	case !isURL && !r.receiver.Indirect:
		d.matchWorkers(&r, covers)
	}
	if r.own != nil {
		r.windows = append(r.windows, &r.own.gate)
	}
	ln.Route = r
	lacksSubscriber := ln.absent && !old.Unattended && !r.Attended
	d.setHeld(ln, r.Unattended || lacksSubscriber, d.isOnHold(ln.Target))
	if old.crew != r.crew {
		// Its queues may be waiting at gates that are no longer theirs.
		for _, g := range old.windows {
			d.unblockAll(g)
		}
		if old.crew != nil {
			d.unblockAll(&old.crew.gate)
		}
	}
	if old.own != nil && old.own != r.own {
		d.mayOpen(&old.own.gate)
	}
}

func (d *Dispatcher) isOnHold(target string) bool {
	return slices.ContainsFunc(d.rules.Holds, func(hold string) bool { return payload.Holds(hold, target) })
}

// matchRunners takes the limits of all that match. The widest is the scope of keys, so that a worker which registers beneath it changes nothing.
func (r *Route) matchRunners(all []*runner, covers func(pattern string) bool) {
	perKey := unlimited
	for _, each := range all {
		if !covers(each.Target) {
			continue
		}
		if r.narrowest == nil || payload.Covers(each.Target, r.scope) {
			r.scope = each.Target
		}
		if r.narrowest == nil || payload.Covers(r.narrowest.Target, each.Target) {
			r.narrowest = each
		}
		if r.runners, r.windows = append(r.runners, each), append(r.windows, &each.gate); each.Rate > 0 {
			r.rated = append(r.rated, each)
		}
		r.strict = r.strict || each.StrictOrder == payload.On
		if perKey = min(perKey, cmp.Or(each.MaxPerKey, unlimited)); each.RatePerKey > 0 {
			r.keyInterval = max(r.keyInterval, time.Duration(float64(time.Second)/each.RatePerKey))
		}
	}
	if r.perKey = perKey; perKey == unlimited {
		r.perKey = 1
	}
}

func (d *Dispatcher) gateNamed(name string, limit int) *namedGate {
	g := d.named[name]
	if g == nil {
		g = &namedGate{gate: gate{limit: limit, shared: true}, name: name}
		d.named[name] = g
	}
	g.users++
	return g
}

func (d *Dispatcher) leaveRoute(ln *Lane) {
	if g := ln.own; g != nil {
		if g.users--; g.users == 0 && g.inFlight == 0 {
			delete(d.named, g.name)
		}
	}
}

// regroupKeys follows a change of the rules. If a scope has changed, keyed firings move to their new queues, those under way too.
func (d *Dispatcher) regroupKeys(rescoped bool) {
	byName := func(a, b *Queue) int { return cmp.Or(strings.Compare(a.scope, b.scope), strings.Compare(a.key, b.key)) }
	for _, q := range slices.SortedFunc(maps.Values(d.keyed), byName) {
		var moved []Item
		for item := range q.Waiting {
			if !rescoped {
				break
			} else if item.Lane.scope != q.scope {
				moved = append(moved, item)
			}
		}
		if !q.startedAt.IsZero() && q.restUntil.After(q.startedAt) {
			var last Route
			last.matchRunners(d.runners, func(pattern string) bool { return payload.Governs(pattern, q.startedTo) })
			q.restUntil = q.startedAt.Add(last.keyInterval)
		}
		for _, item := range moved {
			q.remove(item)
			d.enqueue(q.key, item)
		}
		if rescoped {
			d.moveBlockers(q)
		}
		d.headChanged(q)
	}
	for t := range d.keyedTickets {
		if old := t.Queue; old.scope != t.Lane.scope {
			t.Queue = d.QueueOf(t.Lane, old.key, 0)
			old.inFlight, t.Queue.inFlight, d.idleQueues = old.inFlight-1, t.Queue.inFlight+1, append(d.idleQueues, old)
		}
	}
}
