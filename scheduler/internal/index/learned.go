package index

import (
	"container/list"

	"github.com/natsched/natsched/payload"
)

// learnedOverhead allows for the rest of a target's JSON, so that all fit in one reply.
const learnedOverhead = 80

// LearnedTarget is a subject that has confirmed a firing although no runner asked it to.
type LearnedTarget struct {
	Subject string
	Stream  string // This is empty if a subscriber confirmed.
	InUse   bool   // It has confirmed again. Only the leader knows this.
}

func (t *LearnedTarget) size() int { return len(t.Subject) + len(t.Stream) + learnedOverhead }

// Runner shows the target as `runners` lists it.
func (t *LearnedTarget) Runner() payload.Runner {
	return payload.Runner{
		Target: t.Subject, Ack: payload.Duration(payload.DefaultAck), MaxInFlight: payload.DefaultMaxInFlight, Learned: true, Stream: t.Stream,
	}
}

// LearnedTargets holds them in the order in which they are next considered for forgetting.
type LearnedTargets struct {
	BySubject map[string]*list.Element
	order     list.List
	Bytes     int
}

// Find gives nil for a subject that has not been learned.
func (ts *LearnedTargets) Find(subject string) *LearnedTarget {
	if e := ts.BySubject[subject]; e != nil {
		return e.Value.(*LearnedTarget)
	}
	return nil
}

func (ts *LearnedTargets) set(t LearnedTarget) {
	if known := ts.Find(t.Subject); known != nil {
		ts.Bytes += t.size() - known.size()
		known.Stream = t.Stream
		return
	}
	ts.BySubject[t.Subject], ts.Bytes = ts.order.PushBack(&t), ts.Bytes+t.size()
}

func (ts *LearnedTargets) remove(subject string) {
	if e := ts.BySubject[subject]; e != nil {
		ts.Bytes -= ts.order.Remove(e).(*LearnedTarget).size()
		delete(ts.BySubject, subject)
	}
}

// All yields the targets in order.
func (ts *LearnedTargets) All(yield func(*LearnedTarget) bool) {
	for e := ts.order.Front(); e != nil && yield(e.Value.(*LearnedTarget)); {
		e = e.Next()
	}
}

// Len counts them.
func (ts *LearnedTargets) Len() int { return ts.order.Len() }

// Expendable is the oldest that has confirmed only once, other than the newest. So a flood
// of subjects that are each used once does not push out those in steady use.
func (ts *LearnedTargets) Expendable(newest string) string {
	for passed := 0; ; passed++ {
		front := ts.order.Front()
		t := front.Value.(*LearnedTarget)
		if passed >= ts.Len() {
			t.InUse = false // All are in use, and must show it again.
		}
		if !t.InUse && t.Subject != newest || ts.Len() == 1 {
			return t.Subject
		}
		ts.order.MoveToBack(front)
	}
}
