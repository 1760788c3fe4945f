package main

import (
	"context"
	"io"

	"github.com/spf13/cobra"

	"github.com/natsched/natsched/cmd/internal/jobfile"
	"github.com/natsched/natsched/cmd/internal/show"
	"github.com/natsched/natsched/payload"
)

func exportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export [FILE]",
		Short: "Write all jobs as JSON Lines",
		Long: `Write every calendar, runner, job and dead firing, with its progress, to a file or
standard output.

The lines hold payloads and callbacks' credentials, so a file is readable only by
its owner. An existing file is replaced only once the export is complete.`,
		Example: `  natsched export jobs.jsonl
  natsched export | gzip > jobs.jsonl.gz`,
		Args: takes(0, 1),
	}
	return withSession(cmd, func(ctx context.Context, s *session, args []string) error {
		paceCollector(ctx)
		var reply struct {
			Exported int `json:"exported"`
		}
		export := func(w io.Writer) (err error) {
			remarks := cmd.ErrOrStderr()
			if show.IsTerminal(w) {
				remarks = io.Discard // the lines show the progress
			}
			progress := show.NewProgress(remarks)
			defer progress.Done()
			reply.Exported, err = jobfile.Export(ctx, s.client, w, progress)
			return err
		}
		if len(args) == 0 || args[0] == standardStream {
			return export(cmd.OutOrStdout())
		}
		if err := jobfile.Replace(args[0], export); err != nil {
			return err
		}
		return s.result(reply, "Exported %s to %s.", show.Count(reply.Exported, "job"), args[0])
	})
}

func importCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "import [FILE]",
		Short: "Store the jobs of an export",
		Long: `Store the jobs in a file of JSON Lines, or on standard input, with their progress.

Every line is checked before any is stored. A line without "next" is scheduled
as a new job. A JSON array or {"jobs":[...]} works too.`,
		Example: `  natsched import jobs.jsonl
  natsched export --tenant shop | natsched import --tenant shop --server nats://new-host:4222`,
		Args: takes(0, 1),
	}
	dryRun := cmd.Flags().Bool("dry-run", false, "only check the lines")
	ifExists := cmd.Flags().String("if-exists", "", fieldUsage[payload.FieldIfExists])
	binary := cmd.Flags().Bool("binary", false, binaryUsage+", on a line without \"next\"")
	completeWords(cmd, "if-exists", fieldWords[payload.FieldIfExists]...)

	return withSession(cmd, func(ctx context.Context, s *session, args []string) error {
		paceCollector(ctx)
		var defaults payload.Spec
		if *ifExists != "" {
			if err := defaults.Set(payload.FieldIfExists, *ifExists); err != nil {
				return err
			}
		}
		input, err := s.open(ctx, args)
		if err != nil {
			return err
		}
		defer input.Close()
		importer := jobfile.Importer{Client: s.client, Progress: show.NewProgress(cmd.ErrOrStderr()), IfExists: defaults.IfExists, Binary: *binary}
		var stored, read int
		verb := "Imported"
		if *dryRun {
			read, err = importer.Check(ctx, input)
			verb, stored = "Would import", read
		} else {
			stored, read, err = importer.Import(ctx, input)
		}
		importer.Progress.Done()
		if err != nil {
			return err
		}
		if read == 0 {
			s.remark("The input is empty. If an export wrote it, check that the export succeeded.")
		} else if stored < read {
			s.remark("Left %s as already there.", show.Count(read-stored, "job"))
		}
		return s.result(payload.Imported{Imported: stored}, "%s %s.", verb, show.Count(stored, "job"))
	})
}
