package main

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/natsched/natsched/broker/client"
	"github.com/natsched/natsched/cmd/internal/show"
	"github.com/natsched/natsched/payload"
)

// progressWait is how long stats waits for a first answer before it asks in the patient way.
const progressWait = 2 * time.Second

func statsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "stats",
		Short:             "Show a tenant's state and counts",
		Example:           "  natsched stats --tenant shop",
		Args:              takes(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	return withSession(cmd, func(ctx context.Context, s *session, _ []string) error {
		if err := s.whyUnavailable(ctx); err != nil {
			return err
		}
		stats, err := s.client.Stats(ctx)
		if err != nil {
			return err
		}
		return s.stats(stats)
	})
}

// whyUnavailable is the scheduler's own reason for having no stats yet, such as how far it has
// rebuilt its index. The client would wait that out, as it does a failover, and show nothing.
func (s *session) whyUnavailable(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, progressWait)
	defer cancel()
	var refusal payload.ErrorReply
	if reply, err := s.nc.RequestWithContext(ctx, payload.Subject(s.tenant, payload.OpStats), nil); err == nil &&
		json.Unmarshal(reply.Data, &refusal) == nil && refusal.Error != nil && refusal.Error.Code == payload.CodeUnavailable {
		return refusal.Error
	}
	return nil
}

func standbyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "standby [TARGET]",
		Short: "Stop the firings of a tenant, or of some targets",
		Long: `Have a tenant accept jobs and fire none, on every instance and over restarts, until
'natsched start'. With a target, only the jobs that match wait, those added later
included. It is a subject, wildcards allowed, a callback's URL, or its host.`,
		Example: `  natsched standby --tenant shop
  natsched standby 'mail.>' --until +2h
  natsched standby https://example.com`,
	}
	untilText := cmd.Flags().String("until", "", "end the standby at this `time`, such as +2h or 'tomorrow 6am'")
	var zone zoneFlag
	cmd.Flags().Var(&zone, "zone", "IANA time zone of a time given without an offset")
	var until time.Time
	cmd.PreRunE = func(*cobra.Command, []string) (err error) {
		until, err = readEnd(cmd, *untilText, zone.location)
		return err
	}
	onTenant := func(c *client.Client, ctx context.Context) (payload.Stats, error) {
		if until.IsZero() {
			return c.Standby(ctx)
		}
		return c.StandbyUntil(ctx, until)
	}
	onTarget := func(c *client.Client, ctx context.Context, target string) (payload.Stats, error) {
		if until.IsZero() {
			return c.StandbyTarget(ctx, target)
		}
		return c.StandbyTargetUntil(ctx, target, until)
	}
	return withHold(cmd, onTenant, onTarget)
}

func startCommand() *cobra.Command {
	start := func(c *client.Client, ctx context.Context) (payload.Stats, error) {
		stats, err := c.Start(ctx)
		if err == nil && stats.State == payload.ModeStandby {
			err = fmt.Errorf("the tenant's standby has ended, but its leader %s has a standby of its own: restart that one without --standby", stats.Leader)
		}
		return stats, err
	}
	cmd := &cobra.Command{
		Use:   "start [TARGET]",
		Short: "End the standby of a tenant, or of a target",
		Long: `End a tenant's standby, so that its jobs fire again. A target's standby is apart
from that, and ends when the target is named. To run the scheduler itself, use
'natsched serve'.`,
		Example: `  natsched start --tenant shop
  natsched start 'mail.>'`,
	}
	return withHold(cmd, start, (*client.Client).StartTarget)
}

// withHold makes cmd a verb that acts on the whole tenant, unless it is given a target.
func withHold(cmd *cobra.Command,
	onTenant func(*client.Client, context.Context) (payload.Stats, error),
	onTarget func(*client.Client, context.Context, string) (payload.Stats, error),
) *cobra.Command {
	cmd.Args, cmd.ValidArgsFunction = takes(0, 1), cobra.NoFileCompletions
	return withSession(cmd, func(ctx context.Context, s *session, args []string) (err error) {
		var stats payload.Stats
		if len(args) == 0 {
			stats, err = onTenant(s.client, ctx)
		} else {
			stats, err = onTarget(s.client, ctx, args[0])
		}
		if err != nil {
			return err
		}
		return s.stats(stats)
	})
}

func (p *printer) stats(stats payload.Stats) error {
	if p.json {
		return show.JSON(p.cmd.OutOrStdout(), stats)
	}
	size := humanize.IBytes(uint64(stats.Bytes))
	if stats.Full {
		size += " (full: new jobs are refused)"
	}
	table := p.table()
	table.Field("tenant", stats.Tenant)
	table.Field("state", string(stats.State))
	table.Field("until", show.Time(stats.StandbyUntil.Time, nil))
	for _, target := range stats.HeldTargets {
		if i := slices.IndexFunc(stats.HeldUntil, func(held payload.HeldUntil) bool { return held.Target == target }); i >= 0 {
			target += ", until " + show.Time(stats.HeldUntil[i].Until.Time, nil)
		}
		table.Field("in standby", target)
	}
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
}
