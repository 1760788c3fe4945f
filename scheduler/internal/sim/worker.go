package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/delivery"
)

const pullRetry = 100 * ms

// worker is one process that follows the protocol for pulling.
type worker struct {
	*world
	pool
	name     string
	places   int
	imported bool // It is in another account, so no 503 tells of its crash.

	number, received uint64
	sent             []sentPull // These are later than received.
	running          []*handout
	results          []*handout // No request that carried these has been answered.
	leaving, gone    bool

	stalledUntil, closedUntil time.Duration
	astrayUntil               time.Duration // One of its messages was lost or late, or went to a leader that had been replaced.
	// counted says that the journal has its pool's size, and that nothing has disturbed the pool since.
	counted bool
}

// sentPull is a request whose answer has not come.
type sentPull struct {
	number  uint64
	at      time.Duration
	results []*handout
	last    bool // It said that the worker is leaving, and listed no firing.
}

// in has the process do something after a while, or when its stall ends.
func (w *worker) in(d time.Duration, happen func()) {
	w.after(d, func() {
		switch {
		case w.gone:
		case w.now < w.stalledUntil:
			w.in(w.stalledUntil-w.now, happen)
		default:
			happen()
		}
	})
}

func (w *worker) isConnected() bool { return !w.gone && w.now >= w.closedUntil }

func (w *worker) pull() {
	w.number++
	request := &delivery.Pull{ReplyTo: fmt.Sprint(w.name, ".", w.number), Pull: payload.Pull{
		Worker: w.name, Subject: w.subject, Group: w.group, Number: w.number, Received: w.received, Leaving: w.leaving,
	}}
	if !w.leaving {
		request.Free = max(w.places-len(w.running), 0)
	}
	for _, h := range w.running {
		request.Running = append(request.Running, h.ticket)
	}
	for _, h := range w.results {
		result := h.result
		result.Ticket = h.ticket
		request.Results = append(request.Results, result)
	}
	if err := request.Validate(); err != nil {
		failf("%+v is refused: %v", request, err)
	}
	w.sent = append(w.sent, sentPull{w.number, w.now, slices.Clone(w.results), w.leaving && len(w.running) == 0})
	w.fleet.byInbox[request.ReplyTo] = inbox{w, w.number}
	w.pullAgainIn(payload.PullTimeout)
	w.carryPull(request, listing{slices.Clone(w.running), slices.Clone(w.results)})
}

// pullAgainIn does nothing if another request has been sent by then.
func (w *worker) pullAgainIn(d time.Duration) {
	number := w.number
	w.in(d, func() {
		if w.number == number {
			w.pull()
		}
	})
}

func (w *worker) refused(number uint64) {
	if number == w.number {
		w.pullAgainIn(pullRetry)
	}
}

func (w *worker) takeAnswer(number uint64, given []*handout, interrupts []string) {
	at := slices.IndexFunc(w.sent, func(pull sentPull) bool { return pull.number == number })
	if at < 0 {
		return
	}
	pull := w.sent[at]
	w.sent, w.received = w.sent[at+1:], number
	w.results = slices.DeleteFunc(w.results, func(h *handout) bool { return slices.Contains(pull.results, h) })
	if pull.last && len(given)+len(w.results)+len(w.running) == 0 {
		w.fleet.replace(w)
		return
	}
	for _, h := range given {
		if stale := w.now-pull.at >= max(h.firing.Confirm, payload.PullTimeout); stale || w.leaving {
			h.result, w.results = returned, append(w.results, h)
		} else {
			w.start(h)
		}
	}
	for _, h := range slices.Clone(w.running) {
		if slices.Contains(interrupts, h.ticket) && !h.isStubborn {
			w.in(w.transit(), func() { w.finish(h, payload.Result{Error: "it was interrupted"}) })
		}
	}
	if len(w.sent) == 0 {
		w.pull()
	}
}

func (w *worker) start(h *handout) {
	w.logf("%s starts %s", w.name, h.id)
	w.running = append(w.running, h)
	w.checkPlaces()
	result, took := w.handle()
	h.isStubborn = w.oneIn(2)
	if w.faults.strikes(stalledWorker, 100) {
		w.in(w.upTo(took), func() { w.fleet.stall(w) })
	}
	if h.isStubborn && took > sec/2 {
		took += 2 * sec // It outlasts a change of leader.
	}
	w.in(took, func() {
		if h.declared.poisonous && slices.Contains(w.running, h) && w.faults.strikes(poisonedWorker, 1) {
			w.model.poisoned(w, h)
			w.fleet.replace(w)
		} else {
			w.finish(h, result)
		}
	})
}

// finish does nothing for a handler that has been cancelled.
func (w *worker) finish(h *handout, result payload.Result) {
	if at := slices.Index(w.running, h); at >= 0 {
		w.logf("%s ends %s: %+v", w.name, h.id, result)
		h.result, w.running, w.results = result, slices.Delete(w.running, at, at+1), append(w.results, h)
		w.pullAgainIn(w.upTo(ms))
	}
}

// drain gives the handlers a while, and then cancels them or is killed.
func (w *worker) drain() {
	w.logf("%s drains", w.name)
	w.leaving = true
	w.pull()
	w.in(w.upTo(500*ms), func() {
		if w.faults.strikes(dyingWorker, 3) {
			w.fleet.replace(w)
			return
		}
		for _, h := range slices.Clone(w.running) {
			w.finish(h, returned)
		}
	})
}

// checkPlaces follows the start of a handler. A leader cannot count what another has sent, or what it has given up.
func (w *worker) checkPlaces() {
	uncounted := func(h *handout) bool { return h.term != w.running[0].term || h.lapsed }
	if len(w.running) > w.places && !slices.ContainsFunc(w.running, uncounted) {
		failf("places: %s has %d, and was given %d firings", w.name, w.places, len(w.running))
	}
}
