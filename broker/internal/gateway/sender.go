package gateway

import (
	"context"
	"errors"
	"net/http/httptrace"
	"sync"

	"github.com/natsched/natsched/broker/internal/webhook"
	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler"
)

// sender delivers a term's firings: to subjects through one goroutine, and to
// URLs each through its own.
type sender struct {
	ctx      context.Context
	policy   *Policy
	held     func() bool
	workers  *sync.WaitGroup
	subjects *publisher

	mu       sync.Mutex
	lastCall map[string]chan struct{} // Each URL's channel is closed once its latest call has been sent.
	calls    map[*scheduler.Firing]context.CancelFunc
}

func newSender(ctx context.Context, t *Tenant, held func() bool, fail func(error), workers *sync.WaitGroup) (*sender, error) {
	subjects, err := newPublisher(t.Deliveries, t.Policy, held, fail, t.Scheduler.Wake)
	if err != nil {
		return nil, err
	}
	workers.Go(func() { subjects.run(ctx) })
	return &sender{
		ctx: ctx, policy: t.Policy, held: held, workers: workers, subjects: subjects,
		lastCall: map[string]chan struct{}{}, calls: map[*scheduler.Firing]context.CancelFunc{},
	}, nil
}

func (s *sender) StreamOf(subject string) string {
	if payload.IsURL(subject) {
		return ""
	}
	return s.policy.Streams.current.Load().find(subject)
}

func (s *sender) Workers() []scheduler.Pool { return *s.subjects.roster.pools.Load() }

func (s *sender) Inheritance() []scheduler.Inherited { return s.subjects.roster.inheritance.Take(nil) }

func (s *sender) Interrupt(firings []*scheduler.Firing) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, f := range firings {
		if cancel := s.calls[f]; cancel != nil {
			cancel()
		} else {
			s.subjects.news.Post(news{interrupt: f.ID()})
		}
	}
}

func (s *sender) Send(firings []*scheduler.Firing, report func([]scheduler.Outcome)) {
	toSubjects := firings[:0]
	for _, f := range firings {
		if payload.IsURL(f.Target) && !f.Inherited {
			s.startCall(f, report)
		} else {
			toSubjects = append(toSubjects, f)
		}
	}
	if len(toSubjects) > 0 {
		s.subjects.queue.Post(pendingPublish{toSubjects, report})
	}
}

// startCall lets calls to one URL overlap, and still go out in order.
func (s *sender) startCall(f *scheduler.Firing, report func([]scheduler.Outcome)) {
	mine := make(chan struct{})
	ctx, cancel := context.WithCancel(s.ctx)
	s.mu.Lock()
	s.calls[f] = cancel
	before := s.lastCall[f.Target]
	s.lastCall[f.Target] = mine
	s.mu.Unlock()
	letNextGo := sync.OnceFunc(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if close(mine); s.lastCall[f.Target] == mine {
			delete(s.lastCall, f.Target)
		}
	})
	s.workers.Go(func() {
		defer letNextGo()
		if before != nil {
			<-before
		}
		outcome := s.call(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteHeaders: letNextGo}), f)
		s.mu.Lock()
		delete(s.calls, f)
		s.mu.Unlock()
		cancel()
		report([]scheduler.Outcome{outcome})
	})
}

func (s *sender) call(ctx context.Context, f *scheduler.Firing) scheduler.Outcome {
	if ctx.Err() != nil || !s.held() || !f.Begin() {
		return scheduler.Outcome{Firing: f, Verdict: scheduler.Unsent}
	}
	header := payload.Header{}
	body := f.Message(header)
	err := s.policy.Callbacks.Send(ctx, webhook.Call{URL: f.Target, Method: f.Method, Header: header, Body: body, FiringID: f.ID(), Timeout: f.Confirm})
	if err == nil {
		return scheduler.Outcome{Firing: f, Verdict: scheduler.Delivered, Confirmed: true}
	}
	failure := scheduler.Outcome{Firing: f, Verdict: scheduler.Failed, Error: err.Error()}
	if refusal, ok := errors.AsType[*webhook.Error](err); ok {
		failure.RetryAfter = refusal.RetryAfter
	}
	return failure
}
