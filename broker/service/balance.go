package service

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/natsched/natsched/scheduler/sleep"
)

// moveEvery lets hand-overs show in everyone's figures before the next.
const moveEvery = time.Second

// rank says how well placed an instance is to lead one more tenant.
type rank struct {
	state State
	leads int
}

func (m member) rank() rank { return rank{m.State, len(m.Leads)} }

// outranks reports whether a should lead before b: it is started and b is not,
// or it leads fewer tenants by a margin.
func (a rank) outranks(b rank, margin int) bool {
	if a.state != b.state {
		return a.state == StateStarted
	}
	return a.leads+margin <= b.leads
}

// deference is how long to leave a free lease to an instance that is better placed.
func (t *tenant) deference() time.Duration {
	if t.isMoving() {
		return time.Second
	}
	s := t.service
	followers := s.peers.followers(t.Name)
	if len(followers) == 0 {
		return 0
	}
	if s.peers.isHandingOver(t.Name) || !t.following() {
		return time.Second
	}
	self := rank{s.State(), int(s.leading.Load())}
	if slices.ContainsFunc(followers, func(m member) bool { return m.rank().outranks(self, 1) }) {
		return 200 * time.Millisecond
	}
	return 0
}

// balance hands tenants to instances that are better placed, until ctx ends.
func (s *Service) balance(ctx context.Context) {
	var movedAt time.Time
	for sleep.For(ctx, announceEvery+rand.N(announceEvery)) {
		for _, m := range s.peers.living(member.mayLead) {
			if (m.State != s.State() || time.Since(movedAt) >= moveEvery) && s.handOverTo(m) {
				movedAt = time.Now()
			}
		}
	}
}

// handOverTo reports whether it moved any tenant. A margin of two keeps tenants from going back and forth.
func (s *Service) handOverTo(m member) (moved bool) {
	led := slices.DeleteFunc(s.opened(), func(t *tenant) bool { return t.stepDown.Load() == nil })
	self := rank{s.State(), len(led)}
	if !m.rank().outranks(self, 2) {
		return false
	}
	moves := len(led)
	if m.State == self.state {
		// Others may be handing tenants to it too.
		moves = max((len(led)-len(m.Leads))/4, 1)
	}
	for _, t := range led {
		if moves == 0 || !m.follows[t.Name] {
			continue
		}
		if stepDown := t.stepDown.Swap(nil); stepDown != nil {
			t.Logger.Info("handing over", "to", m.Instance)
			s.peers.noteHandOver(t.Name)
			(*stepDown)()
			moved, moves = true, moves-1
		}
	}
	return moved
}
