package client

import (
	"context"
	"time"

	"github.com/natsched/natsched/payload"
)

// PauseUntil is [Client.PauseDetailed] for a pause that ends by itself, also after a restart. A job that
// is paused with no end stays so, unless the selection names it or the state paused.
func (c *Client) PauseUntil(ctx context.Context, selection Selection, until time.Time) (payload.Changed, error) {
	pause := payload.Pause{Selection: selection, Until: payload.TimeOf(until)}
	if err := pause.Validate(); err != nil {
		return payload.Changed{}, err
	}
	if until.IsZero() {
		return payload.Changed{}, errNoEnd
	}
	return ask[payload.Changed](ctx, c, payload.OpPause, pause)
}

// StandbyUntil is [Client.Standby] that ends by itself, also after a restart.
func (c *Client) StandbyUntil(ctx context.Context, until time.Time) (payload.Stats, error) {
	if until.IsZero() {
		return payload.Stats{}, errNoEnd
	}
	return ask[payload.Stats](ctx, c, payload.OpStandby, payload.Hold{Until: payload.TimeOf(until)})
}

// StandbyTargetUntil is [Client.StandbyTarget] that ends by itself, also after a restart.
func (c *Client) StandbyTargetUntil(ctx context.Context, target string, until time.Time) (payload.Stats, error) {
	if until.IsZero() {
		return payload.Stats{}, errNoEnd
	}
	return c.hold(ctx, payload.OpStandby, payload.Hold{Target: target, Until: payload.TimeOf(until)})
}

// errNoEnd keeps an unset variable from stopping jobs for good.
var errNoEnd = payload.Invalid(payload.FieldUntil, "is the zero time: give when it is to end")
