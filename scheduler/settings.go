package scheduler

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/natsched/natsched/payload"
)

// settings are the tenant's own state. They are written whole when they change,
// and each time the floor rises.
type settings struct {
	Standby bool             `json:"standby,omitempty"`
	Runners []payload.Runner `json:"runners,omitempty"`
	Intake  IntakePosition   `json:"intake,omitzero"`
	Floors  []pastFloor      `json:"floors,omitempty"`
	History uint64           `json:"history,omitempty"` // the last commit with a finished firing
	Amended []stretch        `json:"amended,omitempty"` // the commits that amend history, and some others

	Confirmed   int64 `json:"confirmed,omitempty"`
	Unconfirmed int64 `json:"unconfirmed,omitempty"`
}

const mostAmendedStretches = 64

func (s *settings) count(confirmed bool) *int64 {
	if confirmed {
		return &s.Confirmed
	}
	return &s.Unconfirmed
}

func (s *settings) decode(content []byte) error {
	*s = settings{}
	if !json.Valid(content) {
		return errMalformed
	}
	decoder := json.NewDecoder(bytes.NewReader(content))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(s); err != nil {
		return fmt.Errorf("%w a setting (%w)", errNewer, err)
	}
	return nil
}

// pastFloor says that the floor was at least this from that time on.
type pastFloor struct {
	Time  int64  `json:"time"`
	Floor uint64 `json:"floor"`
}

func (w writer) settings(s settings) writer {
	w, start := w.begin(opSettings)
	encoded, _ := json.Marshal(s) // a valid runner always encodes
	return append(w, encoded...).finish(start)
}

func (l *leader) saveSettings(s settings) { l.write(l.commands().settings(s)) }

// SetStandby holds the tenant, or starts it. In standby it accepts jobs and
// fires none, on any instance and after a restart.
func (s *Scheduler) SetStandby(ctx context.Context, standby bool) *Pending[payload.Stats] {
	return change(ctx, s, func(l *leader) (payload.Stats, error) {
		if next := l.settings; next.Standby != standby {
			next.Standby = standby
			l.saveSettings(next)
		}
		return l.stats(), nil
	})
}

// Register makes a runner, or changes the settings given of the one with its target.
func (s *Scheduler) Register(ctx context.Context, request payload.Registration) *Pending[payload.Runner] {
	const mostRunners = 1000
	if err := request.Validate(); err != nil {
		return Refused[payload.Runner](err)
	}
	return change(ctx, s, func(l *leader) (payload.Runner, error) {
		next := l.settings
		i, found := findRunner(next.Runners, request.Target)
		runner := request.Apply(payload.Runner{})
		if found {
			if runner = request.Apply(next.Runners[i]); runner == next.Runners[i] {
				return runner, nil
			}
		}
		if next.Runners = slices.Clone(next.Runners); found {
			next.Runners[i] = runner
		} else {
			next.Runners = slices.Insert(next.Runners, i, runner)
		}
		if len(next.Runners) > mostRunners || len(l.commands().settings(next)) > l.cfg.Journal.MaxBody()/2 {
			return runner, payload.Errorf(payload.CodeFull, "there is no room for another runner (at most %d): unregister some, or use a wildcard", mostRunners)
		}
		l.saveSettings(next)
		l.unlearn(runner.Target)
		l.resetGates()
		l.reviveFrom = firstSlot
		return runner, nil
	})
}

// Unregister removes the runner with exactly this target, and returns it. It
// also forgets what has been learned of the subjects that the target matches.
func (s *Scheduler) Unregister(ctx context.Context, runner payload.Runner) *Pending[payload.Runner] {
	if err := runner.Validate(); err != nil {
		return Refused[payload.Runner](err)
	}
	return change(ctx, s, func(l *leader) (payload.Runner, error) {
		next := l.settings
		i, found := findRunner(next.Runners, runner.Target)
		if forgotten := l.unlearn(runner.Target); !found && len(forgotten) == 1 {
			return forgotten[0], nil
		} else if !found && len(forgotten) > 1 {
			return payload.Runner{Target: runner.Target, Learned: true}, nil
		} else if !found {
			return runner, payload.Errorf(payload.CodeNotFound, "no runner has the target %s: list the runners to see theirs", payload.Quote(runner.Target))
		}
		gone := next.Runners[i]
		next.Runners = slices.Delete(slices.Clone(next.Runners), i, i+1)
		l.saveSettings(next)
		l.resetGates()
		return gone, nil
	})
}

func findRunner(runners []payload.Runner, target string) (int, bool) {
	return slices.BinarySearchFunc(runners, target, func(r payload.Runner, target string) int { return strings.Compare(r.Target, target) })
}

// Runners lists the runners by target.
func (s *Scheduler) Runners(ctx context.Context) (payload.Runners, error) {
	return read(ctx, s, func(l *leader) (payload.Runners, error) {
		runners := append([]payload.Runner{}, l.settings.Runners...)
		for t := range l.learned.all {
			runners = append(runners, t.runner())
		}
		slices.SortFunc(runners, func(a, b payload.Runner) int { return strings.Compare(a.Target, b.Target) })
		return payload.Runners{Runners: runners}, nil
	})
}
