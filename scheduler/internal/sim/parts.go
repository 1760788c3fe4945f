package sim

import (
	"slices"
	"time"

	"github.com/natsched/natsched/payload"
)

// part is one receiver's share in a sending, as far as the leader has been told.
type part struct {
	*sending
	ack   time.Duration // The receiver has so long. It is zero if no reply is asked for.
	open  bool          // The leader has no right yet to take it for over.
	ended bool          // The leader has been told how it ended.
	fate  fate

	// These are for a publication.
	deadline     time.Duration // This is set by the flush.
	arrived      bool
	batched      bool
	mayBeAwaited bool

	// These are for a worker.
	handout       *handout
	sentIn        uint64 // The answer to the request with this number carried it.
	claimed       bool   // The leader may know of it only by the worker's word.
	returned      bool   // It was not begun, so another worker of the group may get it.
	owesInterrupt bool
}

func (o *observer) addPart(s *sending) *part {
	p := &part{sending: s, open: true}
	s.parts = append(s.parts, p)
	o.resume(s)
	return p
}

// resume puts a sending under way, perhaps again.
func (o *observer) resume(s *sending) {
	if s.fate = underWay; !slices.Contains(o.recent, s) {
		o.recent = append(o.recent, s)
	}
}

// endWith is for what a receiver has said.
func (o *observer) endWith(p *part, result payload.Result) {
	if result.Error != "" {
		o.model.blame(p.attempt)
	}
	switch result.Reply {
	case payload.ReplyThrottle:
		rest, _ := time.ParseDuration(result.RetryAfter) // The receivers give a valid one.
		o.throttles = append(o.throttles, throttle{p.target, o.now + rest, o.acknowledged, p.open && !p.claimed})
		o.end(p, bounced)
	case payload.ReplyReturned:
		o.end(p, bounced)
	default:
		if result == (payload.Result{}) {
			o.end(p, done)
		} else {
			o.end(p, failed)
		}
	}
}

func (o *observer) end(p *part, how fate) {
	if p.ended {
		return
	}
	p.ended, p.returned, p.refunded = true, how == bounced, p.refunded || how == bounced
	for _, s := range o.recent {
		s.sawBounce = s.sawBounce || how == bounced && s.target == p.target && p.handout == nil
	}
	isOfferedAgain := p.returned && len(p.handouts) > 1
	// A batch that fails is sent again singly, and a claim may have to wait for the disk.
	if isOfferedAgain || p.batched && how != done || p.claimed || p.staggered || !p.open && p.handout != nil {
		how = unsure
	}
	if p.sending.fate <= unsure {
		o.release(p, how)
	}
}

// release gives the leader the right to take a part for over. With the last, the sending has the worst of their fates.
func (o *observer) release(p *part, how fate) {
	p.open, p.fate = false, how
	s := p.sending
	s.fate, s.endedAt = done, o.now
	for _, each := range s.parts {
		s.fate = min(s.fate, each.fate)
		if each.open {
			s.fate = underWay
		}
	}
}

// timeOutReplies comes before each step, once its reports have been noted.
func (o *observer) timeOutReplies() {
	for _, s := range o.recent {
		for _, p := range s.parts {
			if p.open && p.deadline != 0 && o.now >= p.deadline {
				p.refunded = p.refunded || p.target == streamSubject // A silent stream has not been reached.
				o.model.blame(p.attempt)
				o.release(p, unsure)
			}
		}
	}
}

// resolve follows each step. If the leader has no more under way than it must have, the doubtful sendings are over.
func (o *observer) resolve(inFlight int) {
	for _, s := range o.recent {
		if slices.ContainsFunc(s.parts, func(p *part) bool { return p.open && !p.claimed }) {
			inFlight--
		}
	}
	o.knowsAll = inFlight == 0 && o.reads == 0
	for _, s := range o.recent {
		if s.fate == unsure && o.knowsAll {
			s.fate, s.endedAt = done, o.now
		}
	}
}
