package core

import (
	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/record"
)

// FiniteJobs asks what the sets remember of their jobs that end. The reply must not be written to.
type FiniteJobs struct {
	Call
	Reply record.FiniteJobs
}

// RememberFiniteJobs replaces that.
type RememberFiniteJobs struct {
	Call
	Jobs record.FiniteJobs
}

func (r *runners) rememberFiniteJobs(jobs record.FiniteJobs) error {
	settings := r.jobs.Settings
	if settings.Finite = jobs; len(jobs) == 0 {
		settings.Finite = nil // A replay reads it so.
	}
	if !r.save(settings) {
		return payload.Errorf(payload.CodeFull, "the tenant's settings have no room for this set's jobs that end: declare fewer, or unregister some runners")
	}
	return nil
}
