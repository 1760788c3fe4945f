package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/natsched/natsched/broker/client"
	"github.com/natsched/natsched/cmd/internal/show"
	"github.com/natsched/natsched/payload"
)

type action func(*client.Client, context.Context, payload.Selection) (payload.Changed, error)

// change is an operation on a selection.
type change struct {
	act        action
	done, noun string
	// missing says why an id changed nothing, or nil if that is as it should be.
	missing func(context.Context, *session, payload.Selection) error
}

func withChange(cmd *cobra.Command, flags *selectionFlags, c change) *cobra.Command {
	return withSession(cmd, func(ctx context.Context, s *session, ids []string) error { return s.change(ctx, flags, ids, c) })
}

func (s *session) change(ctx context.Context, flags *selectionFlags, ids []string, c change) error {
	selections, err := s.selections(ctx, flags, ids)
	if err != nil {
		return err
	}
	var total payload.Changed
	var failures []error
	for _, selection := range selections {
		changed, err := c.act(s.client, ctx, selection)
		if err != nil {
			failures = append(failures, err)
			break
		}
		if changed.Changed == 0 && cmp.Or(selection.ID, selection.Firing) != "" {
			failures = append(failures, c.missing(ctx, s, selection))
		}
		total.Changed += changed.Changed
		total.InFlight += changed.InFlight
	}
	if total.Changed > 0 || errors.Join(failures...) == nil {
		failures = append(failures, s.result(total, "%s %s%s.", c.done, show.Count(total.Changed, c.noun), alreadySent(total.InFlight)))
	}
	return errors.Join(failures...)
}

// counting adapts a method of the client that gives only a count.
func counting(method func(*client.Client, context.Context, payload.Selection) (int, error)) action {
	return func(c *client.Client, ctx context.Context, selection payload.Selection) (payload.Changed, error) {
		count, err := method(c, ctx, selection)
		return payload.Changed{Changed: count}, err
	}
}

// alreadySent is a clause on the firings that a change came too late for, if there are any.
func alreadySent(inFlight int) string {
	if inFlight == 0 {
		return ""
	}
	return "; " + show.Count(inFlight, "firing") + " had already been sent"
}

// noSuchJob lets a job that is already paused, or already running, pass.
func noSuchJob(ctx context.Context, s *session, selection payload.Selection) error {
	_, err := s.client.Get(ctx, selection.ID)
	return err
}

func pauseCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "pause [ID...]",
		Short: "Keep jobs from firing",
		Example: `  natsched pause daily
  natsched pause --all --target 'reports.>' --until 'monday 06:00'`,
	}
	flags := bindSelection(cmd)
	bindState(cmd, &flags.state)
	untilText := cmd.Flags().String("until", "", "end the pause at this `time`, such as +2h; a job that is paused with no end stays so, unless you name it")
	return withSession(cmd, func(ctx context.Context, s *session, ids []string) error {
		until, err := readEnd(cmd, *untilText, flags.zone.location)
		if err != nil {
			return err
		}
		pause := change{(*client.Client).PauseDetailed, "Paused", "job", noSuchJob}
		if !until.IsZero() {
			pause.act = func(c *client.Client, ctx context.Context, selection payload.Selection) (payload.Changed, error) {
				return c.PauseUntil(ctx, selection, until)
			}
		}
		return s.change(ctx, flags, ids, pause)
	})
}

func resumeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "resume [ID...]",
		Short: "Let paused jobs fire again",
		Example: `  natsched resume daily
  natsched resume --all`,
	}
	return withChange(cmd, bindSelection(cmd), change{counting((*client.Client).Resume), "Resumed", "job", noSuchJob})
}

func shiftCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "shift [ID...] --by DURATION",
		Short: "Move the next firing of jobs",
		Long: `Move the next firing of each selected job, once. Later firings keep their schedule,
and those that it passes follow the job's misfire policy.`,
		Example: `  natsched shift --from 'today 22:00' --to 'tomorrow 2am' --by 4h --dry-run
  natsched shift --tag customer:42 --by -30m`,
	}
	flags := bindSelection(cmd)
	bindState(cmd, &flags.state)
	text := cmd.Flags().String("by", "", "`duration` to move them by, such as 2h, or -30m for earlier")
	must(cmd.MarkFlagRequired("by"))
	dryRun := cmd.Flags().Bool("dry-run", false, "only count what would be moved")
	return withSession(cmd, func(ctx context.Context, s *session, ids []string) error {
		by, err := payload.ParseOffset(*text)
		if err != nil {
			return fmt.Errorf("--by %s %w", payload.Quote(*text), err)
		}
		done, shift := "Shifted", (*client.Client).Shift
		if *dryRun {
			done, shift = "Would shift", (*client.Client).CheckShift
		}
		act := func(c *client.Client, ctx context.Context, selection payload.Selection) (payload.Changed, error) {
			return shift(c, ctx, selection, time.Duration(by))
		}
		return s.change(ctx, flags, ids, change{act, done, "job", noSuchJob})
	})
}

func retryCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "retry [ID...]",
		Short: "Try dead firings again",
		Long:  "Try dead firings again, each under its first message id. 'natsched ls --state dead' lists them.",
		Example: `  natsched retry order-7
  natsched retry --all --target 'mail.>'`,
	}
	flags := bindSelection(cmd)
	flags.bindFiring()
	flags.state = payload.StateDead
	noneDead := func(_ context.Context, _ *session, selection payload.Selection) error {
		return fmt.Errorf("no dead firing matches %s", payload.Quote(cmp.Or(selection.ID, selection.Firing)))
	}
	return withChange(cmd, flags, change{counting((*client.Client).Retry), "Retrying", "dead firing", noneDead})
}

func runCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "run ID",
		Short:             "Fire a job now",
		Long:              "Fire a job now, paused or not, and in time off too. A one-shot job is then done; a recurring job\nkeeps its schedule. A firing that waits for a retry or a snooze is tried now.",
		Example:           "  natsched run daily",
		Args:              takes(1, 1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	return withSession(cmd, func(ctx context.Context, s *session, args []string) error {
		job, err := s.client.Run(ctx, args[0])
		if err != nil {
			return err
		}
		return s.result(job, "Firing %s now.", job.ID)
	})
}
