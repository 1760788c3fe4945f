package core

import (
	"cmp"
	"slices"

	"github.com/natsched/natsched/scheduler/internal/delivery"
	"github.com/natsched/natsched/scheduler/internal/index"
	"github.com/natsched/natsched/scheduler/internal/record"
)

// mostInterrupts bounds those in the settings, which are written whole.
const mostInterrupts = 256

// interrupts stops the handlers of removed jobs. A removal stays in the journal until
// its firings have ended, since a leader may die before their workers have been told.
type interrupts struct {
	jobs    *index.Index
	machine *delivery.Machine
	flights *flights
	runners *runners
}

func covers(i *record.Interrupt, f *Firing) bool {
	return f.Serial < i.Serial && cmp.Or(i.JobID, f.JobID) == f.JobID && i.Span.Covers(f.Next, f.Target, f.Profile.Tags)
}

// cover reports whether an earlier removal has asked for a firing to be stopped.
func (in *interrupts) cover(f *Firing) bool {
	return slices.ContainsFunc(in.jobs.Settings.Interrupts, func(i record.Interrupt) bool { return covers(&i, f) })
}

// send reports whether the firing's receiver can be told.
func (in *interrupts) send(f *Firing) (stoppable bool) {
	stoppable = in.machine.Interrupt(f)
	if stoppable {
		in.flights.interrupted[f] = true
	}
	return stoppable
}

// remember journals a removal, unless it has been already.
func (in *interrupts) remember(i record.Interrupt) {
	settings := in.jobs.Settings
	stored := settings.Interrupts
	if len(stored) > 0 && stored[len(stored)-1] == i {
		return
	}
	settings.Interrupts = append(slices.Clone(stored[max(len(stored)+1-mostInterrupts, 0):]), i)
	in.runners.write(settings)
}

// forget is for when no worker has a claim left to make.
func (in *interrupts) forget() {
	if settings := in.jobs.Settings; len(settings.Interrupts) > 0 && len(in.flights.interrupted) == 0 && !in.machine.MissesWorkers() {
		settings.Interrupts = nil
		in.runners.write(settings)
	}
}
