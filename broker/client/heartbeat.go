package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/natsched/natsched/payload"
)

// heartbeatRetry is the pause after a heartbeat that got no answer.
const heartbeatRetry = 100 * time.Millisecond

// announcement is what a worker and the scheduler have told each other. Worker.mu guards it.
type announcement struct {
	// announced is set by the first answer to a heartbeat. Without it the worker queues what comes, and only replies.
	announced bool
	refused   bool // Heartbeats are refused, so no more are sent.
	shared    bool // For this and peers, see payload.HeartbeatReply.
	peers     int

	// These are from the latest heartbeat, and the latest that was answered.
	placesSent, placesKnown         int
	reconnectsSent, reconnectsKnown uint64

	ended      map[string]*assignment // These results wait for a heartbeat to be answered.
	nextBeat   time.Time
	unanswered error // This is why the latest heartbeat failed, if it did.
}

func (w *Worker) places() int {
	if !w.subscribed || w.accepting.Err() != nil {
		return 0
	}
	return min(w.cfg.Concurrency+w.pace.prefetch(), payload.MaxMaxInFlight)
}

// announcePlaces sends a heartbeat early if the places have doubled or halved, or if prefetching has begun or ended.
func (w *Worker) announcePlaces() {
	now, sent := w.places(), w.placesSent
	if least := min(now, sent); now != sent && (max(now, sent) >= 2*least || least == w.cfg.Concurrency) {
		w.beatNow.signal()
	}
}

// beatUntilEmptied keeps one heartbeat in flight at most, so that they arrive in order.
func (w *Worker) beatUntilEmptied() {
	stopping := w.accepting.Done()
	for {
		w.mu.Lock()
		due, early := time.After(time.Until(w.nextBeat)), w.beatNow
		if w.unanswered != nil {
			early = nil
		}
		w.mu.Unlock()
		draining := false
		select {
		case <-w.emptied:
			return
		case <-stopping:
			stopping, draining = nil, true
		case <-early:
		case <-due:
		}
		if w.c.nc.IsClosed() {
			w.stopWorking() // Nothing can be confirmed any more.
		}
		w.beat(context.WithoutCancel(w.working))
		if draining {
			w.withdraw() // The scheduler has just been told to send nothing more.
		}
	}
}

// signOff sends the last heartbeat. While results are undelivered it keeps trying, for the client's timeout.
func (w *Worker) signOff() error {
	for deadline := time.Now().Add(w.c.timeout); ; {
		w.mu.Lock()
		isLast := len(w.ended) == 0
		w.mu.Unlock()
		if w.beat(context.WithoutCancel(w.working)); isLast {
			return nil
		}
		w.mu.Lock()
		left, err := len(w.ended), w.unanswered
		w.mu.Unlock()
		switch {
		case err == nil, left == 0:
		case w.working.Err() != nil || w.c.nc.IsClosed() || time.Now().After(deadline):
			return fmt.Errorf("no scheduler took the results of %d firings, so they will be sent again: %w", left, err)
		default:
			time.Sleep(heartbeatRetry)
		}
	}
}

// beat sends one heartbeat, and acts on its answer.
func (w *Worker) beat(ctx context.Context) {
	heartbeat, reported, ok := w.composeHeartbeat()
	if !ok {
		return
	}
	answer, err := w.c.sendHeartbeat(ctx, heartbeat)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.noteThaw(time.Now())
	switch w.unanswered = err; {
	case err == nil:
		w.announced, w.shared, w.peers, w.placesKnown = true, answer.Shared, answer.Peers, heartbeat.Places
		w.reconnectsKnown = w.reconnectsSent
		if w.cfg.Group != "" {
			w.weight = min(answer.Weight, payload.MaxWeight)
		}
		for _, id := range heartbeat.Holds {
			if a := cmp.Or(w.inHand[id], w.ended[id]); a != nil {
				a.claimed, a.unknown = a.listed, false
			}
		}
		for _, a := range reported {
			a.unknown = false
		}
		for _, id := range answer.Unknown {
			if a := cmp.Or(w.inHand[id], w.ended[id]); a != nil {
				a.unknown = true
			}
		}
		for _, a := range reported {
			if w.ended[a.firing.ID] == a && !a.unknown {
				delete(w.ended, a.firing.ID)
			}
		}
		for _, id := range answer.Interrupt {
			w.interrupt(id)
		}
		if len(w.ended)+len(answer.Unknown) > 0 {
			w.beatNow.signal()
		}
	case errors.Is(err, ErrForbidden), errors.Is(err, ErrInvalid):
		w.fallBackToReplies(err)
	default:
		w.nextBeat = time.Now().Add(heartbeatRetry)
	}
	w.adjustMembership()
}

