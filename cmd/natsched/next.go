package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/natsched/natsched/cmd/internal/show"
	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler"
)

func nextCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "next [CRON]",
		Aliases: []string{"preview"},
		Short:   "Show when a schedule would fire; needs a server only for a calendar",
		Example: `  natsched next '0 15 10 ? * FRIL' --zone Europe/Berlin
  natsched next --period 90m --repeat 3 --after 2027-01-31T09:30:00Z`,
		Args:              takes(0, 1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	fields := bindJobFlags(cmd, payload.FieldID, payload.FieldTarget, payload.FieldMisfire, payload.FieldGrace,
		payload.FieldAck, payload.FieldAttempts, payload.FieldBackoff, payload.FieldMethod, payload.FieldIfExists,
		payload.FieldKey, payload.FieldPriority, payload.FieldTags)
	count := cmd.Flags().IntP("count", "n", 5, "`number` of times to show, up to 1000")
	after := cmd.Flags().String("after", "", "show what follows this `time` (default now)")

	run := func(p *printer, args []string, ask func(payload.PreviewQuery) (payload.Preview, error)) (err error) {
		query := payload.PreviewQuery{Count: *count}
		if *count < 1 || *count > payload.MaxPage {
			return fmt.Errorf("--count %d is out of range: give 1 to %d", *count, payload.MaxPage)
		}
		if len(args) > 0 {
			if cmd.Flags().Changed("cron") {
				return usageError(cmd, errors.New("the cron entry is given twice: keep the argument or --cron"))
			}
			query.Cron = strings.TrimSpace(args[0])
		}
		if err := fields.read(&query.Spec); err != nil {
			return err
		}
		if err := checkTiming(query.Spec); err != nil {
			return usageError(cmd, err)
		}
		if err := query.ValidateSchedule(); err != nil {
			return err
		}
		if query.After, err = readTime(cmd, "after", *after, zoneOf(query.Spec), time.Now()); err != nil {
			return err
		}
		preview, err := ask(query)
		if err != nil {
			return err
		}
		return p.preview(preview, zoneOf(query.Spec))
	}

	online := withSession(cmd, func(ctx context.Context, s *session, args []string) error {
		return run(&s.printer, args, func(q payload.PreviewQuery) (payload.Preview, error) { return s.client.Preview(ctx, q) })
	}).RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if cmd.Flags().Changed("calendar") {
			return online(cmd, args)
		}
		json, err := cmd.Flags().GetBool("json")
		must(err)
		return run(&printer{cmd, json}, args, func(q payload.PreviewQuery) (payload.Preview, error) { return scheduler.Preview(q, time.Now()) })
	}
	return cmd
}

func (p *printer) preview(preview payload.Preview, zone *time.Location) error {
	out := p.cmd.OutOrStdout()
	if p.json {
		return show.JSON(out, preview)
	}
	fmt.Fprintln(out, "Schedule:", preview.Description)
	if preview.Dialect != "" {
		fmt.Fprintln(out, "Dialect:", preview.Dialect)
	}
	table := p.table()
	if preview.Warning != "" {
		p.remark("Warning: %s.", preview.Warning)
	}
	for _, tick := range preview.Next {
		table.Row(strings.Fields(show.Day(tick.Time, zone))...)
	}
	return p.endTable(table, "The schedule has no firing left.")
}
