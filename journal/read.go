package journal

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/natsched/natsched/journal/jsapi"
)

// The most that one request reads.
const (
	batchCommits = 4096
	batchBytes   = 2 << 20
)

// Scan visits the body of each commit from one to another, both included, in
// order. The visitor may keep a body. All those commits must have been written:
// one that is missing or altered ends the scan with a [*DamageError].
func (j *Journal) Scan(ctx context.Context, from, through uint64, visit func(seq uint64, body []byte) error) error {
	if from > through {
		return nil
	}
	// There is room for a batch that was given up on, and for the next.
	messages := make(chan *nats.Msg, 2*min(through-from+1, batchCommits)+8)
	replies, err := j.nc.ChanSubscribe(j.nc.NewInbox(), messages)
	if err != nil {
		return err
	}
	defer replies.Unsubscribe() //nolint:errcheck // fails only on a closed connection
	j.askForBatch(replies, from, through)
	for seq := from; seq <= through; {
		bodies := j.takeBatch(ctx, messages, seq, through)
		if len(bodies) == 0 {
			// The replica that answered may lag, or be the damaged one.
			body, err := j.readChecked(ctx, seq)
			if err != nil {
				return err
			}
			bodies = append(bodies, body)
		}
		// The server reads on while the visitor works.
		if next := seq + uint64(len(bodies)); next <= through {
			j.askForBatch(replies, next, through)
		}
		for _, body := range bodies {
			if err := visit(seq, body); err != nil {
				return err
			}
			seq++
		}
	}
	return nil
}

// askForBatch need not report a failure: the batch then comes back empty.
func (j *Journal) askForBatch(replies *nats.Subscription, from, through uint64) {
	request := fmt.Appendf(nil, `{"seq":%d,"batch":%d,"max_bytes":%d}`, from, min(through-from+1, batchCommits), batchBytes)
	_ = j.nc.PublishRequest(jsapi.Subject(j.js, "DIRECT.GET."+j.chain.Load().holding(from).stream()), replies.Subject, request)
}

// takeBatch returns the sound commits that follow on from seq without a gap.
func (j *Journal) takeBatch(ctx context.Context, messages <-chan *nats.Msg, seq, through uint64) (bodies [][]byte) {
	// A lost request is likelier than a slow one, and the commit is then asked for by itself.
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	for {
		var msg *nats.Msg
		select {
		case <-ctx.Done():
		case msg = <-messages:
		}
		if msg == nil || len(msg.Data) == 0 && msg.Header.Get("Status") != "" {
			return bodies
		}
		if stored, _ := strconv.ParseUint(msg.Header.Get(jetstream.SequenceHeader), 10, 64); stored != seq || seq > through {
			continue
		}
		if body, err := j.open(seq, msg.Data); err == nil {
			bodies = append(bodies, body)
			seq++
		}
	}
}

func (j *Journal) readChecked(ctx context.Context, seq uint64) ([]byte, error) {
	frame, err := j.readSurely(ctx, seq)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, &DamageError{Bucket(j.cfg.Name), seq, "is missing"}
	}
	if err != nil {
		return nil, fmt.Errorf("read commit %d: %w", seq, err)
	}
	return j.open(seq, frame)
}

// readFrame looks for a new head before it takes a commit for missing.
func (j *Journal) readFrame(ctx context.Context, seq uint64) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*requestTimeout)
	defer cancel()
	for {
		c := j.chain.Load()
		b := c.holding(seq)
		frame, err := j.readMessage(ctx, b, seq)
		if isAbsent(err) && b != j.base || err == nil && isSeal(frame) {
			err = jetstream.ErrMsgNotFound
		}
		if !errors.Is(err, jetstream.ErrMsgNotFound) || b != c.head() || seq <= b.unsealed.Load() {
			return frame, err
		}
		if _, endErr := j.findEnd(ctx); endErr != nil {
			return nil, endErr
		}
		if j.chain.Load().holding(seq) == b {
			return nil, err
		}
	}
}
