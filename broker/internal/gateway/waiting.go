package gateway

import (
	"context"
	"errors"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/natsched/natsched/scheduler"
)

// IntakeStream names the stream that holds a tenant's submissions.
func IntakeStream(tenant string) string { return intakeName(tenant) }

// HasWaiting reports whether a tenant's intake holds a submission after the last that was taken.
func HasWaiting(ctx context.Context, js jetstream.JetStream, tenant string, taken scheduler.IntakePosition) (bool, error) {
	stream, err := js.Stream(ctx, intakeName(tenant))
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	info := stream.CachedInfo()
	last := scheduler.IntakePosition{Stream: identityOf(info), Sequence: info.State.LastSeq, Stored: info.State.LastTime.UnixNano()}
	return info.State.Msgs > 0 && !taken.Covers(last), nil
}
