package gateway

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler"
	"github.com/natsched/natsched/scheduler/mailbox"
)

const (
	maxWorkers = 1 << 14
	// claimWait is long enough for any live worker to list a firing that it has.
	claimWait = 2 * payload.HeartbeatInterval
	// suspectFor is how long after losing a firing a dead worker is thought to be still subscribed, as a frozen one is.
	suspectFor = 2 * time.Minute
	// outweighBy is how many times over the live workers' subscriptions are to outnumber a dead one's.
	outweighBy = 32
	// notesFor is how long a result or an interruption waits for its firing or its worker.
	notesFor = time.Minute
)

// worker is one that sends heartbeats.
type worker struct {
	payload.Heartbeat // This is its latest.
	heardAt           time.Time
	weight            int // It has been told this.

	// One that has outlived a leader is asked about its firings until then.
	describesUntil time.Time
	inherited      map[string]bool
}

// muster waits for the workers that a subject had under the last leader. One that died about then would otherwise never be missed.
type muster struct {
	expected, heard int
	began, since    time.Time // The second leaves out the time in which nobody could be heard.
}

// roster is the live workers, and what they have said. It is the publisher's, but for pools and inheritance.
type roster struct {
	workers map[string]*worker
	pools   atomic.Pointer[[]scheduler.Pool]
	wake    func()
	shared  map[string]bool // More than one group gets the firings of these subjects.

	tokens     map[string]uint64  // These are the awaited attempts, by firing id.
	holders    map[string]*worker // These have said that they have a firing.
	results    map[string]result
	interrupts notes

	inheritance  *mailbox.Box[scheduler.Inherited]
	firstHeardAt time.Time
	describing   notes // These workers have been asked about their firings.
	settling     bool  // The pools have no places meanwhile.

	musters    map[string]*muster // These are by subject.
	suspected  notes              // These are the subjects of workers that have died.
	deadWeight map[string]int     // So many subscriptions of theirs may be left.
	lastLost   uint64
	calledAt   time.Time
	reconnects uint64
}

// notes are texts with the times at which they lapse.
type notes map[string]time.Time

func (n notes) expire(now time.Time) {
	maps.DeleteFunc(n, func(_ string, until time.Time) bool { return until.Before(now) })
}

func (r *roster) init(wake func()) {
	r.workers, r.tokens, r.holders, r.wake = map[string]*worker{}, map[string]uint64{}, map[string]*worker{}, wake
	r.describing, r.interrupts, r.suspected = notes{}, notes{}, notes{}
	r.results, r.inheritance = map[string]result{}, mailbox.New[scheduler.Inherited]()
	r.deadWeight, r.musters = map[string]int{}, map[string]*muster{}
	r.pools.Store(new([]scheduler.Pool))
}

func (r *roster) isEmpty() bool {
	return len(r.workers)+len(r.results)+len(r.interrupts)+len(r.suspected)+len(r.musters) == 0
}

func (r *roster) covers(subject string) bool {
	return slices.ContainsFunc(*r.pools.Load(), func(p scheduler.Pool) bool { return p.Own > 0 && payload.Covers(p.Subject, subject) })
}

func (r *roster) suspects(subject string, now time.Time) bool {
	for pattern, until := range r.suspected {
		if until.After(now) && payload.Covers(pattern, subject) {
			return true
		}
	}
	return false
}

// suspect is for a subject on which a dead worker may have so many subscriptions left.
func (r *roster) suspect(subject string, weight int, now time.Time) {
	r.suspected[subject] = now.Add(suspectFor)
	r.deadWeight[subject] = max(r.deadWeight[subject], weight, 1)
}

// unclaimed is for a firing that no live worker spoke of in all its time. One may have died under an earlier leader.
func (r *roster) unclaimed(a *attempt, now time.Time) {
	for _, p := range *r.pools.Load() {
		if payload.Covers(p.Subject, a.firing.Target) {
			r.suspect(p.Subject, 1, now)
		}
	}
	r.lost(a, now)
}

