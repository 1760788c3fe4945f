package lock

import (
	"context"
	"sync"
	"time"

	"github.com/natsched/natsched/scheduler/sleep"
)

const (
	watchEvery = 40 * time.Millisecond
	// longestGap is the most that the time between two looks counts for. A watcher that was held up has seen nothing.
	longestGap = 250 * time.Millisecond
	// aliveGrace is how much longer an anchor must stand if its owner is known to be running.
	aliveGrace = 5 * time.Second
	// memberPoll covers a lock that is freed without its holder's word.
	memberPoll = 30 * time.Second
)

// watch follows an anchor for all of a Group's contenders that wait behind it, and ends the anchor once it has expired.
type watch struct {
	key      string
	stop     context.CancelFunc
	watchers int // The Group's mutex guards this.

	mu      sync.Mutex
	ended   bool
	changed chan struct{} // This is closed when the anchor ends or releases a member.
}

func (w *watch) state() (ended bool, changed <-chan struct{}) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.ended, w.changed
}

func (w *watch) signal(ended bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	close(w.changed)
	w.ended, w.changed = ended, make(chan struct{})
}

func (w *watch) run(ctx context.Context, g *Group, reclaim bool) {
	b, n := g.locker.bucket, newName(anchorScope, w.key)
	var last entry
	var stood time.Duration
	var lookedAt time.Time // This is zero after a failure.
	for pause := time.Duration(0); sleep.For(ctx, pause); {
		pause = watchEvery
		e, err := b.read(ctx, n)
		if err != nil {
			// The holder could not have renewed either, so its time starts again.
			lookedAt = time.Time{}
			continue
		}
		if stood += min(time.Since(lookedAt), longestGap); lookedAt.IsZero() || e.revision != last.revision {
			stood = 0
		}
		if e.held && (!last.held || e.holder.Releases != last.holder.Releases) {
			w.signal(false)
		}
		last, lookedAt = e, time.Now()
		if e.held && !reclaim && stood < g.allowance(e.holder) {
			continue
		}
		// A marker is final. An anchor that is not found may only be newer than the server that answered, so that takes a write too.
		if !e.held && e.revision != 0 || b.free(ctx, n, e.revision) == nil {
			w.signal(true)
			return
		}
		lookedAt = time.Time{}
	}
}

func (g *Group) allowance(holder record) time.Duration {
	if g.opts.Alive != nil && g.opts.Alive(holder.Owner) {
		return holder.TTL + aliveGrace
	}
	return holder.TTL
}

// outlasts reports whether the anchor of a lock's holder has ended. If not, it returns once the lock is worth another look.
func (c *contender) outlasts(ctx context.Context, holder record) bool {
	if c.watch == nil || c.watch.key != holder.Anchor {
		c.stopWatching()
		c.watch = c.group.watch(holder.Anchor, c.reclaims(holder))
	} else if ended, _ := c.watch.state(); !ended {
		select {
		case <-ctx.Done():
		case <-c.changed:
		case <-time.After(memberPoll):
		}
	}
	// Taking this before the next look means that no release goes unseen.
	ended, changed := c.watch.state()
	c.changed = changed
	return ended
}

func (g *Group) watch(key string, reclaim bool) *watch {
	g.mu.Lock()
	defer g.mu.Unlock()
	w := g.watches[key]
	if w == nil {
		ctx, stop := context.WithCancel(context.Background())
		w = &watch{key: key, stop: stop, changed: make(chan struct{})}
		g.watches[key] = w
		g.workers.Go(func() { w.run(ctx, g, reclaim) })
	}
	w.watchers++
	return w
}

func (c *contender) stopWatching() {
	w := c.watch
	if c.watch = nil; w == nil {
		return
	}
	c.group.mu.Lock()
	defer c.group.mu.Unlock()
	if w.watchers--; w.watchers == 0 {
		w.stop()
		delete(c.group.watches, w.key)
	}
}
