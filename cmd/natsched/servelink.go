package main

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/nats-io/nats.go"
	"github.com/spf13/cobra"

	"github.com/natsched/natsched/broker/embedded"
	"github.com/natsched/natsched/cmd/internal/dial"
	"github.com/natsched/natsched/journal/jsapi"
)

const connectionName = "natsched"

// link is the scheduler's connection to NATS, with what is known of the server.
type link struct {
	nc         *nats.Conn
	url        string           // without credentials
	identity   string           // of the locked store, if there is one
	store      string           // This is its directory.
	server     *embedded.Server // nil if it is external
	needsLogin bool
	close      func()
}

func (f *serveFlags) openLink(cmd *cobra.Command, log *slog.Logger) (link, error) {
	embeds, err := f.embeds(cmd)
	switch {
	case err != nil:
		return link{}, err
	case embeds:
		return f.embed(cmd, log)
	case cmd.Flags().Changed("server") || cmd.Flags().Changed("context"):
		return f.join(log)
	}
	log.Info("NATS_URL is set, so that server keeps the jobs and none is embedded; unset it or give --listen for an embedded one")
	l, err := f.join(log)
	if errors.Is(err, dial.ErrUnreachable) {
		err = fmt.Errorf("%w, which NATS_URL names: start it, or for an embedded server unset NATS_URL or give --listen", err)
	}
	return l, err
}

func (f *serveFlags) embed(cmd *cobra.Command, log *slog.Logger) (_ link, err error) {
	options := []nats.Option{nats.Name(connectionName)}
	// Variables alone are a client's login, which may lack the scheduler's rights.
	if slices.ContainsFunc([]string{"user", "token", "creds", "nkey", "tlscert"}, cmd.Flags().Changed) {
		if f.natsConfig == "" {
			return link{}, errors.New("credentials are for logging in, and do not make the embedded server ask for them: " +
				"set up users with --nats-config, or name a server with --server")
		}
		login, err := f.connection.Options()
		if err != nil {
			return link{}, err
		}
		options = append(options, login...)
	}
	store := f.store
	if store == "" {
		if store, err = embedded.DefaultStore(); err != nil {
			return link{}, err
		}
	}
	server, err := embedded.Start(embedded.Config{Listen: f.listen, Store: store, ConfigFile: f.natsConfig, Logger: log})
	if err != nil {
		return link{}, err
	}
	nc, err := server.Connect(append(options, logAsyncErrors(log))...)
	if err != nil {
		server.Shutdown()
		return link{}, err
	}
	log.Info("embedded NATS server is listening", "nats", server.URL(), "store", store)
	return link{
		nc: nc, url: server.URL(), identity: server.Identity(), store: server.Dir(), server: server, needsLogin: server.RequiresAuth(), close: server.Shutdown,
	}, nil
}

func (f *serveFlags) join(log *slog.Logger) (l link, err error) {
	unlock := func() {}
	if f.store != "" {
		store, err := embedded.LockStore(f.store)
		if err != nil {
			return l, err
		}
		l.identity, l.store = store.Identity(), f.store
		unlock = func() {
			if err := store.Unlock(); err != nil {
				log.Warn("the store stays locked until this process exits", "error", err)
			}
		}
	}
	// The service copies these options for connections of its own, whose comings
	// and goings would only repeat this one's.
	nc, err := f.connection.Connect(nats.Name(connectionName), logAsyncErrors(log))
	if err != nil {
		unlock()
		return l, err
	}
	nc.SetDisconnectErrHandler(func(lost *nats.Conn, err error) {
		if lost == nc && !lost.IsClosed() {
			log.Warn("lost the connection to NATS; reconnecting", "error", err)
		}
	})
	nc.SetReconnectHandler(func(back *nats.Conn) {
		if back == nc {
			log.Info("reconnected to NATS", "nats", dial.Redact(back.ConnectedUrl()))
		}
	})
	l.nc, l.url, l.needsLogin = nc, dial.Redact(nc.ConnectedUrl()), nc.AuthRequired() || presentsCertificate(nc.Opts)
	l.close = func() {
		nc.Close()
		unlock()
	}
	log.Info("connected to NATS", "nats", l.url)
	return l, nil
}

// presentsCertificate covers a server that admits clients by their certificates
// alone, and so does not announce that it wants a login.
func presentsCertificate(o nats.Options) bool {
	return o.TLSCertCB != nil || o.TLSConfig != nil && len(o.TLSConfig.Certificates) > 0
}

func logAsyncErrors(log *slog.Logger) nats.Option {
	return nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
		// The service reports a refused login, which its own connections meet too.
		if !jsapi.IsLoginRefused(err) {
			log.Warn("NATS reported an error", "error", err)
		}
	})
}
