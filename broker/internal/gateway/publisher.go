package gateway

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler"
	"github.com/natsched/natsched/scheduler/mailbox"
)

const (
	// A publisher that has sent nothing for idleAfter keeps room only for the odd late reply.
	replyBacklog, idleReplyBacklog = 1 << 17, 64
	idleAfter                      = time.Minute
	inboxSecret                    = 16
	flushTimeout                   = 5 * time.Second
)

// pendingPublish holds firings that wait to be published, and the function that takes their outcomes.
type pendingPublish struct {
	firings []*scheduler.Firing
	report  func([]scheduler.Outcome)
}

// attempt is a firing that has been published.
type attempt struct {
	firing   *scheduler.Firing
	token    uint64
	stream   *streamHealth // This stream must acknowledge the firing.
	captured bool          // That stream is known to capture the target. Otherwise it has confirmed for it before.
	otherAck *reply        // A stream that is not known has answered.
	wait     time.Duration // This is how long a reply may take. It is zero if none is asked for.
	learned  bool          // A reply is awaited only because the target has given them.
	deadline time.Time
	ended    bool
	answered bool    // A subscriber has said that it is at work.
	id       string  // This is the firing's, if workers may speak of it.
	holder   *worker // It has said that it has the firing.
	suspect  bool    // It may have gone to a worker that is dead, so a heartbeat must claim it soon.
	// mayBeCause says that it was sent before that worker fell silent.
	mayBeCause bool

	members []*scheduler.Firing // This is the atomic batch that the firing commits, itself included.
}

// publisher sends firings to subjects. Each has a reply subject of its own, on
// which the server says at once if nobody is subscribed. If a flush comes back
// and nothing has been said, a firing that asks for no reply is delivered but unconfirmed.
type publisher struct {
	nc      *nats.Conn
	policy  *Policy
	held    func() bool
	queue   *mailbox.Box[pendingPublish]
	inbox   string
	sub     *nats.Subscription
	replies chan *nats.Msg // Only with a channel has every reply arrived by the end of a flush.
	denials *denials

	batch      []attempt // These have been published and not yet flushed.
	batchToken uint64    // This is the token of batch[0].
	awaited    map[uint64]attempt
	streams    map[string]*streamHealth
	history    replyHistory
	roster     roster
	news       *mailbox.Box[news]
	now        time.Time           // This is when replies were last read.
	expiry     time.Time           // No attempt has an earlier deadline.
	resumed    []*scheduler.Firing // These waited for an atomic batch, and go before any others.
	outcomes   []scheduler.Outcome
	report     func([]scheduler.Outcome)
	msg        nats.Msg
}

// newPublisher calls fail if the server takes the subscription to replies away later.
func newPublisher(nc *nats.Conn, policy *Policy, held func() bool, fail func(error), wake func()) (*publisher, error) {
	p := &publisher{
		nc: nc, policy: policy, held: held, queue: mailbox.New[pendingPublish](), inbox: confirmInbox(nc, policy.Tenant), batchToken: 1,
		replies: make(chan *nats.Msg, idleReplyBacklog), awaited: map[uint64]attempt{},
		streams: map[string]*streamHealth{}, msg: nats.Msg{Header: nats.Header{}}, news: mailbox.New[news](),
	}
	p.roster.init(wake)
	subject := p.inbox + "*"
	denied := &DeniedError{Subject: p.inbox[:len(p.inbox)-inboxSecret-1] + ">", Purpose: "replies to firings"}
	p.denials = watchDenials(nc, subject, func() { fail(denied) })
	var err error
	if p.sub, err = nc.ChanSubscribe(subject, p.replies); err != nil {
		return nil, err
	}
	if err = nc.FlushTimeout(flushTimeout); refusesSubscription(nc.LastError(), subject) {
		err = denied
	}
	if err != nil {
		_ = p.sub.Unsubscribe() // The first error says more.
	}
	return p, err
}

// confirmInbox names the tenant, so that permissions can let its workers reply
// there alone. Its random part is not a NUID, since one of those gives away the next.
func confirmInbox(nc *nats.Conn, tenant string) string {
	return cmp.Or(nc.Opts.InboxPrefix, "_INBOX") + ".confirm." + tenant + "." + rand.Text()[:inboxSecret] + "."
}

