// Package gateway connects one tenant's scheduler to NATS. It takes
// requests, delivers firings and publishes events. Programs use it through
// broker/service, and talk to it through broker/client.
package gateway

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler"
)

// Tenant joins one scheduler to NATS. Every field is required.
type Tenant struct {
	Name      string
	Scheduler *scheduler.Scheduler
	Policy    *Policy
	Intake    *Intake
	Identity  Identity
	Logger    *slog.Logger
	OnEvents  func([]payload.Event)

	// Requests carries requests, replies and events. Deliveries carries firings,
	// pulled or published, and nothing else, since its errors are read as theirs; it must have no
	// reconnect buffer.
	Requests, Deliveries *nats.Conn
}

// Lease is a Tenant's right to lead. Its fields are those of [scheduler.Term].
type Lease struct {
	Held  func() bool
	Lost  <-chan struct{}
	Ready func()
	Grace func() time.Duration
}

// Lead serves the tenant until ctx ends, when it finishes what is under way,
// or until the term ends as [scheduler.Scheduler.Lead] says.
func (t *Tenant) Lead(ctx context.Context, lease Lease) error {
	term, endTerm := context.WithCancel(context.WithoutCancel(ctx))
	var workers sync.WaitGroup
	defer workers.Wait()
	defer endTerm()

	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	sender, err := newSender(term, t, lease.Held, fail, &workers)
	if err != nil {
		return fmt.Errorf("listen for confirmations: %w", err)
	}
	// Subscribing before replay makes requests wait, where they would otherwise get no responders.
	requests, err := newRequestHandler(t, lease.Held)
	if err != nil {
		return fmt.Errorf("listen for requests: %w", err)
	}

	taking, stopTaking := context.WithCancel(term)
	defer stopTaking()
	ready := make(chan struct{})
	scheduling, stopScheduling := context.WithCancel(term)
	defer stopScheduling()
	workers.Go(func() {
		// The scheduler stops last, so that it answers every request that was received.
		defer stopScheduling()
		select {
		case <-ready:
			workers.Go(func() { t.runIntake(taking) })
			requests.serve(term, ctx)
			stopTaking()
		case <-ctx.Done():
		case <-term.Done():
		}
	})
	err = t.Scheduler.Lead(scheduling, scheduler.Term{
		Sender: sender, Held: lease.Held, Lost: lease.Lost, Grace: lease.Grace, Publish: t.publishEvents,
		Ready: func() { close(ready); lease.Ready() },
	})
	endTerm()
	workers.Wait()
	requests.close()
	if denied, ok := errors.AsType[*DeniedError](context.Cause(ctx)); ok {
		return denied
	}
	return err
}

func (t *Tenant) publishEvents(events []payload.Event) {
	var kind payload.EventKind
	var subject string
	buffer := make([]byte, 0, 512)
	for i := range events {
		if events[i].Kind != kind {
			kind, subject = events[i].Kind, payload.EventSubject(t.Name, events[i].Kind)
		}
		buffer = events[i].Encode(buffer)
		// Events are best effort, since the journal is the record.
		_ = t.Requests.Publish(subject, buffer)
	}
	t.OnEvents(events)
}

// AnswerPings lets clients see that this instance serves the tenant, leading or not.
func (t *Tenant) AnswerPings() error {
	_, err := t.Requests.Subscribe(payload.PingSubject(t.Name), func(msg *nats.Msg) {
		if msg.Reply != "" && t.Policy.mayReplyTo(msg.Reply) {
			_ = msg.Respond([]byte("{}")) // If this fails, the client asks again.
		}
	})
	return err
}
