package gateway

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nats.go/micro"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler"
)

// news is a heartbeat, or else the id of a firing to interrupt.
type news struct {
	heartbeat *payload.Heartbeat
	answer    func(payload.HeartbeatReply, error)
	interrupt string
}

// takeHeartbeat goes around the other requests, since a worker must not seem dead because they are many.
func (h *requestHandler) takeHeartbeat(r micro.Request) {
	var beat payload.Heartbeat
	err := json.Unmarshal(r.Data(), &beat) // A newer worker may say more.
	if err != nil {
		err = payload.Errorf(payload.CodeInvalidRequest, "the heartbeat is not valid JSON: %v", err)
	}
	if err = cmp.Or(err, beat.Validate()); err != nil || r.Reply() != "" && !h.Policy.mayReplyTo(r.Reply()) {
		h.refuse(r, cmp.Or(err, error(payload.ErrForbidden)))
		return
	}
	h.news.Post(news{heartbeat: &beat, answer: func(reply payload.HeartbeatReply, err error) {
		if h.stopping.Load() && len(beat.Holds) > 0 {
			err = errLeaderChanging // The worker then tries often, so the successor soon hears what it has.
		}
		if body, _ := json.Marshal(reply); err != nil {
			h.refuse(r, err)
		} else if r.Reply() != "" {
			h.answer(r.Reply(), body)
		}
	}})
}

func (p *publisher) takeNews(all []news) {
	for _, n := range all {
		switch {
		case n.heartbeat == nil:
			p.roster.interrupts[n.interrupt] = p.now.Add(notesFor)
		case p.held():
			// Without the lease nothing is answered, so the worker keeps its results for a successor.
			n.answer(p.hear(n.heartbeat))
		}
	}
}

func (p *publisher) hear(beat *payload.Heartbeat) (reply payload.HeartbeatReply, _ error) {
	r := &p.roster
	r.firstHeardAt = cmp.Or(r.firstHeardAt, p.now)
	w, known := r.workers[beat.Worker]
	if !known {
		if len(r.workers) == maxWorkers {
			return reply, payload.Errorf(payload.CodeFull, "the tenant has %d workers already: run fewer, with more concurrency", maxWorkers)
		}
		if w = new(worker); beat.Peers > 0 {
			r.countSurvivor(beat, p.now)
			w.describesUntil, w.inherited = p.now.Add(claimWait), map[string]bool{}
		}
		r.workers[beat.Worker] = w
	}
	changed := !known || beat.Leaving || w.Subject != beat.Subject || w.Group != beat.Group || w.Places != beat.Places
	arrives := w.Places == 0 && beat.Places > 0
	r.setHolds(w, beat.Holds)
	delete(r.describing, beat.Worker)
	if reply.Unknown = p.inherit(w, beat); len(reply.Unknown) > 0 {
		r.describing[beat.Worker] = w.describesUntil
	}
	for i := range beat.Ended {
		p.takeEnded(w, &beat.Ended[i])
	}
	w.Heartbeat, w.heardAt, w.Ended, w.Described = *beat, p.now, nil, nil
	for _, id := range beat.Holds {
		if a, ok := p.awaited[r.tokens[id]]; ok {
			a.holder, a.suspect, a.deadline = w, false, p.now.Add(a.wait)
			p.awaited[a.token] = a
		}
		if _, wanted := r.interrupts[id]; wanted {
			reply.Interrupt = append(reply.Interrupt, id)
		}
	}
	if beat.Reconnected {
		// Its old subscription may linger as a dead worker's does.
		r.suspect(w.Subject, w.weight, p.now)
		p.suspectUnclaimed(w.Subject, false)
	}
	if beat.Leaving {
		p.dismiss(w)
	} else if arrives {
		p.takeBackProbes(w, known)
	}
	if changed || r.settling != r.isSettling(p.now) {
		r.publish(p.now)
	}
	w.weight = r.weightOf(w)
	reply.Shared, reply.Weight, reply.Peers = r.shared[beat.Subject], w.weight, r.peersOn(beat.Subject)
	return reply, nil
}

