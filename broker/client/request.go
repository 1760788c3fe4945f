package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	json "github.com/go-json-experiment/json/v1"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nuid"

	"github.com/natsched/natsched/payload"
)

// request is one operation, ready to be sent any number of times.
type request struct {
	op     payload.Op
	effect effect
	msg    nats.Msg
	// lengthy says that it may take seconds. A resend would only start it again, and the reply to an apply would show no difference.
	lengthy bool
	ownID   bool // The Nats-Msg-Id is ours, so only our own resend can be a duplicate.
}

// newRequest keeps header, and may add to it.
func (c *Client) newRequest(op payload.Op, header Header, body []byte) request {
	r := request{op: op, effect: effectOf(op)}
	if r.effect == deduplicated && len(header[payload.HeaderMsgID]) == 0 {
		if header == nil {
			header = Header{}
		}
		header[payload.HeaderMsgID], r.ownID = []string{nuid.Next()}, true
	}
	r.msg = nats.Msg{Subject: payload.Subject(c.tenant, op), Header: nats.Header(header), Data: body}
	return r
}

// resent matches the reply to a duplicate. Quotes inside JSON strings are escaped, so no id can be mistaken for a field.
var resent = regexp.MustCompile(`"status":"duplicate"((?:,"(?:next|dialect)":"[^"]*")*),"first_status":("\w+")`)

// hideResend makes the reply to our own resend read like the one that was lost.
func (r *request) hideResend(reply []byte) []byte {
	if !r.ownID || !bytes.Contains(reply, []byte(`"status":"duplicate"`)) {
		return reply
	}
	return resent.ReplaceAll(reply, []byte(`"status":$2$1`))
}

// Request sends one operation as it is and returns the reply's body. It rides
// through a failover as the typed methods do, and gives an add, a batch or a
// submission a Nats-Msg-Id if it has none.
func (c *Client) Request(ctx context.Context, op payload.Op, header Header, body []byte) ([]byte, error) {
	if !slices.Contains(payload.Ops(), op) {
		return nil, payload.Errorf(payload.CodeInvalidRequest, "unknown operation %s: use one of %q", payload.Quote(string(op)), payload.Ops())
	}
	header, err := rawHeader(header)
	if err != nil {
		return nil, err
	}
	r := c.newRequest(op, header, body)
	r.classify()
	return c.send(ctx, &r)
}

// classify notes what only the body tells.
func (r *request) classify() {
	var asked struct {
		DryRun                bool `json:"dry_run"`
		Quick                 bool
		Target, State, Search string
	}
	switch r.op {
	case payload.OpList:
		r.lengthy = json.Unmarshal(r.msg.Data, &asked) == nil && !asked.Quick && asked.Target+asked.State+asked.Search != ""
	case payload.OpRemove, payload.OpReplay, payload.OpImport, payload.OpShift, payload.OpApply:
		if r.lengthy = true; json.Unmarshal(r.msg.Data, &asked) == nil && asked.DryRun {
			r.effect = reads
		}
	}
}

// rawHeader copies a caller's headers, leaving a request id that the scheduler will honour, or none.
func rawHeader(given Header) (Header, error) {
	header := make(Header, len(given)+1)
	maps.Copy(header, given)
	id := strings.TrimSpace(given.Get(payload.HeaderMsgID))
	for name, values := range given {
		switch {
		case slices.ContainsFunc(values, func(value string) bool { return strings.ContainsAny(value, "\r\n") }):
			return nil, payload.Invalid(payload.FieldHeaders, "hold a line break in the value of %s: remove it", payload.Quote(name))
		case strings.EqualFold(name, payload.HeaderFiredJob), strings.EqualFold(name, payload.HeaderFiredCopy):
			id = "" // It is the id of the firing that is being scheduled again.
			delete(header, name)
		case strings.EqualFold(name, payload.HeaderMsgID):
			delete(header, name)
		}
	}
	if id != "" {
		header[payload.HeaderMsgID] = []string{id}
	}
	return header, nil
}

// send makes tries until one is answered for good, or another would be unsafe or too late.
func (c *Client) send(ctx context.Context, r *request) ([]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, notSent(err)
	}
	t := c.newTries(ctx, r.effect)
	for t.lengthy = r.lengthy; ; {
		t.sent = time.Now()
		reply, err := c.try(ctx, &r.msg, t.replyBy())
		if err == nil {
			err = c.refusalIn(r.op, reply)
		}
		if err == nil {
			return r.hideResend(reply.Data), nil
		}
		if errors.Is(err, nats.ErrNoResponders) {
			err = c.explainAbsence(ctx)
		}
		next := t.failed(err, time.Now(), c.served.Load())
		if !next.IsZero() {
			select {
			case <-ctx.Done():
			case <-time.After(time.Until(next)):
			}
		}
		if cause := whyStopped(ctx, &t); cause != nil || next.IsZero() || !t.mayResend(time.Now()) {
			return nil, t.verdict(cause)
		}
	}
}

// whyStopped is the context's error, if that is what ends the tries. Its
// deadline can be seen to have passed a moment before it reports so.
func whyStopped(ctx context.Context, t *tries) error {
	if !isPassing(t.last) {
		return nil
	}
	if deadline, ok := ctx.Deadline(); ok && ctx.Err() == nil && time.Until(deadline) <= 0 {
		return context.DeadlineExceeded
	}
	return ctx.Err()
}

func notSent(cause error) error {
	return because(payload.Errorf(payload.CodeUnavailable, "the request was not sent: %v", cause), cause)
}

// call sends a request and decodes its JSON reply.
func call[Reply any](ctx context.Context, c *Client, r request) (Reply, error) {
	body, err := c.send(ctx, &r)
	if err != nil {
		return *new(Reply), err
	}
	return decodeReply[Reply](&r, body)
}

func decodeReply[Reply any](r *request, body []byte) (reply Reply, err error) {
	if err := json.Unmarshal(body, &reply); err != nil {
		code := payload.CodeOutcomeUnknown
		if r.effect == reads {
			code = payload.CodeUnavailable
		}
		return reply, payload.Errorf(code, "the reply on %s is not a scheduler's (%v): see what else answers there", r.msg.Subject, err)
	}
	return reply, nil
}

// ask runs an operation that takes JSON.
func ask[Reply, Query any](ctx context.Context, c *Client, op payload.Op, query Query) (Reply, error) {
	body, err := json.Marshal(query)
	if err != nil {
		return *new(Reply), fmt.Errorf("encode the %s request: %w", op, payload.AsError(err, payload.CodeInvalidRequest))
	}
	r := c.newRequest(op, nil, body)
	r.classify()
	return call[Reply](ctx, c, r)
}
