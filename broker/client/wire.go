package client

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/natsched/natsched/journal/jsapi"
	"github.com/natsched/natsched/payload"
)

const (
	pingWait = time.Second
	// denialPoll is how often a request that has no reply looks for a permissions error.
	denialPoll = 100 * time.Millisecond
)

var (
	errConnectionGone   = errors.New("the NATS connection is closed")
	errRepliesForbidden = errors.New("replies are forbidden")
	errDisconnected     = payload.Errorf(payload.CodeUnavailable, "the connection to NATS is down: check the server and the network")
)

// try sends msg once. Its error is nats.ErrNoResponders or a *payload.Error.
func (c *Client) try(ctx context.Context, msg *nats.Msg, replyBy time.Time) (*nats.Msg, error) {
	if err := c.checkConnected(); err != nil {
		return nil, err
	}
	ctx, deny := context.WithCancelCause(ctx)
	defer deny(nil)
	waiting, stop := context.WithDeadline(ctx, replyBy)
	defer stop()
	if err := waiting.Err(); err != nil {
		return nil, notSent(err)
	}
	before := c.nc.LastError()
	watch := time.AfterFunc(denialPoll, func() {
		for waiting.Err() == nil {
			if err := c.denial(before, msg.Subject, c.nc.NewRespInbox()); err != nil {
				deny(err)
			}
			select {
			case <-waiting.Done():
			case <-time.After(denialPoll):
			}
		}
	})
	defer watch.Stop()

	reply, err := c.nc.RequestMsgWithContext(waiting, msg)
	if err == nil || errors.Is(err, nats.ErrNoResponders) {
		return reply, err
	}
	if denied := context.Cause(ctx); errors.Is(denied, ErrForbidden) || errors.Is(denied, errRepliesForbidden) {
		return nil, denied
	}
	return nil, c.explainFailure(msg, err)
}

// checkConnected keeps a request out of the reconnect buffer, from which it
// could be sent long after we gave up on it.
func (c *Client) checkConnected() error {
	switch c.nc.Status() {
	case nats.CONNECTED, nats.DRAINING_SUBS:
		return nil
	case nats.CLOSED, nats.DRAINING_PUBS:
		return because(payload.Errorf(payload.CodeUnavailable, "%v", errConnectionGone), errors.Join(errConnectionGone, nats.ErrConnectionClosed))
	}
	return errDisconnected
}

// explainFailure takes any error that does not prove that msg stayed here as a doubt.
func (c *Client) explainFailure(msg *nats.Msg, err error) error {
	switch {
	case errors.Is(err, nats.ErrMaxPayload):
		return payload.Errorf(payload.CodeTooLarge, "the request is %d bytes with its headers, over the server's max_payload of %d: send less, or store the data elsewhere and schedule a reference to it",
			msg.Size()-len(msg.Subject)-len(msg.Reply), c.nc.MaxPayload())
	case errors.Is(err, nats.ErrBadHeaderMsg):
		return payload.Invalid(payload.FieldHeaders, "hold a name that NATS cannot carry: use letters, digits and hyphens")
	case errors.Is(err, nats.ErrReconnectBufExceeded):
		return errDisconnected
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled):
		return c.noReply(msg.Subject)
	}
	return payload.Errorf(payload.CodeOutcomeUnknown, "no reply on %s: %v", msg.Subject, err)
}

func (c *Client) noReply(subject string) error {
	if prefix := c.nc.Opts.InboxPrefix; prefix != "" && prefix[0] != '_' {
		return payload.Errorf(payload.CodeOutcomeUnknown, "no reply came on %s in time: a scheduler answers to the inbox prefix %s "+
			"only if the tenant may target it, so try one that begins with an underscore", subject, payload.Quote(prefix))
	}
	return payload.Errorf(payload.CodeOutcomeUnknown, "no reply came on %s in time", subject)
}

// denial finds a permissions error about a request. NATS reports one only as the
// connection's last error, which stays set; before is what it was ahead of the request.
func (c *Client) denial(before error, subject, reply string) error {
	if jsapi.DeniedSince(c.nc, before) == (jsapi.Denial{Publish: true, Subject: subject}) {
		return payload.Errorf(payload.CodeForbidden, "NATS permissions forbid this user to publish to %s: allow it, or use other credentials", subject)
	}
	inboxes := reply[:strings.LastIndexByte(reply, '.')] + ".*"
	if jsapi.DenialIn(c.nc.LastError()) == (jsapi.Denial{Subject: inboxes}) {
		return because(payload.Errorf(payload.CodeOutcomeUnknown,
			"NATS permissions forbid this user to subscribe to %s, where replies come: allow it, or set an allowed inbox prefix", inboxes), errRepliesForbidden)
	}
	return nil
}

// explainAbsence says why nobody took a request: a failover, or a tenant that nobody serves.
func (c *Client) explainAbsence(ctx context.Context) error {
	_, err := c.try(ctx, &nats.Msg{Subject: payload.PingSubject(c.tenant)}, time.Now().Add(pingWait))
	if err == nil {
		c.served.Store(true)
	}
	if errors.Is(err, nats.ErrNoResponders) || errors.Is(err, ErrForbidden) || err != nil && ctx.Err() != nil && !c.served.Load() {
		return because(payload.Errorf(payload.CodeUnavailable,
			"no scheduler serves tenant %q on this NATS server: check the name and whether it has moved, or start one with natsched serve --tenant %s", c.tenant, c.tenant), ErrNotServed)
	}
	return payload.Errorf(payload.CodeUnavailable, "tenant %q has no leader yet: its scheduler is starting or failing over, so try again", c.tenant)
}

// refusalIn returns the failure that a reply reports, if any.
func (c *Client) refusalIn(op payload.Op, reply *nats.Msg) error {
	if !c.served.Load() {
		c.served.Store(true)
	}
	if op == payload.OpSubmit {
		return intakeRefusal(reply.Data)
	}
	if len(reply.Header[payload.HeaderError])+len(reply.Header[payload.HeaderErrorCode]) == 0 {
		return nil
	}
	var body payload.ErrorReply
	if json.Unmarshal(reply.Data, &body) != nil || body.Error == nil {
		return payload.Errorf(payload.CodeOutcomeUnknown, "the scheduler failed: %s", payload.Quote(reply.Header.Get(payload.HeaderError)))
	}
	return body.Error
}

func intakeRefusal(reply []byte) error {
	var ack struct {
		Error *jetstream.APIError `json:"error"`
	}
	if json.Unmarshal(reply, &ack) != nil || ack.Error == nil {
		return nil
	}
	code := payload.CodeOutcomeUnknown
	switch refusal := ack.Error; {
	case jsapi.IsTooLarge(refusal):
		code = payload.CodeTooLarge
	case jsapi.IsFull(refusal), jsapi.IsStreamFull(refusal):
		code = payload.CodeFull
	case refusal.Code == payload.CodeInvalidRequest.Status():
		code = payload.CodeInvalidRequest
	}
	return payload.Errorf(code, "the intake stream did not store the job: %s", ack.Error.Description)
}
