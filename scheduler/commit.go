package scheduler

import (
	"sync/atomic"
	"time"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/mailbox"
)

const (
	commitTarget = 256 << 10
	// lazyCommit is how long a commit that nobody waits for may gather more.
	lazyCommit = 10 * time.Millisecond

	// Requests stop first, so that a flood of adds cannot hold up firing. Then
	// firing stops, which bounds what a crash would send again.
	acceptBacklog = 6
	recordBacklog = 24
	mostAnswers   = 1 << 14
)

// commit is commands that go to the journal together, and what waits for them.
type commit struct {
	seq     uint64 // zero while it has no command
	body    writer
	opened  time.Time
	urgent  bool
	answers []func(error)
	owed    int64 // how many requests those answer
	events  []payload.Event
}

// committer does group commit. A command changes the index as soon as it is
// queued, so that decisions see it; answers and events wait until it is written.
// Only one commit is in flight, or the journal's fence would not hold.
type committer struct {
	queue      []*commit // only the last takes more
	writing    bool      // the first is with the journal
	durable    uint64
	toWrite    chan *commit
	toAnnounce *mailbox.Box[*commit]
	spare      chan *commit
	unanswered map[chan struct{}]func(error) // requests that are still being worked on

	writeBegan atomic.Pointer[time.Time] // This is nil between writes.
	backlog    atomic.Int64              // commits not yet announced
	owed       atomic.Int64              // requests not yet answered
}

func (l *leader) startCommitter() {
	l.durable = l.applied
	l.toWrite, l.toAnnounce, l.spare = make(chan *commit, 1), mailbox.New[*commit](), make(chan *commit, acceptBacklog+2)
	l.unanswered = map[chan struct{}]func(error){}
	l.workers.Go(l.writeCommits)
	l.workers.Go(l.announceCommits)
}

func (l *leader) mayAccept() bool {
	return l.backlog.Load() < acceptBacklog && l.owed.Load() < mostAnswers
}

func (l *leader) mayRecord() bool { return l.backlog.Load() < recordBacklog }

// commands gives an empty buffer for the next call of write.
func (l *leader) commands() writer { return l.scratch[:0] }

// write puts commands into one commit and applies them, and says where they end.
// If the index refuses one, the term ends and nothing more is written.
func (l *leader) write(commands writer) (end location) {
	c, offset := l.enqueue(commands)
	l.mustApply(eachCommand(c.seq, c.body, offset, l.apply))
	return location{commit: c.seq, offset: uint32(len(c.body))}
}

// fitsCommit is false for a job that was stored before the server's max_payload was lowered.
func (s *Scheduler) fitsCommit(size int) bool { return size+stateMargin <= s.cfg.Journal.MaxBody() }

func (l *leader) fitsCommit(size int) bool { return l.scheduler.fitsCommit(size) }

func (l *leader) enqueue(commands writer) (c *commit, offset int) {
	l.scratch = commands
	c = l.open()
	if c.seq != 0 && len(c.body)+len(commands) > min(commitTarget, l.cfg.Journal.MaxBody()) {
		c = l.openAnother()
	}
	if c.seq == 0 {
		l.applied++
		c.seq, c.opened = l.applied, time.Now()
		c.body = append(c.body, make([]byte, preambleSize)...)
		l.ledger.grow(c.seq, preambleSize)
	}
	offset = len(c.body)
	c.body = append(c.body, commands...)
	l.ledger.grow(c.seq, len(commands))
	l.latest = preamble{l.id, l.ledger.floor, l.now, l.nextSerial}
	l.latest.putIn(c.body)
	return c, offset
}

func (l *leader) open() *commit {
	if len(l.queue) == 0 || len(l.queue) == 1 && l.writing {
		return l.openAnother()
	}
	return l.queue[len(l.queue)-1]
}

