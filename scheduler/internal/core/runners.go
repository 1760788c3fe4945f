package core

import (
	"cmp"
	"slices"
	"strings"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/delivery"
	"github.com/natsched/natsched/scheduler/internal/dispatch"
	"github.com/natsched/natsched/scheduler/internal/index"
	"github.com/natsched/natsched/scheduler/internal/record"
)

const (
	mostRunners = 1000
	mostLearned = 4096
)

// runners keeps the tenant's settings: which subjects must confirm, and whether anything fires.
type runners struct {
	*step
	jobs    *index.Index
	log     *committer
	lanes   *dispatch.Dispatcher
	flights *flights
	kept    *keptFirings
	machine *delivery.Machine
}

func (r *runners) applyRules() {
	s := &r.jobs.Settings
	r.lanes.SetRules(dispatch.Rules{Runners: s.Runners, Holds: s.Holds, Pulled: subjectsOf(s.Pulled)})
}

func subjectsOf(pulled []record.Pulled) (subjects []string) {
	for _, p := range pulled {
		subjects = append(subjects, p.Subject)
	}
	return slices.Compact(subjects)
}

// save writes the settings, and has the lanes follow them. It reports false if they have grown too large.
func (r *runners) save(settings record.Settings) bool {
	written := r.write(settings)
	if written {
		r.applyRules()
	}
	return written
}

// write is save for a change that concerns no lane.
func (r *runners) write(settings record.Settings) bool {
	w := r.log.commands().Settings(settings)
	if len(w) > max(r.MaxCommit/2, len(record.Writer(nil).Settings(r.jobs.Settings))) {
		return false
	}
	r.log.write(w)
	return true
}

// noteWorkers follows the workers that come and go.
func (r *runners) noteWorkers() {
	if r.machine.PulledChanged() {
		r.coverWorkers()
		r.notePulled(func(string) bool { return false })
	}
}

// coverWorkers gives default runners to live workers that have none.
func (r *runners) coverWorkers() {
	for _, p := range r.machine.Pulled() {
		if _, covered := payload.NarrowestRunner(r.jobs.Settings.Runners, p.Subject); !covered {
			if _, err := r.register(&payload.Registration{Runner: payload.Runner{Target: p.Subject}}); err != nil {
				r.warn("the workers on "+p.Subject+" have no runner, since "+err.Error(), "")
			}
		}
	}
}

// notePulled journals the live workers' subjects and numbers, for the next leader. A subject whose
// workers are all gone stays, so that its firings are held, unless it is to be released.
func (r *runners) notePulled(released func(subject string) bool) {
	settings, pulled := r.jobs.Settings, r.machine.Pulled()
	before := subjectsOf(settings.Pulled)
	for _, subject := range before {
		live := slices.ContainsFunc(pulled, func(p record.Pulled) bool { return p.Subject == subject })
		if !live && !released(subject) {
			pulled = append(pulled, record.Pulled{Subject: subject})
		}
	}
	pulled = pulled[:min(len(pulled), mostRunners)]
	slices.SortFunc(pulled, func(a, b record.Pulled) int {
		return cmp.Or(strings.Compare(a.Subject, b.Subject), strings.Compare(a.Group, b.Group))
	})
	if slices.Equal(pulled, settings.Pulled) {
		return
	}
	settings.Pulled = pulled
	if r.write(settings) && !slices.Equal(subjectsOf(pulled), before) {
		r.applyRules()
	}
	r.log.hurry()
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
	if len(settings.Runners) > mostRunners || !r.save(settings) {
		return runner, payload.Errorf(payload.CodeFull, "there is no room for another runner (at most %d): unregister some, or use a wildcard", mostRunners)
	}
	// A stream still comes before the runner's workers.
	r.forget(runner.Target, func(t *index.LearnedTarget) bool { return t.Stream == "" })
	r.kept.runnerRegistered()
	return runner, nil
}

func (r *runners) unregister(target string) (payload.Runner, error) {
	forgotten, settings := r.forget(target, func(*index.LearnedTarget) bool { return true }), r.jobs.Settings
	i, found := slices.BinarySearchFunc(settings.Runners, payload.Runner{Target: target}, byTarget)
	switch {
	case found:
		gone := settings.Runners[i]
		gone.Workers = r.lanes.Loads()[target].Workers
		settings.Runners = slices.Delete(slices.Clone(settings.Runners), i, i+1)
		r.save(settings)
		r.coverWorkers()
		r.notePulled(func(subject string) bool { return payload.Governs(target, subject) })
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
		if _, registered := slices.BinarySearchFunc(r.jobs.Settings.Runners, t.Runner(), byTarget); !registered {
			all = append(all, t.Runner())
		}
	}
	loads := r.lanes.Loads()
	for i := range all {
		all[i].RunnerLoad = loads[all[i].Target]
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

func (r *runners) unlearn(subject string) {
	if r.jobs.Learned.Find(subject) != nil {
		r.log.write(r.log.commands().Unlearned(subject))
	}
}

// forget unlearns some of the subjects that a pattern matches, and returns them.
func (r *runners) forget(pattern string, which func(*index.LearnedTarget) bool) (forgotten []payload.Runner) {
	for t := range r.jobs.Learned.All {
		if payload.Governs(pattern, t.Subject) && which(t) {
			forgotten = append(forgotten, t.Runner())
		}
	}
	for _, runner := range forgotten {
		r.unlearn(runner.Target)
	}
	return forgotten
}
