package sim

import (
	"context"
	"errors"
	"time"

	"github.com/natsched/natsched/scheduler/internal/core"
	"github.com/natsched/natsched/scheduler/internal/record"
)

var (
	errDeposed     = errors.New("another instance has the lease")
	errStopTooSlow = errors.New("stopped before the journal took the last commits")
)

// term steps one core and carries out its effects, as the scheduler's loop and performer do.
type term struct {
	*world
	host         *instance
	core         *core.Core
	observer     *observer
	number       uint64
	firstVersion uint64 // This is the index's when the term began.

	sender
	notes []func() // These are the observer's, on the inputs.

	inbox      []core.Request
	unanswered int
	inFlight   int
	inputs     []core.Input
	toAnnounce []*core.Commit
	takes      bool          // The core would serve a request at once.
	settled    bool          // The last step left nothing unwritten.
	nextStep   time.Duration // This is zero if no step is due.
	stopping   bool
	graceEnds  time.Duration
	over       bool
}

// current reports whether the journal's last commit is this term's, so that it has not been fenced.
func (t *term) current() bool { return t.model.term == t.number }

func (t *term) submit(r core.Request) {
	if t.inbox = append(t.inbox, r); t.takes {
		t.wake(0)
	}
}

func (t *term) post(input core.Input) {
	t.inputs = append(t.inputs, input)
	t.wake(0)
}

// later does something after a while, unless the term has ended by then.
func (t *term) later(d time.Duration, happen func()) {
	t.after(d, func() {
		if !t.over {
			happen()
		}
	})
}

// wake is a little late, so that inputs gather.
func (t *term) wake(d time.Duration) {
	at := t.now + max(d, 0) + t.upTo(ms/2)
	if t.nextStep != 0 && t.nextStep <= at {
		return
	}
	t.nextStep = at
	t.later(at-t.now, func() {
		if t.nextStep == at {
			t.step()
		}
	})
}

func (t *term) step() {
	if t.report.Steps++; t.report.Steps > mostSteps {
		failf("stuck: the run has taken %d steps", mostSteps)
	}
	if t.takes {
		for _, r := range t.inbox {
			t.inputs = append(t.inputs, r)
		}
		t.inbox = t.inbox[:0]
	}
	env := t.host.env()
	env.Stopping = t.stopping
	t.model.latestWall = max(t.model.latestWall, env.Wall.UnixMilli())
	t.observer.beforeStep(&env, t.notes)
	effects := t.core.Step(env, t.inputs)
	t.notes, t.inFlight = t.notes[:0], effects.InFlight
	t.inputs, t.nextStep, t.takes, t.settled = t.inputs[:0], 0, effects.TakesRequests, effects.Settled
	t.model.checkStep(t, effects)
	if effects.Err != nil {
		t.end(effects.Err)
		return
	}
	t.observer.stepped(&env, effects)
	t.perform(effects)
	switch late := t.now - t.graceEnds; {
	case t.stopping && effects.Settled && len(t.inbox) == 0 && (effects.InFlight == 0 || late >= 0):
		t.end(nil)
	case t.stopping && late > 5*sec:
		t.end(errStopTooSlow)
	case t.takes && len(t.inbox) > 0:
		t.wake(0)
	case t.stopping:
		t.wake(min(effects.Sleep, 10*ms))
	default:
		t.wake(effects.Sleep)
	}
}

func (t *term) perform(e *core.Effects) {
	if e.Write != nil {
		t.write(e.Write.Seq, e.Write.Body, &t.over, func(err error) {
			if err != nil {
				t.end(err)
			} else {
				t.post(core.Written{})
			}
		})
	}
	for _, commit := range e.Announce {
		t.toAnnounce = append(t.toAnnounce, commit)
		t.later(t.upTo(ms), func() { t.post(core.Announced{Commit: t.announce()}) })
	}
	t.send(&e.Send)
	for _, read := range e.Reads {
		t.later(t.transit(), func() { t.read(read) })
	}
	if e.Trim != nil {
		before := e.Trim.Before
		t.after(t.transit(), func() { t.trim(before) })
	}
}

// announce answers the requests of the oldest commit that waits.
func (t *term) announce() *core.Commit {
	commit := t.toAnnounce[0]
	t.toAnnounce = t.toAnnounce[1:]
	for _, r := range commit.Requests {
		r.Header().Done()
	}
	return commit
}

func (t *term) read(read core.Read) {
	var parts []core.Input
	sources := t.host.sources
	sources.Report = func(part core.Input) { parts = append(parts, part) }
	last, err := read.Perform(context.Background(), sources)
	var wait time.Duration
	for _, part := range parts {
		wait += t.transit()
		t.later(wait, func() { t.post(part) })
	}
	if err != nil && !record.IsUnreadable(err) {
		wait += 100 * ms
	}
	t.later(wait+t.replyTime(), func() {
		t.observer.readReported()
		t.post(last)
	})
}

// trim has no fence, so it takes effect even if the term has ended.
func (t *term) trim(before uint64) {
	t.model.checkTrim(before)
	var trimmed core.Trimmed
	failed := t.faults.strikes(failedTrim, 10)
	if !failed || t.oneIn(2) {
		trimmed.First, trimmed.Err = t.journal.Trim(context.Background(), before)
	}
	if failed {
		trimmed = core.Trimmed{Err: errNoAnswer}
	}
	t.later(t.replyTime(), func() { t.post(trimmed) })
}

func (t *term) stop() {
	t.stopping, t.graceEnds = true, t.now+t.upTo(300*ms)
	t.wake(0)
}

func (t *term) end(err error) {
	t.logf("instance %d stops leading: %v", t.host.number, err)
	t.over, t.host.term = true, nil
	t.report.Checkpoints += int(t.host.replica.Index().Version - t.firstVersion)
	t.turnAwayWorkers()
	unanswered, indexIsDurable := t.core.Close()
	for len(t.toAnnounce) > 0 {
		t.announce()
	}
	for _, r := range t.inbox {
		r.Header().Err = core.ErrNotLeading
	}
	for _, r := range append(unanswered, t.inbox...) {
		r.Header().Done()
	}
	if !indexIsDurable || err != nil {
		t.host.replica.Forget(err)
	}
	if t.stopping && t.lease.holder == t.host {
		t.lease, t.host.leasedUntil = lease{}, 0
	}
}
