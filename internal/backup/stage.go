package backup

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/natsched/natsched/journal"
	"github.com/natsched/natsched/journal/jsapi"
)

// A stage is a stream that holds a whole backup beside the tenant that it will replace. JetStream cannot
// rename a stream, so a restore that is cut short after the old tenant has gone is finished from there.
type stage struct {
	js     jetstream.JetStream
	config jetstream.StreamConfig
}

const (
	// planKey is in a stage's metadata once it has all of the backup.
	planKey = "natsched.plan"

	chunkBytes    = 256 << 10
	chunkEnvelope = 512 // This allows for a chunk's subject and headers, stored or read.
)

func stageName(tenant string) string { return "natsched-restore-" + tenant }

func stageSubject(tenant, token string) string { return "$NATSCHED.restore." + tenant + "." + token }

func chunkSize(js jetstream.JetStream) int64 {
	return min(chunkBytes, js.Conn().MaxPayload()-chunkEnvelope)
}

// roomFor is the most that a stage takes to hold so many bytes. Not every chunk is full.
func (s *stage) roomFor(bytes int64) int64 {
	return bytes + 2*(bytes/chunkSize(s.js)+1)*chunkEnvelope
}

// hasStage lists streams, which every instance may do, rather than ask about one.
func hasStage(ctx context.Context, js jetstream.JetStream, tenant string) (bool, error) {
	found := false
	streams := js.StreamNames(ctx, jetstream.WithStreamListSubject(stageSubject(tenant, "*")))
	for name := range streams.Name() {
		found = found || name == stageName(tenant)
	}
	if err := streams.Err(); err != nil {
		return false, fmt.Errorf("look for stream %s: %w", stageName(tenant), err)
	}
	return found, nil
}

func deleteStage(ctx context.Context, js jetstream.JetStream, cfg journal.Config) error {
	return patiently(ctx, js, cfg, func(ctx context.Context) error {
		found, err := hasStage(ctx, js, cfg.Name)
		if err != nil || !found {
			return err
		}
		if err := js.DeleteStream(ctx, stageName(cfg.Name)); err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
			return fmt.Errorf("delete stream %s: %w", stageName(cfg.Name), err)
		}
		return nil
	})
}

// createStage makes an empty one, and so finds out how many replicas the server gives.
func createStage(ctx context.Context, js jetstream.JetStream, cfg journal.Config) (*stage, error) {
	config := jetstream.StreamConfig{
		Name: stageName(cfg.Name), Description: "natsched: a backup that is being restored", Subjects: []string{stageSubject(cfg.Name, rand.Text())},
		Replicas: cfg.Replicas, Discard: jetstream.DiscardNew, AllowDirect: true,
	}
	s := &stage{js: js}
	return s, patiently(ctx, js, cfg, func(ctx context.Context) error {
		stream, err := jsapi.Bind(ctx, js, config, jsapi.Size{Want: 1, Share: 1})
		if err != nil {
			return fmt.Errorf("create stream %s: %w", config.Name, err)
		}
		s.config = stream.CachedInfo().Config
		return nil
	})
}

// fill stores a backup. Padding goes before it, for as much as the tenant will grow. A server's free
// storage cannot be read, and that shows that the new tenant will fit beside the stage once the old has gone.
func (s *stage) fill(ctx context.Context, cfg journal.Config, b *Backup, p plan, progress Progress) error {
	size := chunkSize(s.js)
	if err := checkDisk(cfg, b.size()+p.growth); err != nil {
		return err
	}
	if err := s.update(ctx, cfg, func(c *jetstream.StreamConfig) {
		c.MaxBytes = s.roomFor(b.size()) + s.roomFor(max(p.growth, p.reserved))
	}); err != nil {
		return err
	}
	w := &chunkWriter{ctx: ctx, filler: jsapi.NewFiller(s.js, s.config.Name, s.config.Subjects[0], 0), size: int(size)}
	w.report = func(bytes int) { progress("Sent", "byte", bytes, int(b.size()+p.growth)) }
	// A disk may compress what it stores, so the padding is random.
	if _, err := io.CopyBuffer(w, io.LimitReader(rand.Reader, p.growth), make([]byte, size)); err != nil {
		return err
	}
	first := w.filler.Next()
	if err := b.write(ctx, w); err != nil {
		return err
	}
	if err := w.filler.Flush(ctx); err != nil {
		return err
	}
	if first == 1 {
		return nil
	}
	return patiently(ctx, s.js, cfg, func(ctx context.Context) error {
		stream, err := s.js.Stream(ctx, s.config.Name)
		if err != nil {
			return err
		}
		return stream.Purge(ctx, jetstream.WithPurgeSequence(first))
	})
}

