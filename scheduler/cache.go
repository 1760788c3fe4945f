package scheduler

import (
	"bytes"
	"time"

	"github.com/natsched/natsched/scheduler/sleep"
)

const (
	// Reading ahead starts when less than the first is loaded, and goes on to the
	// second. A long stride spares a journal in random order from many readings.
	aheadLeast  = 15_000
	aheadStride = 300_000

	bodyOverhead = 48 // of a cached body, in the map and the allocator
	firstReach   = 1 << 20
	mostLoaders  = 3
	mostPerLoad  = 1 << 17 // before scaling
)

// bodyCache holds the bodies of jobs that are about to fire. Reading ahead fills
// it to its budget; lanes that are stalled for a body may take as much again.
type bodyCache struct {
	table        *table
	bodies       map[handle][]byte
	size         int // loads under way included
	stalled      []*lane
	loaders      int
	aheadFrom    slot // jobs before it have had their chance to be read ahead
	readingAhead bool
}

func (c *bodyCache) put(h handle, body []byte) {
	c.drop(h)
	c.bodies[h] = body
	c.table.at(h).flags |= flagCached
	c.size += len(body) + bodyOverhead
}

func (c *bodyCache) drop(h handle) {
	if e := c.table.at(h); e.is(flagCached) {
		e.flags &^= flagCached
		c.size -= len(c.bodies[h]) + bodyOverhead
		delete(c.bodies, h)
	}
}

// scaled grows a limit on reading with the most jobs that the index has held. Jobs
// in random order cost a pass over the journal for each cacheful, so under a fixed
// limit their firing rate would fall as their number rose.
func (l *leader) scaled(limit int) int {
	return int(int64(limit) * max(int64(l.used), l.cfg.jobsPerCache) / l.cfg.jobsPerCache)
}

func (l *leader) cacheBudget() int { return l.scaled(l.cfg.CacheBytes) }

// wantsBodySoon says whether to keep a body that is at hand anyway.
func (l *leader) wantsBodySoon(h handle) bool {
	e := l.at(h)
	if l.cache.size >= l.cacheBudget() || e.is(flagDead|flagPaused|flagKept) {
		return false
	}
	if e.place == placeLane {
		ln := l.lanes[l.profileOf(e).target]
		head, _ := ln.waiting.Min()
		return !ln.held || head.handle == h
	}
	if e.is(flagProgress) && l.progress[h].retryAt > l.now+aheadLeast {
		return false
	}
	return e.due <= max(l.now+2*aheadLeast, l.cache.aheadFrom.time)
}

// releaseBodies frees the cache of a held lane's jobs, which may wait for ever.
func (l *leader) releaseBodies(ln *lane) {
	ln.reach = 0
	left := 2 * len(l.cache.bodies)
	ln.waiting.Scan(func(s slot) bool {
		l.cache.drop(s.handle)
		left--
		return left > 0
	})
}

// load is bodies to be read, and the room that they have been promised.
type load struct {
	wanted []wantedRecord
	bytes  int
}

// want adds an entry unless its body is cached or cannot be read yet.
func (l *leader) want(ld *load, h handle) {
	e := l.at(h)
	if !e.is(flagCached) && e.record.commit <= l.durable {
		ld.wanted = append(ld.wanted, wantedRecord{int(h), e.record})
		ld.bytes += int(e.record.size) + bodyOverhead
	}
}

func (l *leader) loadBodies() {
	l.loadForStalledLanes()
	l.readAhead()
}

