package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/spf13/cobra"

	"github.com/natsched/natsched/broker/client"
	"github.com/natsched/natsched/cmd/internal/dial"
	"github.com/natsched/natsched/cmd/internal/show"
	"github.com/natsched/natsched/payload"
)

// bindConnection declares the flags and variables of the nats command.
func bindConnection(cmd *cobra.Command, s *dial.Settings) {
	for _, flag := range []struct {
		value                        *string
		name, short, variable, usage string
	}{
		{&s.Server, "server", "s", "NATS_URL", "NATS server `URLs`, separated by commas"},
		{&s.Context, "context", "", "NATS_CONTEXT", "`name` of a context of the nats command"},
		{&s.User, "user", "", "NATS_USER", "NATS user `name`"},
		{&s.Password, "password", "", "NATS_PASSWORD", "NATS `password`"},
		{&s.Token, "token", "", "NATS_TOKEN", "NATS `token`"},
		{&s.Creds, "creds", "", "NATS_CREDS", "NATS credentials `file`"},
		{&s.NKey, "nkey", "", "NATS_NKEY", "NKey seed `file`"},
		{&s.TLSCert, "tlscert", "", "NATS_CERT", "TLS client certificate `file`"},
		{&s.TLSKey, "tlskey", "", "NATS_KEY", "TLS private key `file`"},
		{&s.TLSCA, "tlsca", "", "NATS_CA", "TLS certificate authority `file`"},
		{&s.InboxPrefix, "inbox-prefix", "", "", "`prefix` of reply subjects, in place of _INBOX"},
		{&s.JSDomain, "js-domain", "", "", "`name` of the JetStream domain that keeps jobs and locks (default: the server's own)"},
	} {
		cmd.Flags().StringVarP(flag.value, flag.name, flag.short, "", flag.usage)
		must(cmd.Flags().SetAnnotation(flag.name, noteConnection, []string{}))
		if flag.variable != "" {
			fromVariable(cmd, flag.name, flag.variable)
		}
	}
	cmd.Flags().BoolVar(&s.TLSFirst, "tlsfirst", false, "make the TLS handshake first, for a server with handshake_first")
	must(cmd.Flags().SetAnnotation("tlsfirst", noteConnection, []string{}))
}

// connect opens the connection of any verb but serve.
func connect(cmd *cobra.Command, s *dial.Settings) (*nats.Conn, error) {
	nc, err := s.Connect(nats.Name("natsched "+cmd.Name()), nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
		cmd.PrintErrln("natsched:", show.Text(err.Error()))
	}))
	if errors.Is(err, dial.ErrUnreachable) {
		err = fmt.Errorf("%w: start one with 'natsched serve', or name yours with --server", err)
	}
	return nc, err
}

// session is what a verb has to work with once it is connected.
type session struct {
	printer
	nc     *nats.Conn
	client *client.Client
	tenant string
	log    *slog.Logger
	dial   dial.Settings
}

func (s *session) newClient(timeout time.Duration) (err error) {
	s.client, err = client.New(s.nc, s.tenant, client.WithLogger(s.log), client.WithJSDomain(s.dial.JSDomain), client.WithTimeout(timeout))
	return err
}

// allowForBacklog comes before a request that may go through all of the tenant's jobs.
func (s *session) allowForBacklog(ctx context.Context) error {
	const perJob = 20 * time.Microsecond
	stats, err := s.client.Stats(ctx)
	if errors.Is(err, client.ErrForbidden) {
		return nil // The request itself may be allowed.
	} else if err != nil {
		return err
	}
	return s.newClient(client.DefaultTimeout + time.Duration(stats.Jobs+stats.Dead)*perJob)
}

// connectionClosed reports that NATS has ended the connection for good.
func (s *session) connectionClosed() error {
	return fmt.Errorf("the connection to NATS has ended: %w", cmp.Or(s.nc.LastError(), nats.ErrConnectionClosed))
}

// withSession makes cmd a verb that talks to a tenant's scheduler. Its context
// ends at the first signal.
func withSession(cmd *cobra.Command, verb func(ctx context.Context, s *session, args []string) error) *cobra.Command {
	var s session
	bindConnection(cmd, &s.dial)
	bindTenant(cmd, &s.tenant)
	s.bind(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		s.tenant = strings.TrimSpace(s.tenant)
		if s.nc, err = connect(cmd, &s.dial); err != nil {
			return err
		}
		defer s.nc.Close()
		s.log = newLogger(cmd.ErrOrStderr(), s.json, slog.LevelInfo)
		if err = s.newClient(client.DefaultTimeout); err != nil {
			return err
		}
		ctx, stop := untilSignal(cmd.Context())
		defer stop()
		if err = verb(ctx, &s, args); err != nil && ctx.Err() != nil {
			return &exitError{exitInterrupted, fmt.Errorf("interrupted: %w", err)}
		}
		return err
	}
	return cmd
}

func bindTenant(cmd *cobra.Command, tenant *string) {
	cmd.Flags().StringVar(tenant, "tenant", payload.DefaultTenant, "`name` of the tenant")
	fromVariable(cmd, "tenant", "NATSCHED_TENANT")
}