func (p *publisher) run(ctx context.Context) {
	defer func() { _ = p.sub.Unsubscribe() }() // It fails only on a closed connection.
	alarm := time.NewTimer(time.Hour)
	defer alarm.Stop()
	var rollCall, idle <-chan time.Time
	var sentAt time.Time
	var queued []pendingPublish
	var heard []news
	for {
		select {
		case <-ctx.Done():
			return
		case msg := <-p.replies:
			p.now = time.Now()
			p.handleReply(msg)
			p.drainReplies()
		case <-alarm.C:
			p.drainReplies()
			p.expire()
		case <-p.news.Ready():
			// A reply that a worker sent before its heartbeat may be here too.
			p.drainReplies()
			heard = p.news.Take(heard)
			p.takeNews(heard)
		case <-rollCall:
			rollCall = nil
			p.callRoll()
		case <-idle:
			if idle = time.After(idleAfter); len(p.awaited) == 0 && time.Since(sentAt) > idleAfter {
				idle = nil
				p.resizeReplies(idleReplyBacklog)
			}
		case <-p.queue.Ready():
			if sentAt = time.Now(); idle == nil {
				idle = time.After(idleAfter)
				p.resizeReplies(replyBacklog)
			}
			queued = p.queue.Take(queued)
			p.send(ctx, queued)
		}
		for len(p.resumed) > 0 {
			resumed := p.resumed
			p.resumed = nil
			p.send(ctx, []pendingPublish{{resumed, p.report}})
		}
		if len(p.outcomes) > 0 && p.report != nil {
			p.report(p.outcomes)
			p.outcomes = make([]scheduler.Outcome, 0, len(p.outcomes))
		}
		if len(p.awaited) > 0 {
			alarm.Reset(max(time.Until(p.expiry), time.Millisecond))
		}
		if rollCall == nil && !p.roster.isEmpty() {
			rollCall = time.After(payload.HeartbeatInterval / 4)
		}
	}
}

// resizeReplies may miss a reply, so no attempt must be waiting for one.
func (p *publisher) resizeReplies(backlog int) {
	_ = p.sub.Unsubscribe() // These fail only on a closed connection, which sends nothing either.
	p.drainReplies()
	p.replies = make(chan *nats.Msg, backlog)
	if sub, err := p.nc.ChanSubscribe(p.inbox+"*", p.replies); err == nil {
		p.sub = sub
	}
}

func (p *publisher) end(a *attempt, verdict scheduler.Verdict, cause string) {
	p.conclude(a, scheduler.Outcome{Verdict: verdict, Error: cause})
}

func (p *publisher) endUnconfirmed(a *attempt) {
	p.conclude(a, scheduler.Outcome{Verdict: scheduler.Delivered, Token: a.token})
}

func (p *publisher) conclude(a *attempt, o scheduler.Outcome) {
	if a.ended = true; a.id != "" {
		delete(p.roster.tokens, a.id)
	}
	if a.members != nil {
		p.endAtomic(a, o.Verdict)
		return
	}
	o.Firing, o.ToStream = a.firing, a.captured
	p.outcomes = append(p.outcomes, o)
}

func (p *publisher) send(ctx context.Context, queued []pendingPublish) {
	reconnects, lastError := p.nc.Stats().Reconnects, p.nc.LastError()
	dropped, _ := p.sub.Dropped()
	var dest route
	for _, pending := range queued {
		p.report = pending.report
		for firings := pending.firings; len(firings) > 0; {
			if firings[0].Inherited {
				p.takeOver(firings[0])
				firings = firings[1:]
				continue
			}
			if firings[0].Target != dest.subject {
				dest = p.routeTo(firings[0].Target, dest)
			}
			taken := 1
			if dest.stream != nil && dest.stream.batchOpen {
				dest.stream.behindBatch = append(dest.stream.behindBatch, firings[0])
			} else if taken = p.publishAtomic(firings, &dest); taken == 0 {
				p.publish(firings[0], &dest)
				taken = 1
			}
			firings = firings[taken:]
		}
	}
	if len(p.batch) == 0 {
		return
	}
	p.outcomes = slices.Grow(p.outcomes, len(p.batch))
	ctx, cancel := context.WithTimeout(ctx, flushTimeout)
	defer cancel()
	err := p.nc.FlushWithContext(ctx)
	p.drainReplies()
	counts, sure := p.denials.since(ctx, lastError)
	var denied map[string]string
	if len(counts) > 0 {
		sent := map[string]int{}
		for i := range p.batch {
			if a := &p.batch[i]; !a.ended {
				sent[a.firing.Target] += max(len(a.members), 1)
			}
		}
		denied, sure = p.denials.deniedTargets(ctx, counts, sent)
	}
	// On a new connection a flush says nothing of what went before it, and a
	// reply that was dropped may have said that nobody is subscribed.
	sure = sure && err == nil && p.nc.Stats().Reconnects == reconnects
	nowDropped, _ := p.sub.Dropped()
	p.settle(denied, sure, nowDropped == dropped)
}

// route is what is known of a subject, for a run of firings to it.
type route struct {
	subject      string
	stream       *streamHealth
	known        bool
	refusal      error
	lookUpFailed bool // After one failure, the rest of the batch does not wait for a look-up.
}

func (p *publisher) routeTo(subject string, last route) route {
	dest := route{subject: subject, refusal: p.policy.checkSubject(subject), lookUpFailed: last.lookUpFailed}
	if !dest.lookUpFailed || p.policy.Streams.captured(subject) {
		var name string
		if name, dest.known = p.policy.Streams.lookUp(subject); name != "" {
			dest.stream = p.healthOf(name)
			dest.stream.storesRepeats = p.policy.Streams.current.Load().storesRepeats[name]
		}
		dest.lookUpFailed = dest.lookUpFailed || !dest.known
	}
	return dest
}

