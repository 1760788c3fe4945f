package jsapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/natsched/natsched/scheduler/sleep"
)

// Patiently tries again, for a while, what fails because a cluster is forming or electing.
func Patiently(ctx context.Context, nc *nats.Conn, log *slog.Logger, try func(context.Context) error) error {
	const retryFor, tryTimeout = 30 * time.Second, 3 * time.Second
	for began, logged := time.Now(), false; ; {
		before := nc.LastError()
		tryCtx, cancel := context.WithTimeout(ctx, tryTimeout)
		err := try(tryCtx)
		cancel()
		if err != nil && DeniedSince(nc, before).Publish {
			return LacksRight(nc)
		}
		if err == nil || !MayPass(err) || time.Since(began) > retryFor {
			return err
		}
		if !logged && time.Since(began) > time.Second {
			logged = true
			log.Info("waiting for JetStream", "error", err)
		}
		if !sleep.For(ctx, 200*time.Millisecond) {
			return err
		}
	}
}

// PatientlyOnCluster is for a tool that somebody waits for. On a lone server, or where no JetStream answers, another try would only fail again.
func PatientlyOnCluster(ctx context.Context, nc *nats.Conn, log *slog.Logger, try func(context.Context) error) (err error) {
	if nc.ConnectedClusterName() == "" {
		before := nc.LastError()
		if err = try(ctx); err != nil && DeniedSince(nc, before).Publish {
			return LacksRight(nc)
		}
		return err
	}
	var absent error
	err = Patiently(ctx, nc, cmp.Or(log, slog.Default()), func(ctx context.Context) error {
		err := try(ctx)
		if errors.Is(err, jetstream.ErrJetStreamNotEnabled) {
			absent, err = err, nil
		}
		return err
	})
	return cmp.Or(err, absent)
}

// LacksRight is for a connection whose last error is a denial.
func LacksRight(nc *nats.Conn) error {
	return fmt.Errorf("the NATS user lacks a right that natsched needs: %w", nc.LastError())
}
