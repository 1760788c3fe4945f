package scheduler

import (
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/natsched/natsched/payload"
)

// listenerBacklog is how many events may wait for one listener.
const listenerBacklog = 1 << 16

// AddListener calls listen with each event, in order, until remove is called.
//
// Each listener has a goroutine of its own while it has events to hear, so it
// may be slow, panic, or call the Scheduler without harm to any job. One that
// falls 65,536 events behind misses the next ones, and the log says so.
func (s *Scheduler) AddListener(listen func(payload.Event)) (remove func()) {
	added := &listener{listen: listen, log: s.listeners.log}
	s.listeners.edit(func(all []*listener) []*listener { return append(all, added) })
	return func() {
		added.removed.Store(true)
		s.listeners.edit(func(all []*listener) []*listener {
			return slices.DeleteFunc(all, func(l *listener) bool { return l == added })
		})
	}
}

// Reject tells listeners of a request that was refused with nobody to answer.
func (s *Scheduler) Reject(id string, refusal *payload.Error) {
	if payload.CheckID(id) != nil {
		id = ""
	}
	events := []payload.Event{{
		Kind: payload.EventRejected, Time: payload.UnixMilli(s.Now().UnixMilli()), ID: id, Code: refusal.Code, Error: refusal.Message,
	}}
	if l := s.leader.Load(); l != nil {
		l.term.Publish(events)
	}
	s.listeners.tell(events)
}

type listeners struct {
	log *slog.Logger
	mu  sync.Mutex
	all []*listener
}

func (ls *listeners) edit(change func([]*listener) []*listener) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.all = change(ls.all)
}

func (ls *listeners) tell(events []payload.Event) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for _, l := range ls.all {
		l.enqueue(events)
	}
}

type listener struct {
	listen  func(payload.Event)
	log     *slog.Logger
	removed atomic.Bool

	mu      sync.Mutex
	waiting []payload.Event
	missed  int
	running bool
}

func (l *listener) enqueue(events []payload.Event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	fits := min(len(events), listenerBacklog-len(l.waiting))
	l.waiting = append(l.waiting, events[:fits]...)
	l.missed += len(events) - fits
	if !l.running && fits > 0 {
		l.running = true
		go l.run()
	}
}

func (l *listener) run() {
	for {
		l.mu.Lock()
		events, missed := l.waiting, l.missed
		l.waiting, l.missed, l.running = nil, 0, len(events) > 0
		l.mu.Unlock()
		if len(events) == 0 {
			return
		}
		if missed > 0 {
			l.log.Warn("a slow listener missed events", "missed", missed)
		}
		for i := 0; i < len(events) && !l.removed.Load(); i++ {
			l.hear(events[i])
		}
	}
}

func (l *listener) hear(event payload.Event) {
	defer func() {
		if cause := recover(); cause != nil {
			l.log.Error("a listener panicked", "event", event.Kind, "panic", cause)
		}
	}()
	l.listen(event)
}
