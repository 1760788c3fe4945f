package core

import (
	"slices"
	"strings"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/dispatch"
	"github.com/natsched/natsched/scheduler/internal/index"
)

const (
	mostRunners = 1000
	mostLearned = 4096
)

// runners keeps the tenant's settings: which subjects must confirm, and whether anything fires.
type runners struct {
	*step
	jobs  *index.Index
	log   *committer
	lanes *dispatch.Dispatcher
	kept  *keptFirings
}

func (r *runners) setStandby(standby bool) {
	if settings := r.jobs.Settings; settings.Standby != standby {
		settings.Standby = standby
		r.log.write(r.log.commands().Settings(settings))
	}
}

func byTarget(a, b payload.Runner) int { return strings.Compare(a.Target, b.Target) }

func (r *runners) register(request *payload.Registration) (payload.Runner, error) {
	settings, runner := r.jobs.Settings, request.Apply(payload.Runner{})
	settings.Runners = slices.Clone(settings.Runners)
	if i, found := slices.BinarySearchFunc(settings.Runners, runner, byTarget); !found {
		settings.Runners = slices.Insert(settings.Runners, i, runner)
	} else if runner = request.Apply(settings.Runners[i]); runner == settings.Runners[i] {
		return runner, nil
	} else {
		settings.Runners[i] = runner
	}
	w := r.log.commands().Settings(settings)
	if len(settings.Runners) > mostRunners || len(w) > r.MaxCommit/2 {
		return runner, payload.Errorf(payload.CodeFull, "there is no room for another runner (at most %d): unregister some, or use a wildcard", mostRunners)
	}
	r.log.write(w)
	r.forget(runner.Target)
	r.lanes.SetRunners(r.jobs.Settings.Runners)
	r.kept.runnerRegistered()
	return runner, nil
}

func (r *runners) unregister(target string) (payload.Runner, error) {
	forgotten, settings := r.forget(target), r.jobs.Settings
	i, found := slices.BinarySearchFunc(settings.Runners, payload.Runner{Target: target}, byTarget)
	switch {
	case found:
		gone := settings.Runners[i]
		settings.Runners = slices.Delete(slices.Clone(settings.Runners), i, i+1)
		r.log.write(r.log.commands().Settings(settings))
		r.lanes.SetRunners(r.jobs.Settings.Runners)
		return gone, nil
	case len(forgotten) == 1:
		return forgotten[0], nil
	case len(forgotten) > 1:
		return payload.Runner{Target: target, Learned: true}, nil
	}
	return payload.Runner{}, payload.Errorf(payload.CodeNotFound, "no runner has the target %s: list the runners to see theirs", payload.Quote(target))
}

func (r *runners) list() payload.Runners {
	all := append([]payload.Runner{}, r.jobs.Settings.Runners...)
	for t := range r.jobs.Learned.All {
		all = append(all, t.Runner())
	}
	slices.SortFunc(all, byTarget)
	return payload.Runners{Runners: all}
}

// learn remembers that a target confirms, unless that is asked of it anyway.
func (r *runners) learn(target string, o *Outcome) {
	if !o.Confirmed && o.Stream == "" || o.ToStream || payload.IsURL(target) {
		return
	}
	learned := &r.jobs.Learned
	if known := learned.Find(target); known != nil {
		if known.InUse = true; o.Stream == "" || o.Stream == known.Stream {
			return
		}
	} else if _, registered := payload.NarrowestRunner(r.jobs.Settings.Runners, target); registered {
		return
	}
	r.log.write(r.log.commands().Learned(target, o.Stream))
	for learned.Len() > mostLearned || learned.Bytes > r.MaxCommit/4 {
		r.log.write(r.log.commands().Unlearned(learned.Expendable(target)))
	}
}

// forget unlearns the subjects that a pattern matches, and returns them.
func (r *runners) forget(pattern string) (forgotten []payload.Runner) {
	for t := range r.jobs.Learned.All {
		if payload.Covers(pattern, t.Subject) {
			forgotten = append(forgotten, t.Runner())
		}
	}
	for _, runner := range forgotten {
		r.log.write(r.log.commands().Unlearned(runner.Target))
	}
	return forgotten
}
