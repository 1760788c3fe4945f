package gateway

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler"
	"github.com/natsched/natsched/scheduler/mailbox"
)

// sender carries out a term's deliveries: to subjects, to workers and to URLs. It keeps no deadline and reaches no verdict.
type sender struct {
	policy    *Policy
	subjects  *publisher
	workers   *answerer
	callbacks *caller
	reportTo  atomic.Pointer[func(scheduler.Report)]
}

func newSender(ctx context.Context, t *Tenant, held func() bool, fail func(error), goroutines *sync.WaitGroup) (*sender, error) {
	s := &sender{policy: t.Policy}
	var err error
	if s.subjects, err = newPublisher(t, held, fail, s.report); err != nil {
		return nil, err
	}
	s.workers = &answerer{nc: t.Deliveries, held: held, inbox: s.subjects.inbox, answers: mailbox.New[[]scheduler.Answer]()}
	s.callbacks = newCaller(ctx, t.Policy.Callbacks, held, s.report, goroutines)
	goroutines.Go(func() { s.subjects.run(ctx) })
	goroutines.Go(func() { s.workers.run(ctx) })
	return s, nil
}

// report drops what comes before anything was sent, since it answers nothing.
func (s *sender) report(r scheduler.Report) {
	if report := s.reportTo.Load(); report != nil {
		(*report)(r)
	}
}

func (s *sender) Send(out scheduler.Outgoing, report func(scheduler.Report)) {
	if s.reportTo.Load() == nil {
		s.reportTo.Store(new(report))
	}
	if len(out.Publish) > 0 || out.Quiet {
		s.subjects.queue.Post(out.Publish)
	}
	if len(out.Answer) > 0 {
		s.workers.answers.Post(out.Answer)
	}
	for _, f := range out.Call {
		s.callbacks.start(f)
	}
	for _, f := range out.HangUp {
		s.callbacks.hangUp(f)
	}
}

func (s *sender) RouteOf(subject string) scheduler.Route {
	if payload.IsURL(subject) {
		return scheduler.Route{}
	}
	route := s.policy.Streams.routeOf(subject)
	if err := s.policy.checkSubject(subject); err != nil {
		route.Refusal = err.Error()
	}
	return route
}

func (s *sender) Captures(pattern string) bool {
	return s.policy.Streams.current.Load().overlaps(pattern)
}

func (s *sender) HasStream(name string) bool { return s.policy.Streams.exists(name) }
