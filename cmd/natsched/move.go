package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/natsched/natsched/cmd/internal/config"
	"github.com/natsched/natsched/cmd/internal/dial"
	"github.com/natsched/natsched/cmd/internal/show"
	"github.com/natsched/natsched/internal/move"
	"github.com/natsched/natsched/journal"
)

func moveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "move --to URL",
		Short: "Take a tenant to another NATS",
		Long: `Take a tenant to another NATS with all that it has: jobs, firing ids, history,
runners and waiting submissions. It is served while most of that is copied. Then
the firings under way end, and the old side refuses requests and fires no more.
Start serve on the new side as soon as the move has ended.

Name the old NATS server with --server, --context or NATS_URL. Otherwise, and always
with --store, the tenant is taken from the store of a serve that has stopped.
The usual credentials are for the old side, and the new side never gets them.

If a move is cut short, run it again.`,
		Example: `  natsched move --server nats://127.0.0.1:4222 --to nats://nats1:4222
  natsched move --tenant shop --context old --to-context new`,
		Args: takes(0, 0),
	}
	m := mover{wait: duration(30 * time.Second)}
	flags := cmd.Flags()
	flags.StringVar(&m.to.connection.Server, "to", "", "`URLs` of the new NATS servers, separated by commas")
	flags.StringVar(&m.to.connection.Context, "to-context", "", "`name` of a context of the nats command, for the new side")
	flags.StringVar(&m.to.connection.Creds, "to-creds", "", "NATS credentials `file` for the new side")
	flags.StringVar(&m.to.connection.JSDomain, "to-js-domain", "", "`name` of the new side's JetStream domain")
	flags.Var(&m.replicas, "replicas", "replicas of the new streams (default 3 on a cluster, else 1)")
	flags.Var(&m.wait, "wait", "how long the firings under way may take to end")
	flags.BoolVar(&m.force, "force", false, "move even if some have not ended by then; they are sent again")
	return m.command(cmd, func(ctx context.Context, _ []string) error {
		if m.to.connection.Server == "" && m.to.connection.Context == "" {
			return usageError(cmd, errors.New("say where the tenant goes, with --to or --to-context"))
		}
		return m.connected(ctx, func() error { return m.run(ctx) })
	})
}

type mover struct {
	journalSession
	to       journalSession
	replicas config.Count
	wait     duration
	force    bool
}

func (m *mover) run(ctx context.Context) (err error) {
	if err := m.open(ctx); err != nil {
		return err
	}
	to := &m.to
	to.tenant, to.log = m.tenant, m.log
	if to.nc, err = connect(m.cmd, &to.connection); err != nil {
		return fmt.Errorf("reach the new side: %w", err)
	}
	defer to.nc.Close()
	if err := to.findWitness(ctx); err != nil {
		return fmt.Errorf("reach the new side: %w", err)
	}
	defer to.witness.Close()
	if err := to.checkServer(ctx); err != nil {
		return fmt.Errorf("the new side could not serve the tenant: %w", err)
	}
	server := dial.Redact(to.nc.ConnectedUrl())
	progress := show.NewProgress(m.cmd.ErrOrStderr())
	err = move.Run(ctx,
		move.Source{JetStream: m.js, Journal: m.journal, Leases: m.leases},
		move.Destination{JetStream: to.js, Journal: to.journalConfig(int(m.replicas)), Server: server, CheckVacant: to.checkVacant},
		move.Options{Wait: time.Duration(m.wait), Force: m.force, Progress: progress.ReportOf})
	progress.Done()
	if errors.Is(err, move.ErrBusy) && !m.force {
		return fmt.Errorf("%w\nGive a longer --wait, or add --force to have the new side send those firings again", err)
	} else if err != nil {
		return err
	}
	return m.result(struct {
		Moved string `json:"moved"`
		To    string `json:"to"`
	}{m.tenant, server}, "Moved tenant %s to %s. Start serve there, and point clients and workers at it.", m.tenant, server)
}

// checkVacant lets a tenant take the place of nothing, of mere history, or of what it left when it moved away.
func (j *journalSession) checkVacant(ctx context.Context) error {
	switch holds, err := j.holdings(ctx); {
	case errors.As(err, new(*journal.MovedError)):
		return nil
	case err != nil:
		return fmt.Errorf("cannot tell what the new side has of tenant %s: %w", j.tenant, err)
	case holds != "":
		return fmt.Errorf("the new side has a tenant %s with %s: to join two tenants, use export and import", j.tenant, holds)
	}
	// With no journal there, a ping could only reach the old side's instances, across a link.
	if stands, err := journal.Stands(ctx, j.js, j.tenant); err != nil || !stands {
		return err
	}
	if err := j.checkUnserved(); err != nil {
		return fmt.Errorf("on the new side, %w", err)
	}
	return nil
}
