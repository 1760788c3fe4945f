package service

import (
	"context"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/natsched/natsched/broker"
	"github.com/natsched/natsched/broker/webhook"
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
	return broker.ForgetSubmissions(ctx, js, tenant, through)
}
