package delivery

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/natsched/natsched/payload"
)

// hear takes a reply to a publication: from the server, a stream or a subscriber.
func (p *publisher) hear(r *Reply) {
	if a := p.findUnflushed(r.Token); a != nil {
		p.judge(a, r)
	} else if a, ok := p.awaited[r.Token]; ok {
		p.judge(&a, r)
		if a.ended {
			delete(p.awaited, r.Token)
		} else {
			p.awaited[r.Token] = a
		}
	} else if r.verdict != NoSubscriber && !r.notSent {
		p.hearLate(r)
	}
}

func (p *publisher) hearLate(r *Reply) {
	if r.ack == nil {
		p.history.answered(r.Token, p.Real)
	}
	late := r.outcome()
	late.Token = r.Token
	p.outcomes = append(p.outcomes, late)
}

func (p *publisher) judge(a *attempt, r *Reply) {
	switch {
	case a.isCopy && r.verdict == NoSubscriber:
		p.noteNoListener(a.firing.Target)
	case a.isCopy:
		// The workers' result decides.
	case r.notSent:
		p.endAttempt(a, r.verdict, r.cause)
	case r.verdict == NoSubscriber && a.captured:
		p.endAttempt(a, a.stream.unavailable(p.Real), fmt.Sprintf("stream %s is not taking messages", a.stream.name))
	case r.verdict == NoSubscriber:
		p.endAttempt(a, r.verdict, "")
	case r.ack != nil:
		p.judgeStreamAck(a, r)
	case a.stream == nil:
		p.judgeSubscriber(a, r)
	case a.firing.HasRunner && (r.verdict.IsFailure() || r.verdict == Unsent):
		// Only the stream can confirm, but a worker beside it can fail.
		p.endAttempt(a, r.verdict, r.cause)
	}
}

func (p *publisher) judgeSubscriber(a *attempt, r *Reply) {
	o := r.outcome()
	if a.wait == 0 || a.learned {
		p.history.answered(a.token, p.Real)
		if o.Confirmed {
			p.history.confirmed(a.firing.Target, p.lastToken+1)
		}
	}
	if r.verdict != Taken {
		if r.observer && a.firing.HasRunner {
			o.Token = a.token
		}
		p.conclude(a, o)
		return
	}
	if a.wait == 0 {
		o.Firing = a.firing
		p.outcomes = append(p.outcomes, o)
		a.wait, a.learned = payload.DefaultAck, true
	}
	a.deadline = p.Real.Add(a.wait)
}

// judgeStreamAck accepts an ack from any stream of the account, since a mapping may lead
// to another than the one expected. A core subscriber can name any stream, so an ack
// from an unknown one counts only if no other comes.
func (p *publisher) judgeStreamAck(a *attempt, r *Reply) {
	ack, o := r.ack, r.outcome()
	if a.captured && ack.Stream != a.stream.name && !p.Routes.HasStream(ack.Stream) {
		a.otherAck = new(*r)
		return
	}
	health := a.stream
	if health == nil {
		health = p.healthOf(ack.Stream)
	}
	switch {
	case ack.Busy:
		o.Verdict = health.unavailable(p.Real)
	case ack.Refusal == "" && ack.Count != len(a.members):
		if a.members == nil {
			return // It answers a batch that this firing was in before.
		}
		o.Verdict = Unsent
	default:
		health.answered(a.token, p.Real)
	}
	p.acceptAck(a, ack, o)
}

func (p *publisher) acceptAck(a *attempt, ack *StreamAck, o Outcome) {
	if !a.captured {
		p.history.confirmed(a.firing.Target, p.lastToken+1)
	}
	if o.Verdict == Delivered && ack.Duplicate && a.firing.Replay {
		o.Verdict, o.Error = Dropped, fmt.Sprintf(
			"stream %s took the replay for a duplicate of its message %d, and did not store it: replay it again after the stream's duplicate window", ack.Stream, ack.Sequence)
	} else if o.Verdict == Delivered && a.firing.HasRunner {
		o.Token = a.token
	}
	p.conclude(a, o)
}

// expire ends the attempts whose time is up. It scans them all, so the
// pause before the next scan grows with their number.
func (p *publisher) expire() {
	now := p.Real
	if len(p.awaited) == 0 || now.Before(p.expiry) {
		return
	}
	next := now.Add(time.Hour)
	var over []attempt
	for token, a := range p.awaited {
		if !a.deadline.After(now) && p.extend(&a, now) {
			p.awaited[token] = a
		}
		if !a.deadline.After(now) {
			delete(p.awaited, token)
			over = append(over, a)
		} else if a.deadline.Before(next) {
			next = a.deadline
		}
	}
	// History then has them in the order in which they were sent.
	slices.SortFunc(over, func(a, b attempt) int { return cmp.Compare(a.token, b.token) })
	for i := range over {
		p.timeOut(&over[i])
	}
	p.expiry = now.Add(time.Duration(len(p.awaited)) * 200 * time.Nanosecond)
	if next.After(p.expiry) {
		p.expiry = next
	}
}

// extend gives more time to an attempt whose receiver is still answering those before it.
func (p *publisher) extend(a *attempt, now time.Time) bool {
	switch {
	case a.stream != nil:
		if a.stream.workingTowards(a.token, now) {
			a.deadline = now.Add(a.wait)
		}
	case a.wait == 0:
		if p.history.confirmedSince(a.firing.Target, a.token) {
			a.wait, a.learned, a.deadline = payload.DefaultAck, true, now.Add(payload.DefaultAck)
		}
	case a.learned:
		// The time counts from the last answer, so a crash is noticed after one wait.
		a.deadline = p.history.lastAnswerBefore(a.token).Add(a.wait)
	}
	return a.deadline.After(now)
}

func (p *publisher) timeOut(a *attempt) {
	switch {
	case a.otherAck != nil:
		p.acceptAck(a, a.otherAck.ack, a.otherAck.outcome())
	case a.stream != nil:
		p.endAttempt(a, a.stream.unavailable(p.Real), fmt.Sprintf("stream %s does not answer", a.stream.name))
	case a.wait == 0:
		p.history.timedOut(a.firing.Target, p.Real)
		p.endUnconfirmed(a)
	case a.learned:
		p.conclude(a, Outcome{Verdict: Failed, Token: a.token, Error: fmt.Sprintf(
			"the target has confirmed firings before, and did not confirm this one within %s: if it no longer replies, unregister it", payload.FormatDuration(a.wait))})
	default:
		p.conclude(a, Outcome{Verdict: Failed, Token: a.token, Error: "the subscriber did not confirm within " + payload.FormatDuration(a.wait)})
	}
}
