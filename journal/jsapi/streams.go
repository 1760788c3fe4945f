package jsapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	clusterReplicas = 3
	// leastBytes is the smallest byte limit worth having.
	leastBytes = 64 << 10
)

// Limits is what an account allows streams of one replica count.
type Limits struct {
	Streams       int // Zero means any number.
	StreamsInUse  int
	BytesRequired bool  // Every stream must have a byte limit.
	streamBytes   int64 // This is the highest such limit; zero means any.
	totalBytes    int64 // All streams together may have these; zero means any.
	freeBytes     int64 // No stream has used or reserved these; zero means unknown.
}

// ReadLimits asks for the account's limits. Zero replicas means the default.
func ReadLimits(ctx context.Context, js jetstream.JetStream, replicas int) (Limits, error) {
	info, err := js.AccountInfo(ctx)
	if err != nil {
		return Limits{}, fmt.Errorf("read the account's limits: %w", err)
	}
	tier, copies := info.Tier, int64(max(replicas, 1))
	if len(info.Tiers) > 0 {
		var found bool
		if tier, found = info.Tiers["R"+strconv.Itoa(cmp.Or(replicas, clusterReplicas))]; !found {
			tier = info.Tiers["R1"]
		}
		// A tier's limit and reservations count one replica, and its use counts all.
		tier.Store, copies = tier.Store/uint64(copies), 1
	}
	limits := Limits{
		Streams: max(tier.Limits.MaxStreams, 0), StreamsInUse: tier.Streams,
		BytesRequired: tier.Limits.MaxBytesRequired, streamBytes: max(tier.Limits.StoreMaxStreamBytes, 0),
	}
	if tier.Limits.MaxStore > 0 {
		limits.totalBytes = tier.Limits.MaxStore / copies
		limits.freeBytes = max(tier.Limits.MaxStore-int64(max(tier.Store, tier.ReservedStore)), 1) / copies
	}
	return limits, nil
}

// Size says how to choose a stream's byte limit. JetStream reserves the whole
// limit, so a stream must leave room for others.
type Size struct {
	Want  int64
	Share int64 // The stream takes at most one part in so many of what is free.
	// Needed says whether the stream must have a limit although the account does not require one.
	Needed func(Limits) bool
	// Survey, if set, is common to streams that take shares of the same whole.
	Survey *Survey
}

// Survey remembers how much storage was found free. Finding out reserves all of it
// for a moment, so streams that are made at the same time must not each do that.
type Survey struct {
	mu           sync.Mutex
	asked, found int64
}

func (s Size) applies(limits Limits) bool {
	return limits.BytesRequired || s.Needed != nil && s.Needed(limits)
}

// Bind returns a stream, which it creates within the account's limits if there is
// none. Zero replicas means three on a cluster, and otherwise one. An existing
// stream is left as it is, since an update would undo what an operator has set.
func Bind(ctx context.Context, js jetstream.JetStream, cfg jetstream.StreamConfig, size Size) (jetstream.Stream, error) {
	stream, err := js.Stream(ctx, cfg.Name)
	if !errors.Is(err, jetstream.ErrStreamNotFound) {
		return stream, err
	}
	asked := cfg.Replicas
	cfg.Replicas = cmp.Or(asked, clusterReplicas)
	stream, err = create(ctx, js, cfg, size)
	// The server that we are connected to may be a leaf, so only JetStream can say whether it is a cluster.
	if code := Code(err); asked == 0 && (code == notClustered || code == noSuchTier) {
		cfg.Replicas = 1
		stream, err = create(ctx, js, cfg, size)
	}
	if errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
		return js.Stream(ctx, cfg.Name)
	}
	return stream, explain(err, cfg.Replicas)
}

func create(ctx context.Context, js jetstream.JetStream, cfg jetstream.StreamConfig, size Size) (jetstream.Stream, error) {
	limits, err := ReadLimits(ctx, js, cfg.Replicas)
	switch {
	case err != nil:
		return nil, err
	case size.applies(limits):
		return fit(ctx, js, js.CreateStream, cfg, size, limits, 0)
	}
	return js.CreateStream(ctx, cfg)
}

// Limit gives a byte limit to a stream that has none and needs one. The room that it chooses
// comes on top of what the stream holds.
func Limit(ctx context.Context, js jetstream.JetStream, stream jetstream.Stream, size Size) (jetstream.Stream, error) {
	info := stream.CachedInfo()
	if info.Config.MaxBytes > 0 {
		return stream, nil
	}
	limits, err := ReadLimits(ctx, js, info.Config.Replicas)
	if err != nil || !size.applies(limits) {
		return stream, err
	}
	limited, err := fit(ctx, js, js.UpdateStream, info.Config, size, limits, int64(info.State.Bytes))
	if err != nil {
		return stream, err
	}
	return limited, nil
}

type saveStream func(context.Context, jetstream.StreamConfig) (jetstream.Stream, error)

// fit finds what is free by asking for it, since a server's own limit cannot be read.
func fit(ctx context.Context, js jetstream.JetStream, save saveStream, cfg jetstream.StreamConfig, size Size, limits Limits, held int64) (jetstream.Stream, error) {
	within := func(bytes int64) int64 {
		bytes = held + max(bytes, leastBytes)
		return min(bytes, cmp.Or(limits.streamBytes, bytes))
	}
	asked, survey := size.Want*size.Share, cmp.Or(size.Survey, new(Survey))
	survey.mu.Lock()
	if found := survey.found; survey.asked >= asked {
		survey.mu.Unlock()
		cfg.MaxBytes = within(min(asked, found) / size.Share)
		if stream, err := save(ctx, cfg); !IsFull(err) {
			return stream, err
		}
		survey.mu.Lock()
	}
	defer survey.mu.Unlock()
	for free := min(asked, cmp.Or(limits.freeBytes, asked)); ; free = free * 3 / 4 {
		cfg.MaxBytes = within(free)
		stream, err := save(ctx, cfg)
		if IsFull(err) && free > leastBytes {
			continue
		}
		if err == nil {
			survey.asked, survey.found = asked, free
		}
		if err != nil || cfg.MaxBytes == within(free/size.Share) {
			return stream, err
		}
		cfg.MaxBytes = within(free / size.Share)
		return js.UpdateStream(ctx, cfg)
	}
}

func explain(err error, replicas int) error {
	switch code := Code(err); {
	case code == tooManyStreams:
		return fmt.Errorf("the account may have no more streams: remove one, or raise its max_streams: %w", err)
	case IsFull(err):
		return fmt.Errorf("JetStream has no storage left for another stream: free some, or lower another stream's max_bytes: %w", err)
	case code == notClustered:
		return fmt.Errorf("%d replicas need a cluster, and this NATS server stands alone: leave the replicas out, or give 1", replicas)
	case code == noSuchTier:
		return fmt.Errorf("the account has no limits for streams of %d replicas: ask for another number: %w", replicas, err)
	case code == noPeers:
		return fmt.Errorf("%d replicas need as many JetStream servers that are up and have room: start them, or ask for fewer replicas: %w", replicas, err)
	}
	return err
}
