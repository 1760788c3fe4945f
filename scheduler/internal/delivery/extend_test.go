package delivery

import (
	"testing"
	"time"

	"github.com/natsched/natsched/payload"
)

func TestQueuedFiringTimesOutOneAckAfterTheLastAnswer(t *testing.T) {
	var p publisher
	start := time.Now()
	queued := attempt{token: 1000, wait: payload.DefaultAck, learned: true, deadline: start.Add(payload.DefaultAck)}
	for token := range uint64(5) {
		p.history.answered(token, start.Add(time.Duration(token)*time.Second))
	}
	// The subscriber crashes, and its successor answers later firings.
	p.history.answered(2000, start.Add(20*time.Second))

	want := start.Add(4*time.Second + payload.DefaultAck)
	if !p.extend(&queued, queued.deadline) || !queued.deadline.Equal(want) {
		t.Errorf("the deadline is after %v, want %v", queued.deadline.Sub(start), want.Sub(start))
	}
	if p.extend(&queued, want) {
		t.Errorf("the deadline was put off again, to after %v", queued.deadline.Sub(start))
	}
}
