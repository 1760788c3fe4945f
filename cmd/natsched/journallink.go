package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/spf13/cobra"

	"github.com/natsched/natsched/broker/embedded"
	"github.com/natsched/natsched/broker/service"
	"github.com/natsched/natsched/cmd/internal/dial"
	"github.com/natsched/natsched/internal/backup"
	"github.com/natsched/natsched/journal"
	"github.com/natsched/natsched/journal/jsapi"
	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler"
)

// journalSession is a session with a journal in place of a client.
type journalSession struct {
	session
	connection        dial.Settings
	store, natsConfig string
	createsStore      bool

	disk    func() (free, size int64, err error) // This is nil unless the server is embedded.
	leases  string
	js      jetstream.JetStream
	witness journal.Witness
	journal *journal.Journal // This is nil if it is gone.
	survey  *scheduler.Survey
}

// withJournal makes cmd a verb that works on a journal which has just been surveyed.
func withJournal(cmd *cobra.Command, verb func(ctx context.Context, j *journalSession, args []string) error) *cobra.Command {
	var j journalSession
	return j.command(cmd, func(ctx context.Context, args []string) error {
		return j.connected(ctx, func() error {
			// A journal that is gone can only be accepted as such.
			err := j.read(ctx)
			if err == nil || cmd.Name() == "accept" && errors.As(err, new(*journal.GoneError)) {
				return verb(ctx, &j, args)
			}
			return err
		})
	})
}

// command gives cmd the flags that say where a journal is. The verb's context ends at the first signal.
func (j *journalSession) command(cmd *cobra.Command, verb func(ctx context.Context, args []string) error) *cobra.Command {
	bindConnection(cmd, &j.connection)
	bindTenant(cmd, &j.tenant)
	j.bind(cmd)
	cmd.Flags().StringVar(&j.store, "store", "", "data `directory` of a serve that has stopped (default: that of serve)")
	cmd.Flags().StringVar(&j.natsConfig, "nats-config", "", "the nats-server configuration `file` that serve was given")
	must(cmd.MarkFlagDirname("store"))
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		j.tenant, j.log = strings.TrimSpace(j.tenant), newLogger(cmd.ErrOrStderr(), j.json, slog.LevelWarn)
		if err := payload.CheckTenant(j.tenant); err != nil {
			return fmt.Errorf("--%w", err)
		}
		ctx, stop := untilSignal(cmd.Context())
		defer stop()
		err := verb(ctx, args)
		if err != nil && ctx.Err() != nil {
			return &exitError{exitInterrupted, fmt.Errorf("interrupted: %w", err)}
		}
		return err
	}
	return cmd
}

// connected calls use with JetStream and the witness at hand.
func (j *journalSession) connected(ctx context.Context, use func() error) error {
	disconnect, err := j.connect()
	if err != nil {
		return err
	}
	defer disconnect()
	if err = j.findWitness(ctx); err != nil {
		return err
	}
	defer j.witness.Close()
	return use()
}

func (j *journalSession) connect() (disconnect func(), err error) {
	own := j.store != "" || j.natsConfig != ""
	named := j.cmd.Flags().Changed("server") || j.cmd.Flags().Changed("context")
	switch {
	case own && named:
		return nil, errors.New("--store and --nats-config name an embedded server's journal, while --server and --context name another: keep one kind")
	case own || !named && j.connection.Server == "":
		return j.openStore()
	}
	if j.nc, err = connect(j.cmd, &j.connection); err != nil {
		return nil, err
	}
	return j.nc.Close, nil
}

