package bench

import (
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/natsched/natsched/payload"
)

const (
	unsynced = "built-in"
	synced   = "built-in, fsync on"
)

var (
	rowAccept       = &measure{"Jobs accepted", perSecond, unsynced, 1.5}
	rowAcceptSynced = &measure{"Jobs accepted", perSecond, synced, 20}
	rowReplicas     = &measure{"Jobs accepted, three replicas", perSecond, unsynced, 2}
	rowBurst        = &measure{"200,000 due at once, plain subscriber", perSecond, unsynced, 3}
	rowRunner       = &measure{"200,000 due at once, confirming runner", perSecond, "built-in, unconfirmed", 1.5}
	rowLateness     = &measure{"p99 lateness at 1,000/s", milliseconds, unsynced, 0.04}
	rowMemory       = &measure{"Memory, 1 million pending", megabytes, unsynced, 0.5}
	rowRestart      = &measure{"kill -9 to ready, 1 million pending", seconds, unsynced, 1}
	rowScattered    = &measure{"1 million due in random order, after a restart", perSecond, unsynced, 1}
	rowSingle       = &measure{"Jobs accepted, one at a time", perSecond, synced, 0}
	rowStream       = &measure{"Firing into a stream", perSecond, synced, 0}
	rowAtomicStream = &measure{"Firing into a stream that allows atomic batches", perSecond, synced, 0}
)

// accepting measures the adds of jobs that are due tomorrow, and checks that all are held.
func accepting(l load, rows ...*measure) func(*contender) error {
	return func(c *contender) error {
		l.target, l.due = "later", farOff()
		rate, err := c.add(l)
		if err == nil && c.Server == nil {
			err = c.awaitPending(l.jobs)
		}
		if err != nil {
			return err
		}
		for _, row := range rows {
			c.record(row, c.ours, rate)
		}
		return nil
	}
}

func measureAccept(r *run) error {
	many := load{jobs: r.count(500_000)}
	if r.Server != nil {
		return r.with(accepting(many, rowAccept), natsched)
	}
	if err := r.with(accepting(many, rowAccept), builtIn); err != nil {
		return err
	}
	if err := r.with(accepting(load{jobs: r.count(15_000)}, rowAcceptSynced), setup{synced: true}); err != nil {
		return err
	}
	return r.with(accepting(many, rowAccept, rowAcceptSynced), natsched)
}

func measureReplicas(r *run) error {
	return r.with(accepting(load{jobs: r.count(200_000)}, rowReplicas), setup{cluster: true}, setup{ours: true, cluster: true})
}

func measureSingle(r *run) error {
	return r.with(accepting(load{jobs: r.count(5000), inFlight: 1}, rowSingle), setup{synced: true}, natsched)
}

// burst gives the rate at which jobs that are due at one instant arrive. If
// stored is set, they have arrived once it returns.
func (c *contender) burst(target string, jobs int, confirm bool, stored func() error) (float64, error) {
	lead, _, err := c.timeToAdd(jobs)
	if err != nil {
		return 0, err
	}
	arrivals, err := c.receive(target, jobs, confirm)
	if err != nil {
		return 0, err
	}
	due := time.Now().Add(lead).Truncate(time.Millisecond)
	if _, err := c.add(load{jobs: jobs, target: target, due: allAt(due)}); err != nil {
		return 0, err
	}
	if time.Now().After(due) {
		return 0, errTooSlow
	}
	ended, err := arrivals.wait(due, c.ours)
	if err == nil && stored != nil {
		err = stored()
		ended = time.Now()
	}
	return float64(jobs) / ended.Sub(due).Seconds(), err
}

func measureBurst(r *run) error {
	jobs := r.count(200_000)
	err := r.with(func(c *contender) error {
		rate, err := c.burst("plain", jobs, false, nil)
		if err != nil {
			return err
		}
		if c.record(rowBurst, c.ours, rate); !c.ours {
			c.record(rowRunner, false, rate)
		}
		return nil
	}, both...)
	if err != nil {
		return err
	}
	return r.with(func(c *contender) (err error) {
		runner := payload.Runner{Target: c.prefix + ".work", MaxInFlight: inFlight}
		if _, err := ask[payload.Runner](c, payload.OpRegister, runner); err != nil {
			return err
		}
		defer ask[payload.Runner](c, payload.OpUnregister, runner) //nolint:errcheck // a runner for a subject of our own harms nothing
		rate, err := c.burst("work", jobs, true, nil)
		if err == nil {
			c.record(rowRunner, true, rate)
		}
		return err
	}, natsched)
}

