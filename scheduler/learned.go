package scheduler

import (
	"cmp"
	"container/list"
	"time"

	"github.com/natsched/natsched/payload"
)

const (
	mostLearned = 4096
	// learnedOverhead allows for the rest of a target's JSON, so that all fit in one reply.
	learnedOverhead = 80
)

// learnedTarget is a subject that has confirmed a firing although no runner asked it to.
type learnedTarget struct {
	subject string
	stream  string // This is empty if a subscriber confirmed.
	inUse   bool   // It has confirmed again. Only the leader knows this.
}

func (t *learnedTarget) size() int { return len(t.subject) + len(t.stream) + learnedOverhead }

func (t *learnedTarget) runner() payload.Runner {
	return payload.Runner{
		Target: t.subject, Ack: payload.Duration(payload.DefaultAck), MaxInFlight: payload.DefaultMaxInFlight, Learned: true, Stream: t.stream,
	}
}

// learnedTargets holds them in the order in which they are next considered for forgetting.
type learnedTargets struct {
	bySubject map[string]*list.Element
	order     list.List
	bytes     int
}

func (ts *learnedTargets) find(subject string) *learnedTarget {
	if e := ts.bySubject[subject]; e != nil {
		return e.Value.(*learnedTarget)
	}
	return nil
}

func (ts *learnedTargets) set(t learnedTarget) {
	if known := ts.find(t.subject); known != nil {
		ts.bytes += t.size() - known.size()
		known.stream = t.stream
		return
	}
	ts.bySubject[t.subject], ts.bytes = ts.order.PushBack(&t), ts.bytes+t.size()
}

func (ts *learnedTargets) remove(subject string) {
	if e := ts.bySubject[subject]; e != nil {
		ts.bytes -= ts.order.Remove(e).(*learnedTarget).size()
		delete(ts.bySubject, subject)
	}
}

func (ts *learnedTargets) all(yield func(*learnedTarget) bool) {
	for e := ts.order.Front(); e != nil && yield(e.Value.(*learnedTarget)); {
		e = e.Next()
	}
}

// expendable is the oldest that has confirmed only once, so that a flood of
// subjects which are each used once does not push out those in steady use.
func (ts *learnedTargets) expendable() string {
	for range ts.order.Len() - 1 {
		if !ts.order.Front().Value.(*learnedTarget).inUse {
			break
		}
		ts.order.MoveToBack(ts.order.Front())
	}
	return ts.order.Front().Value.(*learnedTarget).subject
}

// learn remembers that a target confirms, unless that is asked of it anyway.
func (l *leader) learn(target string, o *Outcome) {
	if !o.Confirmed && o.Stream == "" || o.ToStream || payload.IsURL(target) {
		return
	}
	if known := l.learned.find(target); known != nil {
		if known.inUse = true; o.Stream == "" || o.Stream == known.stream {
			return
		}
	} else if _, registered := payload.NarrowestRunner(l.settings.Runners, target); registered {
		return
	}
	l.write(l.commands().learned(learnedTarget{subject: target, stream: o.Stream}))
	for l.learned.order.Len() > mostLearned || l.learned.bytes > l.cfg.Journal.MaxBody()/4 {
		gone := l.learned.expendable()
		if gone == target {
			// All the others are in use, and must show it again.
			for t := range l.learned.all {
				t.inUse = false
			}
			l.learned.order.MoveToBack(l.learned.order.Front())
			gone = l.learned.expendable()
		}
		l.write(l.commands().unlearned(gone))
	}
}

// expectReply asks of a firing what its target has shown that it does.
func (l *leader) expectReply(f *Firing) {
	if t := l.learned.find(f.Target); t != nil {
		f.Learned, f.Stream = f.Confirm == 0, t.stream
		f.Confirm = cmp.Or[time.Duration](f.Confirm, payload.DefaultAck)
	}
}

// unlearn forgets the subjects that a pattern matches, and returns them.
func (l *leader) unlearn(pattern string) (forgotten []payload.Runner) {
	for t := range l.learned.all {
		if payload.Covers(pattern, t.subject) {
			forgotten = append(forgotten, t.runner())
		}
	}
	for _, runner := range forgotten {
		l.write(l.commands().unlearned(runner.Target))
	}
	return forgotten
}
