package service

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/natsched/natsched/journal/jserror"
)

// connections opens connections like the program's own, and closes them.
type connections struct {
	like *nats.Conn
	log  *slog.Logger
	all  []*nats.Conn
}

func (c *connections) open(purpose string) (*nats.Conn, jetstream.JetStream, error) {
	opts := c.like.Opts
	opts.Name = "natsched " + purpose
	// A write that timed out must not be sent later from a buffer.
	opts.ReconnectBufSize = -1
	opts.AllowReconnect, opts.MaxReconnect, opts.RetryOnFailedConnect, opts.IgnoreAuthErrorAbort = true, -1, false, true
	opts.ReconnectWait, opts.ReconnectJitter, opts.ReconnectJitterTLS = 100*time.Millisecond, 100*time.Millisecond, 250*time.Millisecond
	// A server that has frozen or been cut off is left within about as long as a lease lasts.
	opts.PingInterval, opts.MaxPingsOut = time.Second, 3
	opts.NoEcho = false
	opts.ConnectedCB, opts.ClosedCB, opts.DisconnectedCB, opts.ReconnectedCB = nil, nil, nil, nil
	opts.DiscoveredServersCB, opts.LameDuckModeHandler, opts.ReconnectErrCB = nil, nil, nil
	level := slog.LevelDebug
	if len(c.all) == 0 { // an outage ends them all, and one warning will do
		level = slog.LevelWarn
	}
	opts.DisconnectedErrCB = func(_ *nats.Conn, err error) {
		if err != nil {
			c.log.Log(context.Background(), level, "lost a connection to NATS; reconnecting", "connection", purpose, "error", err)
		}
	}
	opts.AsyncErrorCB = func(_ *nats.Conn, _ *nats.Subscription, err error) {
		c.log.Warn("NATS reported an error", "connection", purpose, "error", err)
	}
	nc, err := opts.Connect()
	if err != nil {
		return nil, nil, fmt.Errorf("connect to NATS: %w", err)
	}
	c.all = append(c.all, nc)
	js, err := jetstream.New(nc)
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
	if _, err := fmt.Sscanf(version, "%d.%d", &major, &minor); err == nil && (major < 2 || major == 2 && minor < 12) {
		return fmt.Errorf("the NATS server is version %s, and natsched needs 2.12 or later: upgrade it", version)
	}
	const leastPayload = 64 << 10
	if nc.MaxPayload() < leastPayload {
		return fmt.Errorf("the NATS server's max_payload is %d bytes, and natsched needs %d or more: raise it", nc.MaxPayload(), leastPayload)
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	// Other errors may pass, as on a cluster that is still electing.
	_, err := js.AccountInfo(ctx)
	if errors.Is(err, jetstream.ErrJetStreamNotEnabledForAccount) || errors.Is(err, jetstream.ErrJetStreamNotEnabled) && nc.ConnectedClusterName() == "" {
		return errors.New("JetStream is not enabled on this NATS server or account: enable it, as with nats-server -js")
	}
	if denied := nc.LastError(); errors.Is(denied, nats.ErrPermissionViolation) {
		return fmt.Errorf("the scheduler's NATS user lacks a right that it needs: %w", denied)
	}
	return nil
}

func defaultReplicas(nc *nats.Conn) int {
	if nc.ConnectedClusterName() != "" {
		return 3
	}
	return 1
}

func explainReplicas(err error, replicas int) error {
	switch jserror.Code(err) {
	case jserror.NotClustered:
		return fmt.Errorf("%d replicas need a cluster, and this NATS server stands alone: leave the replicas out, or give 1", replicas)
	case jserror.NoPeers:
		return fmt.Errorf("%d replicas need as many JetStream servers that are up and have room: start them, or ask for fewer replicas: %w", replicas, err)
	}
	return err
}

// patiently tries again, for a while, what fails because a cluster is forming or electing.
func patiently(ctx context.Context, log *slog.Logger, try func(context.Context) error) error {
	const patience, eachTry = 30 * time.Second, 3 * time.Second
	for began, told := time.Now(), false; ; {
		tryCtx, cancel := context.WithTimeout(ctx, eachTry)
		err := try(tryCtx)
		cancel()
		if err == nil || !jserror.MayPass(err) || time.Since(began) > patience {
			return err
		}
		if !told && time.Since(began) > time.Second {
			told = true
			log.Info("waiting for JetStream", "error", err)
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(200 * time.Millisecond):
		}
	}
}
