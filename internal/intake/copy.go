package intake

import (
	"context"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/natsched/natsched/journal/jsapi"
	"github.com/natsched/natsched/scheduler"
)

// copyEnvelope allows for the NATS headers of a copied submission, written or read.
const copyEnvelope = 512

// Origin is what a copy of an intake begins with.
type Origin struct {
	Identity string `json:"identity"`
	First    uint64 `json:"first"` // This is the sequence of the first submission or, if there is none, of the next.
}

// OriginOf describes an intake as it stands.
func OriginOf(info *jetstream.StreamInfo) Origin {
	if info.State.Msgs == 0 {
		return Origin{Identity(info), info.State.LastSeq + 1}
	}
	return Origin{Identity(info), info.State.FirstSeq}
}

// Scan visits an intake's submissions, from a sequence to the last that info reports.
func Scan(ctx context.Context, js jetstream.JetStream, info *jetstream.StreamInfo, from uint64, visit func(*Submission) error) error {
	if info.State.Msgs == 0 {
		return nil
	}
	// An earlier release may have made it.
	if !info.Config.AllowDirect {
		if _, err := update(ctx, js, info, func(cfg *jetstream.StreamConfig) { cfg.AllowDirect = true }); err != nil {
			return err
		}
	}
	return jsapi.Scan(ctx, js, info.Config.Name, from, info.State.LastSeq, func(msg jsapi.Stored) error {
		s, holdsOne, err := Read(msg)
		if !holdsOne {
			return err
		}
		return visit(&s)
	})
}

// Copy is an intake that is being filled from another. It takes no submissions until [OpenCopy] or [Reopen].
type Copy struct {
	js       jetstream.JetStream
	tenant   string
	identity string
	filler   *jsapi.Filler
}

// BeginCopy deletes a tenant's intake, if it has one, and makes an empty copy in its place.
func BeginCopy(ctx context.Context, js jetstream.JetStream, tenant string, origin Origin, replicas int, room jsapi.Room) (*Copy, error) {
	if err := Delete(ctx, js, tenant); err != nil {
		return nil, err
	}
	cfg := Config(tenant, origin.Identity, replicas, 0)
	cfg.Subjects = []string{privateSubject(copyPrefix, tenant)}
	if origin.First > 1 {
		cfg.FirstSeq = origin.First
	}
	stream, err := room.Bind(ctx, js, cfg, jsapi.Size{Want: MostBytes, Share: 4})
	if err != nil {
		return nil, fmt.Errorf("create stream %s: %w", cfg.Name, err)
	}
	if stream.CachedInfo().Config.Subjects[0] != cfg.Subjects[0] {
		return nil, fmt.Errorf("something else has just created stream %s: stop every instance, and try again", cfg.Name)
	}
	return newCopy(js, tenant, stream.CachedInfo()), nil
}

// ResumeCopy returns nil unless a tenant's intake is a copy that has not been opened.
func ResumeCopy(ctx context.Context, js jetstream.JetStream, tenant string) (*Copy, error) {
	info, err := Find(ctx, js, tenant)
	if err != nil || info == nil || !hasSubject(&info.Config, copyPrefix) {
		return nil, err
	}
	return newCopy(js, tenant, info), nil
}

func newCopy(js jetstream.JetStream, tenant string, info *jetstream.StreamInfo) *Copy {
	return &Copy{js: js, tenant: tenant, identity: Identity(info), filler: jsapi.NewFiller(js, Name(tenant), info.Config.Subjects[0], info.State.LastSeq)}
}

// Next is the first sequence that the copy lacks.
func (c *Copy) Next() uint64 { return c.filler.Next() }

// Continues reports whether an intake is this copy's original, and still has all that the copy lacks.
func (c *Copy) Continues(origin Origin) bool {
	return c.identity == origin.Identity && c.Next() >= origin.First
}

// Add takes the next submission. It keeps its sequence, by which the journal says how far it has read.
func (c *Copy) Add(ctx context.Context, s *Submission) error {
	encoded := s.Encode()
	if err := CheckFits(c.js, len(encoded)); err != nil {
		return err
	}
	for c.Next() < s.Sequence {
		if err := c.filler.Add(ctx, nil); err != nil {
			return err
		}
	}
	return c.filler.Add(ctx, encoded)
}

// Flush stores all that has been added, and notes the last for [Last].
func (c *Copy) Flush(ctx context.Context) error {
	if err := c.filler.Flush(ctx); err != nil {
		return err
	}
	return jsapi.PatientlyOnCluster(ctx, c.js.Conn(), nil, func(ctx context.Context) error {
		stream, err := c.js.Stream(ctx, Name(c.tenant))
		if err != nil {
			return fmt.Errorf("open stream %s: %w", Name(c.tenant), err)
		}
		info := stream.CachedInfo()
		if err := jsapi.CheckLeader(info); err != nil {
			return err
		}
		return Scan(ctx, c.js, info, info.State.LastSeq, func(last *Submission) error {
			_, err := update(ctx, c.js, info, func(cfg *jetstream.StreamConfig) {
				cfg.Metadata[copiedKey] = fmt.Sprint(last.Sequence, last.Stored.UnixNano())
			})
			return err
		})
	})
}

// OpenCopy lets a tenant's intake, if it has one, take the submissions that its journal could keep.
func OpenCopy(ctx context.Context, js jetstream.JetStream, tenant string, journal scheduler.Journal) error {
	info, err := Find(ctx, js, tenant)
	if err != nil || info == nil {
		return err
	}
	stream, err := js.Stream(ctx, Name(tenant))
	if err == nil {
		stream, err = LimitMessages(ctx, js, stream, scheduler.LargestSubmission(journal))
	}
	if err == nil {
		_, err = Reopen(ctx, js, tenant, stream)
	}
	return err
}

// StoredSize is the most room that a copy takes on a server, for so many submissions of so many bytes when encoded.
func StoredSize(submissions uint64, bytes int64) int64 {
	const overhead = 224
	return int64(submissions)*overhead + bytes
}

// CheckFits returns an error if the server of js could not take a submission that has some size when encoded.
func CheckFits(js jetstream.JetStream, size int) error {
	if needed := int64(size) + copyEnvelope; needed > js.Conn().MaxPayload() {
		return fmt.Errorf("a submission is too large for the server: raise its max_payload to %d or more", needed)
	}
	return nil
}
