// Package trial ends free trials after 30 days. It is here for its test, which
// uses brokertest to cover that month in a second.
package trial

import (
	"context"
	"time"

	"github.com/natsched/natsched/broker/client"
	"github.com/natsched/natsched/payload"
)

// Length is how long a trial lasts.
const Length = 30 * 24 * time.Hour

const subject = "trials.end"

// Begin starts a user's trial. Beginning again does not lengthen it.
func Begin(ctx context.Context, c *client.Client, user string) error {
	_, err := c.Add(ctx, client.Spec{
		ID: "trial-" + user, Target: subject, Delay: Length, IfExists: payload.IfExistsKeep, Payload: []byte(user),
	})
	return err
}

// Upgrade keeps a user's trial from ending.
func Upgrade(ctx context.Context, c *client.Client, user string) error {
	_, err := c.Remove(ctx, payload.ByID("trial-"+user))
	return err
}

// OnEnd calls end for each user whose trial runs out.
func OnEnd(ctx context.Context, c *client.Client, end func(user string) error) (*client.Worker, error) {
	return c.Work(ctx, subject, func(_ context.Context, f client.Firing) error {
		return end(string(f.Payload))
	}, client.WorkerConfig{})
}
