package backup

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/natsched/natsched/internal/intake"
	"github.com/natsched/natsched/journal/jsapi"
)

// The server answers the last chunk only once it has stored the stream.
const answerTimeout = 2 * time.Minute

// intakeSnapshot describes the NATS server's own snapshot of an intake, which files of layout 1 hold.
type intakeSnapshot struct {
	Config jetstream.StreamConfig `json:"config"`
	State  jetstream.StreamState  `json:"state"`
}

// HasSnapshot reports whether the backup's submissions can be read only after [Backup.Unpack].
func (b *Backup) HasSnapshot() bool { return b.snapshot != nil }

// Unpack has a server of our own read the backup's snapshot, whose format and limits another server may refuse.
// That server must be empty, and must run for as long as the backup is used.
func (b *Backup) Unpack(ctx context.Context, scratch jetstream.JetStream) error {
	if err := b.restoreSnapshot(ctx, scratch); err != nil {
		return fmt.Errorf("its submissions cannot be read: %w", err)
	}
	info, err := intake.Find(ctx, scratch, b.Tenant)
	if err != nil {
		return err
	}
	if info == nil {
		return errors.New("its snapshot has no intake")
	}
	b.snapshot, b.origin = nil, new(intake.OriginOf(info))
	b.eachSubmission = func(ctx context.Context, visit func(encoded []byte) error) error {
		return intake.Scan(ctx, scratch, info, b.origin.First, func(s *intake.Submission) error { return visit(s.Encode()) })
	}
	return b.eachSubmission(ctx, b.countSubmission)
}

func (b *Backup) restoreSnapshot(ctx context.Context, scratch jetstream.JetStream) error {
	nc, original := scratch.Conn(), &jetstream.StreamInfo{Config: b.snapshot.Config}
	request, err := json.Marshal(intakeSnapshot{Config: intake.Config(b.Tenant, intake.Identity(original), 1, 0), State: b.snapshot.State})
	if err != nil {
		return err
	}
	var restore struct {
		Subject string `json:"deliver_subject"`
	}
	if err := ask(ctx, nc, jsapi.Subject(scratch, "STREAM.RESTORE."+intake.Name(b.Tenant)), request, &restore); err != nil {
		return err
	}
	err = b.each(ctx, kindChunk, 0, func(chunk []byte) error {
		for piece := range slices.Chunk(chunk, int(nc.MaxPayload())) {
			if err := ask(ctx, nc, restore.Subject, piece, nil); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return ask(ctx, nc, restore.Subject, nil, nil)
}

// ask sends a request to JetStream, which may acknowledge it with an empty reply.
func ask(ctx context.Context, nc *nats.Conn, subject string, request []byte, reply any) error {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	msg, err := nc.RequestWithContext(ctx, subject, request)
	if err != nil || len(msg.Data) == 0 {
		return err
	}
	var refusal struct {
		Error *jetstream.APIError `json:"error"`
	}
	if err := json.Unmarshal(msg.Data, &refusal); err != nil {
		return fmt.Errorf("decode the server's reply: %w", err)
	}
	if refusal.Error != nil {
		return refusal.Error
	}
	if reply == nil {
		return nil
	}
	return json.Unmarshal(msg.Data, reply)
}
