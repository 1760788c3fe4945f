package client

import "time"

const (
	// prefetchHorizon is how soon a worker expects to start what it takes beyond its concurrency.
	prefetchHorizon = 20 * time.Millisecond
	// longestQueueWait is how long a firing waits for a handler before it goes back.
	longestQueueWait = 50 * time.Millisecond
	maxPrefetch      = 1024
	// paceSmoothing is roughly how many of the latest handlers make up the average.
	paceSmoothing = 8
)

// pace turns the time that handlers take into the number of firings to ask for. It reads no clock.
type pace struct {
	concurrency int
	average     time.Duration
}

// newPace takes the handler for slow until several calls have shown otherwise.
func newPace(concurrency int) pace { return pace{concurrency, longestQueueWait} }

func (p *pace) observe(took time.Duration) {
	// One very long call must not take hundreds of short ones to forget.
	p.average += (min(took, time.Second) - p.average) / paceSmoothing
}

// stall records that the queue has stopped moving, which the handlers' times would show only when they return.
func (p *pace) stall() { p.average = max(p.average, longestQueueWait) }

// prefetch counts whole rounds of handlers, since those that start together also end together.
func (p *pace) prefetch() int {
	rounds := int(prefetchHorizon / max(p.average, time.Microsecond))
	return min(rounds*p.concurrency, maxPrefetch)
}
