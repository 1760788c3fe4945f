package core

import (
	"fmt"
	"slices"
	"time"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/index"
	"github.com/natsched/natsched/scheduler/internal/record"
)

const (
	// lazyCommit is how long a commit that nobody waits for may gather more.
	lazyCommit = 10 * time.Millisecond
	// mostAnswers bounds the replies that wait for commits.
	mostAnswers = 1 << 14
)

// Commit is commands that go to the journal together, and what waits for them.
type Commit struct {
	Seq      uint64 // This is zero while it has no command.
	Body     record.Writer
	Requests []Request
	Events   []payload.Event

	opened time.Time
	urgent bool
	sealed bool
	floor  uint64
	owed   int // The requests stand for this many replies.
}

// committer does group commit. A command changes the index as soon as it is
// queued, so that decisions see it; answers and events wait until it is written.
// Only one commit is in flight, or the journal's fence would not hold.
type committer struct {
	*step
	jobs *index.Index

	term, nextSerial      uint64
	durable, durableFloor uint64
	queue                 []*Commit // Only the last takes more.
	writing               bool      // The first is with the journal.
	backlog, owed         int       // These count the commits and replies that have yet to be announced.
	spare                 []*Commit
	scratch               record.Writer
}

func newCommitter(s *step, jobs *index.Index) *committer {
	return &committer{step: s, jobs: jobs, term: jobs.Latest.Term, nextSerial: jobs.Latest.Serial, durable: jobs.Applied, durableFloor: jobs.Ledger.Floor}
}

func (c *committer) mayAccept() bool {
	return c.backlog < c.Limits.AcceptBacklog && c.owed < mostAnswers
}
func (c *committer) mayRecord() bool { return c.backlog < c.Limits.RecordBacklog }
func (c *committer) idle() bool      { return len(c.queue) == 0 }

func (c *committer) newSerial() uint64 {
	c.nextSerial++
	return c.nextSerial - 1
}

// commands gives an empty buffer for the next call of write.
func (c *committer) commands() record.Writer { return c.scratch[:0] }

// write puts commands into one commit and applies them, and says where they end.
// If the index refuses one, the term ends and nothing more is written.
func (c *committer) write(commands record.Writer) (end record.Location) {
	commit, offset := c.enqueue(commands)
	if err := record.EachCommand(commit.Seq, commit.Body, offset, c.jobs.Apply); err != nil {
		// The text alone, or the journal would be taken for damaged.
		c.fail(fmt.Errorf("internal error: %s", err.Error()))
	}
	return record.Location{Commit: commit.Seq, Offset: uint32(len(commit.Body))}
}

// setState also works out when the firing next goes out, so that no change leaves that behind.
func (c *committer) setState(h index.Handle, s *record.State) {
	c.jobs.RulesOf(h).Plan(s, c.now)
	c.write(c.commands().StateChange(c.jobs.Key(h), s))
}

func (c *committer) drop(h index.Handle) { c.write(c.dropping(c.commands(), h)) }

func (c *committer) dropping(w record.Writer, h index.Handle) record.Writer {
	return w.Drop(c.jobs.Key(h), c.jobs.At(h).Serial)
}

// enqueue is write for commands whose effect the caller brings about itself.
func (c *committer) enqueue(commands record.Writer) (commit *Commit, offset int) {
	c.scratch = commands
	commit = c.open()
	if commit.sealed || commit.Seq != 0 && len(commit.Body)+len(commands) > min(c.Limits.CommitBytes, c.MaxCommit) {
		commit = c.openAnother()
	}
	if commit.Seq == 0 {
		c.jobs.Applied++
		commit.Seq, commit.opened = c.jobs.Applied, c.Steady
		commit.Body = append(commit.Body, make([]byte, record.PreambleSize)...)
		c.jobs.Ledger.Grow(commit.Seq, record.PreambleSize)
	}
	offset = len(commit.Body)
	commit.Body = append(commit.Body, commands...)
	c.jobs.Ledger.Grow(commit.Seq, len(commands))
	c.stamp(commit)
	return commit, offset
}

