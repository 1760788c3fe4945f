package brokertest

import (
	"context"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
)

type clock struct {
	mu      sync.RWMutex
	reading time.Time
	setAt   time.Time // zero for a frozen clock
	skipped time.Duration
}

func newClock(start time.Time, running bool) *clock {
	now := time.Now()
	c := &clock{reading: start}
	if running {
		c.setAt = now
	} else {
		now = now.Truncate(time.Second)
	}
	if start.IsZero() {
		c.reading = now
	}
	c.reading = c.reading.UTC()
	return c
}

func (c *clock) now() time.Time {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if c.setAt.IsZero() {
		return c.reading
	}
	return c.reading.Add(time.Since(c.setAt))
}

func (c *clock) add(d time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.reading, c.skipped = c.reading.Add(d), c.skipped+max(d, 0)
}

// steady is real time and all that the test has let pass.
func (c *clock) steady() time.Time {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return time.Now().Add(c.skipped)
}

// Now reads the scheduler's clock. Give it to the code under test in place of time.Now.
func (b *Broker) Now() time.Time { return b.clock.now() }

// Advance lets d pass. The clock stops at each due time and each retry on the
// way, so a recurring job fires at every tick, and so do jobs that handlers add.
//
// When it returns, workers have answered every firing that came due, and
// subscribers on the broker's own connections have handled theirs. So a handler
// must not wait for the test's goroutine. Advance(0) only waits for that.
func (b *Broker) Advance(d time.Duration) {
	b.t.Helper()
	if d < 0 {
		b.t.Fatalf("brokertest: Advance(%s) is negative: use Jump to set the clock back", d)
	}
	end := b.Now().Add(d)
	for b.settle(); b.Now().Before(end); b.settle() {
		b.clock.add(max(b.nextStop(end).Sub(b.Now()), 0))
	}
}

// Jump moves the clock at once, forward or back, as an outage or a corrected
// clock would. Overdue firings follow their job's misfire policy. It then waits
// as [Broker.Advance] does.
func (b *Broker) Jump(d time.Duration) {
	b.t.Helper()
	b.settle()
	b.clock.add(d)
	b.settle()
}

// nextStop is when a tenant next has something to do, or else end.
func (b *Broker) nextStop(end time.Time) time.Time {
	b.t.Helper()
	if b.service == nil {
		return end
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	now := b.Now()
	for _, tenant := range b.service.Tenants() {
		next, err := b.service.Scheduler(tenant).NextWake(ctx)
		b.check("find the next due time", err)
		if next.After(now) && next.Before(end) {
			end = next
		}
	}
	return end
}

// settle waits until nothing more happens at the current time.
func (b *Broker) settle() {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	// A handler may add a job that is due now, for any tenant, so go on until a round brings no message.
	for again := b.service != nil; again; {
		before := b.received()
		b.check("wait for due firings (does a handler block, or a slow rate hold some back?)", b.service.WaitIdle(ctx))
		for _, nc := range b.conns {
			b.check("wait for subscribers (does a handler block?)", awaitHandlers(ctx, nc))
		}
		again = b.received() != before
	}
}

func (b *Broker) received() (messages uint64) {
	for _, nc := range b.conns {
		messages += nc.Stats().InMsgs
	}
	return messages
}

// awaitHandlers returns once nc's subscriptions have handled all that the server had for them.
func awaitHandlers(ctx context.Context, nc *nats.Conn) error {
	handled := make(chan struct{})
	err := nc.FlushWithContext(ctx)
	if err == nil {
		err = nc.Barrier(func() { close(handled) })
	}
	if err != nil {
		if nc.IsClosed() {
			return nil // The test has closed the connection.
		}
		return err
	}
	select {
	case <-handled:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
