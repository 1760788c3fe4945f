package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/natsched/natsched/journal/jsapi"
	"github.com/natsched/natsched/scheduler/sleep"
)

// connections opens connections like the program's own, and closes them.
type connections struct {
	like   *nats.Conn
	domain string
	log    *slog.Logger
	warns  bool // An outage ends them all, so one warning will do.
	// ended is called if the server closes one for good, as for a message over its max_payload.
	ended     func(error)
	pingEvery time.Duration
	all       []*connection
	refusals  *jsapi.Refusals // Siblings share this.
}

// connection remembers its server, since asking could wait behind a write to one that has died.
type connection struct {
	*nats.Conn
	server atomic.Pointer[string]
}

func (c *connections) sibling(pingEvery time.Duration) *connections {
	return &connections{like: c.like, domain: c.domain, log: c.log, pingEvery: pingEvery, refusals: c.refusals}
}

func (c *connections) open(purpose string) (*nats.Conn, jetstream.JetStream, error) {
	opts := c.like.Opts
	opts.Name = "natsched " + purpose
	// A write that timed out must not be sent later from a buffer.
	opts.ReconnectBufSize = -1
	opts.AllowReconnect, opts.MaxReconnect, opts.RetryOnFailedConnect, opts.IgnoreAuthErrorAbort = true, -1, false, true
	opts.ReconnectWait, opts.ReconnectJitter, opts.ReconnectJitterTLS = 100*time.Millisecond, 100*time.Millisecond, 250*time.Millisecond
	// A server that has frozen or been cut off is left within about as long as a lease lasts.
	opts.PingInterval, opts.MaxPingsOut = c.pingEvery, 3
	opts.NoEcho = false
	opts.ConnectedCB, opts.ClosedCB, opts.DisconnectedCB = nil, nil, nil
	opts.DiscoveredServersCB, opts.LameDuckModeHandler, opts.ReconnectErrCB = nil, nil, nil
	conn := new(connection)
	opts.ReconnectedCB = func(nc *nats.Conn) { conn.server.Store(new(nc.ConnectedServerId())) }
	level := slog.LevelDebug
	if c.warns {
		level = slog.LevelWarn
	}
	opts.DisconnectedErrCB = func(_ *nats.Conn, err error) {
		if err != nil {
			c.log.Log(context.Background(), level, "lost a connection to NATS; reconnecting", "connection", purpose, "error", err)
		}
	}
	opts.NoCallbacksAfterClientClose = true
	opts.ClosedCB = func(nc *nats.Conn) {
		c.ended(fmt.Errorf("NATS has closed the %s connection for good: %w", purpose, cmp.Or(nc.LastError(), nats.ErrConnectionClosed)))
	}
	opts.AsyncErrorCB = func(_ *nats.Conn, _ *nats.Subscription, err error) {
		if !jsapi.IsLoginRefused(err) {
			c.log.Warn("NATS reported an error", "connection", purpose, "error", err)
		} else if !c.refusals.IsRepeat(err) {
			c.log.Warn("NATS refuses the login, so nothing is served until the credentials are renewed; still trying", "error", err)
		}
	}
	nc, err := opts.Connect()
	// The same settings have just worked for the program's own connection.
	if jsapi.IsAtConnectionLimit(err) || jsapi.WasHungUpOn(err) {
		return nil, nil, fmt.Errorf("NATS takes no further connection, and an instance needs two and three more for each tenant: "+
			"raise max_connections of the server or the account (%w)", err)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("connect to NATS: %w", err)
	}
	conn.Conn = nc
	conn.server.CompareAndSwap(nil, new(nc.ConnectedServerId()))
	c.all = append(c.all, conn)
	js, err := jsapi.New(nc, c.domain)
	return nc, js, err
}

func (c *connections) close() {
	for _, nc := range c.all {
		nc.Close()
	}
}

func checkServer(ctx context.Context, nc *nats.Conn, js jetstream.JetStream) error {
	var major, minor int
	version := nc.ConnectedServerVersion()
	if _, err := fmt.Sscanf(version, "%d.%d", &major, &minor); err == nil && (major < 2 || major == 2 && minor < 11) {
		return fmt.Errorf("the NATS server is version %s, and natsched needs 2.11 or later: upgrade it", version)
	}
	const minPayload = 64 << 10
	if nc.MaxPayload() < minPayload {
		return fmt.Errorf("the NATS server's max_payload is %d bytes, and natsched needs %d or more: raise it", nc.MaxPayload(), minPayload)
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	// Other errors may pass, as on a cluster that is still electing.
	_, err := js.AccountInfo(ctx)
	// A leaf node that has just started, as an embedded one has, links up a moment later.
	for domain := js.Options().Domain; domain != "" && errors.Is(err, jetstream.ErrJetStreamNotEnabled) && nc.ConnectedClusterName() == ""; {
		if !sleep.For(ctx, 50*time.Millisecond) {
			return fmt.Errorf("no JetStream answers in the domain %q: check its name, and the leaf node's link", domain)
		}
		_, err = js.AccountInfo(ctx)
	}
	if errors.Is(err, jetstream.ErrJetStreamNotEnabledForAccount) || errors.Is(err, jetstream.ErrJetStreamNotEnabled) && nc.ConnectedClusterName() == "" {
		return errors.New("JetStream is not enabled on this NATS server or account: enable it, as with nats-server -js")
	}
	if errors.Is(nc.LastError(), nats.ErrPermissionViolation) {
		return jsapi.LacksRight(nc)
	}
	return nil
}

// checkJetStream covers a JetStream on another server than ours, as on a leaf node's hub. It gives no version, but 2.11 brought API levels.
func checkJetStream(account *jetstream.AccountInfo) error {
	if account.API.Level < 1 {
		return errors.New("the NATS server that has JetStream is older than 2.11, which natsched needs: upgrade it, and on a leaf node its hub")
	}
	return nil
}
