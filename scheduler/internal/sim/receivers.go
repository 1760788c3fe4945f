package sim

import (
	"slices"
	"time"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/delivery"
)

const (
	plainSubject  = "plain" // No worker pulls it.
	streamSubject = "stream"
	streamName    = "STREAM"
)

var targets = []string{plainSubject, "work.a", "work.b", streamSubject, "https://example.com/hook"}

// receivers are the subscribers and the stream, which get what is published.
type receivers struct {
	*world
	absentUntil map[string]time.Duration
	// The plain subject's subscriber replies to one in so many of the firings that ask for no reply, or with zero to none.
	volunteers int
	atomic     bool
	stored     map[string]bool // The stream has the messages with these ids.
}

func newReceivers(w *world) *receivers {
	return &receivers{world: w, absentUntil: map[string]time.Duration{}, volunteers: pick(w, 0, 0, 1, 30), atomic: !w.oneIn(4), stored: map[string]bool{}}
}

func (r *receivers) RouteOf(subject string) delivery.Route {
	if subject == streamSubject {
		return delivery.Route{Stream: streamName, Atomic: r.atomic}
	}
	return delivery.Route{}
}

func (r *receivers) Captures(pattern string) bool { return pattern == streamSubject }
func (r *receivers) HasStream(name string) bool   { return name == streamName }

// receive takes the last of some messages that have come in order, and reports whether anyone listens.
func (r *receivers) receive(t *term, messages []delivery.Publication) bool {
	message := messages[len(messages)-1]
	switch target := message.Firing.Target; {
	case r.now < r.absentUntil[target]:
		return false
	case message.Token == 0:
	case target == streamSubject:
		r.store(t, messages[len(messages)-max(message.Sequence, 1):])
	default:
		r.subscribe(t, message)
	}
	return true
}

// subscribe replies to a copy too, as a careless subscriber would.
func (r *receivers) subscribe(t *term, message delivery.Publication) {
	reply := func(after time.Duration, result payload.Result) {
		header := payload.Header{}
		for name, value := range map[string]string{payload.HeaderReply: result.Reply, payload.HeaderError: result.Error, payload.HeaderRetryAfter: result.RetryAfter} {
			if value != "" {
				header[name] = []string{value}
			}
		}
		heard, _ := delivery.SubscriberReply(message.Token, header, nil)
		r.after(after, func() { t.tell(delivery.Replies{heard}, func() { t.observer.heardReply(message.Token, result) }) })
	}
	t.observer.arrived(message.Token)
	if unasked := message.Ack == 0 && message.Firing.Target == plainSubject; unasked && (r.volunteers == 0 || !r.oneIn(r.volunteers)) {
		if r.faults.strikes(lateFailure, 4) {
			reply(r.upTo(sec), pick(r.world, payload.Result{Error: "it broke later"}, payload.Result{Reply: payload.ReplyDead, Error: "it broke later"}, returned))
		}
		return
	}
	result, took := r.handle()
	if took > 100*ms && r.oneIn(3) {
		reply(took/2, payload.Result{Reply: payload.ReplyWorking})
	}
	// A lost reply would hold up a seed's jobs for most of its length, if the wait were the default.
	if isBrief := message.Ack > 0 && message.Ack < payload.DefaultAck; !isBrief || !r.faults.strikes(lostMessage, 15) {
		reply(took, result)
	}
}

// store takes one message, or an atomic batch.
func (r *receivers) store(t *term, messages []delivery.Publication) {
	last := messages[len(messages)-1]
	ack := delivery.StreamAck{Stream: streamName, Count: last.Sequence}
	isStored := func(message delivery.Publication) bool { return r.stored[message.Firing.ID()] }
	rarity := 15
	if last.Batch != 0 {
		r.report.Batches++
		rarity = 2
	}
	switch {
	case r.faults.strikes(refusingStream, rarity):
		ack.Refusal, ack.Busy, ack.Count = "it is full", r.oneIn(2), 0
	case last.Batch != 0 && slices.ContainsFunc(messages, isStored):
		ack.Refusal, ack.Count = "the batch has a duplicate", 0
	default:
		ack.Duplicate = isStored(last)
		for _, message := range messages {
			r.stored[message.Firing.ID()] = true
		}
	}
	if !r.faults.strikes(lostMessage, 4*rarity) {
		r.after(r.replyTime(), func() {
			t.tell(delivery.Replies{delivery.StreamReply(last.Token, ack)}, func() { t.observer.heardStream(last.Token, ack) })
		})
	}
}
