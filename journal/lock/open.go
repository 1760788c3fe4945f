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

	"github.com/natsched/natsched/journal/jsapi"
	"github.com/natsched/natsched/scheduler/sleep"
)

const (
	openTimeout = 3 * time.Second
	openPause   = 250 * time.Millisecond

	// Where the account requires a byte limit, a bucket takes up to this much, and this share of what is free.
	bucketBytes, bucketShare = 64 << 20, 16
)

func openBucket(ctx context.Context, js jetstream.JetStream, cfg Config) (*bucket, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	b := &bucket{
		js:       js,
		stream:   "KV_" + cfg.Bucket,
		subjects: "$KV." + cfg.Bucket + ".",
	}
	before := js.Conn().LastError()
	stream, err := b.bindOrCreate(ctx, cfg.Replicas)
	for began := time.Now(); err != nil; {
		if strings.HasSuffix(jsapi.DeniedSince(js.Conn(), before).Subject, "."+b.stream) {
			return nil, js.Conn().LastError()
		}
		// A leaf node's link comes back soon, and a mistyped domain never does.
		err = jsapi.NameDomain(js, err)
		if !jsapi.MayPass(err) || errors.Is(err, jsapi.ErrNoDomain) && time.Since(began) > openTimeout || !sleep.For(ctx, openPause) {
			return nil, errors.Join(err, ctx.Err())
		}
		stream, err = b.bindOrCreate(ctx, cfg.Replicas)
	}
	settings := stream.CachedInfo().Config
	if fault := b.unsafeSetting(settings); fault != "" {
		return nil, fmt.Errorf("%s: change that setting, or name a new bucket", fault)
	}
	b.replicas = settings.Replicas
	if b.ttl = cmp.Or(cfg.TTL, defaultTTL); cfg.TTL == 0 && settings.Replicas > 1 {
		b.ttl = defaultReplicatedTTL
	}
	b.readTimeout = min(max(b.ttl/6, 250*time.Millisecond), time.Second)
	b.writeTimeout = min(max(b.ttl/3, 500*time.Millisecond), 2*time.Second)
	if settings.AllowMsgTTL {
		b.markerTTL = time.Minute
	}
	return b, nil
}

func (b *bucket) bindOrCreate(ctx context.Context, replicas int) (jetstream.Stream, error) {
	ctx, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()
	// The stream is spelled out because CreateKeyValue may update one that
	// exists, and allows message TTLs only together with extra markers.
	settings := jetstream.StreamConfig{
		Name:              b.stream,
		Description:       "natsched leases",
		Subjects:          []string{b.subjects + ">"},
		Storage:           jetstream.FileStorage,
		Replicas:          replicas,
		MaxMsgsPerSubject: 1,
		Discard:           jetstream.DiscardNew,
		AllowRollup:       true,
		AllowDirect:       true,
		AllowMsgTTL:       true,
		DenyDelete:        true,
	}
	return jsapi.Bind(ctx, b.js, settings, jsapi.Size{Want: bucketBytes, Share: bucketShare})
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
