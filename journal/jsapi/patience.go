package jsapi

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/nats-io/nats.go"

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
			return fmt.Errorf("the scheduler's NATS user lacks a right that it needs: %w", nc.LastError())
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

// PatientlyOnCluster is for a tool, on whose lone server what has failed once would only fail again.
func PatientlyOnCluster(ctx context.Context, nc *nats.Conn, log *slog.Logger, try func(context.Context) error) error {
	if nc.ConnectedClusterName() == "" {
		return try(ctx)
	}
	return Patiently(ctx, nc, cmp.Or(log, slog.Default()), try)
}
