package client

import (
	"context"

	"github.com/natsched/natsched/payload"
)

// Register has the firings on a runner's subjects wait for confirmation. It
// replaces the runner of the same target, and returns it with its defaults.
func (c *Client) Register(ctx context.Context, runner payload.Runner) (payload.Runner, error) {
	if err := runner.Validate(); err != nil {
		return payload.Runner{}, err
	}
	return ask[payload.Runner](ctx, c, payload.OpRegister, runner)
}

// Unregister removes the runner that was registered with this target, and returns it.
func (c *Client) Unregister(ctx context.Context, target string) (payload.Runner, error) {
	return ask[payload.Runner](ctx, c, payload.OpUnregister, payload.Runner{Target: target})
}

// Runners lists the registered runners.
func (c *Client) Runners(ctx context.Context) ([]payload.Runner, error) {
	reply, err := call[payload.Runners](ctx, c, c.newRequest(payload.OpRunners, nil, nil))
	return reply.Runners, err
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
