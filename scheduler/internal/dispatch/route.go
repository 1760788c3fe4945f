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
	// Attended says that a worker which sends heartbeats is there for the target. Unattended says that some were, and none is.
	Attended, Unattended bool

	suspended bool
	stream    string
	runners   []*runner // These all match.
	narrowest *runner
	windows   []*gate
	rated     []*runner
	own       *namedGate // This is its stream's or its host's.

	scope       string // Keys are told apart within this.
	perKey      int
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
}

// rateFor lets a probe by without a token, unless the rate is in debt for one already.
func (r *runner) rateFor(ln *Lane) *gate {
	if !ln.absent {
		return &r.rate
	}
	r.probes.limit, r.probes.restUntil = r.rate.burst(), r.rate.nextAt.Add(-r.rate.interval)
	return &r.probes
}

// Pool is the live workers that are subscribed to one subject, which may have wildcards.
type Pool struct {
	Subject string
	Workers int
	// Places counts those of all the workers that get its firings, and Own those of its own.
	Places, Own int
}

type pool struct {
	Pool
	gate
}

type namedGate struct {
	gate
	name  string
	users int
}

// Rules are the tenant's settings that say what governs a target.
type Rules struct {
	Runners   []payload.Runner
	Holds     []string // These targets are in standby.
	Announced []string // These subjects have had workers that send heartbeats.
}

type routes struct {
	rules   Rules
	runners []*runner
	pools   []*pool
	named   map[string]*namedGate
	// These give workers time to tell a new leader what they have in hand, and that they are there.
	attended, unattended gate
}

func newRoutes() routes {
	return routes{named: map[string]*namedGate{}, attended: gate{limit: unlimited, shared: true}, unattended: gate{limit: unlimited, shared: true}}
}

// AwaitWorkers is for the beginning of a term.
func (d *Dispatcher) AwaitWorkers(now time.Time) {
	if len(d.rules.Announced) > 0 {
		d.attended.restUntil, d.unattended.restUntil = now.Add(300*time.Millisecond), now.Add(payload.HeartbeatInterval+200*time.Millisecond)
	}
}

// AwaitsWorkers reports whether a lane's workers may yet say that they have one of its firings from the last term.
func (d *Dispatcher) AwaitsWorkers(ln *Lane, now time.Time) bool {
	return (ln.Attended || ln.Unattended) && d.unattended.restUntil.After(now)
}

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
			r = &runner{gate: gate{shared: true}, rate: gate{limit: unlimited, shared: true}, probes: gate{shared: true}}
		}
		if r.MaxInFlight != given.MaxInFlight {
			r.window, r.limit = float64(given.MaxInFlight), given.MaxInFlight
		}
		if r.Rate != given.Rate {
			r.rate.setRate(given.Rate)
			r.rate.nextAt = time.Time{}
		}
		r.Runner, runners[i] = given, r
	}
	d.unblockShared()
	d.rules, d.runners = rules, runners
	d.reroute()
}

// SetPools takes the live workers, by subject in order.
func (d *Dispatcher) SetPools(pools []Pool) {
	same := slices.EqualFunc(d.pools, pools, func(old *pool, given Pool) bool { return old.Subject == given.Subject })
	if !same {
		d.unblockShared()
	}
	updated := make([]*pool, len(pools))
	for i, given := range pools {
		at, found := slices.BinarySearchFunc(d.pools, given.Subject, func(p *pool, subject string) int { return strings.Compare(p.Subject, subject) })
		if updated[i] = (&pool{gate: gate{shared: true}}); found {
			updated[i] = d.pools[at]
		}
		updated[i].Pool, updated[i].limit = given, given.Places
		d.mayOpen(&updated[i].gate)
	}
	if d.pools = updated; !same {
		d.reroute()
	}
}

