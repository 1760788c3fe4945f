package main

import (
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
		Short:   "Show when a schedule would fire; needs no server",
		Example: `  natsched next '0 15 10 ? * 6L' --zone Europe/Berlin
  natsched next --period 90m --repeat 3 --after 2027-01-31T09:30:00Z`,
		Args:              takes(0, 1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	fields := bindJobFlags(cmd, payload.FieldID, payload.FieldTarget, payload.FieldMisfire, payload.FieldGrace, payload.FieldJitter,
		payload.FieldAck, payload.FieldAttempts, payload.FieldBackoff, payload.FieldMethod, payload.FieldIfExists,
		payload.FieldKey, payload.FieldPriority, payload.FieldTags)
	count := cmd.Flags().IntP("count", "n", 5, "`number` of times to show, up to 1000")
	after := cmd.Flags().String("after", "", "show what follows this `time` (default now)")
	var p printer
	p.bind(cmd)

	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		query, now := payload.PreviewQuery{Count: *count}, time.Now()
		if *count < 1 || *count > payload.MaxPage {
			return fmt.Errorf("--count %d is out of range: give 1 to %d", *count, payload.MaxPage)
		}
		if err := fields.read(&query.Spec); err != nil {
			return err
		}
		if len(args) > 0 {
			if query.Cron != "" {
				return usageError(cmd, errors.New("the cron entry is given twice: keep the argument or --cron"))
			}
			query.Cron = strings.TrimSpace(args[0])
		}
		if err := checkTiming(query.Spec); err != nil {
			return usageError(cmd, err)
		}
		if err := query.ValidateSchedule(); err != nil {
			return err
		}
		zone := zoneOf(query.Spec)
		if query.After, err = readTime("after", *after, zone, now); err != nil {
			return err
		}
		preview, err := scheduler.Preview(query, now)
		if err != nil {
			return err
		}
		if p.json {
			return show.JSON(cmd.OutOrStdout(), preview)
		}
		if preview.Dialect != "" {
			fmt.Fprintln(cmd.OutOrStdout(), "Dialect:", preview.Dialect)
		}
		table := p.table()
		for _, tick := range preview.Next {
			table.Row(strings.Fields(show.Day(tick.Time, zone))...)
		}
		return p.endTable(table, "The schedule has no firing left.")
	}
	return cmd
}
