package dispatch

import (
	"slices"

	"github.com/natsched/natsched/payload"
)

// Wait says what stops a queue.
type Wait struct {
	Reason payload.Reason
	What   string // This is the key, runner, stream or host that it concerns, or the firings that go first.
}

// WaitOf is for a firing in a queue whose target is not held. It is that of the first in the queue, which the others wait behind.
func (d *Dispatcher) WaitOf(target, key string, priority int8) Wait {
	ln := d.lanes[target]
	q := d.QueueOf(ln, key, priority)
	switch {
	case q.at == &q.gate && key != "" && q.inFlight < q.limit:
		return Wait{payload.ReasonRate, "its key " + payload.Quote(key)}
	case key != "" && (q.at == &q.gate || q.inFlight > 0 || q.head().Lane != ln):
		return Wait{payload.ReasonKey, payload.Quote(key)}
	case q.at != nil && q.at.blocked.hasFrom(q.priority+1):
		return Wait{payload.ReasonTurn, "firings of a higher priority"}
	case q.at == &ln.gate:
		return Wait{payload.ReasonWindow, "its target"}
	case ln.own != nil && q.at == &ln.own.gate:
		return Wait{payload.ReasonWindow, ln.own.name}
	case ln.crew != nil && q.at == &ln.crew.gate:
		return Wait{payload.ReasonWindow, "its workers"}
	}
	for _, r := range ln.runners {
		switch q.at {
		case &r.rate:
			return Wait{payload.ReasonRate, "the runner " + r.Target}
		case &r.rest:
			return Wait{payload.ReasonRate, "the runner " + r.Target + ", which a worker has throttled"}
		case &r.gate:
			return Wait{payload.ReasonWindow, "the runner " + r.Target}
		}
	}
	return Wait{Reason: payload.ReasonTurn}
}

// Idle reports whether every firing that waits does so for a receiver to come, a hold or a
// throttle to end, or an earlier one to be retried. It may look at every queue.
func (d *Dispatcher) Idle() bool {
	if d.Waits() {
		return false
	}
	if d.firings == d.held {
		return true
	}
	for _, ln := range d.lanes {
		if slices.ContainsFunc(ln.queues, (*Queue).goesSoon) {
			return false
		}
	}
	for _, q := range d.keyed {
		if q.goesSoon() {
			return false
		}
	}
	return true
}

func (q *Queue) goesSoon() bool {
	head, ok := q.Head()
	if !ok || head.Lane.Held() || q.awaitsRetry() {
		return false
	}
	return !slices.ContainsFunc(head.Lane.runners, func(r *runner) bool { return q.at == &r.rest })
}

// Loads describes each runner, and each lane that has none, by target.
func (d *Dispatcher) Loads() map[string]payload.RunnerLoad {
	loads := map[string]payload.RunnerLoad{}
	change := func(ln *Lane, edit func(*payload.RunnerLoad)) {
		one := func(target string) {
			load := loads[target]
			edit(&load)
			loads[target] = load
		}
		for _, r := range ln.runners {
			one(r.Target)
		}
		if len(ln.runners) == 0 {
			one(ln.Target)
		}
	}
	noteHead := func(q *Queue) {
		if head, ok := q.Head(); ok {
			change(head.Lane, func(load *payload.RunnerLoad) {
				if due := payload.UnixMilli(head.Next); load.OldestDue.IsZero() || due.Before(load.OldestDue.Time) {
					load.OldestDue = due
				}
			})
		}
	}
	for _, ln := range d.lanes {
		change(ln, func(load *payload.RunnerLoad) {
			load.Backlog, load.InFlight = load.Backlog+ln.waiting, load.InFlight+ln.inFlight
		})
		for _, q := range ln.queues {
			noteHead(q)
		}
	}
	for _, q := range d.keyed {
		noteHead(q)
	}
	for _, r := range d.runners {
		loads[r.Target] = d.withWorkers(loads[r.Target], r.Target)
	}
	return loads
}

func (d *Dispatcher) withWorkers(load payload.RunnerLoad, target string) payload.RunnerLoad {
	overlaps := func(subject string) bool { return payload.Governs(target, subject) || payload.Governs(subject, target) }
	for _, p := range d.pools {
		if overlaps(p.Subject) {
			load.Workers, load.Free = load.Workers+p.Workers, load.Free+p.free
		}
	}
	load.Announced = slices.ContainsFunc(d.rules.Pulled, overlaps)
	load.Held = d.isOnHold(target)
	return load
}
