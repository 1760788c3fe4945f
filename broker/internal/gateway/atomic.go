package gateway

import (
	"crypto/rand"
	"strconv"
	"time"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler"
)

// A stream that syncs every message syncs an atomic batch once. Setting a batch
// up costs the server about as much as several messages.
const (
	minAtomicBatch = 16
	maxAtomicBatch = 512 // The server takes 1,000 by default.
	// unbatchedFor lets the firings of a batch that was refused each get an answer of their own.
	unbatchedFor = 30 * time.Second
)

// publishAtomic sends the leading firings for one stream as an atomic batch,
// if its stream takes those and there are enough. It returns how many it dealt with.
// A firing that needs an answer of its own, from the stream or a worker, goes singly.
func (p *publisher) publishAtomic(firings []*scheduler.Firing, dest *route) int {
	if len(firings) < minAtomicBatch || dest.stream == nil || dest.refusal != nil || !p.policy.Streams.current.Load().atomic[dest.stream.name] {
		return 0
	}
	n := 0
	for n < min(len(firings), maxAtomicBatch) && p.goesTo(firings[n].Target, dest) && !firings[n].HasRunner && !firings[n].Replay {
		n++
	}
	if n < minAtomicBatch || time.Now().Before(dest.stream.unbatchedUntil) {
		return 0
	}
	var members []*scheduler.Firing
	for _, f := range firings[:n] {
		if p.held() && f.Begin() {
			members = append(members, f)
		} else {
			p.end(&attempt{firing: f}, scheduler.Unsent, "")
		}
	}
	id := []string{rand.Text()}
	for i, f := range members {
		p.msg.Data = f.Message(payload.Header(p.msg.Header))
		p.msg.Header["Nats-Batch-Id"], p.msg.Header["Nats-Batch-Sequence"] = id, []string{strconv.Itoa(i + 1)}
		if i < len(members)-1 {
			p.msg.Subject, p.msg.Reply = f.Target, ""
			_ = p.nc.PublishMsg(&p.msg) // If this fails, the stream refuses the batch for its gap.
			continue
		}
		p.msg.Header["Nats-Batch-Commit"] = []string{"1"}
		dest.stream.batchOpen = true
		p.publishAttempt(attempt{firing: f, stream: dest.stream, captured: true, wait: dest.stream.wait(), members: members})
	}
	return n
}

func (p *publisher) goesTo(subject string, dest *route) bool {
	return subject == dest.subject || p.policy.Streams.current.Load().find(subject) == dest.stream.name && p.policy.checkSubject(subject) == nil
}

// endAtomic ends an atomic batch. Any verdict but success says nothing of each
// firing, so they are then sent again singly.
func (p *publisher) endAtomic(a *attempt, verdict scheduler.Verdict) {
	if verdict == scheduler.Delivered {
		for _, f := range a.members {
			p.outcomes = append(p.outcomes, scheduler.Outcome{Firing: f, Verdict: verdict, ToStream: true, Confirmed: true})
		}
	} else {
		a.stream.unbatchedUntil = time.Now().Add(unbatchedFor)
		p.resumed = append(p.resumed, a.members...)
	}
	p.resumed = append(p.resumed, a.stream.behindBatch...)
	a.stream.batchOpen, a.stream.behindBatch = false, nil
}
