// Package delivery takes a firing from the moment that it may go until its attempt has a verdict.
// It chooses the worker, keeps the deadlines, and judges replies, results and silence.
//
// It is a part of the core, and as pure: a [Report] and the time go in, and [Outgoing] messages and
// an [Outcome] for each firing come out. It never touches a job. It tells the dispatcher how many
// places the workers have, and the core records the outcomes.
package delivery

import (
	"time"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/dispatch"
	"github.com/natsched/natsched/scheduler/internal/record"
)

// Env is the world as it stands at a step.
type Env struct {
	// Real is monotonic, and no test's clock moves it. Receivers live in real time, so their deadlines run on this.
	Real time.Time
	// Steady is Real, and all the time that a test's clock has skipped.
	Steady     time.Time
	Leased     bool
	Stopping   bool
	MaxMessage int
	Routes     Routes
}

// Routes says what NATS does with a subject. It must not wait.
type Routes interface {
	RouteOf(subject string) Route
	// Captures reports whether a stream captures any subject that a pattern matches.
	Captures(pattern string) bool
	HasStream(name string) bool
}

// Route is what is known of a subject.
type Route struct {
	Stream        string // This stream captures it.
	Atomic        bool   // That stream takes atomic batches.
	StoresRepeats bool   // That stream has no duplicate window.
	// Diverted says that a mapping leads it away from the stream that would capture it.
	Diverted bool
	// Unsure says that the list of streams is out of date, so one may capture it after all.
	Unsure bool
	// Refusal is why the tenant may not send to it, if it may not.
	Refusal string
}

// Report is news from outside: [Pull], [Replies], [Flushed] or [Called].
type Report interface{ report() }

func (*Pull) report()   {}
func (Replies) report() {}
func (Flushed) report() {}
func (Called) report()  {}

// Outgoing is what a step sends. Its slices are the receiver's to keep.
type Outgoing struct {
	// Publish is to go in order. [Replies] follow as they come, and [Flushed] once the server has it all.
	Publish []Publication
	// Answer goes to workers. Only a 503 follows.
	Answer []Answer
	// Call is callbacks, to be sent in order for each URL. [Called] follows each.
	Call []*Firing
	// HangUp is calls that are to be cut short. [Called] follows as usual.
	HangUp []*Firing
	// Quiet says that nothing has been published for a while and no reply is awaited, so the sender may free its buffers.
	Quiet bool
}

// IsEmpty reports whether there is nothing to send.
func (o *Outgoing) IsEmpty() bool {
	return len(o.Publish)+len(o.Answer)+len(o.Call)+len(o.HangUp) == 0 && !o.Quiet
}

// Called is the end of a callback.
type Called struct {
	Firing     *Firing
	NotSent    bool
	Error      string // This is empty for a 2xx.
	RetryAfter time.Duration
}

func (c *Called) outcome() Outcome {
	switch {
	case c.NotSent:
		return Outcome{Firing: c.Firing, Verdict: Unsent}
	case c.Error != "":
		return Outcome{Firing: c.Firing, Verdict: Failed, Error: c.Error, RetryAfter: c.RetryAfter}
	}
	return Outcome{Firing: c.Firing, Verdict: Delivered, Confirmed: true}
}

// Machine is the deliveries of one term.
type Machine struct {
	*shared
	subjects *publisher
	workers  *roster
}

// shared is what both ways of delivering use.
type shared struct {
	Env
	out       Outgoing
	outcomes  []Outcome
	lastToken uint64
}

// newToken names a message, so that a reply can be matched with it.
func (s *shared) newToken() uint64 {
	s.lastToken++
	return s.lastToken
}

// New begins a term. The lanes of the workers that the last leader had wait until those have said what they are running.
func New(term uint64, lanes *dispatch.Dispatcher, expected []record.Pulled) *Machine {
	s := new(shared)
	subjects := newPublisher(s, term)
	return &Machine{shared: s, subjects: subjects, workers: newRoster(s, term, lanes, subjects, expected)}
}

// Begin starts a step.
func (m *Machine) Begin(env Env) {
	deaf := !env.Leased || env.Real.Sub(m.Real) > longestStep
	m.Env = env
	if deaf {
		m.workers.forgiveSilence()
	}
}

// Hear takes a report.
func (m *Machine) Hear(report Report) {
	switch r := report.(type) {
	case *Pull:
		// Without the lease nothing is answered, so the worker keeps its results for a successor.
		if m.Leased {
			m.workers.pull(r)
		}
	case Replies:
		for i := range r {
			if !m.workers.bounced(&r[i]) {
				m.subjects.hear(&r[i])
			}
		}
	case Flushed:
		m.subjects.flushed(&r)
	case Called:
		m.outcomes = append(m.outcomes, r.outcome())
	}
}

// Expire acts on the deadlines that have passed. It comes after a step's reports, which may meet them.
func (m *Machine) Expire() {
	m.subjects.expire()
	if m.Leased {
		m.workers.expire()
	}
}

// Send begins an attempt at a firing that its lane has admitted. Exactly one [Outcome] ends it.
func (m *Machine) Send(f *Firing, route *Route) {
	lostItsStream := f.ToStream && route.Stream == "" && !route.Diverted
	switch lane := f.Ticket.Lane; {
	case payload.IsURL(f.Target):
		f.begin()
		m.out.Call = append(m.out.Call, f)
	case route.Refusal != "":
		m.end(f, Failed, route.Refusal)
	case lostItsStream && route.Unsure:
		m.end(f, Unsent, "")
	case lostItsStream:
		m.end(f, Failed, "the target was a stream's, and no stream captures it now: to move the job to a worker, start that and then update or retry the job")
	case route.Stream != "" && f.HasRunner && m.workers.askToSubscribe(f.Target):
		m.end(f, Unsent, "") // The lane's rest gives them the time.
	case lane.Attended:
		m.workers.assign(f, lane.Groups())
	default:
		m.subjects.queue(f, route)
	}
}

func (s *shared) end(f *Firing, verdict Verdict, cause string) {
	s.outcomes = append(s.outcomes, Outcome{Firing: f, Verdict: verdict, Error: cause})
}

// Interrupt tells the receiver of a firing to stop, and reports whether that can be done. The outcome follows as usual.
func (m *Machine) Interrupt(f *Firing) (stoppable bool) {
	switch {
	case payload.IsURL(f.Target):
		m.out.HangUp = append(m.out.HangUp, f)
	case f.pulled:
		f.interrupted, m.workers.hasInterrupts = true, true
	default:
		return false
	}
	return true
}

// Outcomes gives those since the last call. It reuses spent, which is nil or what that call returned.
func (m *Machine) Outcomes(spent []Outcome) []Outcome {
	clear(spent)
	outcomes := m.outcomes
	m.outcomes = spent[:0]
	return outcomes
}

// End finishes a step. It gives what is to be sent, and how long the next step may wait.
func (m *Machine) End() (out Outgoing, wait time.Duration) {
	m.subjects.publishQueued()
	m.subjects.noteQuiet()
	wait = m.subjects.untilNextDeadline()
	if m.Leased {
		m.workers.sendAnswers()
		wait = min(wait, m.workers.untilNextDeadline())
	}
	if len(m.outcomes) > 0 {
		wait = 0
	}
	out, m.out = m.out, Outgoing{}
	return out, wait
}

// Close ends the term. It turns away the pulls that wait, so that their workers find the next leader at once.
func (m *Machine) Close() Outgoing { return Outgoing{Answer: m.workers.turnAway()} }
