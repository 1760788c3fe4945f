package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/spf13/cobra"

	"github.com/natsched/natsched/broker/embedded"
	"github.com/natsched/natsched/broker/service"
	"github.com/natsched/natsched/cmd/internal/config"
	"github.com/natsched/natsched/cmd/internal/show"
	"github.com/natsched/natsched/internal/backup"
	"github.com/natsched/natsched/journal"
	"github.com/natsched/natsched/journal/jsapi"
	"github.com/natsched/natsched/scheduler"
)

func restoreCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Put a tenant back as a backup has it",
		Long: `Put a tenant back as it was when a backup was taken. Stop every instance first.
Jobs added since are gone, and those removed or fired since are back.

Name a NATS server with --server, --context or NATS_URL. Otherwise, and always
with --store, the tenant goes into a store for serve, which is created if need be.

A tenant that has jobs, runners or waiting submissions is kept unless you give
--replace. The backup is checked, and stored beside the tenant, before that is
touched. So a restore that is cut short leaves the old tenant or the new.`,
		Example: `  natsched restore jobs.backup --store /var/lib/natsched
  natsched restore shop.backup --tenant shop --server nats://nats1:4222 --replace`,
		Args: takes(1, 1),
	}
	var r restorer
	cmd.Flags().BoolVar(&r.replace, "replace", false, "delete what the tenant has now")
	cmd.Flags().BoolVar(&r.deleteFirst, "delete-first", false, "with --replace: if there is no room beside the tenant, delete it first")
	cmd.Flags().BoolVar(&r.dryRun, "dry-run", false, "only check the file")
	cmd.Flags().Var(&r.replicas, "replicas", "replicas of the restored streams (default 3 on a cluster, else 1)")
	r.createsStore = true
	return r.command(cmd, func(ctx context.Context, args []string) error { return r.run(ctx, args[0]) })
}

type restorer struct {
	journalSession
	replace, deleteFirst, dryRun bool
	replicas                     config.Count
}

func (r *restorer) run(ctx context.Context, path string) error {
	info, err := os.Stat(path)
	if path == standardStream || err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file, and a backup is read more than once: name the file that natsched backup wrote", path)
	} else if err != nil {
		return fmt.Errorf("open %s: %w", path, errors.Unwrap(err))
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close() //nolint:errcheck // It is only read.
	progress := show.NewProgress(r.cmd.ErrOrStderr())
	b, err := backup.Read(ctx, file, info.Size(), progress.ReportOf)
	progress.Done()
	if err != nil {
		return fmt.Errorf("cannot restore %s: %w", path, err)
	}
	if !b.HasSnapshot() {
		return r.restore(ctx, b, path)
	}
	return r.withScratchServer(func(scratch jetstream.JetStream) error {
		if err := b.Unpack(ctx, scratch); err != nil {
			return fmt.Errorf("cannot restore %s: %w", path, err)
		}
		return r.restore(ctx, b, path)
	})
}

// withScratchServer calls use with a NATS server that is thrown away afterwards.
func (r *restorer) withScratchServer(use func(jetstream.JetStream) error) error {
	dir, err := os.MkdirTemp("", "natsched-restore-")
	if err != nil {
		return fmt.Errorf("this backup's submissions are unpacked in a temporary directory: %w", err)
	}
	defer os.RemoveAll(dir) //nolint:errcheck // The system clears what is left.
	server, err := embedded.Start(embedded.Config{NoListen: true, NoSync: true, Store: dir, Logger: r.log})
	if err != nil {
		return err
	}
	defer server.Shutdown()
	nc, err := server.Connect()
	if err != nil {
		return err
	}
	js, err := jetstream.New(nc)
	if err != nil {
		return err
	}
	return use(js)
}

func (r *restorer) restore(ctx context.Context, b *backup.Backup, path string) error {
	what := fmt.Sprintf("tenant %s as of %s: %s", show.Text(b.Tenant), show.Time(b.Taken, time.Local), contentOf(b.Summary))
	if r.dryRun {
		return r.result(b.Summary, "Would restore %s.", what)
	}
	// The jobs' targets and firing ids belong to the tenant's name.
	if b.Tenant != r.tenant {
		return fmt.Errorf("%s is a backup of tenant %s, not of %s: give --tenant %[2]s, or move jobs between tenants with export and import", path, show.Text(b.Tenant), r.tenant)
	}
	return r.connected(ctx, func() error {
		if err := r.checkSafe(ctx); err != nil {
			return fmt.Errorf("%w: %w", backup.ErrUnchanged, err)
		}
		progress := show.NewProgress(r.cmd.ErrOrStderr())
		err := b.Restore(ctx, r.js, r.journalConfig(int(r.replicas)), backup.Options{
			// Without --replace, the tenant has been found to have nothing to lose.
			DeleteFirst: r.deleteFirst || !r.replace, CheckUnserved: r.checkUnserved, Progress: progress.ReportOf,
		})
		progress.Done()
		if errors.Is(err, backup.ErrNotBeside) {
			return fmt.Errorf("%w\nMend that, or add --delete-first: a restore that then fails or is cut short leaves no tenant until one succeeds", err)
		} else if err != nil {
			return err
		}
		return r.result(b.Summary, "Restored %s. To look before anything fires, start serve with --standby.", what)
	})
}

func (r *restorer) checkSafe(ctx context.Context) error {
	if err := r.checkServer(ctx); err != nil {
		return err
	}
	if err := r.checkUnserved(); err != nil || r.replace {
		return err
	}
	switch holds, err := r.holdings(ctx); {
	case errors.As(err, new(*journal.MovedError)):
		return fmt.Errorf("%w. To have the tenant here as well, add --replace", err)
	case err != nil:
		return fmt.Errorf("cannot tell what tenant %s has now (%w): to overwrite it anyway, add --replace", r.tenant, err)
	case holds != "":
		return fmt.Errorf("tenant %s has %s: back it up if you may want it again, and add --replace", r.tenant, holds)
	}
	return nil
}

// checkServer refuses a server on which the tenant could be written, and then not served.
func (j *journalSession) checkServer(ctx context.Context) error {
	return jsapi.PatientlyOnCluster(ctx, j.nc, j.log, func(ctx context.Context) error { return service.CheckServer(ctx, j.js) })
}

// holdings names something that writing over the tenant would destroy. It is empty if there is nothing but history.
func (j *journalSession) holdings(ctx context.Context) (string, error) {
	survey := &scheduler.Survey{}
	existing, err := journal.OpenExisting(ctx, j.js, journal.Config{Name: j.tenant, Logger: j.log})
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
	if waiting, err := service.HasWaitingSubmissions(ctx, j.js, j.tenant, survey.Intake); err != nil || !waiting {
		return "", err
	}
	return "waiting submissions", nil
}

// journalConfig is for writing the tenant's journal anew. Zero replicas means the default.
func (j *journalSession) journalConfig(replicas int) journal.Config {
	return journal.Config{Name: j.tenant, Replicas: replicas, Logger: j.log, Leases: j.leases, Disk: j.disk}
}
