package journal

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/nats-io/nats.go/jetstream"
)

// restoringKey is in the metadata of the base from its creation until the last commit is in.
const restoringKey = "natsched.restoring"

// UnfinishedError reports a journal that is being restored, or whose restore was cut short.
type UnfinishedError struct{ Bucket string }

func (e *UnfinishedError) Error() string {
	return fmt.Sprintf("journal %s is only partly restored: let natsched restore finish, or run it again", e.Bucket)
}

// Restoration writes a journal anew. Nobody can open that until [Restoration.Finish].
type Restoration struct {
	journal *Journal
	next    uint64
}

// BeginRestore deletes the journal, if there is one, and makes another that begins at commit first.
// The witness has nothing to say of a journal that is newer than its mark, so it is not used.
func BeginRestore(ctx context.Context, js jetstream.JetStream, cfg Config, first uint64) (*Restoration, error) {
	if err := deleteAll(ctx, js, cfg.Name); err != nil {
		return nil, err
	}
	cfg.Witness = nil
	base := cfg.base()
	base.Metadata[restoringKey] = "true"
	if first > 1 {
		base.FirstSeq = first
	}
	stream, err := bindBase(ctx, js, cfg, base)
	if err != nil {
		return nil, err
	}
	if stream.CachedInfo().Config.Subjects[0] != base.Subjects[0] {
		return nil, errors.New("something else has just created the journal: stop every instance, and try again")
	}
	j, err := newJournal(ctx, js, cfg, stream)
	if err != nil {
		return nil, err
	}
	j.restoring = true
	return &Restoration{j, first}, nil
}

// Append writes the next commit. Nothing will make room, so it fails if the store is full.
func (r *Restoration) Append(ctx context.Context, body []byte) error {
	if _, free, headroom := r.journal.Room(); free < int64(len(body))+headroom/2 {
		return fmt.Errorf("write commit %d: the store is full: free some space, or raise its limit", r.next)
	}
	if err := r.journal.Append(ctx, r.next, body); err != nil {
		return err
	}
	r.next++
	return nil
}

// Replicas is how many copies of the new journal the cluster keeps.
func (r *Restoration) Replicas() int { return r.journal.Replicas() }

// Finish lets the journal be opened.
func (r *Restoration) Finish(ctx context.Context) error {
	j := r.journal
	stream, err := j.refresh(ctx, j.base)
	if err != nil {
		return err
	}
	cfg := stream.CachedInfo().Config
	cfg.Metadata = maps.Clone(cfg.Metadata)
	delete(cfg.Metadata, restoringKey)
	if _, err := j.js.UpdateStream(ctx, cfg); err != nil {
		return fmt.Errorf("mark %s as restored: %w", j.base.name, err)
	}
	return nil
}

// LargestCommit is the size of the largest commit that a new journal takes on the server of js.
func LargestCommit(js jetstream.JetStream) int {
	return int(js.Conn().MaxPayload()) - envelope - frameHeader
}