// countSurvivor is for the first heartbeat of a worker that an earlier leader has answered.
func (r *roster) countSurvivor(beat *payload.Heartbeat, now time.Time) {
	if r.musters[beat.Subject] == nil && r.workersOn(beat.Subject) == 0 && !r.suspects(beat.Subject, now) {
		r.musters[beat.Subject] = &muster{began: now, since: now}
	}
	if m := r.musters[beat.Subject]; m != nil {
		m.expected, m.heard = max(m.expected, beat.Peers), m.heard+1
	}
}

func (r *roster) workersOn(subject string) int {
	pools := *r.pools.Load()
	if i := slices.IndexFunc(pools, func(p scheduler.Pool) bool { return p.Subject == subject }); i >= 0 {
		return pools[i].Workers
	}
	return 0
}

// peersOn counts a dead worker too, for as long as it may be subscribed.
func (r *roster) peersOn(subject string) int {
	peers := r.workersOn(subject)
	if _, suspected := r.suspected[subject]; suspected {
		peers++
	}
	if m := r.musters[subject]; m != nil {
		return max(peers, m.expected)
	}
	return peers
}

// weightOf is zero for a worker whose one subscription is enough.
func (r *roster) weightOf(w *worker) int {
	if _, suspected := r.suspected[w.Subject]; !suspected || w.Group == "" {
		return 0
	}
	return min(outweighBy*r.deadWeight[w.Subject], payload.MaxWeight) / max(r.workersOn(w.Subject), 1)
}

// lost keeps up the suspicion under which a firing has gone missing.
func (r *roster) lost(a *attempt, now time.Time) {
	for pattern := range r.suspected {
		if payload.Covers(pattern, a.firing.Target) {
			r.suspected[pattern] = now.Add(suspectFor)
		}
	}
	r.lastLost = max(r.lastLost, a.token)
}

// heardLate ends suspicion, since a firing that was given up may only have been with a subscriber that sends no heartbeats.
func (r *roster) heardLate(token uint64) {
	if token <= r.lastLost {
		clear(r.suspected)
	}
}

// setHolds replaces what a worker is known to have.
func (r *roster) setHolds(w *worker, holds []string) {
	for _, id := range w.Holds {
		if r.holders[id] == w {
			delete(r.holders, id)
		}
	}
	for _, id := range holds {
		r.holders[id] = w
	}
}

// publish tells the scheduler how many places each subject's workers have.
func (r *roster) publish(now time.Time) {
	type membership struct{ subject, group string }
	places, bySubject := map[membership]int{}, map[string]scheduler.Pool{}
	for name, w := range r.workers {
		// A worker with no group gets every firing, as a group of one would.
		places[membership{w.Subject, cmp.Or(w.Group, " "+name)}] += w.Places
		pool := bySubject[w.Subject]
		bySubject[w.Subject] = scheduler.Pool{Subject: w.Subject, Workers: pool.Workers + 1, Own: pool.Own + w.Places}
	}
	pools := slices.SortedFunc(maps.Values(bySubject), func(a, b scheduler.Pool) int { return strings.Compare(a.Subject, b.Subject) })
	r.shared, r.settling = map[string]bool{}, r.isSettling(now)
	for i := range pools {
		groups := map[string]int{}
		for m, n := range places {
			if payload.Covers(m.subject, pools[i].Subject) {
				groups[m.group] += n
				pools[i].Places = max(pools[i].Places, groups[m.group])
			}
		}
		if r.settling {
			pools[i].Places = 0
		}
		for m := range places {
			if len(groups) > 1 && payload.Covers(m.subject, pools[i].Subject) {
				r.shared[m.subject] = true
			}
		}
	}
	if !slices.Equal(pools, *r.pools.Load()) {
		r.pools.Store(&pools)
		r.wake()
	}
}