func (l *leader) openAnother() (c *commit) {
	select {
	case c = <-l.spare:
	default:
		c = new(commit)
	}
	l.queue = append(l.queue, c)
	l.backlog.Add(1)
	return c
}

// queuedBytes is an upper bound on what has yet to reach the journal.
func (l *leader) queuedBytes() (bytes int64) {
	for _, c := range l.queue {
		bytes += int64(len(c.body))
	}
	return bytes
}

// afterCommit calls answer, off the loop, once all that is queued has been written.
func (l *leader) afterCommit(requests int, answer func(error)) {
	c := l.open()
	c.answers, c.urgent = append(c.answers, answer), true
	c.owed += int64(requests)
	l.owed.Add(int64(requests))
}

func (l *leader) emit(events ...payload.Event) {
	for _, event := range events {
		event.Time = payload.UnixMilli(l.now)
		c := l.open()
		c.events = append(c.events, event)
	}
}

// hurry stops the open commit from waiting for more.
func (l *leader) hurry() {
	if len(l.queue) > 0 {
		l.queue[len(l.queue)-1].urgent = true
	}
}

// flush sends the next commit on its way, or says how long that may wait.
func (l *leader) flush() time.Duration {
	for len(l.queue) > 0 && !l.writing && l.failure == nil {
		c := l.queue[0]
		if c.seq == 0 {
			l.handOn()
			continue
		}
		if left := lazyCommit - time.Since(c.opened); left > 0 && len(l.queue) == 1 && !c.urgent && !l.stopping {
			return left
		}
		l.writing = true
		l.toWrite <- c
	}
	return longestSleep
}

func (l *leader) handOn() {
	l.toAnnounce.Post(l.queue[0])
	l.queue = append(l.queue[:0], l.queue[1:]...)
}

func (l *leader) writeCommits() {
	for {
		select {
		case <-l.ctx.Done():
			return
		case c := <-l.toWrite:
			began := time.Now()
			l.writeBegan.Store(&began)
			if err := l.cfg.Journal.Append(l.ctx, c.seq, c.body); err != nil {
				l.mail.Post(func() { l.fail(err) })
				return
			}
			l.cfg.OnCommit(time.Since(began), len(c.body))
			l.writeBegan.Store(nil)
			l.mail.Post(l.committed)
		}
	}
}

func (l *leader) committed() {
	c := l.queue[0]
	p, _ := readPreamble(c.seq, c.body) // our own
	l.durable, l.writing = c.seq, false
	l.cleaner.durableFloor = p.floor
	l.handOn()
	l.flush()
	l.unplaced, l.gated = append(l.unplaced, l.gated...), l.gated[:0]
}

func (l *leader) announceCommits() {
	for open := true; open; {
		select {
		case <-l.ctx.Done():
			open = false
		case <-l.toAnnounce.Ready():
		}
		for _, c := range l.toAnnounce.Take(nil) {
			l.announce(c)
		}
	}
}

func (l *leader) announce(c *commit) {
	for _, answer := range c.answers {
		answer(nil)
	}
	if len(c.events) > 0 {
		l.term.Publish(c.events)
		l.scheduler.listeners.tell(c.events)
	}
	l.owed.Add(-c.owed)
	l.backlog.Add(-1)
	// The loop may be waiting for this room.
	l.mail.Post(func() {})
	clear(c.answers)
	clear(c.events)
	*c = commit{body: c.body[:0], answers: c.answers[:0], events: c.events[:0]}
	select {
	case l.spare <- c:
	default:
	}
}

// abandonCommits answers all that still waits at the end of a term, and reports
// whether any command was left unconfirmed.
func (l *leader) abandonCommits() (unconfirmed bool) {
	for _, c := range l.queue {
		unconfirmed = unconfirmed || c.seq != 0
		for _, answer := range c.answers {
			answer(errAbandoned)
		}
	}
	for _, refuse := range l.unanswered {
		refuse(errAbandoned)
	}
	return unconfirmed
}
