package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/natsched/natsched/cmd/internal/show"
	"github.com/natsched/natsched/payload"
)

// change is an operation on a selection.
type change struct {
	op         payload.Op
	done, noun string
	// missing says why an id changed nothing, or nil if that is as it should be.
	missing func(context.Context, *session, payload.Selection) error
}

func withChange(cmd *cobra.Command, flags *selectionFlags, c change) *cobra.Command {
	return withSession(cmd, func(ctx context.Context, s *session, ids []string) error {
		selections, err := flags.read(ids)
		if err != nil {
			return err
		}
		var total payload.Changed
		var failures []error
		for _, selection := range selections {
			changed, err := s.change(ctx, c.op, selection)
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
	})
}

// change returns the whole reply, of which the client's own methods give only the count.
func (s *session) change(ctx context.Context, op payload.Op, selection payload.Selection) (changed payload.Changed, err error) {
	body, err := json.Marshal(selection)
	if err == nil {
		body, err = s.client.Request(ctx, op, nil, body)
	}
	if err == nil {
		err = json.Unmarshal(body, &changed)
	}
	return changed, err
}

// alreadySent is a clause on the firings that a pause or a removal came too late for, if there are any.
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
  natsched pause --all --target 'reports.>'`,
	}
	flags := bindSelection(cmd)
	bindState(cmd, &flags.state)
	return withChange(cmd, flags, change{payload.OpPause, "Paused", "job", noSuchJob})
}

func resumeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "resume [ID...]",
		Short: "Let paused jobs fire again",
		Example: `  natsched resume daily
  natsched resume --all`,
	}
	return withChange(cmd, bindSelection(cmd), change{payload.OpResume, "Resumed", "job", noSuchJob})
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
	return withChange(cmd, flags, change{payload.OpRetry, "Retrying", "dead firing", noneDead})
}

func runCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "run ID",
		Short:             "Fire a job now",
		Long:              "Fire a job now, paused or not. A one-shot job is then done; a recurring job keeps its schedule.",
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