func (w *Worker) fallBackToReplies(cause error) {
	w.log.Warn("heartbeats are refused, so this worker queues all that its runner allows, and cannot be interrupted", "error", cause)
	w.announced, w.refused = false, true
	for _, a := range w.ended {
		w.reply(a, a.result)
	}
	clear(w.ended)
}

// composeHeartbeat also returns the firings whose results it holds, and reports whether to send it.
func (w *Worker) composeHeartbeat() (heartbeat payload.Heartbeat, reported []*assignment, ok bool) {
	room, reconnects := int(w.c.nc.MaxPayload())/4, w.c.nc.Stats().Reconnects
	w.mu.Lock()
	defer w.mu.Unlock()
	w.noteThaw(time.Now())
	heartbeat = payload.Heartbeat{Worker: w.name, Subject: w.subject, Group: w.cfg.Group, Places: w.places(), Peers: w.peers}
	heartbeat.Reconnected, w.reconnectsSent = w.announced && reconnects != w.reconnectsKnown, reconnects
	interval, roomToDescribe := payload.HeartbeatInterval, room
	describe := func(a *assignment) {
		if a.unknown && roomToDescribe > 0 {
			encoded, _ := json.Marshal(a.described()) // Text always encodes.
			heartbeat.Described, roomToDescribe = append(heartbeat.Described, a.described()), roomToDescribe-len(encoded)
		}
	}
	for id, a := range w.inHand {
		if describe(a); a.listed {
			heartbeat.Holds, interval = append(heartbeat.Holds, id), a.within(interval)
		}
	}
	for id, a := range w.ended {
		// The scheduler takes a failure only from a worker that it knows to have the firing.
		if describe(a); room <= 0 || !a.claimed && !a.succeeded() {
			heartbeat.Holds = append(heartbeat.Holds, id) // Its result goes in the next.
			continue
		}
		encoded, _ := json.Marshal(a.result) // Text always encodes.
		room -= len(encoded)
		heartbeat.Ended, reported = append(heartbeat.Ended, a.result), append(reported, a)
	}
	// Results go first, since a new leader may ask about them.
	heartbeat.Leaving = w.isEmptied() && len(heartbeat.Holds)+len(heartbeat.Ended) == 0
	w.placesSent, w.nextBeat = heartbeat.Places, time.Now().Add(interval)
	return heartbeat, reported, !w.refused
}

// sendHeartbeat makes one try, since a heartbeat that fails is stale by the next.
func (c *Client) sendHeartbeat(ctx context.Context, heartbeat payload.Heartbeat) (answer payload.HeartbeatReply, err error) {
	body, err := json.Marshal(heartbeat)
	if err != nil {
		return answer, err
	}
	r := request{op: payload.OpHeartbeat, msg: nats.Msg{Subject: payload.Subject(c.tenant, payload.OpHeartbeat), Data: body}}
	reply, err := c.try(ctx, &r.msg, time.Now().Add(payload.HeartbeatInterval))
	if err == nil {
		err = c.refusalIn(r.op, reply)
	}
	if err != nil {
		return answer, err
	}
	return decodeReply[payload.HeartbeatReply](&r, reply.Data)
}
