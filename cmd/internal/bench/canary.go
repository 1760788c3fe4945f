package bench

import (
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/natsched/natsched/payload"
)

// canary adds one job after another that is due at once, on a connection of its own, and times each until it arrives.
type canary struct {
	nc      *nats.Conn
	arrived *nats.Subscription
	add     *nats.Msg
}

func (c *contender) startCanary() (*canary, error) {
	nc, err := nats.Connect(c.address, nats.NoReconnect())
	if err != nil {
		return nil, err
	}
	target := c.prefix + ".canary"
	add := &nats.Msg{Subject: payload.Subject(c.tenant, payload.OpAdd), Header: nats.Header{"Sched-Target": {target}, "Sched-Delay": {"0s"}}}
	arrived, err := nc.SubscribeSync(target)
	return &canary{nc, arrived, add}, err
}

// watch goes on until stop, which gives the worst delay in milliseconds.
func (c *canary) watch() (stop func() (float64, error)) {
	var worst time.Duration
	stopped, ended := make(chan struct{}), make(chan error)
	go func() {
		for {
			began := time.Now()
			err := c.nc.PublishMsg(c.add)
			if err == nil {
				_, err = c.arrived.NextMsg(silence)
			}
			if worst = max(worst, time.Since(began)); err != nil {
				ended <- fmt.Errorf("an unrelated job: %w", err)
				return
			}
			select {
			case <-stopped:
				ended <- nil
				return
			case <-time.After(5 * time.Millisecond):
			}
		}
	}()
	return func() (float64, error) {
		close(stopped)
		err := <-ended
		return worst.Seconds() * 1000, err
	}
}