func measureStream(r *run) error {
	jobs := r.count(20_000)
	err := r.with(func(c *contender) error {
		// The built-in schedules store each firing in their own stream, and then republish it.
		rate, err := c.burst("stored", jobs, false, nil)
		if err == nil {
			c.record(rowStream, false, rate)
			c.record(rowAtomicStream, false, rate)
		}
		return err
	}, setup{synced: true})
	for _, row := range []*measure{rowStream, rowAtomicStream} {
		if err != nil {
			break
		}
		err = r.with(func(c *contender) error {
			stream, err := c.js.CreateStream(c.ctx, jetstream.StreamConfig{
				Name: "TARGET", Subjects: []string{c.prefix + ".stored"}, AllowAtomicPublish: row == rowAtomicStream,
			})
			if err != nil {
				return err
			}
			rate, err := c.burst("stored", jobs, false, func() error { return c.awaitStored(stream, jobs) })
			if err == nil {
				c.record(row, true, rate)
			}
			return err
		}, natsched)
	}
	return err
}

// lateness has a thousand jobs a second come due for a while. If disturb is set, it
// runs from the first, and only the jobs due before it returns are counted.
func (c *contender) lateness(span time.Duration, disturb func(until time.Time) error) (float64, error) {
	jobs := int(span.Milliseconds())
	arrivals, err := c.receive("paced", jobs, false)
	if err != nil {
		return 0, err
	}
	start := time.Now().Add(1500 * time.Millisecond).Truncate(time.Millisecond)
	end := start.Add(span)
	if _, err := c.add(load{jobs: jobs, target: "paced", due: func(i int) time.Time { return start.Add(time.Duration(i) * time.Millisecond) }}); err != nil {
		return 0, err
	}
	if time.Now().After(start) {
		return 0, errTooSlow
	}
	counted := end
	if disturb != nil {
		if err := c.sleepUntil(start); err != nil {
			return 0, err
		}
		if err := disturb(end); err != nil {
			return 0, err
		}
		counted = time.Now()
	}
	if _, err := arrivals.wait(end, c.ours); err != nil {
		return 0, err
	}
	return arrivals.p99(start, counted)
}

func measureLateness(r *run) error {
	return r.with(func(c *contender) error {
		p99, err := c.lateness(time.Duration(r.count(5000))*time.Millisecond, nil)
		if err == nil {
			c.record(rowLateness, c.ours, p99)
		}
		return err
	}, both...)
}

// population is what is measured of a large store.
type population struct{ memory, restart, firing float64 }

// populate adds jobs that are due within one second in random order, restarts
// the scheduler before that, and receives them.
func (c *contender) populate(jobs, size int) (p population, err error) {
	lead, tried, err := c.timeToAdd(jobs * max(size/payloadBytes/4, 1))
	if err != nil {
		return p, err
	}
	const settle = time.Second
	due := time.Now().Add(lead + 2*settle + time.Duration(jobs)*7*time.Microsecond + time.Duration(jobs*size)*2).Truncate(time.Millisecond)
	c.say("adding %d jobs, due in %s", jobs, time.Until(due).Round(time.Second))
	if _, err = c.add(load{jobs: jobs, size: size, target: "many", due: scattered(due, time.Second)}); err != nil {
		return p, err
	}
	if err = c.sleepUntil(time.Now().Add(settle)); err != nil {
		return p, err
	}
	if p.memory, err = c.children[0].residentMB(); err != nil {
		return p, err
	}
	if time.Now().After(due) {
		return p, errTooSlow
	}
	if p.restart, err = c.restart(jobs + tried); err != nil {
		return p, err
	}
	arrivals, err := c.receive("many", jobs, false)
	if err != nil {
		return p, err
	}
	if time.Now().After(due) {
		return p, errTooSlow
	}
	ended, err := arrivals.wait(due, c.ours)
	p.firing = float64(jobs) / ended.Sub(due).Seconds()
	return p, err
}

func measureMillion(r *run) error {
	return r.with(func(c *contender) error {
		p, err := c.populate(r.count(1_000_000), payloadBytes)
		if err == nil {
			c.record(rowMemory, c.ours, p.memory)
			c.record(rowRestart, c.ours, p.restart)
			c.record(rowScattered, c.ours, p.firing)
		}
		return err
	}, both...)
}
