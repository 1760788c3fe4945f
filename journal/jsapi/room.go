package jsapi

import (
	"context"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"
)

// Room is what a stream must hold from the start, as when it is restored.
type Room struct {
	Least int64 `json:"least"` // Any byte limit must be this high.
	Limit int64 `json:"limit"` // This is the byte limit to take if it is high enough. Zero means the usual one.
}

// Bind is [Bind] for a new stream, with usual as the size that it would otherwise have.
func (r Room) Bind(ctx context.Context, js jetstream.JetStream, cfg jetstream.StreamConfig, usual Size) (jetstream.Stream, error) {
	size := usual
	if r.Limit > 0 {
		size = Size{Want: r.Limit, Share: 1, Needed: func(Limits) bool { return true }}
	}
	stream, err := Bind(ctx, js, cfg, size)
	if err != nil {
		return nil, err
	}
	cfg = stream.CachedInfo().Config
	if cfg.MaxBytes <= 0 || cfg.MaxBytes >= r.Least {
		return stream, nil
	}
	cfg.MaxBytes = r.Least
	if stream, err = js.UpdateStream(ctx, cfg); err != nil {
		return nil, fmt.Errorf("raise its max_bytes to %d: %w", r.Least, err)
	}
	return stream, nil
}

func (r Room) isLimited(limits Limits) bool { return limits.BytesRequired || r.Limit > 0 }

// Extra is how much more storage the stream must reserve than its [Room.Limit].
func (r Room) Extra(limits Limits) int64 {
	if !r.isLimited(limits) {
		return 0
	}
	return max(r.Least-r.Limit, 0)
}

// CheckHolds returns an error if the account could not hold so many bytes even if it were empty.
func (l Limits) CheckHolds(bytes int64) error {
	if l.totalBytes > 0 && bytes > l.totalBytes {
		return fmt.Errorf("it needs %d bytes, and the account allows %d: raise its max_file", bytes, l.totalBytes)
	}
	return nil
}

// Check returns an error if the account's limit for each stream rules this one out.
func (r Room) Check(limits Limits) error {
	if limits.streamBytes > 0 && r.Least > limits.streamBytes && r.isLimited(limits) {
		return fmt.Errorf("it needs a stream of %d bytes, and the account allows %d: raise its disk_max_stream_bytes", r.Least, limits.streamBytes)
	}
	return nil
}

// LacksRoom reports whether a stream was refused, or a write to one, for want of storage or of streams.
func LacksRoom(err error) bool {
	const streamTooLarge jetstream.ErrorCode = 10122
	return IsFull(err) || IsStreamFull(err) || Code(err) == tooManyStreams || Code(err) == streamTooLarge
}
