package backup

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/natsched/natsched/internal/intake"
	"github.com/natsched/natsched/journal"
	"github.com/natsched/natsched/journal/jsapi"
)

// plan is what a restore settles while the old tenant is still there to look at.
// Whoever finishes the restore follows it.
type plan struct {
	Replicas int        `json:"replicas"`
	Journal  jsapi.Room `json:"journal"`
	Intake   jsapi.Room `json:"intake"`

	// growth is how much more the new tenant stores than the old, and reserved how much more it must have set aside.
	growth, reserved int64
	newStreams       int
}

// footprint is what some streams take up.
type footprint struct {
	streams      int
	bytes, limit int64
}

// measure counts only what the new streams are sure to get back: fewer replicas free room on fewer servers.
// A stream that does not answer counts as empty, since a restore may be its cure.
func measure(ctx context.Context, js jetstream.JetStream, names []string, replicas int) (f footprint) {
	for _, name := range names {
		stream, err := js.Stream(ctx, name)
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			continue
		}
		f.streams++
		if err != nil || stream.CachedInfo().Config.Replicas < replicas {
			continue
		}
		f.bytes += int64(stream.CachedInfo().State.Bytes)
		f.limit = max(f.limit, stream.CachedInfo().Config.MaxBytes)
	}
	return f
}

// plan returns an error for whatever would keep the backup out of the server, even with the old tenant gone.
func (b *Backup) plan(ctx context.Context, js jetstream.JetStream, replicas int) (plan, error) {
	err := errors.Join(
		journal.CheckCommitFits(js, b.commits.largest), intake.CheckFits(js, b.submissions.largest),
		journal.CheckWritable(js, b.Tenant), intake.CheckWritable(ctx, js, b.Tenant))
	if err != nil {
		return plan{}, err
	}
	limits, err := jsapi.ReadLimits(ctx, js, replicas)
	if err != nil {
		return plan{}, err
	}
	names, err := journal.StreamNames(ctx, js, b.Tenant)
	if err != nil {
		return plan{}, err
	}
	oldJournal, oldIntake := measure(ctx, js, names, replicas), measure(ctx, js, []string{intake.Name(b.Tenant)}, replicas)
	journalBytes := b.commits.bytes + int64(b.commits.count)*journal.StoredSize(0)
	var intakeBytes int64
	if b.Submissions > 0 {
		intakeBytes = intake.StoredSize(b.lastSubmission+1-b.origin.First, b.submissions.bytes)
	}
	// A journal needs some room to compact in.
	p := plan{
		Replicas: replicas,
		Journal:  jsapi.Room{Least: journalBytes + journalBytes/4, Limit: oldJournal.limit},
		Intake:   jsapi.Room{Least: intakeBytes, Limit: oldIntake.limit},
		growth:   max(journalBytes+intakeBytes-oldJournal.bytes-oldIntake.bytes, 0),

		newStreams: max(2-oldJournal.streams-oldIntake.streams, 0),
	}
	p.reserved = p.Journal.Extra(limits) + p.Intake.Extra(limits)
	if err := errors.Join(p.Journal.Check(limits), p.Intake.Check(limits), limits.CheckHolds(journalBytes+intakeBytes)); err != nil {
		return plan{}, fmt.Errorf("the tenant does not fit: %w", err)
	}
	return p, nil
}