// loadForStalledLanes serves them together, so that they share each commit read.
func (l *leader) loadForStalledLanes() {
	c := &l.cache
	if len(c.stalled) == 0 || c.loaders == mostLoaders {
		return
	}
	budget, most := l.cacheBudget(), l.scaled(mostPerLoad)
	room := max(min(2*budget-c.size, budget), firstReach)
	var ld load
	served := 0
	for share := room / len(c.stalled); served < len(c.stalled) && ld.bytes < room && len(ld.wanted) < most; served++ {
		ln := c.stalled[served]
		// A lane that keeps running dry is worth reading further for.
		ln.reach = min(max(ln.reach*8, firstReach), budget)
		if ln.held {
			ln.reach = 0
		}
		limit, visits := ld.bytes+min(share, ln.reach), 0
		ln.waiting.Scan(func(s slot) bool {
			l.want(&ld, s.handle)
			visits++
			return ld.bytes < limit && visits < most
		})
	}
	lanes := c.stalled[:served:served]
	c.stalled = c.stalled[served:]
	c.loaders++
	l.startLoad(ld, func() {
		c.loaders--
		for _, ln := range lanes {
			if len(ld.wanted) == 0 {
				// Its first job has been copied to a commit that is still to be written.
				ln.restUntil = time.Now().Add(time.Millisecond)
			}
			l.unpark(ln)
		}
	})
}

func (l *leader) readAhead() {
	c := &l.cache
	budget, most := l.cacheBudget(), l.scaled(mostPerLoad)
	if c.readingAhead || c.aheadFrom.time > l.now+aheadLeast || c.size > budget*3/4 {
		return
	}
	if c.aheadFrom.time <= l.now {
		c.aheadFrom = slot{time: l.now + 1} // what is due already is for its lane to ask for
	}
	var ld load
	from, visits := c.aheadFrom, 0
	c.aheadFrom = slot{time: l.now + aheadStride}
	l.byDue.Ascend(from, func(s slot) bool {
		if visits++; !s.before(c.aheadFrom) {
			return false
		}
		if c.size+ld.bytes >= budget || visits > most {
			c.aheadFrom = s
			return false
		}
		if !l.at(s.handle).is(flagPaused) {
			l.want(&ld, s.handle)
		}
		return true
	})
	if len(ld.wanted) > 0 {
		c.readingAhead = true
		l.startLoad(ld, func() { c.readingAhead = false })
	}
}

type loadedBody struct {
	wantedRecord
	body []byte
}

// startLoad reads off the loop, and calls done in it.
func (l *leader) startLoad(ld load, done func()) {
	l.cache.size += ld.bytes
	meanCommit := l.ledger.meanCommit()
	l.workers.Go(func() {
		var found []loadedBody
		promised := ld.bytes
		deliver := func() {
			batch := found
			found = nil
			for _, b := range batch {
				promised -= int(b.at.size) + bodyOverhead
			}
			l.mail.Post(func() { l.install(batch) })
		}
		err := readRecords(l.ctx, l.cfg.Journal, ld.wanted, meanCommit, func(w wantedRecord, rec *record) error {
			if found = append(found, loadedBody{w, bytes.Clone(rec.body)}); len(found) == sliceSize {
				deliver()
			}
			return nil
		})
		deliver()
		l.restAfter(err)
		l.mail.Post(func() {
			if l.cache.size -= promised; len(ld.wanted) > 0 {
				l.checkRead(err)
			}
			done()
		})
	})
}

func (l *leader) install(found []loadedBody) {
	for _, b := range found {
		l.cache.size -= int(b.at.size) + bodyOverhead
		h := handle(b.tag)
		if e := l.at(h); e.record == b.at && l.flights[h] == nil {
			l.cache.put(h, b.body)
		}
	}
}

// restAfter keeps a read that fails from being tried again at once. It runs off the loop.
func (l *leader) restAfter(err error) {
	if err != nil && !IsUnreadable(err) {
		sleep.For(l.ctx, unsentRest)
	}
}

// checkRead ends the term on damage. A commit below the floor has merely been cleaned away.
func (l *leader) checkRead(err error) {
	if commit, gone := unreadableCommit(err); !gone {
		l.scheduler.reads.note(err)
	} else if commit >= l.ledger.floor {
		l.fail(err)
	}
}
