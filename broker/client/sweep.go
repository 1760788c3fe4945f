package client

import (
	"time"

	"github.com/natsched/natsched/payload"
)

const (
	// holdAfter is how long a worker has a firing before its heartbeats list it.
	holdAfter    = 200 * time.Millisecond
	longestSweep = 20 * time.Millisecond
	// heartbeatsPerAck leaves half of the time to confirm as a margin, since a sign can wait one heartbeat.
	heartbeatsPerAck = 4
)

// within shortens an interval to fit the task's time to confirm.
func (t *task) within(interval time.Duration) time.Duration {
	if t.ack == 0 {
		return interval
	}
	return min(interval, max(t.ack/heartbeatsPerAck, time.Millisecond))
}

// sweepFor makes the sweeps frequent enough for a firing that has arrived.
func (w *Worker) sweepFor(a *assignment) {
	if every := a.within(longestSweep); w.sweepEvery == 0 || every < w.sweepEvery {
		w.sweepEvery = every
		w.sweepNow.signal()
	}
}

// sweepUntilEmptied stands in for a timer on each firing. It is apart from the heartbeats, which can wait long for an answer.
func (w *Worker) sweepUntilEmptied() {
	var next <-chan time.Time
	for {
		select {
		case <-w.emptied:
			return
		case <-w.sweepNow:
			next = time.After(time.Millisecond)
		case <-next:
			next = nil
			if every := w.sweep(time.Now()); every > 0 {
				next = time.After(every)
			}
		}
	}
}

// sweep looks after the firings that have been here a while. It says when to sweep again, or zero if none is left.
func (w *Worker) sweep(now time.Time) time.Duration {
	// Half of a heartbeat is left for results. Firings beyond that are kept alive by replies.
	room := int(w.c.nc.MaxPayload()) / 2
	w.mu.Lock()
	defer w.mu.Unlock()
	w.returnStalledQueue(now)
	for _, firings := range [...]map[string]*assignment{w.inHand, w.ended} {
		for id, a := range firings {
			if a.listed {
				room -= listedBytes(id)
			}
		}
	}
	every := longestSweep
	for id, a := range w.inHand {
		every = a.within(every)
		switch {
		case a.ack == 0, a.listed && w.announced, now.Sub(a.arrived) < a.within(holdAfter):
		case w.announced && listedBytes(id) <= room:
			a.listed, room = true, room-listedBytes(id)
			w.beatNow.signal()
		case now.Sub(a.heard) >= a.ack/heartbeatsPerAck:
			a.heard = now
			w.reply(a, payload.Ended{Reply: payload.ReplyWorking})
		}
	}
	if w.sweepEvery = every; len(w.inHand) == 0 {
		w.sweepEvery = 0
	}
	return w.sweepEvery
}

func listedBytes(id string) int { return len(id) + len(`"",`) }
