package journal

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/natsched/natsched/journal/jsapi"
)

// restoringKey is in the metadata of the base from its creation until the last commit is in.
const restoringKey = "natsched.restoring"

// UnfinishedError reports a journal that a restore or a move is writing, or was cut short in writing.
type UnfinishedError struct{ Bucket string }

func (e *UnfinishedError) Error() string {
	return fmt.Sprintf("journal %s is only partly written: let natsched restore or natsched move finish, or run it again", e.Bucket)
}

// Restoration writes a journal anew. Nobody can open that until [Restoration.Finish].
type Restoration struct {
	journal *Journal
	stored  uint64 // This is the last commit that the server has.
	batch   jsapi.Batch
}

// BeginRestore deletes the journal, if there is one, and makes another that begins at commit first.
// The witness has nothing to say of a journal that is newer than its mark, so it is not used.
func BeginRestore(ctx context.Context, js jetstream.JetStream, cfg Config, first uint64, room jsapi.Room) (*Restoration, error) {
	if err := deleteAll(ctx, js, cfg.Name); err != nil {
		return nil, err
	}
	base := cfg.base()
	base.Metadata[restoringKey] = "true"
	if first > 1 {
		base.FirstSeq = first
	}
	stream, err := room.Bind(ctx, js, base, cfg.size())
	if err != nil {
		return nil, fmt.Errorf("create bucket %s: %w", Bucket(cfg.Name), err)
	}
	if stream.CachedInfo().Config.Subjects[0] != base.Subjects[0] {
		return nil, errors.New("something else has just created the journal: stop every instance, and try again")
	}
	return newRestoration(ctx, js, cfg, stream)
}

// ResumeRestore returns the Restoration of a journal that has given an [*UnfinishedError].
func ResumeRestore(ctx context.Context, js jetstream.JetStream, cfg Config) (*Restoration, error) {
	stream, err := js.Stream(ctx, "KV_"+Bucket(cfg.Name))
	if err != nil {
		return nil, fmt.Errorf("open bucket %s: %w", Bucket(cfg.Name), err)
	}
	return newRestoration(ctx, js, cfg, stream)
}

func newRestoration(ctx context.Context, js jetstream.JetStream, cfg Config, base jetstream.Stream) (*Restoration, error) {
	cfg.Witness = nil
	j, err := newJournal(ctx, js, cfg, base)
	if err != nil {
		return nil, err
	}
	j.restoring = true
	j.measureDisk()
	return &Restoration{journal: j, stored: j.head().state().LastSeq}, nil
}

// Journal is what is being written. It is for asking about, and not for appending to.
func (r *Restoration) Journal() *Journal { return r.journal }

// Next is the number of the next commit.
func (r *Restoration) Next() uint64 { return r.stored + uint64(len(r.batch.Messages)) + 1 }

// Append takes the next commit, which is stored by the time that [Restoration.Flush] succeeds.
func (r *Restoration) Append(ctx context.Context, body []byte) error {
	if err := CheckCommitFits(r.journal.js, len(body)); err != nil {
		return err
	}
	if r.batch.Add(bytes.Clone(body)) {
		return r.Flush(ctx)
	}
	return nil
}

// Flush stores the commits that it has. Nothing will make room, so it fails if the store is full.
func (r *Restoration) Flush(ctx context.Context) error {
	j, bodies := r.journal, r.batch.Messages
	if len(bodies) == 0 {
		return nil
	}
	if _, free, headroom := j.Room(); free < int64(r.batch.Bytes)+headroom/2 {
		return fmt.Errorf("write commit %d: the store is full: free some space, or raise its limit", r.stored+1)
	}
	// An ordinary append rolls the journal if that is due.
	if err := j.Append(ctx, r.stored+1, bodies[0]); err != nil {
		return err
	}
	head := j.head()
	rest := jsapi.NewFiller(j.js, head.stream(), jsapi.KeySubject(j.js, head.subject), r.stored+1)
	for _, body := range bodies[1:] {
		if err := rest.Add(ctx, appendFrame(nil, rest.Next(), j.writer, body)); err != nil {
			return err
		}
		j.withSpace(func(s *space) { s.stored += StoredSize(len(body)) })
	}
	if err := rest.Flush(ctx); err != nil {
		return err
	}
	r.stored, r.batch = rest.Next()-1, jsapi.Batch{}
	head.noteUnsealed(r.stored)
	j.written.raise(r.stored)
	j.measureDisk()
	return nil
}

// Finish lets the journal be opened. It comes after [Restoration.Flush], and may be tried again.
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

// Stands reports whether a journal exists and is not being restored, whatever else is wrong with it.
func Stands(ctx context.Context, js jetstream.JetStream, name string) (bool, error) {
	base, err := js.Stream(ctx, "KV_"+Bucket(name))
	if isAbsent(err) {
		return false, nil
	} else if err != nil {
		return false, fmt.Errorf("open bucket %s: %w", Bucket(name), err)
	}
	return base.CachedInfo().Config.Metadata[restoringKey] == "", jsapi.CheckLeader(base.CachedInfo())
}

// Retire ends a journal in one step, by deleting its base. [BeginRestore] deletes any parts.
func Retire(ctx context.Context, js jetstream.JetStream, name string) error {
	return deleteBucket(ctx, js, Bucket(name))
}

// StreamNames lists the streams that [BeginRestore] would delete, beginning with the base, which may not exist.
func StreamNames(ctx context.Context, js jetstream.JetStream, name string) ([]string, error) {
	parts, err := listParts(ctx, js, name, "*")
	names := []string{"KV_" + Bucket(name)}
	for _, part := range parts {
		names = append(names, part.stream())
	}
	return names, err
}

// StoredSize is the most room that a commit with a body of some size takes on a server.
func StoredSize(body int) int64 { return int64(body) + frameHeader + storedOverhead }

// CheckCommitFits returns an error if a new journal on the server of js could not take a body of some size.
func CheckCommitFits(js jetstream.JetStream, body int) error {
	if needed := int64(body) + envelope + frameHeader; needed > js.Conn().MaxPayload() {
		return fmt.Errorf("a commit is too large for the server: raise its max_payload to %d or more", needed)
	}
	return nil
}

// CheckWritable returns an error if NATS permissions would keep commits out of the named journal.
func CheckWritable(js jetstream.JetStream, name string) error {
	return jsapi.CheckPermitted(js.Conn(), jsapi.KeySubject(js, keySubject(Bucket(name), "probe")))
}