func (p *publisher) takeEnded(w *worker, e *payload.Ended) {
	r := readEnded(e)
	// Only a confirmation is safe to apply to an attempt that the worker is not known to have, since a heartbeat may come twice.
	if a, ok := p.awaited[p.roster.tokens[e.Firing]]; ok && (a.holder == w || r.verdict == scheduler.Delivered && !a.firing.Replay || a.holder == nil && slices.Contains(w.Holds, e.Firing)) {
		if p.judge(&a, &r); a.ended {
			delete(p.awaited, a.token)
		}
	} else if !ok && r.verdict == scheduler.Delivered {
		p.roster.noteResult(e, 0, p.now)
	}
}

// takeBackProbes ends the wait for firings that went out to silence while a worker's subject had none. A new
// worker is heard before it subscribes. One that wakes, or outlives a leader, may have them, and gets time to say so.
func (p *publisher) takeBackProbes(w *worker, heardBefore bool) {
	for token, a := range p.awaited {
		switch {
		case !a.firing.Unattended || a.answered || a.holder != nil || !payload.Covers(w.Subject, a.firing.Target):
		case heardBefore:
			p.end(&a, scheduler.Unsent, "")
			delete(p.awaited, token)
		default:
			a.suspectFrom(p.now)
			p.keep(&a)
		}
	}
}

// callRoll dismisses the workers that have fallen silent.
func (p *publisher) callRoll() {
	r, now, reconnects := &p.roster, time.Now(), p.nc.Stats().Reconnects
	// Their silence means nothing if this instance could not have heard them.
	deaf := !p.held() || !p.nc.IsConnected() || reconnects != r.reconnects || now.Sub(r.calledAt) > payload.HeartbeatInterval
	if p.now = now; reconnects != r.reconnects && !r.calledAt.IsZero() {
		p.suspectUnclaimed(">", false) // They or their replies may have gone down with a server.
	}
	r.calledAt, r.reconnects = now, reconnects
	before := len(r.workers)
	for _, w := range r.workers {
		if deaf {
			w.heardAt = now
		} else if now.Sub(w.heardAt) > payload.WorkerTimeout {
			r.suspect(w.Subject, w.weight, now)
			p.dismiss(w)
		}
	}
	for subject, m := range r.musters {
		if deaf {
			m.since = now
		} else if now.Sub(m.since) > payload.WorkerTimeout {
			if delete(r.musters, subject); m.heard < m.expected {
				r.suspect(subject, 1, now)
				p.dismiss(&worker{Heartbeat: payload.Heartbeat{Subject: subject}})
			}
		}
	}
	if len(r.workers) < before || r.settling != r.isSettling(now) {
		r.publish(now)
	}
	maps.DeleteFunc(r.results, func(_ string, ended result) bool { return ended.until.Before(now) })
	r.describing.expire(now)
	r.interrupts.expire(now)
	r.suspected.expire(now)
	maps.DeleteFunc(r.deadWeight, func(subject string, _ int) bool { return r.suspected[subject].IsZero() })
}

// dismiss gives a worker's firings to others. Any that no worker has listed may have been its too.
func (p *publisher) dismiss(w *worker) {
	delete(p.roster.workers, w.Worker)
	p.roster.setHolds(w, nil)
	for token, a := range p.awaited {
		if a.holder == w {
			p.failOver(&a, fmt.Sprintf("worker %s stopped while it had the firing", payload.Quote(w.Worker)))
			delete(p.awaited, token)
		}
	}
	if !w.Leaving {
		p.suspectUnclaimed(w.Subject, true)
	}
}

// suspectUnclaimed leaves the workers only a short time to list the firings that they have not spoken of.
func (p *publisher) suspectUnclaimed(subject string, mayBeCause bool) {
	for _, a := range p.awaited {
		if a.holder == nil && !a.answered && a.firing.Attended && a.id != "" && payload.Covers(subject, a.firing.Target) {
			a.suspectFrom(p.now)
			a.mayBeCause = a.mayBeCause || mayBeCause
			p.keep(&a)
		}
	}
}

func (a *attempt) suspectFrom(now time.Time) {
	if by := now.Add(claimWait); by.Before(a.deadline) {
		a.suspect, a.deadline = true, by
	}
}

// failOver counts an attempt, since the job may be what killed the worker, and skips the backoff.
func (p *publisher) failOver(a *attempt, cause string) {
	p.conclude(a, scheduler.Outcome{Verdict: scheduler.Failed, Error: cause, RetryAfter: time.Nanosecond, Token: a.token})
}
