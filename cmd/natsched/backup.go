package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/spf13/cobra"

	"github.com/natsched/natsched/broker/service"
	"github.com/natsched/natsched/cmd/internal/backup"
	"github.com/natsched/natsched/cmd/internal/config"
	"github.com/natsched/natsched/cmd/internal/jobfile"
	"github.com/natsched/natsched/cmd/internal/show"
	"github.com/natsched/natsched/journal"
	"github.com/natsched/natsched/journal/jsapi"
	"github.com/natsched/natsched/scheduler"
)

func backupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Write all that a tenant has to one file",
		Long: `Write a tenant's jobs, dead firings, runners, history and waiting submissions to
one consistent file, for restore. The scheduler may go on running.

Name its NATS server with --server, --context or NATS_URL. Otherwise, and always
with --store, the tenant is read from the store of a serve that has stopped.

The file holds payloads and callbacks' credentials, so it is readable only by its
owner. An existing file is replaced only once the backup is complete.`,
		Example: `  natsched backup jobs.backup --server nats://127.0.0.1:4222
  natsched backup shop.backup --tenant shop --store /var/lib/natsched`,
		Args: takes(1, 1),
	}
	var j journalSession
	return j.command(cmd, func(ctx context.Context, args []string) error {
		if args[0] == standardStream {
			return errors.New("standard output is for the report: name a file")
		}
		return j.connected(ctx, func() error { return j.backUp(ctx, args[0]) })
	})
}

func (j *journalSession) backUp(ctx context.Context, path string) error {
	if err := j.open(ctx); err != nil {
		return err
	}
	if err := jsapi.PatientlyOnCluster(ctx, j.nc, j.log, j.journal.Verify); err != nil {
		return err
	}
	var summary backup.Summary
	err := jobfile.Replace(path, func(w io.Writer) (err error) {
		progress := show.NewProgress(j.cmd.ErrOrStderr())
		defer progress.Done()
		summary, err = backup.Take(ctx, j.js, j.tenant, j.journal, w, progress)
		return err
	})
	if err != nil {
		return err
	}
	return j.result(summary, "Saved tenant %s to %s: %s.", j.tenant, path, contentOf(summary))
}

func contentOf(s backup.Summary) string {
	return show.Count(s.Commits(), "commit") + " and " + show.Count(int(s.Submissions), "submission")
}

func restoreCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Put a tenant back as a backup has it",
		Long: `Put a tenant back as it was when a backup was taken. Stop every instance first.
Jobs added since are gone, and those removed or fired since are back.

Name a NATS server with --server, --context or NATS_URL. Otherwise, and always
with --store, the tenant goes into a store for serve, which is created if need be.

The whole file is checked before anything changes. A tenant that has jobs, runners
or waiting submissions is kept unless you give --replace. If a restore is cut short,
the tenant does not start until you have run it again.`,
		Example: `  natsched restore jobs.backup --store /var/lib/natsched
  natsched restore shop.backup --tenant shop --server nats://nats1:4222 --replace`,
		Args: takes(1, 1),
	}
	var r restorer
	cmd.Flags().BoolVar(&r.replace, "replace", false, "delete what the tenant has now")
	cmd.Flags().BoolVar(&r.dryRun, "dry-run", false, "only check the file")
	cmd.Flags().Var(&r.replicas, "replicas", "replicas of the restored streams (default 3 on a cluster, else 1)")
	r.createsStore = true
	return r.command(cmd, func(ctx context.Context, args []string) error { return r.run(ctx, args[0]) })
}

type restorer struct {
	journalSession
	replace, dryRun bool
	replicas        config.Count
}

func (r *restorer) run(ctx context.Context, path string) error {
	info, err := os.Stat(path)
	if path == standardStream || err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file, and a backup is read twice: name the file that natsched backup wrote", path)
	} else if err != nil {
		return fmt.Errorf("open %s: %w", path, errors.Unwrap(err))
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close() //nolint:errcheck // It is only read.
	progress := show.NewProgress(r.cmd.ErrOrStderr())
	b, err := backup.Read(ctx, file, info.Size(), progress)
	if progress.Done(); err != nil {
		return fmt.Errorf("cannot restore %s: %w", path, err)
	}
	what := fmt.Sprintf("tenant %s as of %s: %s", show.Text(b.Tenant), show.Time(b.Taken, time.Local), contentOf(b.Summary))
	if r.dryRun {
		return r.result(b.Summary, "Would restore %s.", what)
	}
	// The jobs' targets and firing ids belong to the tenant's name.
	if b.Tenant != r.tenant {
		return fmt.Errorf("%s is a backup of tenant %s, not of %s: give --tenant %[2]s, or move jobs between tenants with export and import", path, show.Text(b.Tenant), r.tenant)
	}
	return r.connected(ctx, func() error {
		if err := r.checkSafe(ctx, b); err != nil {
			return fmt.Errorf("nothing was changed: %w", err)
		}
		cfg := journal.Config{Name: r.tenant, Replicas: int(r.replicas), Logger: r.log, Leases: r.leases, Disk: r.disk}
		err := b.Restore(ctx, r.js, cfg, progress)
		if progress.Done(); err != nil {
			return fmt.Errorf("the restore is not complete, so run it again before you start the tenant: %w", err)
		}
		return r.result(b.Summary, "Restored %s. To look before anything fires, start serve with --standby.", what)
	})
}

func (r *restorer) checkSafe(ctx context.Context, b *backup.Backup) error {
	if err := r.checkUnserved(); err != nil {
		return err
	}
	if err := b.Fits(r.js); err != nil || r.replace {
		return err
	}
	switch holds, err := r.holdings(ctx); {
	case err != nil:
		return fmt.Errorf("cannot tell what tenant %s has now (%w): to overwrite it anyway, add --replace", r.tenant, err)
	case holds != "":
		return fmt.Errorf("tenant %s has %s: back it up if you may want it again, and add --replace", r.tenant, holds)
	}
	return nil
}

// holdings names something that a restore would destroy. It is empty if there is nothing but history.
func (r *restorer) holdings(ctx context.Context) (string, error) {
	survey := &scheduler.Survey{}
	existing, err := journal.OpenExisting(ctx, r.js, journal.Config{Name: r.tenant, Logger: r.log})
	if err == nil {
		survey, err = scheduler.Inspect(ctx, existing)
	}
	switch {
	case errors.As(err, new(*journal.UnfinishedError)):
		return "", nil
	case err != nil && !errors.Is(err, jetstream.ErrStreamNotFound):
		return "", err
	case survey.Jobs+survey.Dead > 0:
		return show.Count(survey.Jobs+survey.Dead, "job"), nil
	case len(survey.Runners) > 0:
		return show.Count(len(survey.Runners), "runner"), nil
	case len(survey.Faults) > 0:
		return "damaged commits, which may hold jobs", nil
	}
	if waiting, err := service.HasWaitingSubmissions(ctx, r.js, r.tenant, survey.Intake); err != nil || !waiting {
		return "", err
	}
	return "waiting submissions", nil
}