var errDiskFull = errors.New("the store's disk is too full")

// checkDisk keeps the embedded server's disk from filling, which would stop its streams.
func checkDisk(cfg journal.Config, bytes int64) error {
	if cfg.Disk == nil {
		return nil
	}
	free, size, err := cfg.Disk()
	if err != nil {
		return fmt.Errorf("measure the store's disk: %w", err)
	}
	if needed := bytes + journal.DiskHeadroom(size); free < needed {
		return fmt.Errorf("%w: it has %d bytes free, and this needs %d", errDiskFull, free, needed)
	}
	return nil
}

// complete notes that the stage has all of the backup, and gives back the room that it no longer needs.
func (s *stage) complete(ctx context.Context, cfg journal.Config, b *Backup, p plan) error {
	encoded, err := json.Marshal(p)
	if err != nil {
		return err
	}
	return s.update(ctx, cfg, func(c *jetstream.StreamConfig) {
		c.MaxBytes = s.roomFor(b.size())
		c.Metadata = map[string]string{planKey: string(encoded)}
	})
}

func (s *stage) update(ctx context.Context, cfg journal.Config, change func(*jetstream.StreamConfig)) error {
	change(&s.config)
	return patiently(ctx, s.js, cfg, func(ctx context.Context) error {
		if _, err := s.js.UpdateStream(ctx, s.config); err != nil {
			return fmt.Errorf("change stream %s: %w", s.config.Name, err)
		}
		return nil
	})
}

// chunkWriter stores what it is given as messages of at most a size.
type chunkWriter struct {
	ctx     context.Context
	filler  *jsapi.Filler
	size    int
	written int
	report  func(bytes int)
}

func (w *chunkWriter) Write(data []byte) (int, error) {
	for chunk := range slices.Chunk(data, w.size) {
		if err := w.filler.Add(w.ctx, bytes.Clone(chunk)); err != nil {
			return 0, err
		}
	}
	w.written += len(data)
	w.report(w.written)
	return len(data), nil
}

// readStage gives a nil backup if the tenant has no stage that is complete.
func readStage(ctx context.Context, js jetstream.JetStream, cfg journal.Config, progress Progress) (b *Backup, p plan, err error) {
	var info *jetstream.StreamInfo
	err = patiently(ctx, js, cfg, func(ctx context.Context) error {
		stream, err := js.Stream(ctx, stageName(cfg.Name))
		if err != nil {
			return fmt.Errorf("open stream %s: %w", stageName(cfg.Name), err)
		}
		info = stream.CachedInfo()
		return jsapi.CheckLeader(info)
	})
	if err != nil || info.Config.Metadata[planKey] == "" {
		return nil, p, err
	}
	if err := json.Unmarshal([]byte(info.Config.Metadata[planKey]), &p); err != nil {
		return nil, p, fmt.Errorf("read the metadata of stream %s: %w", info.Config.Name, err)
	}
	open := func(ctx context.Context) io.ReadCloser {
		r, w := io.Pipe()
		go func() {
			w.CloseWithError(jsapi.Scan(ctx, js, info.Config.Name, info.State.FirstSeq, info.State.LastSeq, func(chunk jsapi.Stored) error {
				_, err := w.Write(chunk.Data)
				return err
			}))
		}()
		return r
	}
	if b, err = read(ctx, open, int64(info.State.Bytes), progress); err != nil {
		return nil, p, fmt.Errorf("read the backup in stream %s: %w", info.Config.Name, err)
	}
	return b, p, nil
}
