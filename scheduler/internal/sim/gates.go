package sim

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/natsched/natsched/payload"
)

// checkLimits requires that a sending is within the windows and rates of its runners and its key.
func (o *observer) checkLimits(s *sending) {
	m := o.model
	runners := m.runnersOf(s.target)
	for _, runner := range runners {
		shared := o.sentUnderPresentRules(func(other *sending) bool { return matches(runner.Target, other.target) })
		o.checkWindow("window", s, shared, runner.MaxInFlight)
		o.checkRate(s, shared, runner.Rate)
	}
	if s.key != "" {
		scope := m.scopeOf(s.target)
		shared := o.sentUnderPresentRules(func(other *sending) bool { return other.key == s.key && m.scopeOf(other.target) == scope })
		// One of this step that has a wider limit may have been the later.
		mayBeLater := func(other *sending) bool {
			return other.at == s.at && other.channel != s.channel && mostPerKey(m.runnersOf(other.target)) > mostPerKey(runners)
		}
		o.checkWindow("key", s, slices.DeleteFunc(slices.Clone(shared), mayBeLater), mostPerKey(runners))
		for _, runner := range runners {
			// A key rests for as long as the runners of its last firing say.
			if last := len(shared) - 1; last >= 0 && matches(runner.Target, shared[last].target) {
				o.checkRate(s, shared, runner.RatePerKey)
			}
		}
	}
}

func (o *observer) checkHolds(s *sending) {
	if m := o.model; m.isHeld(s.target) {
		o.suspect(suspicion{complaint: fmt.Sprintf("held: %v was sent in standby", s), unless: []*changes{&m.holdsChanged}, since: o.acknowledged})
	}
}

// sentUnderPresentRules leaves out the sendings that a runner may not count, since they are older than it.
func (o *observer) sentUnderPresentRules(match func(*sending) bool) (found []*sending) {
	for _, s := range o.recent {
		if s.acknowledged >= o.model.runnersChanged.last() && match(s) {
			found = append(found, s)
		}
	}
	return found
}

// mostPerKey is the least that any runner gives, or else one.
func mostPerKey(runners []payload.Runner) (most int) {
	for _, runner := range runners {
		if runner.MaxPerKey > 0 {
			most = min(cmp.Or(most, runner.MaxPerKey), runner.MaxPerKey)
		}
	}
	return max(most, 1)
}

func (o *observer) checkWindow(kind string, s *sending, earlier []*sending, most int) {
	busy := slices.DeleteFunc(slices.Clone(earlier), func(other *sending) bool { return other.fate != underWay })
	if most > 0 && len(busy) >= most {
		o.suspect(suspicion{
			complaint: fmt.Sprintf("%s: %v was sent beside %v, where the limit is %d", kind, s, busy, most),
			unless:    []*changes{&o.model.runnersChanged}, since: o.acknowledged,
		})
	}
}

// checkRate is for rates of up to 100 a second, which allow no burst.
func (o *observer) checkRate(s *sending, earlier []*sending, perSecond float64) {
	if perSecond == 0 || len(earlier) == 0 || s.firing.Probe {
		return
	}
	last := earlier[len(earlier)-1]
	if s.at-last.at >= time.Duration(float64(sec)/perSecond) {
		return
	}
	// A firing that reaches nobody does not count, and its turn goes to a later one, even under new rules.
	scope := o.model.scopeOf(s.target)
	uncounted := func(other *sending) bool {
		isRecent := other.fate == unsure || s.at-max(other.at, other.endedAt) < 200*ms
		return isRecent && o.model.scopeOf(other.target) == scope && (other.firing.Probe || other.delayed || other.refunded)
	}
	if !slices.ContainsFunc(o.recent, uncounted) {
		o.suspect(suspicion{
			complaint: fmt.Sprintf("rate: %v was sent %v after %v, at a rate of %v", s, s.at-last.at, last, perSecond),
			unless:    []*changes{&o.model.runnersChanged}, since: o.acknowledged,
		})
	}
}
