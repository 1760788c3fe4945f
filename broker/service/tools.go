package service

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/natsched/natsched/broker/internal/gateway"
	"github.com/natsched/natsched/broker/internal/webhook"
	"github.com/natsched/natsched/internal/backup"
	"github.com/natsched/natsched/internal/intake"
	"github.com/natsched/natsched/journal"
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

// CheckServer says why [Open] would refuse a NATS server, for tools that put a tenant there.
func CheckServer(ctx context.Context, js jetstream.JetStream) error {
	if err := checkServer(ctx, js.Conn(), js); err != nil {
		return err
	}
	account, err := js.AccountInfo(ctx)
	if err != nil {
		return fmt.Errorf("reach JetStream: %w", err)
	}
	return checkJetStream(account)
}

// resumeRestore lets a tenant open as the old one or the new, if its restore was cut short.
func (t *tenant) resumeRestore(ctx context.Context, js jetstream.JetStream) error {
	s := t.service
	return backup.Resume(ctx, js, journal.Config{Name: t.Name, Logger: t.Logger, Leases: s.leases, Disk: s.cfg.Disk})
}

// IntakeStream names the stream that holds a tenant's submissions.
func IntakeStream(tenant string) string { return intake.Name(tenant) }

// HasWaitingSubmissions reports whether a tenant has submissions after the last that its journal has taken.
func HasWaitingSubmissions(ctx context.Context, js jetstream.JetStream, tenant string, taken scheduler.IntakePosition) (bool, error) {
	info, err := intake.Find(ctx, js, tenant)
	if err != nil || info == nil {
		return false, err
	}
	return info.State.Msgs > 0 && !taken.Covers(intake.Last(info)), nil
}
