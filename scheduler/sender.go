package scheduler

import (
	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/core"
	"github.com/natsched/natsched/scheduler/internal/delivery"
)

// Sender carries messages to NATS and to callbacks, and reports what comes back. It
// decides nothing. The loop calls its methods, so they must not wait.
type Sender interface {
	// Send may call report from any goroutine. [Outgoing] says what is to follow each message.
	Send(out Outgoing, report func(Report))
	delivery.Routes
}

// These are what a Sender is given and what it reports. Package delivery explains them.
type (
	// Outgoing is what one step sends.
	Outgoing = delivery.Outgoing
	// Publication is a firing that goes out on its subject.
	Publication = delivery.Publication
	// Answer goes to a worker's inbox.
	Answer = delivery.Answer
	// Firing is one attempt to deliver a job.
	Firing = delivery.Firing
	// Route is what is known of a subject.
	Route = delivery.Route

	// Report is news from outside.
	Report = delivery.Report
	// Replies are in the order in which they came.
	Replies = delivery.Replies
	// Reply is what an answer to a message says.
	Reply = delivery.Reply
	// StreamAck is a stream's answer.
	StreamAck = delivery.StreamAck
	// Flushed says that the server has dealt with some more publications.
	Flushed = delivery.Flushed
	// Called is the end of a callback.
	Called = delivery.Called
)

// These make a [Reply].
var (
	NoResponders    = delivery.NoResponders
	NotSent         = delivery.NotSent
	StreamReply     = delivery.StreamReply
	SubscriberReply = delivery.SubscriberReply
)

// Delivery describes a firing that is under way.
type Delivery = core.Delivery

// Pull takes a worker's request. Unless it returns an error, the Sender is given the answer.
func (s *Scheduler) Pull(request payload.Pull, replyTo string) error {
	if err := request.Validate(); err != nil {
		return err
	}
	l := s.leader.Load()
	if l == nil {
		return core.ErrNotLeading
	}
	// It goes around the other requests, since a worker must not seem dead because they are many.
	l.inputs.Post(core.Heard{Report: &delivery.Pull{Pull: request, ReplyTo: replyTo}})
	return nil
}

// turnAwayWorkers refuses the pulls that the term leaves unanswered, so that their workers need not wait for a time-out.
func (l *leader) turnAwayWorkers() {
	out := l.core.TurnAwayWorkers()
	for _, input := range l.inputs.Take(nil) {
		heard, _ := input.(core.Heard)
		if pull, ok := heard.Report.(*delivery.Pull); ok {
			out.Answer = append(out.Answer, Answer{ReplyTo: pull.ReplyTo, Refusal: delivery.ErrLeaderChanging})
		}
	}
	if !out.IsEmpty() {
		l.term.Sender.Send(out, func(Report) {})
	}
}
