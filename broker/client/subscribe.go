package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/natsched/natsched/journal/jsapi"
	"github.com/natsched/natsched/payload"
)

// Listen calls handle, one at a time, with the tenant's events of the given
// kinds, or of all kinds. Events are not stored: a listener that is away or far
// behind misses some.
//
// ctx bounds only the start. The subscription lasts until it is unsubscribed or drained.
func (c *Client) Listen(ctx context.Context, handle func(Event), kinds ...payload.EventKind) (*nats.Subscription, error) {
	kinds = slices.Clone(kinds)
	for i, kind := range kinds {
		kinds[i] = payload.EventKind(strings.ToLower(strings.TrimSpace(string(kind))))
		if !slices.Contains(payload.EventKinds(), kinds[i]) {
			return nil, payload.Invalid("kind", "%s is not known: use one of %q", payload.Quote(string(kind)), payload.EventKinds())
		}
	}
	// One subscription keeps events of different kinds in order.
	subject := payload.EventSubject(c.tenant, "*")
	if len(kinds) == 1 {
		subject = payload.EventSubject(c.tenant, kinds[0])
	}
	return c.subscribe(ctx, subject, func(msg *nats.Msg) {
		var event Event
		if err := json.Unmarshal(msg.Data, &event); err != nil {
			c.log.Warn("ignoring a message that is not an event", "subject", msg.Subject, "error", err)
		} else if len(kinds) == 0 || slices.Contains(kinds, event.Kind) {
			handle(event)
		}
	})
}

func (c *Client) subscribe(ctx context.Context, subject string, handle nats.MsgHandler) (*nats.Subscription, error) {
	before := c.nc.LastError()
	sub, err := c.nc.Subscribe(subject, handle)
	if err != nil {
		return nil, fmt.Errorf("subscribe to %s: %w", subject, err)
	}
	if err := c.awaitSubscribed(ctx, sub, before); err != nil {
		return nil, err
	}
	return sub, nil
}

// awaitSubscribed returns once the server has accepted sub, and otherwise ends it.
// before is the connection's last error ahead of subscribing.
func (c *Client) awaitSubscribed(ctx context.Context, sub *nats.Subscription, before error) error {
	err := c.flush(ctx)
	if err != nil {
		err = because(payload.Errorf(payload.CodeUnavailable, "NATS did not confirm the subscription to %s: %v", sub.Subject, err), err)
	} else if jsapi.DeniedSince(c.nc, before) == (jsapi.Denial{Subject: sub.Subject}) {
		err = payload.Errorf(payload.CodeForbidden, "NATS permissions forbid this user to subscribe to %s: allow it, or use other credentials", sub.Subject)
	} else if c.isOverSubscriptionLimit(before) {
		err = because(payload.Errorf(payload.CodeFull, "NATS refused the subscription to %s, since the connection has as many as its max_subscriptions allows: "+
			"raise that, or use another connection", sub.Subject), nats.ErrMaxSubscriptionsExceeded)
	}
	if err != nil {
		_ = sub.Unsubscribe() // It fails only if the subscription has ended already.
	}
	return err
}

// isOverSubscriptionLimit is for just after a subscription has been flushed. The error names no
// subject and stays set, so if it was there before, the count at which it came must decide.
func (c *Client) isOverSubscriptionLimit(before error) bool {
	if !errors.Is(c.nc.LastError(), nats.ErrMaxSubscriptionsExceeded) {
		return false
	}
	count := int64(c.nc.NumSubscriptions())
	if !errors.Is(before, nats.ErrMaxSubscriptionsExceeded) || c.refusedSubscriptions.Load() == 0 {
		c.refusedSubscriptions.Store(count)
	}
	return count >= c.refusedSubscriptions.Load()
}

// flush waits until the server has all that this connection sent.
func (c *Client) flush(ctx context.Context) error {
	if _, ok := ctx.Deadline(); !ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, c.timeout)
		defer cancel()
	}
	return c.nc.FlushWithContext(ctx)
}
