package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/spf13/cobra"

	"github.com/natsched/natsched/broker/service"
	"github.com/natsched/natsched/cmd/internal/jobfile"
	"github.com/natsched/natsched/cmd/internal/show"
	"github.com/natsched/natsched/journal"
	"github.com/natsched/natsched/payload"
)

func salvageCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "salvage FILE",
		Short: "Write every job that can be read to a file for import",
		Long: `Write every job and dead firing that can be read to a file that import takes.
The journal is not changed. The file holds payloads and callbacks' credentials,
so it is readable only by its owner.

What a damaged commit did is undone: jobs that it added are missing, and jobs
that it removed, replaced or recorded as fired are back as they were before.`,
		Example: "  natsched journal salvage jobs.jsonl --store /var/lib/natsched",
		Args:    takes(1, 1),
	}
	return withJournal(cmd, func(ctx context.Context, j *journalSession, args []string) error {
		if args[0] == standardStream {
			return errors.New("standard output is for the report: name a file")
		}
		reply := struct {
			Salvaged int `json:"salvaged"`
			findings
		}{findings: j.findings()}
		err := jobfile.Replace(args[0], func(w io.Writer) error {
			out := bufio.NewWriter(w)
			err := j.survey.Export(ctx, func(job payload.Exported) error {
				reply.Salvaged++
				return show.JSON(out, job)
			})
			return errors.Join(err, out.Flush())
		})
		if err != nil {
			return err
		}
		if err := j.result(reply, "Salvaged %s to %s.", show.Count(reply.Salvaged, "job"), args[0]); err != nil || j.json {
			return err
		}
		return j.explainSalvage(reply.findings)
	})
}

func (j *journalSession) explainSalvage(found findings) error {
	out := j.cmd.OutOrStdout()
	for _, d := range found.Damage {
		fmt.Fprintf(out, "Passed over %s: %s\n", d.commits(), show.Text(d.Fault))
	}
	if len(found.Damage) == 0 {
		fmt.Fprintln(out, "No commit is damaged, so no job is missing.")
	} else {
		fmt.Fprintln(out, "Jobs added there are MISSING. Jobs removed, replaced or fired there are BACK, and will fire")
		fmt.Fprintln(out, "under new ids once imported. A change of runners or standby made there is lost too.")
	}
	if found.Standby {
		fmt.Fprintln(out, "The tenant was in standby, which the file does not hold: run 'natsched standby' before you import.")
	}
	if len(found.Runners) == 0 {
		return nil
	}
	fmt.Fprintln(out, "The file does not hold these runners: repeat 'natsched register' for each before you import.")
	return j.runners(found.Runners...)
}

func deleteJournalCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "delete",
		Short: "Delete a damaged journal, so that serve starts afresh",
		Long: `Delete a damaged journal with every job in it. Salvage it first, and stop every
instance that serves the tenant. A journal with no damage is not deleted.

Submissions that the journal had taken are dropped from the intake, so that they
do not become jobs twice. Those still waiting are kept.`,
		Example: "  natsched journal delete --tenant shop --yes",
		Args:    takes(0, 0),
	}
	yes := cmd.Flags().BoolP("yes", "y", false, "do not ask first")
	return withJournal(cmd, func(ctx context.Context, j *journalSession, _ []string) error {
		bucket, jobs := journal.Bucket(j.tenant), show.Count(j.survey.Jobs+j.survey.Dead, "readable job")
		switch {
		case len(j.survey.Faults) == 0:
			return fmt.Errorf("%s is not damaged, so it is kept: to remove its jobs, use 'natsched rm --all'", bucket)
		case *yes:
		case !show.IsTerminal(cmd.InOrStdin()):
			return fmt.Errorf("this would delete %s with %s, and there is no terminal to ask on: salvage it, then add --yes", bucket, jobs)
		case !j.confirm(ctx, fmt.Sprintf("Delete %s with %s? Have you salvaged them?", bucket, jobs)):
			return errors.New("nothing was deleted")
		}
		if err := j.destroy(ctx); err != nil {
			return err
		}
		return j.result(struct {
			Deleted string `json:"deleted"`
		}{bucket}, "Deleted %s. Start serve, then import what was salvaged.", bucket)
	})
}

func acceptCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "accept",
		Short: "Let a journal that has lost its end start as it stands",
		Long: `Let a journal start although commits are missing from its end, or all of it is gone.
It is then as after a restore: jobs that those commits added are missing, and jobs
that they removed or recorded as fired are back. Stop every instance first.

It refuses while the journal's replicas disagree, or are not all current.`,
		Example: "  natsched journal accept --tenant shop --yes",
		Args:    takes(0, 0),
	}
	yes := cmd.Flags().BoolP("yes", "y", false, "do not ask first")
	return withJournal(cmd, func(ctx context.Context, j *journalSession, _ []string) error {
		bucket := journal.Bucket(j.tenant)
		switch {
		case j.journal != nil && len(j.survey.Faults) == 0:
			return fmt.Errorf("%s has lost nothing, so there is nothing to accept", bucket)
		case j.journal != nil && !errors.As(j.survey.Faults[0].Err, new(*journal.LostError)):
			return fmt.Errorf("%s is damaged before its end, so it cannot start: restore a backup, or salvage it", bucket)
		case *yes:
		case !show.IsTerminal(cmd.InOrStdin()):
			return errors.New("this would give up the lost commits, and there is no terminal to ask on: add --yes to go ahead")
		case !j.confirm(ctx, fmt.Sprintf("Give up what %s has lost?", bucket)):
			return errors.New("nothing was changed")
		}
		if err := cmp.Or(j.checkUnserved(), ctx.Err()); err != nil {
			return err
		}
		if j.journal != nil {
			if err := j.journal.CheckReplicas(ctx); err != nil {
				return fmt.Errorf("nothing was changed: %w", err)
			}
		}
		if err := journal.Accept(ctx, j.witness); err != nil {
			return err
		}
		return j.result(struct {
			Accepted string `json:"accepted"`
		}{bucket}, "Accepted %s as it stands. To look before anything fires, start serve with --standby.", bucket)
	})
}

// checkUnserved is needed because a leader goes on from memory, unaware of damage behind it.
func (j *journalSession) checkUnserved() error {
	switch _, err := j.nc.Request(payload.PingSubject(j.tenant), nil, 2*time.Second); {
	case err == nil:
		return fmt.Errorf("an instance still serves tenant %s: stop it, after 'natsched export' if you want the jobs that it has", j.tenant)
	case !errors.Is(err, nats.ErrNoResponders):
		return fmt.Errorf("cannot tell whether an instance still serves tenant %s (%w): stop them all, and try again", j.tenant, err)
	}
	return nil
}

func (j *journalSession) destroy(ctx context.Context) error {
	if err := j.checkUnserved(); err != nil {
		return err
	}
	// The intake goes first, since only the journal knows how far it was read.
	if err := service.ForgetSubmissions(ctx, j.js, j.tenant, j.survey.Intake); err != nil {
		return fmt.Errorf("nothing was deleted: drop the submissions that were taken: %w", err)
	}
	return j.journal.Destroy(ctx)
}
