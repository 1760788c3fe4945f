package sim

import (
	"slices"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/core"
	"github.com/natsched/natsched/scheduler/internal/delivery"
)

// streamWait is the least that a leader waits for a stream.
const streamWait = 2 * sec

// published notes the messages of a step. The firings of an atomic batch share the token of its last.
func (o *observer) published(messages []delivery.Publication) {
	var batch []*part
	for _, message := range messages {
		if message.Copy {
			continue
		}
		p := o.addPart(o.sendingOf(message.Firing, publishing))
		p.ack, p.batched = message.Ack, message.Batch != 0
		if message.Stream != "" {
			p.ack = streamWait
		}
		if batch = append(batch, p); message.Token != 0 {
			o.byToken[message.Token], batch = batch, nil
		}
	}
}

// arrived is told of a message that a subscriber has got.
func (o *observer) arrived(token uint64) {
	for _, p := range o.byToken[token] {
		p.arrived = true
	}
}

func (o *observer) heardBounces(bounces delivery.Replies) {
	for _, bounce := range bounces {
		for _, p := range o.byToken[bounce.Token] {
			if p.target == streamSubject {
				o.model.blame(p.attempt) // An outage that lasts is a failure.
			}
			o.end(p, bounced)
		}
	}
}

// heardFlush starts the wait for each reply. A firing that asks for none has been delivered.
func (o *observer) heardFlush(messages []delivery.Publication, doubtful bool) {
	for _, message := range messages {
		for _, p := range o.byToken[message.Token] {
			switch {
			case !p.open:
			case doubtful:
				o.end(p, bounced)
			case p.ack > 0:
				p.deadline = o.now + p.ack
			case p.arrived:
				o.release(p, unsure)
				o.model.confirm(p.attempt, o.term)
				if p.mayBeAwaited {
					o.mayAwait(p)
				}
			}
		}
	}
}

// mayAwait is for a firing that asked for no reply. Its subject has given one since, so the leader may insist after all.
func (o *observer) mayAwait(p *part) {
	p.mayBeAwaited = true
	if last, ok := o.model.delivered[p.id]; ok && last.term == o.term {
		last.term = nil
		o.model.delivered[p.id] = last
		o.model.blame(p.attempt)
	}
}

func (o *observer) heardReply(token uint64, result payload.Result) {
	for _, p := range o.byToken[token] {
		if result == (payload.Result{}) || result.Reply == payload.ReplyWorking {
			o.subjectConfirmed(p.target)
		}
		switch {
		case result.Reply == payload.ReplyWorking:
			if p.deadline != 0 {
				p.deadline = o.now + p.ack
			}
			continue
		case result == payload.Result{} && p.open:
			o.model.confirm(p.attempt, o.term)
		case result == payload.Result{}:
			o.model.confirmLate(p.attempt)
		case !p.open && p.ack == 0:
			o.model.reopen(p.attempt)
		}
		o.endWith(p, result)
	}
}

func (o *observer) subjectConfirmed(target string) {
	for _, s := range o.recent {
		unasked := slices.IndexFunc(s.parts, func(p *part) bool { return p.ack == 0 && !p.ended })
		if s.target == target && unasked >= 0 && s.fate <= unsure {
			o.mayAwait(s.parts[unasked])
		}
	}
}

func (o *observer) heardStream(token uint64, ack delivery.StreamAck) {
	for _, p := range o.byToken[token] {
		switch {
		case ack.Refusal != "":
			p.refunded = p.refunded || ack.Busy
			o.endWith(p, payload.Result{Error: ack.Refusal})
		case p.open:
			o.model.confirm(p.attempt, o.term)
			o.end(p, done)
		default:
			o.model.confirmLate(p.attempt)
		}
	}
}

func (o *observer) heardCall(f *core.Firing, result payload.Result) {
	s := o.byFiring[f]
	if result == (payload.Result{}) {
		o.model.confirm(s.attempt, o.term)
	}
	o.endWith(s.parts[0], result)
}
