package client

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/natsched/natsched/payload"
)

// Codec turns values into payloads and back, as package encoding/json does.
type Codec interface {
	Marshal(value any) ([]byte, error)
	Unmarshal(data []byte, into any) error
}

type jsonCodec struct{}

func (jsonCodec) Marshal(value any) ([]byte, error)     { return json.Marshal(value) }
func (jsonCodec) Unmarshal(data []byte, into any) error { return json.Unmarshal(data, into) }

// Kind ties a subject to the type of its payloads, so that those who add jobs and
// those who handle them cannot disagree:
//
//	var charges = client.Kind[Charge]{Subject: "payments.charge"}
type Kind[T any] struct {
	// Subject is the jobs' target. If it has wildcards, each Spec names a target that it matches.
	Subject string
	// Codec encodes the payloads; nil means JSON.
	Codec Codec
}

func (k Kind[T]) codec() Codec {
	if k.Codec == nil {
		return jsonCodec{}
	}
	return k.Codec
}

// Spec returns spec with its target and payload filled in, for a batch, a pipeline or a submission.
func (k Kind[T]) Spec(value T, spec Spec) (Spec, error) {
	if spec.Target == "" {
		spec.Target = k.Subject
	}
	if !payload.Covers(k.Subject, spec.Target) {
		return Spec{}, payload.Invalid(payload.FieldTarget, "%s is outside the kind's subject %s: leave it out", payload.Quote(spec.Target), payload.Quote(k.Subject))
	}
	if len(spec.Payload) > 0 {
		return Spec{}, payload.Invalid(payload.FieldPayload, "is given beside a value to encode: leave it out")
	}
	var err error
	if spec.Payload, err = k.codec().Marshal(value); err != nil {
		return Spec{}, because(payload.Invalid(payload.FieldPayload, "cannot be encoded from this %T (%v): change the value or the codec", value, err), err)
	}
	return spec, nil
}

// Add is [Client.Add] with value as the payload.
func (k Kind[T]) Add(ctx context.Context, c *Client, value T, spec Spec) (Added, error) {
	spec, err := k.Spec(value, spec)
	if err != nil {
		return Added{}, err
	}
	return c.Add(ctx, spec)
}

// Handler decodes each payload for handle. A firing whose payload cannot be decoded
// is dead at once with the reason, since no retry would change it.
func (k Kind[T]) Handler(handle func(ctx context.Context, firing Firing, value T) error) Handler {
	if handle == nil {
		return nil
	}
	codec := k.codec()
	return func(ctx context.Context, firing Firing) error {
		var value T
		if err := codec.Unmarshal(firing.Payload, &value); err != nil {
			return Permanent(fmt.Errorf("the payload is not a %T: %w", value, err))
		}
		return handle(ctx, firing, value)
	}
}

// Work is [Client.Work] on the kind's subject, with [Kind.Handler].
func (k Kind[T]) Work(ctx context.Context, c *Client, handle func(ctx context.Context, firing Firing, value T) error, cfg WorkerConfig) (*Worker, error) {
	return c.Work(ctx, k.Subject, k.Handler(handle), cfg)
}
