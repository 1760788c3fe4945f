package main

import (
	"context"
	"errors"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/natsched/natsched/cmd/internal/show"
	"github.com/natsched/natsched/payload"
)

func historyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "history [ID]",
		Short: "List finished firings, newest first",
		Example: `  natsched history daily
  natsched history --from -2h --target 'orders.>'`,
		Args:              takes(0, 1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	var filter filterFlags
	var limit rowLimit
	filter.bind(cmd)
	limit.bind(cmd)
	only := cmd.Flags().String("outcome", "", "only this `outcome`: delivered, replayed, skipped or dead")
	completeWords(cmd, "outcome", payload.OutcomeDelivered, payload.OutcomeReplayed, payload.OutcomeSkipped, payload.OutcomeDead)
	oldestFirst := cmd.Flags().Bool("oldest-first", false, "list them in the order in which they finished")

	return withSession(cmd, func(ctx context.Context, s *session, args []string) (err error) {
		query := payload.HistoryQuery{Target: filter.target, Tag: string(filter.tag), Outcome: payload.Outcome(*only), NewestFirst: !*oldestFirst}
		if query.ID, err = optionalID(args); err != nil {
			return err
		}
		if query.From, query.To, err = filter.span(); err != nil {
			return err
		}
		var most int
		most, query.Limit = limit.of(s)
		table := s.table("ID", "TARGET", "RUN", "DUE", "SENT", "ATTEMPTS", "OUTCOME")
		rows, zone := 0, filter.zone.location
		for firing, err := range s.client.History(ctx, query) {
			if err != nil {
				return errors.Join(err, table.Flush())
			}
			if rows++; most > 0 && rows > most {
				defer s.remark("Only the first %d are shown; --limit 0 shows all.", most)
				break
			}
			outcome := string(firing.Outcome)
			if firing.Error != "" {
				outcome += ": " + firing.Error
			} else if !firing.Confirmed && (firing.Outcome == payload.OutcomeDelivered || firing.Outcome == payload.OutcomeReplayed) {
				outcome += ", unconfirmed"
			}
			err := s.row(table, firing, firing.ID, firing.Target, strconv.FormatInt(firing.Run, 10),
				show.Time(firing.Due.Time, zone), show.Time(firing.Sent.Time, zone), strconv.Itoa(firing.Attempts), outcome)
			if err != nil {
				return err
			}
		}
		return s.endTable(table, "No firings.")
	})
}

func replayCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "replay [ID] --from TIME --to TIME",
		Short: "Send delivered firings again",
		Long:  "Send again the delivered firings that were due in a range, each under its first message id.",
		Example: `  natsched replay --from -2h --to now --target 'orders.>' --dry-run
  natsched replay daily --from -1d --to now`,
		Args:              takes(0, 1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	var filter filterFlags
	filter.bind(cmd)
	atMost := bindAtMost(cmd)
	dryRun := cmd.Flags().Bool("dry-run", false, "only count what would be sent")
	unconfirmed := cmd.Flags().Bool("unconfirmed", false, "only the firings that nobody has confirmed")

	return withSession(cmd, func(ctx context.Context, s *session, args []string) (err error) {
		query := payload.ReplayQuery{Target: filter.target, Tag: string(filter.tag), AtMost: atMost(), Unconfirmed: *unconfirmed, DryRun: *dryRun}
		if query.ID, err = optionalID(args); err != nil {
			return err
		}
		if query.From, query.To, err = filter.span(); err != nil {
			return err
		}
		if query.From.IsZero() || query.To.IsZero() {
			return errHalfRange
		}
		count, err := s.client.Replay(ctx, query)
		if err != nil {
			return err
		}
		verb := "Replaying"
		if *dryRun {
			verb = "Would replay"
		}
		return s.result(payload.Replayed{Replayed: count}, "%s %s.", verb, show.Count(count, "firing"))
	})
}

// optionalID refuses an empty argument, which would otherwise mean every job.
func optionalID(args []string) (string, error) {
	if len(args) == 0 {
		return "", nil
	}
	id := strings.TrimSpace(args[0])
	return id, payload.CheckID(id)
}
