package client

import (
	"context"
	"slices"
	"strings"
	"unicode"

	json "github.com/go-json-experiment/json/v1"

	"github.com/google/uuid"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/natsched/natsched/payload"
)

// Add schedules a job, and returns once it is in the journal. A job with a negative
// Delay is due now, so time.Until(t) is a Delay for a t that has passed too.
//
// The status is "duplicate" only if spec has a RequestID, or IfExists is "once".
// Otherwise an add whose first reply was lost reports what that reply would have.
func (c *Client) Add(ctx context.Context, spec Spec) (Added, error) {
	if err := c.prepare(ctx, &spec); err != nil {
		return Added{}, err
	}
	return call[Added](ctx, c, c.newRequest(payload.OpAdd, spec.RequestHeader(), spec.Payload))
}

// Batch adds all of the jobs or none, and answers in their order. They must fit
// in one NATS message. The RequestID of the first job is that of the whole
// batch. A refusal of one job is a [*JobError].
func (c *Client) Batch(ctx context.Context, specs []Spec) ([]Added, error) {
	if len(specs) == 0 {
		return nil, nil
	}
	specs = slices.Clone(specs)
	for i := range specs {
		err := c.prepare(ctx, &specs[i])
		if id := specs[i].RequestID; err == nil && id != "" && id != specs[0].RequestID {
			err = payload.Errorf(payload.CodeInvalidRequest, "a batch has one request id: set RequestID on its first job only")
		}
		if err != nil {
			return nil, &JobError{i, err}
		}
	}
	body, err := json.Marshal(payload.Batch{Jobs: specs})
	if err != nil {
		return nil, err
	}
	header := Header{}
	if id := specs[0].RequestID; id != "" {
		header[payload.HeaderMsgID] = []string{id}
	}
	added, err := call[payload.BatchAdded](ctx, c, c.newRequest(payload.OpBatch, header, body))
	return added.Jobs, placeJob(err, 0)
}

// Submitted answers [Client.Submit].
type Submitted struct {
	ID        string `json:"id,omitempty"`        // the job's; empty for a duplicate that names none
	Sequence  uint64 `json:"sequence"`            // in the intake stream
	Duplicate bool   `json:"duplicate,omitempty"` // the RequestID was seen before
}

// Submit stores a job in the tenant's intake stream, which works while no
// scheduler runs. It is not a job until a scheduler takes it from there, and
// what only a scheduler can refuse, such as a wrong cron entry, shows later as a
// rejected event and a dead record.
func (c *Client) Submit(ctx context.Context, spec Spec) (Submitted, error) {
	if err := c.prepare(ctx, &spec); err != nil {
		return Submitted{}, err
	}
	givenID := spec.ID
	if givenID == "" {
		id, err := uuid.NewV7()
		if err != nil {
			return Submitted{}, err
		}
		spec.ID = id.String()
	}
	ack, err := call[jetstream.PubAck](ctx, c, c.newRequest(payload.OpSubmit, spec.RequestHeader(), spec.Payload))
	if err != nil {
		return Submitted{}, err
	}
	if ack.Duplicate && spec.RequestID != "" {
		return Submitted{ID: givenID, Sequence: ack.Sequence, Duplicate: true}, nil
	}
	return Submitted{ID: spec.ID, Sequence: ack.Sequence}, nil
}

// prepare is the way of every new job: through the middleware, and then the checks.
func (c *Client) prepare(ctx context.Context, spec *Spec) error {
	if len(c.middleware) > 0 {
		// The caller's map may serve many adds at once.
		headers := make(Header, len(spec.Headers))
		for name, values := range spec.Headers {
			headers[name] = slices.Clone(values)
		}
		spec.Headers, spec.Tags = headers, slices.Clone(spec.Tags)
	}
	for _, middleware := range c.middleware {
		if err := middleware(ctx, spec); err != nil {
			return err
		}
	}
	// time.Until is negative for a time that has passed. Zero may be a field that was forgotten, and with Cron a delay shifts each tick.
	if spec.Delay < 0 && spec.Cron == "" && spec.At.IsZero() {
		spec.Delay, spec.Immediate = 0, true
	}
	return checkSpec(spec)
}

// checkSpec refuses here what headers would change on the way, such as a line break.
func checkSpec(spec *Spec) error {
	if spec.RequestID = strings.TrimSpace(spec.RequestID); strings.ContainsFunc(spec.RequestID, unicode.IsControl) {
		return payload.Errorf(payload.CodeInvalidRequest, "request id %s is not plain text: leave out control characters", payload.Quote(spec.RequestID))
	}
	if err := spec.Validate(); err != nil {
		return err
	}
	return spec.CheckOptions()
}
