package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/natsched/natsched/payload"
)

// pool is what a worker pulls, and with whom it shares that.
type pool struct{ subject, group string }

// fleet is the workers that pull. One that crashes or leaves is replaced, as a supervisor would.
type fleet struct {
	*world
	live      []*worker
	started   int
	hasGroups bool
	byInbox   map[string]inbox
}

// inbox is the reply subject of one request.
type inbox struct {
	worker *worker
	number uint64
}

// newFleet leaves some seeds with no worker for a subject, which subscribers then have to themselves.
func newFleet(w *world) *fleet {
	f := &fleet{world: w, byInbox: map[string]inbox{}}
	all, narrow, audit := pool{"work.*", payload.DefaultGroup}, pool{"work.a", payload.DefaultGroup}, pool{pick(w, "work.*", "work.a"), "audit"}
	pools := pick(w, []pool{all}, []pool{all, all}, []pool{all, all, narrow}, []pool{narrow, narrow}, []pool{all, audit}, []pool{all, narrow, audit, audit})
	if w.settings.focus != onWorkers && w.oneIn(4) {
		pools = nil
	}
	f.hasGroups = slices.Contains(pools, audit)
	for _, p := range pools {
		f.startSoon(p)
	}
	w.repeat(200*ms, f.disturb)
	return f
}

func (f *fleet) startSoon(p pool) {
	f.after(f.upTo(pick(f.world, 100*ms, 100*ms, 4*sec)), func() {
		f.started++
		w := &worker{world: f.world, pool: p, name: fmt.Sprint("w", f.started), places: pick(f.world, 1, 2, 4, 8), imported: f.oneIn(12)}
		f.logf("%s starts: %+v, %d places", w.name, p, w.places)
		f.live = append(f.live, w)
		f.excuse(p)
		w.pull()
	})
}

// replace follows the end of a worker's process.
func (f *fleet) replace(w *worker) {
	f.logf("%s has gone", w.name)
	w.gone = true
	f.live = slices.DeleteFunc(f.live, func(other *worker) bool { return other == w })
	f.startSoon(w.pool)
}

func (f *fleet) running() (all []*handout) {
	for _, w := range f.live {
		all = append(all, w.running...)
	}
	return all
}

func (f *fleet) disturb() {
	if len(f.live) == 0 {
		return
	}
	w := pick(f.world, f.live...)
	switch {
	case f.faults.strikes(dyingWorker, 80):
		f.replace(w)
	case f.faults.strikes(stalledWorker, 40):
		f.stall(w)
	case f.faults.strikes(reconnectingWorker, 50):
		outage := f.upTo(pick(f.world, sec, 4*sec))
		f.logf("%s is cut off for %v", w.name, outage)
		w.closedUntil = max(w.closedUntil, f.now+outage)
		f.excuse(w.pool)
	case !w.leaving && f.faults.strikes(drainingWorker, 50):
		w.in(0, w.drain)
	}
}

func (f *fleet) stall(w *worker) {
	d := f.upTo(pick(f.world, sec, 4*sec))
	f.logf("%s stalls for %v", w.name, d)
	w.stalledUntil = max(w.stalledUntil, f.now+d)
	f.excuse(w.pool)
}

// excuse is for anything that may keep a new leader from hearing all of a pool's workers in time, or from knowing how many they are.
func (f *fleet) excuse(p pool) {
	for _, w := range f.live {
		if w.pool == p {
			w.counted = false
			for _, h := range w.running {
				h.mustStop = false
			}
		}
	}
}

// isSteady reports whether a pool's workers are all running and connected, with no message astray.
func (f *fleet) isSteady(p pool) bool {
	return !slices.ContainsFunc(f.live, func(w *worker) bool {
		return w.pool == p && f.now < max(w.stalledUntil, w.closedUntil, w.astrayUntil)+payload.PullTimeout
	})
}

// handle chooses how a worker's handler or a subscriber ends, and how long it takes.
func (w *world) handle() (result payload.Result, took time.Duration) {
	took = w.transit()
	if w.faults.strikes(slowWorker, 8) {
		took = w.upTo(pick(w, sec, sec, sec, 4*sec))
	}
	wait := payload.FormatDuration(w.millis(sec))
	switch {
	case w.faults.strikes(throttlingWorker, 60):
		result = payload.Result{Reply: payload.ReplyThrottle, RetryAfter: wait}
	case w.faults.strikes(failingWorker, 8):
		result = pick(w,
			payload.Result{Error: "it broke"}, payload.Result{Error: "it broke"}, payload.Result{Error: "it broke", RetryAfter: wait},
			payload.Result{Reply: payload.ReplyDead, Error: "it broke"}, payload.Result{Reply: payload.ReplySnooze, RetryAfter: wait}, returned,
		)
	}
	return result, took
}

var returned = payload.Result{Reply: payload.ReplyReturned}