func (c *committer) stamp(commit *Commit) {
	commit.floor = c.jobs.Ledger.Floor
	c.jobs.Latest = record.Preamble{Term: c.term, Floor: commit.floor, Time: c.now, Serial: c.nextSerial}
	c.jobs.Latest.PutIn(commit.Body)
}

// raiseFloor must follow a write, whose commit then names the new floor.
func (c *committer) raiseFloor(floor uint64) {
	c.jobs.Ledger.RaiseFloor(floor)
	c.stamp(c.open())
	c.hurry()
}

func (c *committer) open() *Commit {
	if len(c.queue) == 0 || len(c.queue) == 1 && c.writing {
		return c.openAnother()
	}
	return c.queue[len(c.queue)-1]
}

func (c *committer) openAnother() (commit *Commit) {
	if last := len(c.spare) - 1; last >= 0 {
		commit, c.spare = c.spare[last], c.spare[:last]
	} else {
		commit = new(Commit)
	}
	c.queue = append(c.queue, commit)
	c.backlog++
	return commit
}

// queued gives a record that has yet to be written, and nil for any other.
func (c *committer) queued(at record.Location) []byte {
	for _, commit := range c.queue {
		if commit.Seq == at.Commit {
			return commit.Body[at.Offset:][:at.Size]
		}
	}
	return nil
}

// queuedBytes is an upper bound on what has yet to reach the journal.
func (c *committer) queuedBytes() (bytes int64) {
	for _, commit := range c.queue {
		bytes += int64(len(commit.Body))
	}
	return bytes
}

// answer has a request answered once all that is queued has been written.
func (c *committer) answer(r Request, err error) {
	replies := 1
	if adds, several := r.(*AddEach); several {
		replies = len(adds.Drafts)
	}
	r.Header().Err = err
	commit := c.open()
	commit.Requests, commit.urgent = append(commit.Requests, r), true
	commit.owed += replies
	c.owed += replies
}

func (c *committer) emit(events ...payload.Event) {
	for _, event := range events {
		event.Time = payload.UnixMilli(c.now)
		commit := c.open()
		commit.Events = append(commit.Events, event)
	}
}

// hurry stops the open commit from waiting for more.
func (c *committer) hurry() {
	if len(c.queue) > 0 {
		c.queue[len(c.queue)-1].urgent = true
	}
}

// seal lets no further command into the commits so far, so that a checkpoint can stand for them.
func (c *committer) seal() {
	for _, commit := range c.queue {
		commit.sealed, commit.urgent = commit.Seq != 0, true
	}
}

// flush sends the next commit on its way, or says how long that may wait.
func (c *committer) flush() time.Duration {
	for len(c.queue) > 0 && !c.writing && c.out.Err == nil {
		commit := c.queue[0]
		if commit.Seq == 0 {
			c.announce()
			continue
		}
		if left := lazyCommit - c.Steady.Sub(commit.opened); left > 0 && len(c.queue) == 1 && !commit.urgent && !c.Stopping {
			return left
		}
		c.writing, c.out.Write = true, commit
	}
	return longestSleep
}

func (c *committer) written() {
	c.durable, c.durableFloor, c.writing = c.queue[0].Seq, c.queue[0].floor, false
	c.announce()
}

func (c *committer) announce() {
	c.out.Announce = append(c.out.Announce, c.queue[0])
	c.queue = slices.Delete(c.queue, 0, 1)
}

func (c *committer) announced(commit *Commit) {
	c.owed -= commit.owed
	c.backlog--
	clear(commit.Requests)
	clear(commit.Events)
	if len(c.spare) < c.Limits.AcceptBacklog+2 {
		*commit = Commit{Body: commit.Body[:0], Requests: commit.Requests[:0], Events: commit.Events[:0]}
		c.spare = append(c.spare, commit)
	}
}

// abandon returns the requests that still wait at the end of a term, and says whether every command was written.
func (c *committer) abandon() (requests []Request, allWritten bool) {
	allWritten = true
	if c.out.Err != nil {
		// The last step's effects are not carried out.
		for _, commit := range c.out.Announce {
			requests = append(requests, commit.Requests...)
		}
	}
	for _, commit := range c.queue {
		requests, allWritten = append(requests, commit.Requests...), allWritten && commit.Seq == 0
	}
	return requests, allWritten
}
