package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/natsched/natsched/broker/service"
	"github.com/natsched/natsched/cmd/internal/console"
)

// How long each part may take to finish what is under way.
const (
	consoleGrace = 5 * time.Second
	serviceGrace = 45 * time.Second // longer than a firing's default time to confirm
)

func serveCommand() *cobra.Command {
	var f serveFlags
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the scheduler",
		Long: `Run the scheduler, with an embedded NATS server or on one that exists.

With --server, --context or NATS_URL it uses that server or cluster, and keeps
jobs there. Otherwise, and always with --listen or --nats-config, it starts its
own server and keeps jobs in --store.

SIGTERM or Ctrl-C finishes what is under way and exits. A second one exits at once.`,
		Example: `  natsched serve
  natsched serve --listen 127.0.0.1:4333 --store ./data --allow-callback hooks.example.com
  natsched serve --server nats://nats1:4222,nats://nats2:4222 --creds natsched.creds --config tenants.yaml`,
		Args:              takes(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			log, err := f.logger(cmd.ErrOrStderr())
			if err != nil {
				return err
			}
			if err := f.serve(cmd, log); err != nil {
				if _, forPeople := log.Handler().(*slog.TextHandler); forPeople {
					return err
				}
				log.Error("cannot serve", "error", err)
				return &exitError{code: exitFailure}
			}
			return nil
		},
	}
	f.bind(cmd)
	return cmd
}

// serve starts the NATS server, the service and the console, and stops them in reverse.
func (f *serveFlags) serve(cmd *cobra.Command, log *slog.Logger) (err error) {
	ctx, stop := untilSignal(cmd.Context())
	defer stop()
	ctx, giveUp := context.WithCancel(ctx)
	defer giveUp()
	paceCollector(ctx)
	cfg, webCfg, err := f.configs(log)
	if err != nil {
		return err
	}
	hasConsole := !strings.EqualFold(webCfg.Addr, "off")
	if hasConsole {
		if err := webCfg.Check(); err != nil {
			return err
		}
	}
	link, err := f.openLink(cmd, log)
	if err != nil {
		return err
	}
	defer link.close()
	cfg.Instance, cfg.Reclaim = link.identity, link.identity != ""
	if cfg.IndexDir = f.index; f.index == "" && link.store != "" {
		cfg.IndexDir = filepath.Join(link.store, "index")
	}
	if cfg.JSDomain = f.connection.JSDomain; cfg.JSDomain == "" && f.connection.JSAPIPrefix != "" {
		return errors.New("the context reaches JetStream through another account's API prefix, where streams cannot take this account's subjects: log in to that account")
	}
	if link.server != nil {
		if cfg.JSDomain == "" {
			cfg.Synced, cfg.Disk, cfg.WitnessDir = true, link.server.Disk, link.server.Dir()
		}
		// Only a new start mends a store that has failed, so exit for the supervisor to see.
		writable := link.server.Writable()
		defer context.AfterFunc(writable, giveUp)()
		defer func() { err = cmp.Or(context.Cause(writable), err) }()
	}
	webCfg.RequireToken = link.needsLogin

	var web *console.Server
	var metrics *console.Metrics
	if hasConsole {
		if web, err = console.Listen(webCfg); err != nil {
			return err
		}
		metrics = console.NewMetrics()
		cfg.Observer = metrics
	}
	closeConsole := func() {
		if web != nil {
			if err := within(consoleGrace, web.Shutdown); err != nil {
				log.Warn("HTTP requests were cut off", "error", err)
			}
		}
	}

	svc, err := service.Open(ctx, link.nc, cfg)
	if err != nil {
		closeConsole()
		if ctx.Err() != nil {
			return nil
		}
		return err
	}
	ready := []any{"nats", link.url}
	if web != nil {
		web.Serve(link.nc, svc, metrics)
		log.Info("console is listening", "http", web.URL())
		ready = append(ready, "http", web.URL())
	}
	if err = svc.WaitReady(ctx); err == nil {
		log.Info("ready", append(ready, "tenants", strings.Join(svc.Tenants(), ","), "instance", svc.Instance(), "version", cfg.Version)...)
		select {
		case <-ctx.Done():
		case <-svc.Done():
		}
	}
	if ctx.Err() != nil {
		err = nil
		log.Info("shutting down; a second signal exits at once")
	}

	closeConsole()
	switch late := within(serviceGrace, svc.Shutdown); {
	case svc.Err() != nil || err != nil:
		return cmp.Or(svc.Err(), err)
	case errors.Is(late, context.DeadlineExceeded):
		log.Warn("firings were still under way; they will be sent again under the same ids")
	case late != nil:
		return fmt.Errorf("shut down: %w", late)
	}
	log.Info("stopped")
	return nil
}

func within(limit time.Duration, step func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	return step(ctx)
}
