package sim

import (
	"slices"
	"strings"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/record"
)

// rules are the tenant's settings that govern sending, as the journal has them.
type rules struct {
	runners        []payload.Runner
	runnersChanged changes
	pulled         []string // Workers have pulled these subjects.
	pulledChanged  changes
	standby        bool
	holds          []string
	holdsChanged   changes // This covers standby too.
}

func (m *model) applySettings(content []byte, commit uint64) error {
	var s record.Settings
	if err := s.Decode(content); err != nil {
		return err
	}
	if !slices.Equal(s.Runners, m.runners) {
		m.runners = s.Runners
		m.runnersChanged.note(commit)
		m.logf("commit %d has the runners %+v", commit, s.Runners)
	}
	if s.Standby != m.standby || !slices.Equal(s.Holds, m.holds) {
		m.standby, m.holds = s.Standby, s.Holds
		m.holdsChanged.note(commit)
	}
	var pulled []string
	for _, p := range s.Pulled {
		pulled = append(pulled, p.Subject)
	}
	if !slices.Equal(pulled, m.pulled) {
		m.pulled = pulled
		m.pulledChanged.note(commit)
	}
	m.followShift(s.Shift)
	m.followRefit(s.Refitting, commit)
	return nil
}

// matches knows only the patterns that the clients use.
func matches(pattern, target string) bool {
	prefix, isWild := strings.CutSuffix(pattern, "*")
	return pattern == target || isWild && strings.HasPrefix(target, prefix)
}

func (r *rules) isHeld(target string) bool {
	return r.standby || slices.ContainsFunc(r.holds, func(hold string) bool { return matches(hold, target) })
}

// runnersOf gives the runners whose limits apply to a target.
func (r *rules) runnersOf(target string) (matching []payload.Runner) {
	for _, runner := range r.runners {
		if matches(runner.Target, target) {
			matching = append(matching, runner)
		}
	}
	return matching
}

// isStrict reports whether a target's keys keep their order through retries.
func (r *rules) isStrict(target string) bool {
	runners := r.runnersOf(target)
	return mostPerKey(runners) == 1 && slices.ContainsFunc(runners, func(each payload.Runner) bool { return each.StrictOrder == payload.On })
}

// narrowestRunner gives the target of the runner that a throttle rests.
func (r *rules) narrowestRunner(target string) (narrowest string, found bool) {
	for _, runner := range r.runnersOf(target) {
		if narrowest != target {
			narrowest, found = runner.Target, true
		}
	}
	return narrowest, found
}

// scopeOf gives what a target's keys are told apart within: the widest runner that matches, or else the target.
func (r *rules) scopeOf(target string) string {
	for _, runner := range r.runners {
		if strings.HasSuffix(runner.Target, "*") && matches(runner.Target, target) {
			return runner.Target
		}
	}
	return target
}
