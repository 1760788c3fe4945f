package client

import (
	"context"
	"strings"

	"github.com/natsched/natsched/payload"
)

// Register has the firings on a runner's subjects wait for confirmation, and
// returns the runner as it then is. Of one that exists it changes the settings that
// are not zero, and puts those named by reset back to their defaults.
func (c *Client) Register(ctx context.Context, runner payload.Runner, reset ...payload.Field) (payload.Runner, error) {
	request := payload.Registration{Runner: runner, Clear: reset}
	if err := request.Validate(); err != nil {
		return payload.Runner{}, err
	}
	return ask[payload.Runner](ctx, c, payload.OpRegister, request)
}

// Unregister removes the runner that was registered with this target, and returns it.
// The subjects that the target matches need no longer confirm just because they have before.
func (c *Client) Unregister(ctx context.Context, target string) (payload.Runner, error) {
	return ask[payload.Runner](ctx, c, payload.OpUnregister, payload.Runner{Target: target})
}

// Runners lists the registered runners, and the subjects that have been learned to confirm.
func (c *Client) Runners(ctx context.Context) ([]payload.Runner, error) {
	reply, err := call[payload.Runners](ctx, c, c.newRequest(payload.OpRunners, nil, nil))
	return reply.Runners, err
}

// Activity counts how each target's firings have ended since the leader took over.
func (c *Client) Activity(ctx context.Context) (payload.Activity, error) {
	return call[payload.Activity](ctx, c, c.newRequest(payload.OpActivity, nil, nil))
}

// Stats describes the tenant.
func (c *Client) Stats(ctx context.Context) (payload.Stats, error) {
	return call[payload.Stats](ctx, c, c.newRequest(payload.OpStats, nil, nil))
}

// Standby has the tenant accept jobs and fire none, until [Client.Start]. It survives a restart.
func (c *Client) Standby(ctx context.Context) (payload.Stats, error) {
	return call[payload.Stats](ctx, c, c.newRequest(payload.OpStandby, nil, nil))
}

// Start ends a [Client.Standby].
func (c *Client) Start(ctx context.Context) (payload.Stats, error) {
	return call[payload.Stats](ctx, c, c.newRequest(payload.OpStart, nil, nil))
}

// StandbyTarget holds the jobs of the targets that match, those added later included, until
// [Client.StartTarget]. The target is a subject, which may have wildcards, or a URL.
func (c *Client) StandbyTarget(ctx context.Context, target string) (payload.Stats, error) {
	return c.hold(ctx, payload.OpStandby, payload.Hold{Target: target})
}

// StartTarget ends a [Client.StandbyTarget].
func (c *Client) StartTarget(ctx context.Context, target string) (payload.Stats, error) {
	return c.hold(ctx, payload.OpStart, payload.Hold{Target: target})
}

func (c *Client) hold(ctx context.Context, op payload.Op, hold payload.Hold) (payload.Stats, error) {
	// An unset variable must not stand for the whole tenant.
	if strings.TrimSpace(hold.Target) == "" {
		return payload.Stats{}, payload.Invalid(payload.FieldTarget, "is empty: give a subject or a URL")
	}
	if err := hold.Validate(); err != nil {
		return payload.Stats{}, err
	}
	return ask[payload.Stats](ctx, c, op, hold)
}
