package core

import (
	"slices"
	"strings"

	"github.com/natsched/natsched/payload"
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

	pools []dispatch.Pool
	begun bool
}

func (r *runners) applyRules() {
	s := &r.jobs.Settings
	r.lanes.SetRules(dispatch.Rules{Runners: s.Runners, Holds: s.Holds, Announced: s.Announced})
}

// save reports false if the settings have grown too large to write.
func (r *runners) save(settings record.Settings) bool {
	w := r.log.commands().Settings(settings)
	if len(w) > max(r.MaxCommit/2, len(record.Writer(nil).Settings(r.jobs.Settings))) {
		return false
	}
	r.log.write(w)
	r.applyRules()
	return true
}

// noteWorkers follows the workers that come and go, and remembers their subjects.
func (r *runners) noteWorkers() {
	if !r.begun {
		r.begun = true
		r.lanes.AwaitWorkers(r.Steady)
	}
	pools := r.Receivers.Workers()
	if len(pools) == len(r.pools) && (len(pools) == 0 || &pools[0] == &r.pools[0]) {
		return
	}
	r.pools = pools
	r.lanes.SetPools(pools)
	r.coverWorkers()
	settings := r.jobs.Settings
	for _, p := range pools {
		if !slices.Contains(settings.Announced, p.Subject) && len(settings.Announced) < mostRunners {
			settings.Announced = append(slices.Clip(settings.Announced), p.Subject)
		}
	}
	if len(settings.Announced) > len(r.jobs.Settings.Announced) {
		r.save(settings)
	}
}

// coverWorkers gives default runners to live workers that have none, whose firings would otherwise go unconfirmed.
func (r *runners) coverWorkers() {
	for _, p := range r.pools {
		if _, covered := payload.NarrowestRunner(r.jobs.Settings.Runners, p.Subject); !covered {
			if _, err := r.register(&payload.Registration{Runner: payload.Runner{Target: p.Subject}}); err != nil {
				r.warn("the workers on "+p.Subject+" have no runner, since "+err.Error(), "")
			}
		}
	}
}

// unannounce forgets the subjects that no live worker has, among those that match.
func (r *runners) unannounce(matches func(subject string) bool) {
	settings := r.jobs.Settings
	settings.Announced = slices.DeleteFunc(slices.Clone(settings.Announced), func(subject string) bool {
		return matches(subject) && !slices.ContainsFunc(r.pools, func(p dispatch.Pool) bool { return p.Subject == subject })
	})
	if len(settings.Announced) < len(r.jobs.Settings.Announced) {
		r.save(settings)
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
	if len(settings.Runners) > mostRunners || !r.save(settings) {
		return runner, payload.Errorf(payload.CodeFull, "there is no room for another runner (at most %d): unregister some, or use a wildcard", mostRunners)
	}
	r.forget(runner.Target)
	r.kept.runnerRegistered()
	return runner, nil
}

func (r *runners) unregister(target string) (payload.Runner, error) {
	forgotten, settings := r.forget(target), r.jobs.Settings
	i, found := slices.BinarySearchFunc(settings.Runners, payload.Runner{Target: target}, byTarget)
	switch {
	case found:
		gone := settings.Runners[i]
		gone.Workers = r.lanes.Loads()[target].Workers
		settings.Runners = slices.Delete(slices.Clone(settings.Runners), i, i+1)
		r.save(settings)
		r.coverWorkers()
		r.unannounce(func(subject string) bool { return payload.Governs(target, subject) })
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

// forget unlearns the subjects that a pattern matches, and returns them.
func (r *runners) forget(pattern string) (forgotten []payload.Runner) {
	for t := range r.jobs.Learned.All {
		if payload.Governs(pattern, t.Subject) {
			forgotten = append(forgotten, t.Runner())
		}
	}
	for _, runner := range forgotten {
		r.log.write(r.log.commands().Unlearned(runner.Target))
	}
	return forgotten
}
