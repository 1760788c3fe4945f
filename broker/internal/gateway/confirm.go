package gateway

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/natsched/natsched/journal/jsapi"
	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler"
)

func (p *publisher) drainReplies() {
	p.now = time.Now()
	for range len(p.replies) {
		p.handleReply(<-p.replies)
	}
}

// handleReply takes a reply to a firing: from the server, a stream or a subscriber.
func (p *publisher) handleReply(msg *nats.Msg) {
	// A message that JetStream delivers to the inbox keeps its own subject.
	suffix, ours := strings.CutPrefix(msg.Subject, p.inbox)
	token, err := strconv.ParseUint(suffix, 32, 64)
	if !ours || err != nil {
		return
	}
	r := readReply(msg)
	if i := token - p.batchToken; i < uint64(len(p.batch)) && !p.batch[i].ended {
		p.judge(&p.batch[i], &r)
	} else if a, ok := p.awaited[token]; ok {
		if p.judge(&a, &r); a.ended {
			delete(p.awaited, token)
		} else {
			p.awaited[token] = a
		}
	} else if r.verdict != scheduler.NoSubscriber {
		if r.ack == nil {
			p.history.answered(token, p.now)
		}
		p.roster.heardLate(token)
		late := r.outcome()
		late.Token = token
		p.outcomes = append(p.outcomes, late)
	}
}

func (p *publisher) judge(a *attempt, r *reply) {
	switch {
	case r.verdict == scheduler.NoSubscriber && a.captured:
		p.end(a, a.stream.unavailable(p.now), fmt.Sprintf("stream %s is not taking messages", a.stream.name))
	case r.verdict == scheduler.NoSubscriber:
		p.end(a, r.verdict, "")
	case r.ack != nil:
		p.judgeStreamAck(a, r)
	case r.observer && a.firing.Attended:
		// The firing is the workers' to settle, or their window would mean nothing.
	case a.stream == nil:
		p.judgeSubscriber(a, r)
	case a.firing.HasRunner && r.verdict != scheduler.Delivered && r.verdict != scheduler.Taken && r.verdict != scheduler.Snoozed:
		// Only the stream can confirm, but a worker beside it can fail.
		p.end(a, r.verdict, r.cause)
	}
}

func (p *publisher) judgeSubscriber(a *attempt, r *reply) {
	o := r.outcome()
	if a.wait == 0 || a.learned {
		p.history.answered(a.token, p.now)
		if o.Confirmed {
			p.history.confirmed(a.firing.Target, p.nextToken())
		}
	}
	if r.verdict != scheduler.Taken {
		if r.observer && a.firing.HasRunner {
			o.Token = a.token
		}
		p.conclude(a, o)
		return
	}
	if o.Firing = a.firing; a.wait == 0 || a.firing.Unattended {
		p.outcomes = append(p.outcomes, o)
	}
	if a.wait == 0 {
		a.wait, a.learned = payload.DefaultAck, true
	}
	a.deadline, a.suspect, a.answered = time.Now().Add(a.wait), false, true
}

// judgeStreamAck accepts an ack from any stream of the account, since a mapping may lead
// to another than the one expected. A core subscriber can name any stream, so an ack
// from an unknown one counts only if no other comes.
func (p *publisher) judgeStreamAck(a *attempt, r *reply) {
	ack, o := r.ack, r.outcome()
	if a.captured && ack.Stream != a.stream.name && !p.policy.Streams.exists(ack.Stream) {
		a.otherAck = new(*r)
		return
	}
	health := a.stream
	if health == nil {
		health = p.healthOf(ack.Stream)
	}
	switch {
	case ack.Error != nil && jsapi.IsBusy(ack.Error):
		o.Verdict = health.unavailable(p.now)
	case ack.Error == nil && ack.Count != len(a.members):
		if a.members == nil {
			return // It answers a batch that this firing was in before.
		}
		o.Verdict = scheduler.Unsent
	default:
		health.answered(a.token, p.now)
	}
	p.acceptAck(a, ack, o)
}

func (p *publisher) acceptAck(a *attempt, ack *pubAck, o scheduler.Outcome) {
	if !a.captured {
		p.history.confirmed(a.firing.Target, p.nextToken())
	}
	if o.Verdict == scheduler.Delivered && ack.Duplicate && a.firing.Replay {
		o.Verdict, o.Error = scheduler.Dropped, fmt.Sprintf(
			"stream %s took the replay for a duplicate of its message %d, and did not store it: replay it again after the stream's duplicate window", ack.Stream, ack.Sequence)
	} else if o.Verdict == scheduler.Delivered && a.firing.HasRunner {
		o.Token = a.token
	}
	p.conclude(a, o)
}

// expire ends the attempts whose time is up. It scans them all, so the
// pause before the next scan grows with their number.
func (p *publisher) expire() {
	now := time.Now()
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
		p.timeOut(&over[i], now)
	}
	if p.expiry = now.Add(time.Duration(len(p.awaited)) * 200 * time.Nanosecond); next.After(p.expiry) {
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

func (p *publisher) timeOut(a *attempt, now time.Time) {
	// Its worker may be dead, and must not cost the next attempt too.
	delete(p.roster.holders, a.id)
	switch {
	case a.otherAck != nil:
		p.acceptAck(a, a.otherAck.ack, a.otherAck.outcome())
	case a.stream != nil:
		p.end(a, a.stream.unavailable(now), fmt.Sprintf("stream %s does not answer", a.stream.name))
	case a.wait == 0:
		p.history.timedOut(a.firing.Target, now)
		p.endUnconfirmed(a)
	case a.firing.Unattended && !a.answered && a.holder == nil:
		p.end(a, scheduler.NoSubscriber, "")
	case a.suspect && !a.mayBeCause:
		// A frozen worker stays subscribed for minutes, and must not use up the attempts of jobs that it never ran.
		p.roster.lost(a, now)
		p.end(a, scheduler.Unsent, "")
	case a.suspect:
		p.roster.lost(a, now)
		p.failOver(a, "a worker has stopped sending heartbeats, and no other has this firing")
	case a.learned:
		p.conclude(a, scheduler.Outcome{Verdict: scheduler.Failed, Token: a.token, Error: fmt.Sprintf(
			"the target has confirmed firings before, and did not confirm this one within %s: if it no longer replies, unregister it", payload.FormatDuration(a.wait))})
	default:
		if a.firing.Attended && a.holder == nil && !a.answered {
			p.roster.unclaimed(a, now)
		}
		p.conclude(a, scheduler.Outcome{Verdict: scheduler.Failed, Token: a.token, Error: "the subscriber did not confirm within " + payload.FormatDuration(a.wait)})
	}
}
