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
	rowAccept       = &measure{"Jobs accepted", perSecond, unsynced, 2.5}
	rowAcceptSynced = &measure{"Jobs accepted", perSecond, synced, 20}
	rowReplicas     = &measure{"Jobs accepted, three replicas", perSecond, unsynced, 2}
	rowBurst        = &measure{"200,000 due at once, plain subscriber", perSecond, unsynced, 3}
	rowRunner       = &measure{"200,000 due at once, confirming runner", perSecond, "built-in, unconfirmed", 1.5}
	rowLateness     = &measure{"p99 lateness at 1,000/s", milliseconds, unsynced, 0.04}
	rowMemory       = &measure{"Memory, 1 million pending", megabytes, unsynced, 0.5}
	rowRestart      = &measure{"kill -9 to ready, 1 million pending", seconds, unsynced, 1}
	rowScattered    = &measure{"1 million due in random order, after a restart", perSecond, unsynced, 1}
	rowSingle       = &measure{"Jobs accepted, one at a time", perSecond, synced, 0.9}
	rowStream       = &measure{"Firing into a stream", perSecond, synced, 0}
	rowAtomicStream = &measure{"Firing into a stream that allows atomic batches", perSecond, synced, 0}
	rowSubjects     = &measure{"100,000 into an atomic stream, a subject each", perSecond, "one subject", 0}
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
func (c *contender) burst(l load, consume consumer, stored func() error) (float64, error) {
	lead, _, err := c.timeToAdd(l.jobs)
	if err != nil {
		return 0, err
	}
	arrivals, err := c.receive(l.pattern(), l.jobs, consume)
	if err != nil {
		return 0, err
	}
	due := time.Now().Add(lead).Truncate(time.Millisecond)
	l.due = allAt(due)
	if _, err := c.add(l); err != nil {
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
	return float64(l.jobs) / ended.Sub(due).Seconds(), err
}

// bursting measures a burst for some rows.
func bursting(l load, consume consumer, rows ...*measure) func(*contender) error {
	return func(c *contender) error {
		rate, err := c.burst(l, consume, nil)
		if err != nil {
			return err
		}
		for _, row := range rows {
			c.record(row, c.ours, rate)
		}
		return nil
	}
}

func measureBurst(r *run) error {
	l := load{jobs: r.count(200_000), target: "burst"}
	if err := r.with(bursting(l, listening, rowBurst, rowRunner), builtIn); err != nil {
		return err
	}
	if err := r.with(bursting(l, listening, rowBurst), natsched); err != nil {
		return err
	}
	return r.with(func(c *contender) error {
		runner := payload.Runner{Target: c.prefix + "." + l.target, MaxInFlight: inFlight}
		if _, err := ask[payload.Runner](c, payload.OpRegister, runner); err != nil {
			return err
		}
		defer ask[payload.Runner](c, payload.OpUnregister, runner) //nolint:errcheck // a runner for a subject of our own harms nothing
		return bursting(l, confirming, rowRunner)(c)
	}, natsched)
}

// intoStream gives the rate at which a burst is stored in a new stream.
func (c *contender) intoStream(l load, atomic bool) (float64, error) {
	stream, err := c.js.CreateStream(c.ctx, jetstream.StreamConfig{Name: "TARGET", Subjects: []string{c.prefix + "." + l.pattern()}, AllowAtomicPublish: atomic})
	if err != nil {
		return 0, err
	}
	return c.burst(l, listening, func() error { return c.awaitStored(stream, l.jobs) })
}

func storing(l load, atomic bool, row *measure, ours bool) func(*contender) error {
	return func(c *contender) error {
		rate, err := c.intoStream(l, atomic)
		if err == nil {
			c.record(row, ours, rate)
		}
		return err
	}
}

func measureStream(r *run) error {
	l := load{jobs: r.count(20_000), target: "stored"}
	// The built-in schedules store each firing in their own stream, and then republish it.
	if err := r.with(bursting(l, listening, rowStream, rowAtomicStream), setup{synced: true}); err != nil {
		return err
	}
	if err := r.with(storing(l, false, rowStream, true), natsched); err != nil {
		return err
	}
	return r.with(storing(l, true, rowAtomicStream, true), natsched)
}

func measureSubjects(r *run) error {
	for _, spread := range []bool{false, true} {
		if err := r.with(storing(load{jobs: r.count(100_000), target: "stored", spread: spread}, true, rowSubjects, spread), natsched); err != nil {
			return err
		}
	}
	return nil
}

// paced has a thousand jobs a second come due for a while. If disturb is set, it
// runs from the first, and only the jobs due before it returns are counted.
func (c *contender) paced(start time.Time, span time.Duration, disturb func(until time.Time) error) (delays, error) {
	return c.pacedTo(listening, start, span, disturb)
}

func (c *contender) pacedTo(consume consumer, start time.Time, span time.Duration, disturb func(until time.Time) error) (delays, error) {
	jobs := int(span.Milliseconds())
	arrivals, err := c.receive("paced", jobs, consume)
	if err != nil {
		return nil, err
	}
	end := start.Add(span)
	if _, err := c.add(load{jobs: jobs, target: "paced", due: func(i int) time.Time { return start.Add(time.Duration(i) * time.Millisecond) }}); err != nil {
		return nil, err
	}
	if time.Now().After(start) {
		return nil, errTooSlow
	}
	counted := end
	if disturb != nil {
		if err := c.sleepUntil(start); err != nil {
			return nil, err
		}
		if err := disturb(end); err != nil {
			return nil, err
		}
		counted = time.Now()
	}
	if _, err := arrivals.wait(end, c.ours); err != nil {
		return nil, err
	}
	return arrivals.delays(start, counted)
}

// lateness is the 99th percentile of a paced load that starts shortly.
func (c *contender) lateness(span time.Duration, disturb func(until time.Time) error) (float64, error) {
	late, err := c.paced(shortly(), span, disturb)
	if err != nil {
		return 0, err
	}
	return late.p99(), nil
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
	arrivals, err := c.receive("many", jobs, listening)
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
