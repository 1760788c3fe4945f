package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/natsched/natsched/cmd/internal/show"
)

func whyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "why ID",
		Short:             "Say what a job waits for, and tell its story",
		Long:              "Say what a job waits for, and tell its story. A job that is gone is known for as long as --keep-fired.",
		Example:           "  natsched why order-7",
		Args:              takes(1, 1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	return withSession(cmd, func(ctx context.Context, s *session, args []string) error {
		why, err := s.client.Why(ctx, args[0])
		if err != nil {
			return err
		}
		if err := s.result(why, "%s", why.Summary); err != nil || s.json {
			return err
		}
		if why.Longer {
			s.remark("The start of the story is left out.")
		}
		table := s.table()
		for _, happening := range why.Story {
			table.Row(show.Time(happening.Time.Time, nil), happening.Text)
		}
		return table.Flush()
	})
}
