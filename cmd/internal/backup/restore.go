package backup

import (
	"context"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/natsched/natsched/broker/service"
	"github.com/natsched/natsched/cmd/internal/show"
	"github.com/natsched/natsched/journal"
	"github.com/natsched/natsched/journal/jsapi"
)

// Fits returns an error if the server is known to be unable to take the backup. It changes nothing.
func (b *Backup) Fits(js jetstream.JetStream) error {
	if over := b.largest - journal.LargestCommit(js); over > 0 {
		return fmt.Errorf("the backup has a commit that is too large for this server: raise its max_payload to %d or more", js.Conn().MaxPayload()+int64(over))
	}
	if b.intake == nil {
		return nil
	}
	return checkSnapshotsPermitted(js, "RESTORE", service.IntakeStream(b.Tenant))
}

// Restore deletes the tenant's journal and intake, and puts those of the backup in their place.
// Nobody may be serving the tenant. Until this has succeeded, the new journal cannot be opened.
func (b *Backup) Restore(ctx context.Context, js jetstream.JetStream, cfg journal.Config, progress *show.Progress) error {
	var restoration *journal.Restoration
	err := jsapi.PatientlyOnCluster(ctx, js.Conn(), cfg.Logger, func(ctx context.Context) (err error) {
		restoration, err = journal.BeginRestore(ctx, js, cfg, b.First)
		return err
	})
	if err != nil {
		return err
	}
	// With no intake until the end, no submission is acknowledged and then overwritten.
	if err := jsapi.PatientlyOnCluster(ctx, js.Conn(), cfg.Logger, func(ctx context.Context) error { return b.deleteIntake(ctx, js) }); err != nil {
		return err
	}
	written := 0
	err = b.each(kindCommit, b.commitsAt, func(body []byte) error {
		progress.ReportOf("Restored", "commit", written, b.Commits())
		written++
		return restoration.Append(ctx, body)
	})
	if err != nil {
		return err
	}
	if b.intake != nil {
		if err := b.restoreIntake(ctx, js, restoration.Replicas(), cfg.Logger); err != nil {
			return fmt.Errorf("restore stream %s: %w", service.IntakeStream(b.Tenant), err)
		}
	}
	return restoration.Finish(ctx)
}

// checkSnapshotsPermitted looks ahead, since the server does not answer what it forbids.
func checkSnapshotsPermitted(js jetstream.JetStream, step, stream string) error {
	if err := jsapi.CheckPermitted(js.Conn(), "$JS.SNAPSHOT."+step+"."+stream+".probe"); err != nil {
		return fmt.Errorf("%w: allow it $JS.SNAPSHOT.*.%s.>, or connect as another", err, stream)
	}
	return nil
}
