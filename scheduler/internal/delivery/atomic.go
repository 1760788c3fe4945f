package delivery

import (
	"slices"
	"time"
)

// A stream that syncs every message syncs an atomic batch once. Setting a batch
// up costs the server about as much as several messages.
const (
	minAtomicBatch = 16
	maxAtomicBatch = 512 // The server takes 1,000 by default.
	// unbatchedFor lets the firings of a batch that was refused each get an answer of their own.
	unbatchedFor = 30 * time.Second
)

// leadingBatch gives the first firings that can go to a stream as one atomic batch, if it takes those
// and there are enough. A firing that needs an answer of its own, from the stream or a worker, goes singly.
func (p *publisher) leadingBatch(firings []routed, stream *streamHealth) []routed {
	if stream == nil || !firings[0].route.Atomic || p.Real.Before(stream.unbatchedUntil) {
		return nil
	}
	n := 0
	for _, r := range firings[:min(len(firings), maxAtomicBatch)] {
		if r.route.Stream != stream.name || r.firing.HasRunner || r.firing.Replay || r.firing.recalled {
			break
		}
		n++
	}
	if n < minAtomicBatch {
		return nil
	}
	return firings[:n]
}

func (p *publisher) publishAtomic(members []routed, stream *streamHealth) {
	token := p.newToken()
	for i, member := range members {
		member.firing.begin()
		message := Publication{Firing: member.firing, Stream: stream.name, Batch: token, Sequence: i + 1, term: p.term}
		if i == len(members)-1 {
			message.Token = token
			p.expectFlush(attempt{firing: member.firing, token: token, stream: stream, captured: true, wait: stream.wait(), members: slices.Clone(members)})
		}
		p.send(message)
	}
	stream.batchOpen = true
}

// endAtomic ends an atomic batch. Any verdict but success says nothing of each
// firing, so they are then sent again singly, ahead of those that waited behind them.
func (p *publisher) endAtomic(a *attempt, verdict Verdict) {
	if verdict == Delivered {
		for _, member := range a.members {
			p.outcomes = append(p.outcomes, Outcome{Firing: member.firing, Verdict: verdict, ToStream: true, Confirmed: true})
		}
	} else {
		a.stream.unbatchedUntil = p.Real.Add(unbatchedFor)
		p.queued = append(p.queued, a.members...)
	}
	p.queued = append(p.queued, a.stream.behindBatch...)
	a.stream.batchOpen, a.stream.behindBatch = false, nil
}
