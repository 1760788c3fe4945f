package bench

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/natsched/natsched/broker/client"
	"github.com/natsched/natsched/payload"
)

var (
	rowWork      = &measure{"200,000 due at once, to a Work handler", perSecond, "built-in, unconfirmed", 4}
	rowKeyedWork = &measure{"The same with 10,000 keys", perSecond, "no keys", 0.6}
	rowOneKey    = &measure{"5,000 due at once with one key", perSecond, "", 0}

	rowHeld = &measure{"100,000 held subjects, at rest", ofACore, "", 5}
)

// neighbours are subjects that never answer. Until each has been tried once, the scheduler cannot tell them from healthy ones.
var neighbours = []struct {
	row        *measure
	subscribed bool
	headStart  time.Duration
}{
	{&measure{"Worst lateness beside 100,000 absent subjects", milliseconds, "", 100}, false, 1500 * time.Millisecond},
	{&measure{"Worst lateness beside 100,000 silent subjects", milliseconds, "", 100}, true, 1500 * time.Millisecond},
	{&measure{"The same while all are first tried at once", milliseconds, "", 100}, true, 0},
}

// working is a real worker with default settings, whose handler only checks its job off.
func working(c *contender, subject string, handle func(body []byte)) (stop func(), err error) {
	tenant, err := client.New(c.nc, c.tenant)
	if err != nil {
		return nil, err
	}
	worker, err := tenant.Work(c.ctx, subject, func(_ context.Context, firing client.Firing) error {
		handle(firing.Payload)
		return nil
	}, client.WorkerConfig{})
	if err != nil {
		return nil, err
	}
	// A worker or a runner that is left on a subject of our own harms nothing.
	return func() {
		_ = worker.Drain(c.ctx)
		_, _ = ask[payload.Runner](c, payload.OpUnregister, payload.Runner{Target: subject})
	}, nil
}

func measureWork(r *run) error {
	plain := load{jobs: r.count(200_000), target: "work"}
	keyed, keys := plain, r.count(10_000)
	keyed.key = func(i int) string { return strconv.Itoa(i % keys) }
	if err := r.with(bursting(plain, listening, rowWork), builtIn); err != nil {
		return err
	}
	err := r.with(func(c *contender) error {
		rate, err := c.burst(plain, working, nil)
		if err == nil {
			c.record(rowWork, true, rate)
			c.record(rowKeyedWork, false, rate)
		}
		return err
	}, natsched)
	if err != nil {
		return err
	}
	if err := r.with(bursting(keyed, working, rowKeyedWork), natsched); err != nil {
		return err
	}
	oneKey := load{jobs: r.count(5000), target: "work", key: func(int) string { return "one" }}
	return r.with(bursting(oneKey, working, rowOneKey), natsched)
}

func measureHeld(r *run) error {
	return r.with(func(c *contender) error {
		subjects := c.count(100_000)
		if _, err := c.add(load{jobs: subjects, target: "absent", spread: true, due: together()}); err != nil {
			return err
		}
		// By then the probes have slowed down, and the span takes in a whole round of them.
		if err := c.sleepUntil(time.Now().Add(time.Duration(subjects) * 400 * time.Microsecond)); err != nil {
			return err
		}
		load, err := c.loadOver(time.Duration(subjects) * time.Second / 1500)
		c.record(rowHeld, true, load)
		return err
	}, natsched)
}

// loadOver is the share of a core that the scheduler takes for a while, in per cent.
func (c *contender) loadOver(span time.Duration) (float64, error) {
	before, err := c.children[0].cpuSeconds()
	if err = cmp.Or(err, c.sleepUntil(time.Now().Add(span))); err != nil {
		return 0, err
	}
	after, err := c.children[0].cpuSeconds()
	return 100 * (after - before) / span.Seconds(), err
}

func measureNeighbours(r *run) error {
	for _, n := range neighbours {
		err := r.with(func(c *contender) error {
			worst, err := c.latenessBeside(c.count(100_000), n.subscribed, n.headStart)
			if err == nil {
				c.record(n.row, true, worst)
			}
			return err
		}, natsched)
		if err != nil {
			return err
		}
	}
	return nil
}

// latenessBeside gives the worst lateness of a healthy target while a job comes due
// on each of many subjects that never answer, and through their first time-outs and retries.
func (c *contender) latenessBeside(subjects int, subscribed bool, headStart time.Duration) (float64, error) {
	const ack, span = 2 * time.Second, 8 * time.Second
	if subscribed {
		// On the healthy target's connection its messages would queue behind these.
		nc, err := nats.Connect(c.address, nats.NoReconnect())
		if err != nil {
			return 0, err
		}
		defer nc.Close()
		if _, err := subscribe(nc, c.prefix+".unwell.*", func(*nats.Msg) {}); err != nil {
			return 0, err
		}
	}
	healthy := max(c.count(int(span.Milliseconds())), 1000)
	lead, tried, err := c.timeToAdd(subjects + healthy)
	if err != nil {
		return 0, err
	}
	start := time.Now().Add(lead + headStart).Truncate(time.Millisecond)
	if _, err := c.add(load{jobs: subjects, target: "unwell", spread: true, ack: ack, due: allAt(start.Add(100*time.Millisecond - headStart))}); err != nil {
		return 0, err
	}
	late, err := c.paced(start, time.Duration(healthy)*time.Millisecond, nil)
	if err != nil {
		return 0, err
	}
	if pending, err := c.pending(); err != nil {
		return 0, err
	} else if pending < subjects+tried {
		return 0, fmt.Errorf("%d jobs are pending, and %d were never confirmed", pending, subjects+tried)
	}
	return late.worst(), nil
}