func (p *publisher) healthOf(stream string) *streamHealth {
	// Any subscriber can name a stream in its reply, so the map needs a bound.
	const maxStreams = 1 << 12
	if p.streams[stream] == nil && len(p.streams) > maxStreams {
		maps.DeleteFunc(p.streams, func(_ string, h *streamHealth) bool { return !h.batchOpen })
	}
	if p.streams[stream] == nil {
		p.streams[stream] = &streamHealth{name: stream}
	}
	return p.streams[stream]
}

func (p *publisher) publish(f *scheduler.Firing, dest *route) {
	a := attempt{firing: f, stream: dest.stream, captured: dest.stream != nil, wait: f.Confirm, learned: f.Learned}
	switch {
	case dest.refusal != nil:
		p.end(&a, scheduler.Failed, dest.refusal.Error())
		return
	case dest.known && dest.stream == nil && f.ToStream:
		p.end(&a, scheduler.Failed, "the target was a stream's, and no stream captures it now: to move the job to a worker, start that and then update or retry the job")
		return
	case !dest.known || !p.held() || !f.Begin():
		p.end(&a, scheduler.Unsent, "")
		return
	}
	p.msg.Data = f.Message(payload.Header(p.msg.Header))
	// A mapping or an import may lead to workers that know the subject by another name.
	if a.wait > 0 && (f.Attended || f.Unattended || a.stream == nil && f.Stream == "") {
		if a.id = p.msg.Header[payload.HeaderMsgID][0]; p.adopt(&a) {
			return
		}
	}
	if a.stream == nil && f.Stream != "" {
		a.stream = p.healthOf(f.Stream)
	}
	if a.stream != nil {
		a.wait = a.stream.wait()
	} else if a.wait > 0 {
		p.msg.Header[payload.HeaderFiredAck] = []string{payload.FormatDuration(a.wait)}
	}
	p.publishAttempt(a)
}

func (p *publisher) nextToken() uint64 { return p.batchToken + uint64(len(p.batch)) }

// publishAttempt publishes p.msg with a reply subject that names the attempt.
func (p *publisher) publishAttempt(a attempt) {
	a.token = p.nextToken()
	p.msg.Subject, p.msg.Reply = a.firing.Target, string(strconv.AppendUint(append(make([]byte, 0, 96), p.inbox...), a.token, 32))
	switch err := p.nc.PublishMsg(&p.msg); {
	case err == nil:
		p.batch = append(p.batch, a)
	case errors.Is(err, nats.ErrMaxPayload):
		p.end(&a, scheduler.Failed, fmt.Sprintf("the job is over the server's max_payload of %d bytes: raise that, or give the job a smaller payload", p.nc.MaxPayload()))
	case errors.Is(err, nats.ErrBadHeaderMsg), errors.Is(err, nats.ErrBadSubject):
		p.end(&a, scheduler.Failed, err.Error())
	default:
		p.end(&a, scheduler.Unsent, "")
	}
}

// settle deals with the attempts of a batch that had no reply by the end of its flush.
func (p *publisher) settle(denied map[string]string, arrived, noneDropped bool) {
	now := time.Now()
	for i := range p.batch {
		switch a := &p.batch[i]; {
		case a.ended:
		case a.holder != nil:
			p.await(a, now)
		case denied[a.firing.Target] != "":
			p.end(a, scheduler.Failed, fmt.Sprintf("NATS permissions do not let the scheduler publish to %s", payload.Quote(denied[a.firing.Target])))
		case !arrived, a.wait == 0 && !noneDropped:
			p.end(a, scheduler.Unsent, "")
		case a.wait == 0 && a.firing.Attempt == 1 && p.history.isSilent(a.firing.Target, now):
			p.endUnconfirmed(a)
		default:
			p.await(a, now)
		}
	}
	p.batchToken += uint64(len(p.batch))
	clear(p.batch)
	p.batch = p.batch[:0]
}

// await keeps an attempt until its reply comes or its time runs out.
func (p *publisher) await(a *attempt, now time.Time) {
	// A worker has come since the probe was decided on, and may or may not have got it.
	metWorker := a.firing.Unattended && p.roster.covers(a.firing.Target)
	if a.firing.Probe && (!a.firing.Unattended || a.holder != nil) {
		p.outcomes = append(p.outcomes, scheduler.Outcome{Firing: a.firing, Verdict: scheduler.Taken})
	}
	a.deadline = now.Add(cmp.Or(a.wait, firstReplyWait))
	if a.id != "" {
		if p.roster.tokens[a.id] = a.token; a.holder == nil && (metWorker || p.roster.suspects(a.firing.Target, now)) {
			a.suspectFrom(now)
		}
	}
	p.keep(a)
}

func (p *publisher) keep(a *attempt) {
	if len(p.awaited) == 0 || a.deadline.Before(p.expiry) {
		p.expiry = a.deadline
	}
	p.awaited[a.token] = *a
}
