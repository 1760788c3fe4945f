package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/natsched/natsched/cmd/internal/show"
	"github.com/natsched/natsched/journal"
	"github.com/natsched/natsched/payload"
)

func journalCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "journal",
		Short: "Inspect a tenant's journal, and recover from damage",
		Long: `Read a tenant's journal with no scheduler running on it.

Name a NATS server with --server, --context or NATS_URL. Otherwise, and always
with --store, the journal is read from the store of a serve that has stopped.

To recover from a damaged commit: salvage, delete, start serve, and import.
If only its end is lost, accept lets it start as it stands.`,
		Example: `  natsched journal inspect
  natsched journal salvage jobs.jsonl
  natsched journal delete`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(inspectCommand(), salvageCommand(), acceptCommand(), deleteJournalCommand())
	return cmd
}

// findings is what inspect and salvage print for scripts.
type findings struct {
	Bucket  string           `json:"bucket"`
	First   uint64           `json:"first"`
	Floor   uint64           `json:"floor"`
	Last    uint64           `json:"last"`
	Jobs    int              `json:"jobs"`
	Dead    int              `json:"dead"`
	Standby bool             `json:"standby"`
	Runners []payload.Runner `json:"runners"`
	Damage  []damage         `json:"damage"`
}

type damage struct {
	From    uint64 `json:"from"`
	Through uint64 `json:"through"`
	Fault   string `json:"fault"`
}

func (d damage) commits() string {
	if d.From == d.Through {
		return fmt.Sprint("commit ", d.From)
	}
	return fmt.Sprintf("commits %d to %d", d.From, d.Through)
}

func (j *journalSession) findings() findings {
	sv := j.survey
	found := findings{
		Bucket: journal.Bucket(j.tenant), First: sv.First, Floor: sv.Floor, Last: sv.Last, Jobs: sv.Jobs, Dead: sv.Dead,
		Standby: sv.Standby, Runners: append([]payload.Runner{}, sv.Runners...), Damage: []damage{},
	}
	for _, fault := range sv.Faults {
		text := fault.Err.Error()
		if damaged, ok := errors.AsType[*journal.DamageError](fault.Err); ok {
			text = damaged.Fault // without the advice to run this command
		} else if errors.As(fault.Err, new(*journal.LostError)) {
			text = "lost from the journal's end, perhaps with later ones"
		}
		found.Damage = append(found.Damage, damage{fault.From, fault.Through, text})
	}
	return found
}

func inspectCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "inspect",
		Short: "Check every commit that a start would replay",
		Long: `Replay the journal as a start would, going on past damage, and list each commit
that cannot be read. The exit code is 1 if there is any. Nothing is changed.

Commits before the floor serve only history and replay, and are not checked.`,
		Example: "  natsched journal inspect --server nats://nats1:4222 --tenant shop",
		Args:    takes(0, 0),
	}
	return withJournal(cmd, func(_ context.Context, j *journalSession, _ []string) error {
		found := j.findings()
		if err := j.printFindings(found); err != nil || len(found.Damage) == 0 {
			return err
		}
		return errors.New("the journal is damaged: restore a backup, or keep what can be read with 'natsched journal salvage FILE'")
	})
}

func (j *journalSession) printFindings(found findings) error {
	if j.json {
		return show.JSON(j.cmd.OutOrStdout(), found)
	}
	table := j.table()
	table.Field("bucket", found.Bucket)
	if found.Last < found.First {
		table.Field("commits", "none")
	} else {
		table.Field("commits", fmt.Sprintf("%d to %d", found.First, found.Last))
	}
	table.Field("floor", strconv.FormatUint(found.Floor, 10))
	table.Field("jobs", strconv.Itoa(found.Jobs))
	table.Field("dead", strconv.Itoa(found.Dead))
	table.Field("runners", strconv.Itoa(len(found.Runners)))
	table.Field("standby", strconv.FormatBool(found.Standby))
	if len(found.Damage) == 0 {
		table.Field("damage", "none")
	}
	for _, d := range found.Damage {
		table.Field("damage", d.commits()+": "+d.Fault)
	}
	return table.Flush()
}
