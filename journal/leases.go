package journal

import (
	"cmp"
	"context"
	"errors"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/natsched/natsched/journal/jsapi"
	"github.com/natsched/natsched/journal/lock"
)

const (
	defaultLeases = "natsched-leaders"
	leasesKey     = "natsched.leases"
)

// LeaseBucket names the bucket that holds the leases of some tenants. Where the
// account has too few streams, that is the bucket of users' locks. Each journal
// records the choice, so that all instances agree after the limit has changed.
func LeaseBucket(ctx context.Context, js jetstream.JetStream, tenants []string, replicas int) (string, error) {
	if _, err := js.Stream(ctx, "KV_"+defaultLeases); !errors.Is(err, jetstream.ErrStreamNotFound) {
		return defaultLeases, err
	}
	for _, tenant := range tenants {
		stream, err := js.Stream(ctx, "KV_"+Bucket(tenant))
		if err == nil {
			return cmp.Or(stream.CachedInfo().Config.Metadata[leasesKey], defaultLeases), nil
		}
		if !errors.Is(err, jetstream.ErrStreamNotFound) {
			return "", err
		}
	}
	limits, err := jsapi.ReadLimits(ctx, js, replicas)
	// Each tenant has a journal and an intake.
	if limits.Streams > 0 && limits.Streams < 2*len(tenants)+2 {
		return lock.DefaultBucket, nil
	}
	return defaultLeases, err
}
