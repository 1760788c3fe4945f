package scheduler

import (
	"context"
	"sync"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/core"
)

// inbox carries requests to the loop. Its senders wait while it is full, which is their back-pressure.
type inbox struct {
	requests chan core.Request
	// intake is never full of requests that wait for the intake.
	intake  chan core.Request
	closed  chan struct{}
	senders *sync.RWMutex
}

func newInbox() inbox {
	return inbox{make(chan core.Request, 16), make(chan core.Request), make(chan struct{}), new(sync.RWMutex)}
}

// submit sees that a request is answered exactly once.
func (s *Scheduler) submit(ctx context.Context, r core.Request) {
	var err error = core.ErrNotLeading
	if l := s.leader.Load(); l != nil {
		r.Header().After = l.lastSubmitted()
		err = l.inbox.put(ctx, r)
	}
	if err != nil {
		refuse(r, err)
	}
}

func refuse(r core.Request, err error) {
	r.Header().Err = err
	r.Header().Done()
}

func (in inbox) put(ctx context.Context, r core.Request) error {
	in.senders.RLock()
	defer in.senders.RUnlock()
	select {
	case <-in.closed:
		return core.ErrNotLeading
	default:
	}
	lane := in.requests
	if core.IsIntakes(r) {
		lane = in.intake
	}
	select {
	case lane <- r:
		return nil
	case <-in.closed:
		return core.ErrNotLeading
	case <-ctx.Done():
		return payload.Errorf(payload.CodeUnavailable, "the scheduler did not take the request in time: %v", context.Cause(ctx))
	}
}

func (in inbox) close() {
	close(in.closed)
	in.senders.Lock()
	defer in.senders.Unlock()
	for len(in.requests) > 0 {
		refuse(<-in.requests, core.ErrNotLeading)
	}
}
