package dispatch

import (
	"cmp"
	"slices"
	"strings"

	"github.com/natsched/natsched/payload"
)

// Pool is the workers of one group that pull one subject, which may have wildcards.
type Pool struct {
	Subject, Group string
	Workers        int // This is only reported.

	free    int
	awaited bool
	crews   []*crew
}

// crew is the pools that cover some target. A firing goes to one worker of each
// of their groups, so the gate has as much room as the fullest group.
type crew struct {
	gate
	name     string
	groups   [][]*Pool
	lastTurn uint64
}

func (c *crew) measure() {
	c.limit = unlimited
	for _, group := range c.groups {
		free := 0
		for _, p := range group {
			free += p.free
		}
		c.limit = min(c.limit, free)
	}
	if c.awaited() {
		c.limit = 0
	}
}

func (c *crew) awaited() bool {
	return slices.ContainsFunc(c.groups, func(group []*Pool) bool {
		return slices.ContainsFunc(group, func(p *Pool) bool { return p.awaited })
	})
}

// Groups gives the pools that cover an attended lane, by group.
func (r *Route) Groups() [][]*Pool { return r.crew.groups }

// AwaitsWorkers reports whether a lane's workers may yet say that they have one of its firings from the last term.
func (r *Route) AwaitsWorkers() bool { return r.crew != nil && r.crew.awaited() }

// SetPools takes the pools that have workers, or that await them.
func (d *Dispatcher) SetPools(pools []*Pool) {
	gone, come := without(d.pools, pools), without(pools, d.pools)
	d.pools = slices.SortedFunc(slices.Values(pools), func(a, b *Pool) int {
		return cmp.Or(strings.Compare(a.Group, b.Group), strings.Compare(a.Subject, b.Subject))
	})
	for _, p := range gone {
		for len(p.crews) > 0 {
			d.disband(p.crews[0])
		}
	}
	changed := slices.Concat(gone, come)
	for _, ln := range d.lanesWhere(func(ln *Lane) bool {
		return slices.ContainsFunc(changed, func(p *Pool) bool { return payload.Covers(p.Subject, ln.Target) })
	}) {
		d.route(ln)
	}
}

func without(pools, others []*Pool) []*Pool {
	excluded := make(map[*Pool]bool, len(others))
	for _, p := range others {
		excluded[p] = true
	}
	return slices.DeleteFunc(slices.Clone(pools), func(p *Pool) bool { return excluded[p] })
}

func (d *Dispatcher) disband(c *crew) {
	delete(d.crews, c.name)
	for _, p := range slices.Concat(c.groups...) {
		p.crews = slices.DeleteFunc(p.crews, func(other *crew) bool { return other == c })
	}
}

// SetFree says how many firings a pool's workers would take now.
func (d *Dispatcher) SetFree(p *Pool, free int) {
	grew := free > p.free
	p.free = free
	for _, c := range p.crews {
		c.measure()
	}
	if grew {
		d.openCrews(p)
	}
}

// SetAwaited says whether a pool's workers have yet to tell a new leader what they are running. Until then its lanes wait.
func (d *Dispatcher) SetAwaited(p *Pool, awaited bool) {
	p.awaited = awaited
	for _, c := range p.crews {
		c.measure()
	}
	d.openCrews(p)
}

// openCrews lets the crew go first that has waited longest, since they all want the same places.
func (d *Dispatcher) openCrews(p *Pool) {
	slices.SortStableFunc(p.crews, func(a, b *crew) int { return cmp.Compare(a.lastTurn, b.lastTurn) })
	for _, c := range p.crews {
		d.mayOpen(&c.gate)
	}
}

// matchWorkers finds out whether workers pull a lane's firings. Their places then stand in for the default window.
func (d *Dispatcher) matchWorkers(r *Route, covers func(pattern string) bool) {
	r.crew = d.crewOf(covers)
	r.Attended = r.crew != nil
	if !r.Attended {
		r.Unattended = slices.ContainsFunc(d.rules.Pulled, covers)
		return
	}
	r.windows = nil
	for _, each := range r.runners {
		if each.MaxInFlight > 0 {
			r.windows = append(r.windows, &each.gate)
		}
	}
}

// crewOf gives nil if no pool matches. Targets that have the same pools share a crew, and so take turns.
func (d *Dispatcher) crewOf(covers func(pattern string) bool) *crew {
	var pools []*Pool
	var name strings.Builder
	for _, p := range d.pools {
		if covers(p.Subject) {
			pools = append(pools, p)
			name.WriteString(p.Group + " " + p.Subject + " ")
		}
	}
	if len(pools) == 0 {
		return nil
	}
	if known := d.crews[name.String()]; known != nil {
		return known
	}
	c := &crew{gate: gate{shared: true}, name: name.String()}
	for i, p := range pools {
		if i == 0 || p.Group != pools[i-1].Group {
			c.groups = append(c.groups, nil)
		}
		last := len(c.groups) - 1
		c.groups[last] = append(c.groups[last], p)
		p.crews = append(p.crews, c)
	}
	c.measure()
	d.crews[c.name] = c
	return c
}
