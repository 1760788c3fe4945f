package delivery

import (
	"time"
)

const (
	// A firing is sent again when its stream has been silent this long, which its id makes safe.
	minStreamWait, maxStreamWait = 2 * time.Second, 10 * time.Second
	// streamOutageGrace outlasts an election. Until it ends, silence is not the firing's failure.
	streamOutageGrace = 15 * time.Second
)

// streamHealth tells a stream that is busy or electing a leader from one that is down.
type streamHealth struct {
	name          string
	storesRepeats bool   // It has no duplicate window.
	lastToken     uint64 // This is the latest firing that the stream has answered.
	heardAt       time.Time

	outageBegan, outageSeen time.Time // These are zero while the stream answers.

	// Firings wait behind an atomic batch until it is answered, or they would pass one that is refused.
	batchOpen      bool
	behindBatch    []routed
	unbatchedUntil time.Time // No atomic batch is sent before this time.
}

func (h *streamHealth) answered(token uint64, now time.Time) {
	h.lastToken, h.heardAt = max(h.lastToken, token), now
	h.outageBegan, h.outageSeen = time.Time{}, time.Time{}
}

// wait grows while the stream is silent, so that one that is only slow gets its answer in.
func (h *streamHealth) wait() time.Duration {
	if h.storesRepeats {
		return streamOutageGrace
	}
	return min(minStreamWait+h.outageSeen.Sub(h.outageBegan)/3, maxStreamWait)
}

// workingTowards reports whether the stream is still answering the firings before this one.
func (h *streamHealth) workingTowards(token uint64, now time.Time) bool {
	return h.lastToken < token && now.Sub(h.heardAt) < minStreamWait
}

// unavailable is the verdict on a firing that the stream has neither stored nor refused.
func (h *streamHealth) unavailable(now time.Time) Verdict {
	if now.Sub(h.outageSeen) > 2*streamOutageGrace {
		h.outageBegan = now
	}
	if h.outageSeen = now; now.Sub(h.outageBegan) < streamOutageGrace {
		return Unsent
	}
	return Failed
}
