package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/natsched/natsched/cmd/internal/show"
	"github.com/natsched/natsched/payload"
)

func updateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "update ID [PAYLOAD]",
		Short: "Change some fields of a job",
		Long: `Change the fields that are given, and keep the rest. Only a change of timing
moves the next firing. A time without an offset is read in the job's zone. A
payload of - is read from standard input.`,
		Example: `  natsched update daily --cron '30 8 * * MON-FRI'
  natsched update order-7 '{"order":7,"final":true}' --at +2h --clear headers`,
		Args:              takes(1, 2),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	fields := bindJobFlags(cmd, payload.FieldID, payload.FieldIfExists, payload.FieldPaused)
	revision := cmd.Flags().Int64("revision", 0, "change nothing unless the job still has this `number`, which get shows")
	dryRun := cmd.Flags().Bool("dry-run", false, "only show the job as it would be")
	headers := cmd.Flags().StringArrayP("header", "H", nil, "`header` to deliver, as 'Name: value' (repeatable); these replace all the old ones")
	cleared := cmd.Flags().StringSlice("clear", nil, "`fields` to put back to their defaults, such as until,headers")
	clearable := append(slices.Clone(fields.fields), payload.FieldHeaders, payload.FieldPayload)
	var names []string
	for _, field := range clearable {
		names = append(names, flagName(field))
	}
	completeWords(cmd, "clear", names...)

	return withSession(cmd, func(ctx context.Context, s *session, args []string) (err error) {
		if cmd.Flags().Changed("revision") && *revision < 1 {
			return fmt.Errorf("--revision %d is not a job's: give the number that get shows", *revision)
		}
		update := payload.Update{ID: args[0], Revision: *revision, DryRun: *dryRun}
		keepsZone := !cmd.Flags().Changed("zone")
		if keepsZone && (cmd.Flags().Changed("at") || cmd.Flags().Changed("until")) {
			old, err := s.client.Get(ctx, update.ID)
			if err != nil {
				return err
			}
			update.Set.Zone = old.Zone // The zone is set only so that the times are read in it.
		}
		if err := fields.read(&update.Set); err != nil {
			return err
		}
		if keepsZone {
			update.Set.Zone = ""
		}
		if update.Set.Headers, err = readHeaders(*headers); err != nil {
			return err
		}
		if len(args) > 1 {
			if update.Set.Payload, err = s.readPayload(ctx, args[1]); err != nil {
				return err
			}
		}
		for _, text := range *cleared {
			name, err := keyword("clear", flagName(payload.Field(text)), names...)
			if err != nil {
				return err
			}
			if cmd.Flags().Changed(name) || name == "headers" && len(*headers) > 0 || name == "payload" && len(args) > 1 {
				return fmt.Errorf("%s is both given and cleared: keep one of the two", name)
			}
			update.Clear = append(update.Clear, clearable[slices.Index(names, name)])
		}
		if cmd.Flags().Changed(flagName(payload.FieldBackToBack)) && !update.Set.BackToBack {
			update.Clear = append(update.Clear, payload.FieldBackToBack)
		}
		job, err := s.client.Update(ctx, update)
		if err != nil {
			return err
		}
		switch firings := show.Count(int(job.Dropped), "firing"); {
		case job.Dropped > 0 && *dryRun:
			s.remark("The new timing would drop what is due and not done: %s.", firings)
		case job.Dropped > 0:
			s.remark("The new timing dropped what was due and not done: %s.", firings)
		}
		if *dryRun {
			s.remark("Nothing was changed. The job would be:")
		}
		return s.job(job, nil)
	})
}
