package core

import (
	"time"

	"github.com/natsched/natsched/scheduler/internal/dispatch"
	"github.com/natsched/natsched/scheduler/internal/index"
	"github.com/natsched/natsched/scheduler/internal/record"
)

const (
	// Reading ahead starts when less than the first is loaded, and goes on to the
	// second, in eighths of the lookahead. A long stride spares a journal in random order from many readings.
	aheadLeast, aheadStride = 1, 20

	bodyOverhead = 48 // A cached body costs this much more, in the map and the allocator.
	mostReads    = 3
)

// bodyCache holds the bodies of jobs that are about to fire. Reading ahead fills
// it to its budget; lanes that are stalled for a body may take as much again.
type bodyCache struct {
	*step
	jobs    *index.Index
	log     *committer
	flights *flights
	lanes   *dispatch.Dispatcher

	byJob        shelves
	size         int // This includes the reads under way.
	stalled      []*dispatch.Queue
	reads        int        // This counts those for stalled lanes.
	aheadFrom    index.Slot // Jobs before it have had their chance to be read ahead.
	readingAhead bool
	fetching     bool
	fetchErr     error // The last fetch failed so.
}

func (c *bodyCache) get(h index.Handle) []byte { return c.byJob.get(h) }
func (c *bodyCache) loading() bool             { return len(c.stalled)+c.reads > 0 }

// stall takes a queue whose first job has no body here, and releases it once that has been read.
func (c *bodyCache) stall(q *dispatch.Queue) { c.stalled = append(c.stalled, q) }

func (c *bodyCache) put(h index.Handle, body []byte) {
	c.drop(h)
	c.byJob.put(h, body)
	c.jobs.At(h).Flags |= record.FlagCached
	c.size += len(body) + bodyOverhead
}

func (c *bodyCache) drop(h index.Handle) {
	if e := c.jobs.At(h); e.Is(record.FlagCached) {
		e.Flags &^= record.FlagCached
		c.size -= len(c.byJob.take(h)) + bodyOverhead
	}
}

// scaled grows a limit on reading with the most jobs that the index has held. Jobs
// in random order cost a pass over the journal for each cacheful, so under a fixed
// limit their firing rate would fall as their number rose.
func (c *bodyCache) scaled(limit int) int {
	return int(int64(limit) * max(int64(c.jobs.Used), int64(c.jobs.Len()), c.JobsPerCache) / c.JobsPerCache)
}

func (c *bodyCache) budget() int { return c.scaled(c.CacheBytes) }

// horizon is the due time up to which a body that is at hand is worth keeping.
func (c *bodyCache) horizon() int64 { return max(c.ahead(2*aheadLeast), c.aheadFrom.Time) }

// offer keeps a body that is at hand anyway, if it will be needed soon. Only reading makes use of the larger budget of a large tenant.
func (c *bodyCache) offer(h index.Handle, body []byte) {
	e := c.jobs.At(h)
	wanted := e.Next <= c.horizon()
	switch {
	case c.size >= c.CacheBytes || c.Standby || c.jobs.Settings.Standby || e.Is(record.FlagDead|record.FlagPaused|record.FlagKept):
		return
	case e.Place == index.PlaceLane:
		wanted = c.isNextToGo(h)
	case e.Is(record.FlagProgress) && c.jobs.Progress[h].RetryAt > c.ahead(aheadLeast):
		return
	}
	if wanted {
		c.put(h, body)
	}
}

// isNextToGo reports whether a job in a queue may be sent soon. Of a held target's, only the first is.
func (c *bodyCache) isNextToGo(h index.Handle) bool {
	if c.lanes.Counts().Held == 0 {
		return true
	}
	p := c.jobs.ProfileOf(c.jobs.At(h))
	ln := c.lanes.Lane(p.Target)
	if !ln.Held() {
		return true
	}
	head, _ := c.lanes.QueueOf(ln, p.Key, int8(p.Rules.Spec.Priority)).Head()
	return index.Handle(head.Handle) == h
}

// stored takes the body of a job that has just been written. A firing of the job
// that is under way needs it too, since it may die.
func (c *bodyCache) stored(job *record.Job, due int64) {
	if due > c.horizon() && c.flights.count() == 0 {
		return
	}
	if h := c.jobs.Find(job.Key); h != 0 {
		if f := c.flights.of(h); f != nil {
			f.LatestBody = job.Body
		}
		c.offer(h, job.Body)
	}
}

// release frees the cache of the jobs behind one whose target is held, since they may wait for ever.
func (c *bodyCache) release(q *dispatch.Queue) {
	if q.ReadAhead < 0 {
		return
	}
	q.ReadAhead = -1
	left, first := 2*c.byJob.len, true
	for item := range q.Waiting {
		if !first {
			c.drop(index.Handle(item.Handle))
		}
		if left, first = left-1, false; left <= 0 {
			return
		}
	}
}

