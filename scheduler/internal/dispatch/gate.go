package dispatch

import (
	"slices"
	"time"

	"github.com/natsched/natsched/payload"
	"golang.org/x/time/rate"
)

// gate applies a runner's window and rate to all the lanes that it matches.
type gate struct {
	payload.Runner
	limiter  *rate.Limiter // This is nil for no limit.
	inFlight int
	blocked  []*Lane
}

// room is how many more firings the gate lets through now.
func (g *gate) room(now time.Time) int {
	room := g.MaxInFlight - g.inFlight
	if g.limiter != nil {
		room = min(room, int(g.limiter.TokensAt(now)))
	}
	return room
}

func (g *gate) enter(now time.Time) {
	if g.inFlight++; g.limiter != nil {
		g.limiter.AllowN(now, 1)
	}
}

type gates struct {
	runners  []payload.Runner
	byTarget map[string]*gate
	version  int
	crowded  []*gate // These have lanes blocked.
}

// SetRunners matches the gates to the runners. One that stays keeps its count.
func (d *Dispatcher) SetRunners(runners []payload.Runner) {
	old := d.gates
	d.gates = gates{runners: runners, byTarget: make(map[string]*gate, len(runners)), version: old.version + 1}
	for _, g := range old.crowded {
		for _, ln := range g.blocked {
			d.Release(ln)
		}
		g.blocked = nil
	}
	for _, runner := range runners {
		g := old.byTarget[runner.Target]
		if g == nil {
			g = new(gate)
		}
		if g.Rate != runner.Rate {
			g.limiter = nil
			if runner.Rate > 0 {
				// A burst of a hundredth of a second makes up for coarse timers.
				g.limiter = rate.NewLimiter(rate.Limit(runner.Rate), int(max(1, runner.Rate/100)))
			}
		}
		g.Runner, d.gates.byTarget[runner.Target] = runner, g
	}
}

// Runner is the narrowest that matches a lane's target, or nil.
func (d *Dispatcher) Runner(ln *Lane) *payload.Runner {
	if ln.gateVersion != d.gates.version && !ln.isURL {
		runner, _ := payload.NarrowestRunner(d.gates.runners, ln.Target)
		ln.gate, ln.gateVersion = d.gates.byTarget[runner.Target], d.gates.version
	}
	if ln.gate == nil {
		return nil
	}
	return &ln.gate.Runner
}

func (gs *gates) block(ln *Lane) {
	if ln.gate.blocked = append(ln.gate.blocked, ln); len(ln.gate.blocked) == 1 {
		gs.crowded = append(gs.crowded, ln.gate)
	}
}

// open releases the blocked lanes that there is room for, and says when a rate will allow more.
func (gs *gates) open(now time.Time, release func(*Lane)) time.Duration {
	wait := NoWait
	gs.crowded = slices.DeleteFunc(gs.crowded, func(g *gate) bool {
		for room := g.room(now); room > 0 && len(g.blocked) > 0; room-- {
			release(g.blocked[0])
			g.blocked = g.blocked[1:]
		}
		if len(g.blocked) > 0 && g.limiter != nil && g.inFlight < g.MaxInFlight {
			seconds := min((1-g.limiter.TokensAt(now))/g.Rate, 1)
			wait = min(wait, time.Duration(seconds*float64(time.Second))+time.Microsecond)
		}
		return len(g.blocked) == 0
	})
	return wait
}
