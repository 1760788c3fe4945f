package faultrun

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/natsched/natsched/broker/client"
)

const (
	orderedSubject = "work.ordered"
	orderedKeys    = 4
	// A key gets several steps at once, so that at any fault some wait behind one that is running.
	stepsAtOnce   = 3
	stepsInterval = time.Second
	// The first attempt at one step in so many fails, so that some wait behind a retry too.
	failingEvery = 5
	// thawTime is how long a worker that was frozen just as it took a firing needs to start it.
	thawTime = time.Second
)

var errPlanned = errors.New("this step is meant to fail once")

// failsOnce reports whether a handler is to fail an attempt.
func failsOnce(f client.Firing) bool {
	step, _ := strconv.Atoi(string(f.Payload))
	return f.Subject == orderedSubject && f.Attempt == 1 && step%failingEvery == 0
}

// runOrdered adds numbered steps under one key, each batch after the last has been acknowledged.
func (l *load) runOrdered(ctx context.Context, stop <-chan struct{}, number int) {
	tick := time.NewTicker(stepsInterval)
	defer tick.Stop()
	key := fmt.Sprint("ordered-", number)
	for steps := 0; ; {
		select {
		case <-stop:
			return
		case <-tick.C:
		}
		var batch []client.Spec
		for step := steps + 1; step <= steps+stepsAtOnce; step++ {
			batch = append(batch, client.Spec{
				ID: fmt.Sprint(key, "/", step), Target: orderedSubject, Key: key, Immediate: true, Backoff: workTime, Payload: []byte(strconv.Itoa(step)),
			})
		}
		if _, err := l.client.Batch(ctx, batch); err != nil {
			key, steps = key+"+", 0 // Those steps may yet be added, so their key's order is in doubt from here on.
			continue
		}
		steps += stepsAtOnce
		l.mu.Lock()
		l.steps[key] = steps
		l.mu.Unlock()
	}
}

// keyOrder checks that each step began only once the one before had succeeded, and never after a later one had begun.
func (c *checker) keyOrder() {
	latest, succeeded := map[string]int{}, map[string]map[int]time.Time{}
	for _, h := range c.orderedHandlings {
		step, _ := strconv.Atoi(h.Payload)
		before, beforeIsDone := succeeded[h.Key][step-1]
		switch {
		case step < latest[h.Key] && !c.justThawed(h):
			c.report(OutOfOrder, h.Job, "it started at %s, after step %d had", at(h.Began), latest[h.Key])
		case step > 1 && (!beforeIsDone || h.Began.Before(before)):
			c.report(OutOfOrder, h.Job, "it started at %s, before step %d had succeeded", at(h.Began), step-1)
		}
		latest[h.Key] = max(latest[h.Key], step)
		if succeeded[h.Key] == nil {
			succeeded[h.Key] = map[int]time.Time{}
		}
		if first, done := succeeded[h.Key][step]; h.Finished && (!done || h.Ended.Before(first)) {
			succeeded[h.Key][step] = h.Ended
		}
	}
	for _, key := range slices.Sorted(maps.Keys(c.steps)) {
		if _, done := succeeded[key][c.steps[key]]; !done {
			c.report(Lost, key, "%d steps were acknowledged, and the last never succeeded", c.steps[key])
		}
	}
}

// justThawed reports whether a worker may have had a firing in hand, and not begun it, all through a freeze.
func (h *history) justThawed(started handling) bool {
	return slices.ContainsFunc(h.faults, func(f fault) bool {
		sinceThaw := started.Began.Sub(f.recovered)
		return f.kind == FreezeWorker && started.Due.Before(f.began) && sinceThaw > 0 && sinceThaw < thawTime
	})
}
