package main

import (
	"context"
	"fmt"
	"strconv"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/natsched/natsched/broker/client"
	"github.com/natsched/natsched/cmd/internal/show"
	"github.com/natsched/natsched/payload"
)

func statsCommand() *cobra.Command {
	return withStats((*client.Client).Stats, &cobra.Command{
		Use:     "stats",
		Short:   "Show a tenant's state and counts",
		Example: "  natsched stats --tenant shop",
	})
}

func standbyCommand() *cobra.Command {
	return withStats((*client.Client).Standby, &cobra.Command{
		Use:     "standby",
		Short:   "Have a tenant accept jobs and fire none",
		Long:    "Have a tenant accept jobs and fire none, on every instance and over restarts, until 'natsched start'.",
		Example: "  natsched standby --tenant shop",
	})
}

func startCommand() *cobra.Command {
	start := func(c *client.Client, ctx context.Context) (payload.Stats, error) {
		stats, err := c.Start(ctx)
		if err == nil && stats.State == payload.ModeStandby {
			err = fmt.Errorf("the tenant's standby has ended, but its leader %s has a standby of its own: restart that one without --standby", stats.Leader)
		}
		return stats, err
	}
	return withStats(start, &cobra.Command{
		Use:     "start",
		Short:   "End a tenant's standby",
		Long:    "End a tenant's standby, so that its jobs fire again. To run the scheduler itself, use 'natsched serve'.",
		Example: "  natsched start --tenant shop",
	})
}

// withStats makes cmd a verb whose operation answers with the tenant's stats.
func withStats(operation func(*client.Client, context.Context) (payload.Stats, error), cmd *cobra.Command) *cobra.Command {
	cmd.Args, cmd.ValidArgsFunction = takes(0, 0), cobra.NoFileCompletions
	return withSession(cmd, func(ctx context.Context, s *session, _ []string) error {
		stats, err := operation(s.client, ctx)
		if err != nil {
			return err
		}
		if s.json {
			return show.JSON(cmd.OutOrStdout(), stats)
		}
		size := humanize.IBytes(uint64(stats.Bytes))
		if stats.Full {
			size += " (full: new jobs are refused)"
		}
		table := s.table()
		table.Field("tenant", stats.Tenant)
		table.Field("state", string(stats.State))
		table.Field("leader", stats.Leader)
		table.Field("jobs", strconv.Itoa(stats.Jobs))
		table.Field("held", strconv.Itoa(stats.Held))
		table.Field("retrying", strconv.Itoa(stats.Retrying))
		table.Field("paused", strconv.Itoa(stats.Paused))
		table.Field("in flight", strconv.Itoa(stats.InFlight))
		table.Field("dead firings", strconv.Itoa(stats.Dead))
		table.Field("delivered", fmt.Sprintf("%d confirmed, %d unconfirmed", stats.Confirmed, stats.Unconfirmed))
		table.Field("next", show.Time(stats.Next.Time, nil))
		table.Field("lateness", fmt.Sprintf("p50 %.1f ms, p99 %.1f ms", stats.LatenessP50, stats.LatenessP99))
		table.Field("live size", size)
		table.Field("journal size", humanize.IBytes(uint64(stats.JournalBytes)))
		if stats.Fault != "" {
			table.Field("fault", stats.Fault)
		}
		return table.Flush()
	})
}
