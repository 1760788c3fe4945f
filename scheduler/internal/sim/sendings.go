package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/natsched/natsched/scheduler/internal/core"
)

// sending is an attempt, as one leader knows it: from the step that sends it, or in which a worker first speaks of it.
type sending struct {
	*attempt
	target  string
	parts   []*part
	channel channel
	// delayed says that the leader decided on it in an earlier step. It then waited for a worker or behind an atomic batch, or another leader sent it.
	delayed  bool
	refunded bool // It may not have reached anybody, and then rates do not count it.
	// sawBounce says that another to its target found nobody. A held target has one firing out at a time, and this may be it.
	sawBounce bool

	at, endedAt  time.Duration
	acknowledged uint64 // This was the last commit that its leader had announced.
	fate         fate
}

// channel tells apart the ways by which a step's firings leave, since each keeps only its own order. Each answer to a worker is one.
type channel int

const (
	publishing channel = -1 - iota
	calling
)

// fate is what a leader has been told of a sending.
type fate int

const (
	underWay fate = iota // A receiver may be at work on it.
	unsure               // The leader may take it for over, or not yet.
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

	reads       int           // So many have yet to be reported.
	readDone    time.Duration // The last was reported then.
	rest        moment        // The leader last had nothing to do then.
	earlierRest moment        // It has been free to send ever since this one.

	clock       clockSteps
	leased      bool
	leasedSince time.Duration
	knowsAll    bool       // The leader has no more under way than it must have.
	begun       []*sending // The present step has sent these.
	byFiring    map[*core.Firing]*sending
	byToken     map[uint64][]*part
	byTicket    map[string]*part

	contacts      []*contact
	losses        map[string][]*handout // This is by the firing's id.
	throttles     []throttle
	lateSuccesses []*attempt
}

// moment is a step, with the leader's wall clock and its last acknowledged commit.
type moment struct {
	at           time.Duration
	wall         int64
	acknowledged uint64
}

func newObserver(t *term) *observer {
	return &observer{
		world: t.world, term: t, acknowledged: t.journal.Last(), latest: map[string]*sending{}, clock: clockSteps{skew: t.skew + t.host.offset},
		byFiring: map[*core.Firing]*sending{}, byToken: map[uint64][]*part{}, byTicket: map[string]*part{}, losses: map[string][]*handout{},
	}
}

func (o *observer) present() moment { return moment{o.now, o.wall, o.acknowledged} }

// beforeStep notes what the leader is about to be told, and what time alone allows it.
func (o *observer) beforeStep(env *core.Env, notes []func()) {
	if !o.leased {
		o.leasedSince = o.now
	}
	o.leased = env.Leased
	for _, note := range notes {
		note()
	}
	o.lapseSilent()
	o.timeOutReplies()
}

// stepped checks each firing that a step sends.
func (o *observer) stepped(env *core.Env, e *core.Effects) {
	for _, commit := range e.Announce {
		o.acknowledged = max(o.acknowledged, commit.Seq)
	}
	o.followClock(env.Wall)
	o.decided, o.wall = o.term.host.replica.Index().Applied, env.Wall.UnixMilli()
	o.reads += len(e.Reads)
	o.begun = o.begun[:0]
	o.published(e.Send.Publish)
	for _, f := range e.Send.Call {
		o.addPart(o.sendingOf(f, calling))
	}
	for i := range e.Send.Answer {
		o.answered(&e.Send.Answer[i], channel(i))
	}
	o.checkCopies(e.Send.Publish)

	// Each is checked against those before it.
	o.recent = slices.DeleteFunc(o.recent, func(s *sending) bool {
		return slices.Contains(o.begun, s) || s.fate > unsure && o.now-max(s.at, s.endedAt) > sec
	})
	for _, s := range o.begun {
		o.check(s)
		o.recent, o.latest[s.jobKey] = append(o.recent, s), s
	}
	o.resolve(e.InFlight)
	o.noteRest(env, e)
}

func (o *observer) check(s *sending) {
	f := s.firing
	// The gateway drops a publication that has waited until the lease has gone.
	willBeDropped := s.delayed && s.channel == publishing
	if !o.leased && !willBeDropped {
		failf("%v was sent with no lease", s)
	}
	// A retry follows the clock back, since its firing has been due already. So does a wait for the end of time off.
	mayFollowClock := s.delayed || f.Profile.Rules.Spec.Calendar != "" && f.Due <= o.wall
	if f.Attempt == 1 && f.Next > o.wall && (!mayFollowClock || f.Next > o.model.latestWall) {
		failf("early: %v is to go out at %d, and was sent at %d", s, f.Next, o.wall)
	}
	if !o.term.current() {
		return
	}
	o.checkHolds(s)
	if s.delayed {
		return
	}
	o.checkOverlap(s)
	o.checkOrder(s)
	o.checkKeyOrder(s)
	o.checkPriority(s)
	o.checkLimits(s)
	o.checkThrottles(s)
	o.checkTimeOff(s)
	o.checkTakeover(s)
	if s.channel == publishing {
		o.checkPublished(s)
	}
}

// sendingOf is for each message that carries a firing. The first begins its sending.
func (o *observer) sendingOf(f *core.Firing, by channel) *sending {
	s := o.byFiring[f]
	if s == nil {
		a := o.model.newAttempt(o.term, f)
		o.logf("instance %d sends %s to %s, attempt %d, key %q, %v", o.term.host.number, a.id, f.Target, f.Attempt, a.key, a.declared)
		s = &sending{attempt: a, target: f.Target, channel: by, delayed: f.Sent != o.wall, at: o.now, acknowledged: o.acknowledged}
		o.byFiring[f], o.begun = s, append(o.begun, s)
		a.staggered = o.fleet.hasGroups && len(o.losses[a.id]) > 0
		if !s.delayed {
			a.groups = o.liveGroups(f.Target)
		}
	}
	o.model.checkSent(s.attempt)
	return s
}

// inherit is for an attempt that an earlier leader sent.
func (o *observer) inherit(a *attempt) *sending {
	s := &sending{attempt: a, target: a.firing.Target, delayed: true, at: o.now, acknowledged: o.acknowledged}
	o.byFiring[a.firing], o.latest[a.jobKey] = s, s
	o.report.Inherited++
	return s
}

// isBusy reports whether the leader may have an attempt under way that an entry must wait for.
func (o *observer) isBusy(j *job) bool {
	// One that waits behind an atomic batch, or for a worker with no other suspect, has not been seen yet.
	if last := o.latest[j.key]; last != nil && len(o.losses[last.id]) > 0 && !o.knowsAll {
		return true
	}
	return slices.ContainsFunc(o.recent, func(s *sending) bool {
		return s.fate <= unsure && (s.jobKey == j.key || s.id == j.firingID() || s.parts[0].batched)
	})
}

// readReported follows the last part of a read.
func (o *observer) readReported() { o.reads, o.readDone = o.reads-1, o.now }

// suspicion is a promise that the present step seems to break.
type suspicion struct {
	complaint string
	// A leader acts on a change before the journal has it. So a change to any of these excuses
	// the step, if it is in a commit after since that the leader had queued by then.
	unless []*changes
	since  uint64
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
		default:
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
