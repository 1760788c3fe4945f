package main

import (
	"context"
	"errors"
	"io"

	"github.com/spf13/cobra"

	"github.com/natsched/natsched/cmd/internal/jobfile"
	"github.com/natsched/natsched/cmd/internal/show"
	"github.com/natsched/natsched/internal/backup"
	"github.com/natsched/natsched/journal"
	"github.com/natsched/natsched/journal/jsapi"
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
	moved := cmd.Flags().Bool("moved", false, "back up what a tenant that has moved away had when it left")
	return j.command(cmd, func(ctx context.Context, args []string) error {
		if args[0] == standardStream {
			return errors.New("standard output is for the report: name a file")
		}
		return j.connected(ctx, func() error { return j.backUp(ctx, args[0], *moved) })
	})
}

func (j *journalSession) backUp(ctx context.Context, path string, mayHaveMoved bool) error {
	if err := j.open(ctx); err != nil {
		return err
	}
	var commits backup.Commits = j.journal
	err := jsapi.PatientlyOnCluster(ctx, j.nc, j.log, j.journal.Verify)
	if mayHaveMoved && errors.As(err, new(*journal.MovedError)) {
		commits = journal.Remains{Journal: j.journal}
	} else if err != nil {
		return err
	}
	var summary backup.Summary
	err = jobfile.Replace(path, func(w io.Writer) (err error) {
		progress := show.NewProgress(j.cmd.ErrOrStderr())
		defer progress.Done()
		summary, err = backup.Take(ctx, j.js, j.tenant, commits, w, progress.ReportOf)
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