// canRead is false for a body that is cached, or not in the journal yet.
func (c *bodyCache) canRead(h index.Handle) bool {
	e := c.jobs.At(h)
	return !e.Is(record.FlagCached) && e.Record.Commit <= c.log.durable
}

func (c *bodyCache) want(read *BodyRead, h index.Handle) {
	if e := c.jobs.At(h); c.canRead(h) {
		read.Wanted = append(read.Wanted, record.Wanted{Tag: int(h), At: e.Record})
		read.promised += int(e.Record.Size) + bodyOverhead
	}
}

// fetch reads some bodies that no queue waits for. The caller asks again until they are here.
func (c *bodyCache) fetch(jobs []index.Handle) (started bool) {
	if len(jobs) == 0 || c.fetching {
		return false
	}
	read := &BodyRead{fetches: true}
	for _, h := range jobs {
		c.want(read, h)
	}
	if c.fetching, c.fetchErr = len(read.Wanted) > 0, nil; c.fetching {
		c.start(read)
	}
	return c.fetching
}

func (c *bodyCache) load() {
	c.loadForStalledQueues()
	c.readAhead()
}

// loadForStalledQueues serves them together, so that they share each commit read.
func (c *bodyCache) loadForStalledQueues() {
	if len(c.stalled) == 0 || c.reads == mostReads {
		return
	}
	budget, most := c.budget(), c.scaled(c.Limits.BodiesPerRead)
	room := max(min(2*budget-c.size, budget), c.Limits.FirstReach)
	read, served := new(BodyRead), 0
	for share := room / len(c.stalled); served < len(c.stalled) && read.promised < room && len(read.Wanted) < most; served++ {
		q := c.stalled[served]
		// A queue that keeps running dry is worth reading further for, and the more so the larger the journal.
		if head, waits := q.Head(); waits && head.Lane.Held() {
			q.ReadAhead = -1
		} else {
			q.ReadAhead = min(max(q.ReadAhead*c.scaled(8)*c.scaled(1), c.Limits.FirstReach), budget)
		}
		limit, visits := read.promised+min(share, q.ReadAhead), 0
		for item := range q.Waiting {
			c.want(read, index.Handle(item.Handle))
			if visits++; read.promised >= limit || visits >= most {
				break
			}
		}
	}
	read.queues, c.stalled = c.stalled[:served:served], c.stalled[served:]
	if len(read.Wanted) == 0 {
		// Their first jobs have been copied to a commit that is still to be written.
		for _, q := range read.queues {
			q.Rest(c.Steady.Add(time.Millisecond))
		}
	}
	c.reads++
	c.start(read)
}

func (c *bodyCache) readAhead() {
	budget, most := c.budget(), c.scaled(c.Limits.BodiesPerRead)
	if c.readingAhead || c.aheadFrom.Time > c.ahead(aheadLeast) || c.size > budget*3/4 {
		return
	}
	if c.aheadFrom.Time <= c.now {
		c.aheadFrom = index.Slot{Time: c.now + 1} // What is due already is for its lane to ask for.
	}
	read, from, visits := new(BodyRead), c.aheadFrom, 0
	c.aheadFrom = index.Earlier(index.Slot{Time: c.ahead(aheadStride)}, c.jobs.Frontier)
	c.jobs.Orders[index.Jobs].Ascend(from, func(s index.Slot) bool {
		if visits++; !s.Before(c.aheadFrom) {
			return false
		}
		if c.size+read.promised >= budget || visits > most {
			c.aheadFrom = s
			return false
		}
		if !c.jobs.At(s.Handle).Is(record.FlagPaused) {
			c.want(read, s.Handle)
		}
		return true
	})
	if len(read.Wanted) > 0 {
		c.readingAhead = true
		c.start(read)
	}
}

func (c *bodyCache) start(read *BodyRead) {
	c.size += read.promised
	read.MeanCommit, read.perReport = c.jobs.Ledger.MeanCommit(), c.Limits.Slice
	c.out.Reads = append(c.out.Reads, read)
}

func (c *bodyCache) bodiesRead(in *BodiesRead) {
	read := in.Read
	for _, body := range in.Bodies {
		promised := int(body.At.Size) + bodyOverhead
		c.size, read.promised = c.size-promised, read.promised-promised
		if h := index.Handle(body.Tag); c.jobs.At(h).Record == body.At && c.flights.of(h) == nil {
			c.put(h, body.Bytes)
		}
	}
	if !in.Last {
		return
	}
	if c.size -= read.promised; read.fetches {
		c.fetching, c.fetchErr = false, in.Err
		return
	} else if read.queues == nil {
		c.readingAhead = false
		return
	}
	c.reads--
	for _, q := range read.queues {
		c.lanes.Release(q)
	}
}
