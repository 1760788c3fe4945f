package broker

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
	leastTogether = 16
	mostTogether  = 512 // the server takes 1,000 by default
	// singlyFor lets the firings of a batch that was refused each get an answer of their own.
	singlyFor = 30 * time.Second
)

// publishTogether sends the leading firings for one subject as an atomic batch,
// if its stream takes those and there are enough. It returns how many it dealt with.
// A firing that needs an answer of its own, from the stream or a worker, goes singly.
func (p *publisher) publishTogether(firings []*scheduler.Firing, way *route) int {
	if len(firings) < leastTogether || way.stream == nil || way.refusal != nil || !p.policy.Streams.current.Load().atomic[way.stream.name] {
		return 0
	}
	n := 0
	for n < min(len(firings), mostTogether) && firings[n].Target == way.subject && !firings[n].HasRunner && !firings[n].Replay {
		n++
	}
	if n < leastTogether || time.Now().Before(way.stream.singlyUntil) {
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
			_ = p.nc.PublishMsg(&p.msg) // the stream refuses a batch with a gap
			continue
		}
		p.msg.Header["Nats-Batch-Commit"] = []string{"1"}
		way.stream.batchOpen = true
		p.launch(attempt{firing: f, stream: way.stream, captured: true, wait: way.stream.wait(), together: members})
	}
	return n
}

// endTogether ends an atomic batch. Any verdict but success says nothing of each
// firing, so they are then sent again singly.
func (p *publisher) endTogether(a *attempt, verdict scheduler.Verdict) {
	if verdict == scheduler.Delivered {
		for _, f := range a.together {
			p.outcomes = append(p.outcomes, scheduler.Outcome{Firing: f, Verdict: verdict, ToStream: true, Confirmed: true})
		}
	} else {
		a.stream.singlyUntil = time.Now().Add(singlyFor)
		p.resumed = append(p.resumed, a.together...)
	}
	p.resumed = append(p.resumed, a.stream.behindBatch...)
	a.stream.batchOpen, a.stream.behindBatch = false, nil
}
