package gateway

import (
	"time"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler"
)

// musterWait is how long firing waits for a worker that the last leader had and this one has yet to hear.
const musterWait = payload.HeartbeatInterval + 200*time.Millisecond

// result is what a worker said of a firing while no attempt awaited that.
type result struct {
	reply
	attempt int // This is zero unless the worker has described the firing.
	until   time.Time
}

// inherit passes on what a worker that outlived a leader has described, and gives the ids of the firings that it has yet to.
func (p *publisher) inherit(w *worker, beat *payload.Heartbeat) (unknown []string) {
	r := &p.roster
	if p.now.After(w.describesUntil) {
		w.inherited = nil
		return nil
	}
	described := map[string]*payload.Described{}
	for i, d := range beat.Described {
		described[d.Firing] = &beat.Described[i]
	}
	take := func(id string, ended *payload.Ended) {
		switch _, awaited := r.tokens[id]; {
		case awaited, ended == nil && w.inherited[id]:
		case described[id] == nil:
			unknown = append(unknown, id)
		default:
			if w.inherited[id] = true; ended != nil {
				r.noteResult(ended, described[id].Attempt, p.now)
			}
			r.inheritance.Post(scheduler.Inherited{Described: *described[id], Ended: ended != nil})
		}
	}
	for _, id := range beat.Holds {
		take(id, nil)
	}
	for i := range beat.Ended {
		take(beat.Ended[i].Firing, &beat.Ended[i])
	}
	if len(described) > 0 {
		r.wake()
	}
	return unknown
}

func (r *roster) noteResult(e *payload.Ended, attempt int, now time.Time) {
	const mostResults = 1 << 18
	if len(r.results) < mostResults {
		r.results[e.Firing] = result{readEnded(e), attempt, now.Add(notesFor)}
	}
}

// adopt reports whether a worker has a firing already, or has ended it, as after a change of leader. It is then not sent.
func (p *publisher) adopt(a *attempt) bool {
	r, f := &p.roster, a.firing
	// Only a confirmation is safe to apply to any attempt, since a heartbeat may come twice.
	if ended, ok := r.results[a.id]; ok && !f.Replay && (ended.verdict == scheduler.Delivered || f.Inherited && ended.attempt == f.Attempt && ended.verdict != scheduler.Taken) {
		delete(r.results, a.id)
		p.conclude(a, ended.outcome())
		return true
	}
	if a.holder = r.holders[a.id]; a.holder != nil {
		a.token = p.nextToken()
		p.batch = append(p.batch, *a)
	}
	return a.holder != nil
}

// takeOver awaits the end of an inherited firing, unless its worker has gone meanwhile.
func (p *publisher) takeOver(f *scheduler.Firing) {
	if a := (attempt{firing: f, wait: f.Confirm, id: f.ID()}); !p.adopt(&a) {
		p.end(&a, scheduler.Unsent, "")
	}
}

// isSettling reports whether some worker may have firings that the scheduler does not know of yet.
func (r *roster) isSettling(now time.Time) bool {
	// Later, a worker that only wakes must not hold up the others.
	if now.Sub(r.firstHeardAt) > payload.WorkerTimeout {
		return false
	}
	for _, m := range r.musters {
		if m.heard < m.expected && now.Sub(m.began) < musterWait {
			return true
		}
	}
	for _, until := range r.describing {
		if until.After(now) {
			return true
		}
	}
	return false
}
