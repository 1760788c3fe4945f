package service

import (
	"context"
	"sync"
	"time"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler"
)

// Scheduler is one tenant's scheduler on this instance. Its listeners hear events,
// and its queries answer, while this instance leads the tenant. It is safe for
// concurrent use, and stays valid if the Service has to open the tenant again.
type Scheduler struct {
	mu        sync.Mutex
	inner     *scheduler.Scheduler
	stopped   bool        // StopDispatching is in force.
	moveEnds  *time.Timer // This is set while a move holds dispatching back.
	listeners map[*listener]struct{}
}

type listener struct {
	listen func(payload.Event)
	remove func()
}

func newScheduler(inner *scheduler.Scheduler) *Scheduler {
	return &Scheduler{inner: inner, listeners: map[*listener]struct{}{}}
}

// moveTo carries the listeners and the dispatching state over to a tenant that was opened again.
func (s *Scheduler) moveTo(inner *scheduler.Scheduler) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.inner = inner
	s.applyHolds()
	for l := range s.listeners {
		l.remove()
		l.remove = inner.AddListener(l.listen)
	}
}

func (s *Scheduler) current() *scheduler.Scheduler {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.inner
}

// AddListener calls listen with each event, in order, until remove is called.
//
// A listener may be slow, panic, or call the Scheduler without harm to any job.
// One that falls 65,536 events behind misses the next ones, and the log says so.
func (s *Scheduler) AddListener(listen func(payload.Event)) (remove func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	l := &listener{listen: listen, remove: s.inner.AddListener(listen)}
	s.listeners[l] = struct{}{}
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.listeners, l)
		l.remove()
	}
}

// StopDispatching stops this instance from starting the tenant's firings. It goes on
// taking requests. Unlike the standby operation, this is not journalled.
func (s *Scheduler) StopDispatching() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopped = true
	s.applyHolds()
}

// StartDispatching undoes [Scheduler.StopDispatching].
func (s *Scheduler) StartDispatching() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopped = false
	s.applyHolds()
}

// applyHolds needs s.mu.
func (s *Scheduler) applyHolds() {
	if s.stopped || s.moveEnds != nil {
		s.inner.StopDispatching()
	} else {
		s.inner.StartDispatching()
	}
}

// holdForMove stops dispatching until some time has passed with no further call.
func (s *Scheduler) holdForMove(lasts time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.moveEnds != nil {
		s.moveEnds.Stop()
	}
	var timer *time.Timer
	timer = time.AfterFunc(lasts, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.moveEnds == timer {
			s.moveEnds = nil
			s.applyHolds()
		}
	})
	s.moveEnds = timer
	s.applyHolds()
}

func (s *Scheduler) isHeldForMove() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.moveEnds != nil
}

// NextDue is the earliest due time of a job that is not paused. It may be past,
// and is zero if there is no such job.
func (s *Scheduler) NextDue(ctx context.Context) (time.Time, error) { return s.current().NextDue(ctx) }

// DueNext lists the jobs that are due at [Scheduler.NextDue], up to [payload.MaxPage].
func (s *Scheduler) DueNext(ctx context.Context) ([]payload.Job, error) {
	return s.current().DueNext(ctx)
}

// NextWake is the next due time, or the next end of a jitter or a backoff if that is
// earlier. It is zero if there is none. A test with its own clock steps by it.
func (s *Scheduler) NextWake(ctx context.Context) (time.Time, error) {
	return s.current().NextWake(ctx)
}

// Leading reports whether this instance takes the tenant's requests.
func (s *Scheduler) Leading() bool { return s.current().Leading() }

// Now reads the scheduler's clock.
func (s *Scheduler) Now() time.Time { return s.current().Now() }
