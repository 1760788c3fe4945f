package service

import (
	"context"
	"log/slog"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/natsched/natsched/broker/internal/gateway"
	"github.com/natsched/natsched/broker/internal/webhook"
	"github.com/natsched/natsched/scheduler"
)

// CheckCallbacks says what [Open] would refuse in a tenant's callback hosts and secret.
func CheckCallbacks(hosts []string, secret string) error {
	sender, err := webhook.New(webhook.Config{Allow: hosts, Secret: secret})
	if err == nil {
		sender.Close()
	}
	return err
}

// ForgetSubmissions drops a tenant's submissions up to a position, so that a new
// journal does not take them again. It is for tools that repair a tenant which is not served.
func ForgetSubmissions(ctx context.Context, js jetstream.JetStream, tenant string, through scheduler.IntakePosition) error {
	return gateway.ForgetSubmissions(ctx, js, tenant, through)
}

// ReportIntakeLoss logs an error if the server has dropped damaged submissions of a tenant.
// It is for tools that inspect a tenant, since a Service reports this by itself.
func ReportIntakeLoss(ctx context.Context, js jetstream.JetStream, tenant string, log *slog.Logger) {
	gateway.ReportIntakeLoss(ctx, js, tenant, 0, log)
}

// IntakeStream names the stream that holds a tenant's submissions.
func IntakeStream(tenant string) string { return gateway.IntakeStream(tenant) }

// HasWaitingSubmissions reports whether a tenant has submissions after the last that its journal has taken.
func HasWaitingSubmissions(ctx context.Context, js jetstream.JetStream, tenant string, taken scheduler.IntakePosition) (bool, error) {
	return gateway.HasWaiting(ctx, js, tenant, taken)
}
