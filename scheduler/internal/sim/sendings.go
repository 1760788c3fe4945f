package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/core"
	"github.com/natsched/natsched/scheduler/internal/record"
)

// sending is an attempt at a firing, from the step in which a leader decides on it.
type sending struct {
	id, jobKey  string
	target, key string
	firing      record.Identity
	probe       bool // It may find nobody, so rates do not count it yet.

	at, endedAt  time.Duration
	acknowledged uint64 // This was the last commit that its leader had announced.
	fate         fate
}

// fate is what has been seen of a sending.
type fate int

const (
	notLeft  fate = iota // It is on its way out, or has been recalled.
	underWay             // A receiver may be at work on it.
	bounced              // Nobody took it.
	failed
	done
)

// observer watches one term from outside: what it sends and when, and what it has acknowledged.
// The checks of order, limits and time off compare that with the journal, and use none of the dispatcher's code.
type observer struct {
	*world
	term *term

	acknowledged uint64              // This is the last commit that the leader has announced.
	decided      uint64              // This is the last that it has queued.
	wall         int64               // This is its clock at the present step.
	recent       []*sending          // These are under way, or were sent lately. The oldest is first.
	latest       map[string]*sending // This is by the job's key in the journal.
	inherited    map[string]bool     // An earlier leader's firing of these jobs may be in the way, even if they have been replaced.

	reads       int           // So many have yet to be reported.
	readDone    time.Duration // The last was reported then.
	rest        moment        // The leader last had nothing to do then.
	earlierRest moment        // It has been free to send ever since this one.
}

// moment is a step, with the leader's wall clock and its last acknowledged commit.
type moment struct {
	at           time.Duration
	wall         int64
	acknowledged uint64
}

func newObserver(t *term) *observer {
	return &observer{world: t.world, term: t, acknowledged: t.journal.Last(), latest: map[string]*sending{}, inherited: map[string]bool{}}
}

func (o *observer) present() moment { return moment{o.now, o.wall, o.acknowledged} }

// stepped checks each firing that a step sends.
func (o *observer) stepped(env *core.Env, e *core.Effects) {
	for _, commit := range e.Announce {
		o.acknowledged = max(o.acknowledged, commit.Seq)
	}
	o.decided, o.wall = o.term.host.replica.Index().Applied, env.Wall.UnixMilli()
	o.reads += len(e.Reads)
	for _, f := range e.Send {
		s := o.newSending(f)
		if o.term.current() && !f.Inherited {
			o.checkOrder(s)
			o.checkPriority(s)
			o.checkLimits(s)
			o.checkTimeOff(s)
		}
		o.recent, o.latest[s.jobKey] = append(o.recent, s), s
		if f.Inherited {
			o.inherited[f.JobID] = true
		}
	}
	if len(e.Send) > 0 {
		o.recent = slices.DeleteFunc(o.recent, func(s *sending) bool { return s.fate != underWay && o.now-max(s.at, s.endedAt) > sec })
	}
	o.noteRest(env, e)
}

func (o *observer) newSending(f *core.Firing) *sending {
	header := payload.Header{}
	if !f.Inherited {
		f.Message(header)
	}
	s := &sending{
		id: f.ID(), jobKey: f.JobID, target: f.Target, key: header.Get(payload.HeaderFiredKey), firing: f.Identity, probe: f.Probe,
		at: o.now, acknowledged: o.acknowledged,
	}
	if f.OwnID != "" {
		s.jobKey = string(record.FiringKey(f.OwnID))
	}
	return s
}

// readReported follows the last part of a read.
func (o *observer) readReported() { o.reads, o.readDone = o.reads-1, o.now }

// left is told of a firing that has left its leader.
func (o *observer) left(firingID string) { o.move(firingID, notLeft, underWay) }

// ended is told of an attempt's end, no later than the leader is.
func (o *observer) ended(firingID string, verdict core.Verdict) {
	switch verdict {
	case core.Delivered:
		o.move(firingID, underWay, done)
	case core.NoSubscriber, core.Unsent:
		o.move(firingID, underWay, bounced)
	default:
		o.move(firingID, underWay, failed)
	}
}

func (o *observer) move(firingID string, from, to fate) {
	for _, s := range slices.Backward(o.recent) {
		if s.id == firingID && s.fate == from {
			s.fate, s.endedAt = to, o.now
			return
		}
	}
}

// suspicion is a promise that the present step seems to break.
type suspicion struct {
	complaint string
	// A leader acts on a change before the journal has it. So a change to any of these excuses
	// the step, if it is in a commit after since that the leader had queued by then.
	unless []*changes
	since  uint64
	// excused, if set, is asked once the firings that were on their way out have left.
	excused func() bool
}

// suspect fails the run once the journal has caught up with the present step, unless it then holds an excuse.
// If the term ends first, nobody will know.
func (o *observer) suspect(s suspicion) {
	at, decided := o.now, o.decided
	changed := func(c *changes) bool { return c.between(s.since, decided) }
	var judge func()
	judge = func() {
		switch {
		case !o.term.current() || o.term.over:
		case o.journal.Last() < decided:
			o.after(50*ms, judge)
		case slices.ContainsFunc(s.unless, changed):
		case s.excused == nil || !s.excused():
			failf("%s (in the step at %v)", s.complaint, at)
		}
	}
	o.after(2*o.settings.latency, judge)
}

// isOver is true of no sending at all. After any end but a delivery, the leader may take a while to free the job.
func (s *sending) isOver() bool { return s == nil || s.fate == done }

func (s *sending) String() string { return fmt.Sprintf("%s of %q to %s", s.id, s.jobKey, s.target) }

// changes lists the commits that have changed something, in order.
type changes []uint64

func (c *changes) note(commit uint64) { *c = append(*c, commit) }

func (c *changes) last() uint64 {
	if len(*c) == 0 {
		return 0
	}
	return (*c)[len(*c)-1]
}

func (c *changes) between(after, through uint64) bool {
	i, _ := slices.BinarySearch(*c, after+1)
	return i < len(*c) && (*c)[i] <= through
}
