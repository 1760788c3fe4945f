package lock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/natsched/natsched/journal/jserror"
)

const (
	openTimeout = 3 * time.Second
	openPause   = 250 * time.Millisecond
)

func openBucket(ctx context.Context, js jetstream.JetStream, cfg Config) (*bucket, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	b := &bucket{
		js:           js,
		stream:       "KV_" + cfg.Bucket,
		subjects:     "$KV." + cfg.Bucket + ".",
		api:          apiPrefix(js.Options()),
		readTimeout:  min(max(cfg.TTL/6, 250*time.Millisecond), time.Second),
		writeTimeout: min(max(cfg.TTL/3, 500*time.Millisecond), 2*time.Second),
	}
	stream, err := b.bindOrCreate(ctx, cfg.Replicas)
	for err != nil {
		if !jserror.MayPass(err) || !sleep(ctx, openPause) {
			return nil, errors.Join(err, ctx.Err())
		}
		stream, err = b.bindOrCreate(ctx, cfg.Replicas)
	}
	settings := stream.CachedInfo().Config
	if fault := b.unsafeSetting(settings); fault != "" {
		return nil, fmt.Errorf("%s: change that setting, or name a new bucket", fault)
	}
	if settings.AllowMsgTTL {
		b.markerTTL = time.Minute
	}
	return b, nil
}

func apiPrefix(opts jetstream.JetStreamOptions) string {
	switch {
	case opts.Domain != "":
		return "$JS." + opts.Domain + ".API."
	case opts.APIPrefix != "":
		return strings.TrimSuffix(opts.APIPrefix, ".") + "."
	}
	return jetstream.DefaultAPIPrefix
}

func (b *bucket) bindOrCreate(ctx context.Context, replicas int) (jetstream.Stream, error) {
	ctx, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()
	stream, err := b.js.Stream(ctx, b.stream)
	if !errors.Is(err, jetstream.ErrStreamNotFound) {
		return stream, err
	}
	// The stream is spelled out because CreateKeyValue may update one that
	// exists, and allows message TTLs only together with extra markers.
	settings := jetstream.StreamConfig{
		Name:              b.stream,
		Description:       "natsched leases",
		Subjects:          []string{b.subjects + ">"},
		Storage:           jetstream.FileStorage,
		Replicas:          cmp.Or(replicas, 3),
		MaxMsgsPerSubject: 1,
		Discard:           jetstream.DiscardNew,
		AllowRollup:       true,
		AllowDirect:       true,
		AllowMsgTTL:       true,
		DenyDelete:        true,
	}
	stream, err = b.js.CreateStream(ctx, settings)
	// The server that we are connected to may be a leaf, so only JetStream
	// itself can say whether it is a cluster.
	if replicas == 0 && jserror.Code(err) == jserror.NotClustered {
		settings.Replicas = 1
		return b.js.CreateStream(ctx, settings)
	}
	return stream, err
}

// unsafeSetting describes the first setting that locks cannot live with, if any.
func (b *bucket) unsafeSetting(c jetstream.StreamConfig) string {
	switch {
	case c.Mirror != nil || len(c.Sources) > 0:
		return "it has a mirror or sources, which write without a revision check"
	case !slices.Equal(c.Subjects, []string{b.subjects + ">"}) || c.SubjectTransform != nil:
		return fmt.Sprintf("its subjects must be just %s>, with no transform", b.subjects)
	case c.Sealed || c.NoAck || c.DiscardNewPerSubject || c.AllowMsgCounter:
		return "it is sealed or has no_ack, discard_new_per_subject or allow_msg_counter, so a lease cannot be renewed"
	case c.Storage != jetstream.FileStorage:
		return "its storage is memory, so a restart would free held locks and reset tokens"
	case c.PersistMode == jetstream.AsyncPersistMode:
		return "its persist_mode is async, so a crash would free held locks and repeat tokens"
	case c.Retention != jetstream.LimitsPolicy:
		return fmt.Sprintf("its retention is %v, which can drop a held lock", c.Retention)
	case c.MaxAge > 0:
		return fmt.Sprintf("its max_age (TTL) is %v, which can drop a held lock", c.MaxAge)
	case c.Discard == jetstream.DiscardOld && (c.MaxMsgs > 0 || c.MaxBytes > 0):
		return "it has max_msgs or max_bytes with discard old, which can drop a held lock"
	case c.MaxMsgsPerSubject != 1:
		return fmt.Sprintf("its history (max_msgs_per_subject) is %d, not 1, so an old lease could come back", c.MaxMsgsPerSubject)
	}
	return ""
}