func (j *journalSession) openStore() (disconnect func(), err error) {
	if j.store == "" {
		if j.store, err = embedded.DefaultStore(); err != nil {
			return nil, err
		}
	}
	// Starting a server would make a store out of a mistyped name.
	if _, err := os.Stat(filepath.Join(j.store, "jetstream")); err != nil && !j.createsStore {
		return nil, fmt.Errorf("%s is not a store that keeps jobs (%w): name one with --store, or a NATS server with --server", j.store, errors.Unwrap(err))
	}
	if account := j.otherAccount(); account != "" && j.natsConfig == "" {
		return nil, fmt.Errorf("%s keeps this journal in the NATS account %s, which only its server's configuration opens: "+
			"give the --nats-config that serve was given, and its credentials if it had any", j.store, account)
	}
	var login []nats.Option
	if j.natsConfig != "" && hasLoginFlag(j.cmd) {
		if login, err = j.connection.Options(); err != nil {
			return nil, err
		}
	}
	server, err := embedded.Start(embedded.Config{NoListen: true, Store: j.store, ConfigFile: j.natsConfig, Logger: j.log})
	if errors.Is(err, embedded.ErrStoreLocked) {
		return nil, fmt.Errorf("a natsched is running on %s: stop it, or name its NATS server with --server", j.store)
	} else if err != nil {
		return nil, err
	}
	if j.nc, err = server.Connect(login...); err != nil {
		server.Shutdown()
		return nil, err
	}
	j.disk = server.Disk
	return server.Shutdown, nil
}

// otherAccount names an account that has the journal, if the one of a server with no configuration has not.
func (j *journalSession) otherAccount() (found string) {
	root := filepath.Join(j.store, "jetstream")
	accounts, _ := os.ReadDir(root) // The server reports a store that cannot be read.
	for _, account := range accounts {
		if _, err := os.Stat(filepath.Join(root, account.Name(), "streams", "KV_"+journal.Bucket(j.tenant))); err != nil {
			continue
		}
		if found = account.Name(); found == "$G" {
			return ""
		}
	}
	return found
}

func hasLoginFlag(cmd *cobra.Command) bool {
	flags := cmd.Flags()
	return flags.Changed("user") || flags.Changed("token") || flags.Changed("creds") || flags.Changed("nkey")
}

// findWitness looks where serve would have kept the number of the last commit.
func (j *journalSession) findWitness(ctx context.Context) (err error) {
	if j.js, err = j.connection.JetStream(j.nc); err != nil {
		return err
	}
	err = jsapi.PatientlyOnCluster(ctx, j.nc, j.log, func(ctx context.Context) (err error) {
		j.leases, err = journal.LeaseBucket(ctx, j.js, []string{j.tenant}, 0)
		return err
	})
	if err != nil {
		return jsapi.NameDomain(j.js, err)
	}
	j.witness = journal.NewWitness(j.js, journal.WitnessConfig{Name: j.tenant, Bucket: j.leases, Dir: j.store, Logger: j.log})
	return nil
}

func (j *journalSession) open(ctx context.Context) error {
	if err := backup.Resume(ctx, j.js, j.journalConfig(0)); err != nil {
		return err
	}
	// The server's report ends with it, so with --store nobody else would see it.
	reporting, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	service.ReportIntakeLoss(reporting, j.js, j.tenant, j.log)
	cfg := journal.Config{Name: j.tenant, Logger: j.log, Witness: j.witness}
	return jsapi.PatientlyOnCluster(ctx, j.nc, j.log, func(ctx context.Context) (err error) {
		if j.journal, err = journal.OpenExisting(ctx, j.js, cfg); errors.Is(err, jetstream.ErrStreamNotFound) {
			return cmp.Or(journal.CheckNeverWritten(ctx, j.js, cfg), fmt.Errorf("tenant %s has no journal there: check --tenant, and --store or --server", j.tenant))
		}
		return err
	})
}

func (j *journalSession) read(ctx context.Context) (err error) {
	if err := j.open(ctx); err != nil {
		return err
	}
	if j.survey, err = scheduler.Inspect(ctx, j.journal); err != nil {
		return err
	}
	err = j.journal.Verify(ctx)
	if lost, ok := errors.AsType[*journal.LostError](err); ok {
		j.survey.Faults, err = append(j.survey.Faults, scheduler.Fault{From: lost.From, Through: lost.Through, Err: lost}), nil
	}
	return err
}
