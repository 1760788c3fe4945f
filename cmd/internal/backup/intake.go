package backup

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/natsched/natsched/broker/service"
	"github.com/natsched/natsched/journal/jsapi"
	"github.com/natsched/natsched/scheduler/sleep"
)

const (
	chunkBytes = 64 << 10
	// The server answers the last chunk only once it has stored the stream, on every replica.
	answerTimeout = 2 * time.Minute
	// The server gives up a restore that it hears nothing of for so long.
	restoreIdleLimit = 5 * time.Second
)

// intakeSnapshot describes the server's own snapshot of an intake. Only such a snapshot keeps the time
// at which each submission was stored: its delay counts from then, and the journal knows it by that.
type intakeSnapshot struct {
	Config jetstream.StreamConfig `json:"config"`
	State  jetstream.StreamState  `json:"state"`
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

func saveIntake(ctx context.Context, js jetstream.JetStream, tenant string, w *writer) (submissions uint64, err error) {
	nc, stream := js.Conn(), service.IntakeStream(tenant)
	if err := checkSnapshotsPermitted(js, "ACK", stream); err != nil {
		return 0, err
	}
	chunks, err := nc.SubscribeSync(nc.NewInbox())
	if err != nil {
		return 0, err
	}
	defer chunks.Unsubscribe() //nolint:errcheck // It fails only on a closed connection.
	var snapshot intakeSnapshot
	reconnects := nc.Stats().Reconnects
	request := fmt.Appendf(nil, `{"deliver_subject":%q,"no_consumers":true,"chunk_size":%d}`, chunks.Subject, chunkBytes)
	err = ask(ctx, nc, jsapi.Subject(js, "STREAM.SNAPSHOT."+stream), request, &snapshot)
	if jsapi.Code(err) == jetstream.JSErrCodeStreamNotFound {
		return 0, nil
	}
	if err == nil {
		err = w.encode(kindIntake, snapshot)
	}
	if err == nil {
		err = saveChunks(ctx, chunks, w)
	}
	if err == nil && nc.Stats().Reconnects != reconnects {
		err = errors.New("the connection was lost meanwhile: try again")
	}
	if err != nil {
		return 0, fmt.Errorf("take a snapshot of %s: %w", stream, err)
	}
	return snapshot.State.Msgs, nil
}

func saveChunks(ctx context.Context, chunks *nats.Subscription, w *writer) error {
	for received := 1; ; received++ {
		waiting, cancel := context.WithTimeout(ctx, answerTimeout)
		msg, err := chunks.NextMsgWithContext(waiting)
		if cancel(); err != nil {
			return err
		}
		if len(msg.Data) == 0 {
			if status := msg.Header.Get("Status"); status != "" && status != "204" {
				return fmt.Errorf("the server gave up: %s %s", status, msg.Header.Get("Description"))
			}
			return nil
		}
		// The subject of each acknowledgement ends in the chunk's number, and only the last chunk has none.
		if msg.Reply != "" && !strings.HasSuffix(msg.Reply, "."+strconv.Itoa(received)) {
			return errors.New("a piece of it went astray: try again")
		}
		if err := w.record(kindChunk, msg.Data); err != nil {
			return err
		}
		if msg.Reply != "" {
			if err := msg.Respond(nil); err != nil {
				return err
			}
		}
	}
}

func (b *Backup) deleteIntake(ctx context.Context, js jetstream.JetStream) error {
	stream := service.IntakeStream(b.Tenant)
	if err := js.DeleteStream(ctx, stream); err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
		return fmt.Errorf("delete stream %s: %w", stream, err)
	}
	return nil
}

// restoreIntake gives the intake as many replicas as the journal, wherever the server can place them.
func (b *Backup) restoreIntake(ctx context.Context, js jetstream.JetStream, replicas int, log *slog.Logger) error {
	nc, snapshot := js.Conn(), *b.intake
	snapshot.Config.Replicas, snapshot.Config.Placement = replicas, nil
	request, err := json.Marshal(snapshot)
	if err != nil {
		return err
	}
	var restore struct {
		Subject string `json:"deliver_subject"`
	}
	// A cluster may give the stream to a node that is down, which never answers.
	err = jsapi.PatientlyOnCluster(ctx, nc, log, func(ctx context.Context) error {
		if err := b.deleteIntake(ctx, js); err != nil {
			return err
		}
		return ask(ctx, nc, jsapi.Subject(js, "STREAM.RESTORE."+service.IntakeStream(b.Tenant)), request, &restore)
	})
	if err != nil {
		return err
	}
	err = b.each(kindChunk, 0, func(chunk []byte) error {
		for piece := range slices.Chunk(chunk, int(nc.MaxPayload())) {
			if err := sendPiece(ctx, nc, restore.Subject, piece); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return sendPiece(ctx, nc, restore.Subject, nil)
}

// sendPiece waits for the restoring node's subscription, which its answer may have overtaken.
func sendPiece(ctx context.Context, nc *nats.Conn, subject string, piece []byte) error {
	for began := time.Now(); ; {
		err := ask(ctx, nc, subject, piece, nil)
		if !errors.Is(err, nats.ErrNoResponders) || time.Since(began) > restoreIdleLimit || !sleep.For(ctx, 20*time.Millisecond) {
			return err
		}
	}
}
