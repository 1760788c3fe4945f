package broker

import (
	"time"

	"github.com/natsched/natsched/scheduler"
)

const (
	// A firing is sent again when its stream has been silent this long, which its id makes safe.
	leastStreamWait, mostStreamWait = 2 * time.Second, 10 * time.Second
	// streamPatience outlasts an election. Until it ends, silence is not the firing's failure.
	streamPatience = 15 * time.Second
)

// streamHealth tells a stream that is busy or electing a leader from one that is down.
type streamHealth struct {
	name          string
	storesRepeats bool   // It has no duplicate window.
	lastToken     uint64 // the latest firing that it has answered
	heardAt       time.Time

	troubleBegan, troubleSeen time.Time // zero while it answers

	// Firings wait behind an atomic batch until it is answered, or they would pass one that is refused.
	batchOpen   bool
	behindBatch []*scheduler.Firing
	singlyUntil time.Time // no atomic batch is sent before this
}

func (h *streamHealth) answered(token uint64, now time.Time) {
	h.lastToken, h.heardAt = max(h.lastToken, token), now
	h.troubleBegan, h.troubleSeen = time.Time{}, time.Time{}
}

// wait grows while the stream is silent, so that one that is only slow gets its answer in.
func (h *streamHealth) wait() time.Duration {
	if h.storesRepeats {
		return streamPatience
	}
	return min(leastStreamWait+h.troubleSeen.Sub(h.troubleBegan)/3, mostStreamWait)
}

// workingTowards reports whether the stream is still answering the firings before this one.
func (h *streamHealth) workingTowards(token uint64, now time.Time) bool {
	return h.lastToken < token && now.Sub(h.heardAt) < leastStreamWait
}

// unavailable is the verdict on a firing that the stream has neither stored nor refused.
func (h *streamHealth) unavailable(now time.Time) scheduler.Verdict {
	if now.Sub(h.troubleSeen) > 2*streamPatience {
		h.troubleBegan = now
	}
	if h.troubleSeen = now; now.Sub(h.troubleBegan) < streamPatience {
		return scheduler.Unsent
	}
	return scheduler.Failed
}
