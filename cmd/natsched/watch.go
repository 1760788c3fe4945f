package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/spf13/cobra"

	"github.com/natsched/natsched/cmd/internal/show"
	"github.com/natsched/natsched/payload"
)

func watchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "watch [ID]",
		Short: "Print events as they happen",
		Long:  "Print a tenant's events, or one job's, until interrupted. Watching takes no firing from a worker.",
		Example: `  natsched watch
  natsched watch --kind failed,dead --target 'mail.>' --json`,
		Args:              takes(0, 1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	var zone zoneFlag
	zone.bind(cmd)
	cmd.Flag("zone").Usage = "IANA time zone of the times shown (default UTC)"
	names := cmd.Flags().StringSlice("kind", nil, "only these `kinds`: scheduled, updated, fired, removed, skipped, failed, dead, rejected")
	completeWords(cmd, "kind", payload.EventKinds()...)
	var filter payload.HistoryQuery
	cmd.Flags().StringVar(&filter.Target, "target", "", "only this `subject`, wildcards allowed, or this URL")
	count := cmd.Flags().UintP("count", "n", 0, "exit after this `number` of events")

	return withSession(cmd, func(ctx context.Context, s *session, args []string) (err error) {
		if filter.ID, err = optionalID(args); err != nil {
			return err
		}
		if err := filter.Validate(); err != nil {
			return err
		}
		var kinds []payload.EventKind
		for _, name := range *names {
			kinds = append(kinds, payload.EventKind(name))
		}
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		events, target := make(chan payload.Event), payload.RedactTarget(filter.Target)
		_, err = s.client.Listen(ctx, func(event payload.Event) {
			if (filter.ID == "" || event.ID == filter.ID) && (target == "" || event.Target != "" && payload.MatchTarget(target, event.Target)) {
				select {
				case events <- event:
				case <-ctx.Done():
				}
			}
		}, kinds...)
		if err != nil {
			return err
		}
		// A misspelt tenant would otherwise look like a quiet one.
		if _, err := s.client.Stats(ctx); err != nil {
			return err
		}
		s.remark("Watching tenant %s.", s.tenant)
		s.nc.SetReconnectHandler(func(*nats.Conn) { s.remark("Reconnected to NATS; events in between were missed.") })

		closed := s.nc.StatusChanged(nats.CLOSED)
		for seen := uint(0); *count == 0 || seen < *count; seen++ {
			select {
			case <-ctx.Done():
				return nil
			case <-closed:
				return s.connectionClosed()
			case event := <-events:
				if err := s.result(event, "%s", describeEvent(event, zone.location)); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

func describeEvent(event payload.Event, zone *time.Location) string {
	parts := []string{fmt.Sprintf("%-24s  %-9s", show.Time(event.Time.Truncate(time.Millisecond), zone), event.Kind)}
	for _, part := range [...]struct{ label, value string }{
		{"", event.ID}, {"count ", unlessZero(event.Count)}, {"to ", event.Target}, {"due ", show.Time(event.Due.Time, zone)},
		{"run ", unlessZero(event.Run)}, {"attempt ", unlessZero(event.Attempt)}, {"error: ", event.Error},
	} {
		if part.value != "" {
			parts = append(parts, part.label+part.value)
		}
	}
	return strings.Join(parts, "  ")
}
