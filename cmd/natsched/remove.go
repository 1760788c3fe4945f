package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/natsched/natsched/cmd/internal/show"
	"github.com/natsched/natsched/payload"
)

func removeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "rm [ID...]",
		Aliases: []string{"remove"},
		Short:   "Remove jobs",
		Long: `Remove jobs by id, by time, by tag, or all of them. Afterwards only the firings that had
already been sent may start, and --interrupt cancels those that a worker or a callback has.
Unless the jobs are named by id or --at-most is given, rm shows how many there are and
asks first.`,
		Example: `  natsched rm order-7
  natsched rm order-7 --interrupt
  natsched rm --from now --to +1h --target 'orders.>'
  natsched rm --tag customer:42 --at-most 100
  natsched rm --all --state dead --yes`,
	}
	flags := bindSelection(cmd)
	flags.bindFiring()
	bindState(cmd, &flags.state)
	yes := cmd.Flags().BoolP("yes", "y", false, "do not ask first")
	dryRun := cmd.Flags().Bool("dry-run", false, "only count what would be removed")
	interrupt := cmd.Flags().Bool("interrupt", false, "also cancel the handlers and callbacks that are running for these jobs")

	return withSession(cmd, func(ctx context.Context, s *session, ids []string) error {
		selections, err := s.selections(ctx, flags, ids)
		if err != nil {
			return err
		}
		noun, verb, remove := "job", "Removed", s.client.Remove
		if selections[0].State == payload.StateDead {
			noun = "dead firing"
		}
		if *interrupt {
			remove = s.client.Interrupt
		}
		switch {
		case *dryRun:
			verb, remove = "Would remove", s.client.CheckRemove
		case !*yes && len(ids) == 0 && flags.firing == "" && selections[0].AtMost == nil:
			found, err := s.client.CheckRemove(ctx, selections[0])
			if err != nil {
				return err
			}
			if found.Removed+found.Waiting == 0 {
				return s.result(payload.Removed{}, "Removed %s.", show.Count(0, noun))
			}
			if err := s.confirmRemoval(ctx, show.Count(found.Removed, noun)+andWaiting(found.Waiting)); err != nil {
				return err
			}
			selections[0].AtMost = new(found.Removed + found.Waiting) // The answer was for no more than these.
		}

		var total payload.Removed
		var failures []error
		for _, selection := range selections {
			removed, err := remove(ctx, selection)
			if err != nil {
				failures = append(failures, err)
				break
			}
			if name := cmp.Or(selection.ID, selection.Firing); name != "" && removed.Removed+removed.Waiting == 0 {
				failures = append(failures, s.explainNoMatch(ctx, selection, fmt.Errorf("no %s matches %s", noun, payload.Quote(name))))
			}
			total.Waiting = max(total.Waiting, removed.Waiting)
			total.Removed += removed.Removed
			total.InFlight += removed.InFlight
			total.Unstoppable += removed.Unstoppable
		}
		if total.Removed > 0 || failures == nil {
			text := verb + " " + show.Count(total.Removed, noun) + andWaiting(total.Waiting) + alreadySent(total.InFlight)
			if *interrupt && !*dryRun && total.InFlight > 0 {
				text += describeInterrupts(total)
			}
			failures = append(failures, s.result(total, "%s.", text))
		}
		return errors.Join(failures...)
	})
}

// describeInterrupts goes on from the count of the firings that had been sent.
func describeInterrupts(removed payload.Removed) string {
	const unstoppable = " cannot be stopped: only workers that pull and callbacks can be"
	switch removed.Unstoppable {
	case 0:
		return " and will be interrupted"
	case removed.InFlight:
		return " and" + unstoppable
	}
	return fmt.Sprintf(", of which %d will be interrupted and %d", removed.InFlight-removed.Unstoppable, removed.Unstoppable) + unstoppable
}

func andWaiting(submissions int) string {
	if submissions == 0 {
		return ""
	}
	return " and any that match of " + show.Count(submissions, "waiting submission")
}

// explainNoMatch points to the dead firings of a job, which a removal leaves unless it names them.
func (s *session) explainNoMatch(ctx context.Context, selection payload.Selection, noMatch error) error {
	if selection.ID == "" || selection.State != "" {
		return noMatch
	}
	selection.State = payload.StateDead
	if dead, err := s.client.Count(ctx, selection); err == nil && dead > 0 {
		return fmt.Errorf("job %s has ended, and left %s: add --state dead to remove that", payload.Quote(selection.ID), show.Count(dead, "dead firing"))
	}
	return noMatch
}

func (s *session) confirmRemoval(ctx context.Context, count string) error {
	if !show.IsTerminal(s.cmd.InOrStdin()) {
		return fmt.Errorf("this would remove %s, and there is no terminal to ask on: add --yes to go ahead", count)
	}
	if !s.confirm(ctx, fmt.Sprintf("Remove %s from tenant %s?", count, s.tenant)) {
		return errors.New("nothing was removed")
	}
	return nil
}