// unblockShared lets every queue find out afresh which gates it has to pass.
func (d *Dispatcher) unblockShared() {
	for _, r := range d.runners {
		d.unblockAll(&r.gate)
		d.unblockAll(&r.rate)
		d.unblockAll(&r.probes)
	}
	for _, p := range d.pools {
		d.unblockAll(&p.gate)
	}
	for _, name := range slices.Sorted(maps.Keys(d.named)) {
		d.unblockAll(&d.named[name].gate)
	}
	d.unblockAll(&d.unattended)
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

// SetStream says which stream captures a lane's target, or that none does.
func (d *Dispatcher) SetStream(ln *Lane, stream string) {
	if ln.stream != stream {
		ln.stream = stream
		d.route(ln)
	}
}

func (d *Dispatcher) route(ln *Lane) {
	old := ln.Route
	d.leaveRoute(ln)
	r, covers := Route{stream: old.stream, suspended: old.suspended, scope: ln.Target}, func(pattern string) bool { return payload.Governs(pattern, ln.Target) }
	isURL := payload.IsURL(ln.Target)
	if isURL {
		r.scope = payload.Origin(ln.Target)
	}
	r.matchRunners(d.runners, covers)
	switch {
	case r.stream != "":
		r.windows, r.rated, r.own = nil, nil, d.gateNamed(r.stream, streamWindow)
	case isURL && r.narrowest == nil:
		r.own = d.gateNamed(r.scope, payload.DefaultMaxCalls)
	case !isURL:
		d.matchWorkers(&r, covers)
	}
	if r.own != nil {
		r.windows = append(r.windows, &r.own.gate)
	}
	ln.Route = r
	absent := r.Unattended && (ln.absent || !old.Unattended) || ln.absent && r.Attended == old.Attended
	d.setHeld(ln, absent, d.isOnHold(ln.Target))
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
		if perKey = min(perKey, cmp.Or(each.MaxPerKey, unlimited)); each.RatePerKey > 0 {
			r.keyInterval = max(r.keyInterval, time.Duration(float64(time.Second)/each.RatePerKey))
		}
	}
	if r.perKey = perKey; perKey == unlimited {
		r.perKey = 1
	}
}

func (d *Dispatcher) matchWorkers(r *Route, covers func(pattern string) bool) {
	var narrowest *pool
	for _, p := range d.pools {
		if covers(p.Subject) && (narrowest == nil || payload.Covers(narrowest.Subject, p.Subject)) {
			narrowest = p
		}
	}
	if r.Attended = narrowest != nil; r.Attended {
		r.windows = slices.Insert(r.windows, 0, &d.attended, &narrowest.gate)
		// Narrower pools count these workers' places too. Outside their gates, this lane would lose each place that comes free.
		for _, p := range d.pools {
			if p != narrowest && payload.Covers(narrowest.Subject, p.Subject) {
				r.windows = append(r.windows, &p.gate)
			}
		}
	} else if r.Unattended = r.narrowest != nil && slices.ContainsFunc(d.rules.Announced, covers); r.Unattended {
		r.windows = slices.Insert(r.windows, 0, &d.unattended)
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
			q.waiting.Delete(item)
			d.enqueue(q.key, item)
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

// Loads describes each runner, and each lane that has none, by target.
func (d *Dispatcher) Loads() map[string]payload.RunnerLoad {
	loads := map[string]payload.RunnerLoad{}
	change := func(ln *Lane, edit func(*payload.RunnerLoad)) {
		one := func(target string) {
			load := loads[target]
			edit(&load)
			loads[target] = load
		}
		for _, r := range ln.runners {
			one(r.Target)
		}
		if len(ln.runners) == 0 {
			one(ln.Target)
		}
	}
	noteHead := func(q *Queue) {
		if head, ok := q.Head(); ok {
			change(head.Lane, func(load *payload.RunnerLoad) {
				if due := payload.UnixMilli(head.Due); load.OldestDue.IsZero() || due.Before(load.OldestDue.Time) {
					load.OldestDue = due
				}
			})
		}
	}
	for _, ln := range d.lanes {
		change(ln, func(load *payload.RunnerLoad) {
			load.Backlog, load.InFlight = load.Backlog+ln.waiting, load.InFlight+ln.inFlight
		})
		for _, q := range ln.queues {
			noteHead(q)
		}
	}
	for _, q := range d.keyed {
		noteHead(q)
	}
	for _, r := range d.runners {
		loads[r.Target] = d.withWorkers(loads[r.Target], r.Target)
	}
	return loads
}

func (d *Dispatcher) withWorkers(load payload.RunnerLoad, target string) payload.RunnerLoad {
	overlaps := func(subject string) bool { return payload.Governs(target, subject) || payload.Governs(subject, target) }
	for _, p := range d.pools {
		if overlaps(p.Subject) {
			load.Workers, load.Free = load.Workers+p.Workers, load.Free+max(min(p.Own, p.Places-p.inFlight), 0)
		}
	}
	load.Announced = slices.ContainsFunc(d.rules.Announced, overlaps)
	load.Held = d.isOnHold(target)
	return load
}
