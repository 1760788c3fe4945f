package gateway

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler"
	"github.com/natsched/natsched/scheduler/mailbox"
)

const (
	// A publisher that is quiet keeps room only for the odd late reply, since most of many tenants are idle.
	replyBacklog, idleReplyBacklog = 1 << 17, 256
	flushTimeout                   = 5 * time.Second
)

// publisher puts firings on their subjects, and reports the replies and the end of each flush.
type publisher struct {
	nc      *nats.Conn
	streams *Streams
	held    func() bool
	report  func(scheduler.Report)
	queue   *mailbox.Box[[]scheduler.Publication]
	inbox   replyInbox
	sub     *nats.Subscription
	replies chan *nats.Msg // Only with a channel has every reply arrived by the end of a flush.
	denials *denials

	heard scheduler.Replies // These have yet to be reported.
	msg   nats.Msg
}

// newPublisher calls fail if the server takes the subscription to replies away later.
func newPublisher(t *Tenant, held func() bool, fail func(error), report func(scheduler.Report)) (*publisher, error) {
	nc := t.Deliveries
	p := &publisher{
		nc: nc, streams: t.Policy.Streams, held: held, report: report, queue: mailbox.New[[]scheduler.Publication](), inbox: newReplyInbox(nc, t.Name),
		replies: make(chan *nats.Msg, idleReplyBacklog), msg: nats.Msg{Header: nats.Header{}},
	}
	subject := p.inbox.wildcard()
	denied := &DeniedError{Subject: p.inbox.everyTerm(), Purpose: "replies to firings"}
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

func (p *publisher) run(ctx context.Context) {
	defer func() { _ = p.sub.Unsubscribe() }() // It fails only on a closed connection.
	var queued [][]scheduler.Publication
	for {
		select {
		case <-ctx.Done():
			return
		case msg := <-p.replies:
			p.hear(msg)
			p.reportReplies()
		case <-p.queue.Ready():
			queued = p.queue.Take(queued)
			// An empty batch says that the publisher has fallen quiet.
			if slices.ContainsFunc(queued, func(batch []scheduler.Publication) bool { return len(batch) > 0 }) {
				p.resizeReplies(replyBacklog)
				p.send(ctx, queued)
			} else if len(queued) > 0 {
				p.resizeReplies(idleReplyBacklog)
			}
		}
	}
}

// resizeReplies may miss a reply, so no attempt must be waiting for one.
func (p *publisher) resizeReplies(backlog int) {
	if cap(p.replies) == backlog {
		return
	}
	_ = p.sub.Unsubscribe() // These fail only on a closed connection, which sends nothing either.
	p.reportReplies()
	p.replies = make(chan *nats.Msg, backlog)
	if sub, err := p.nc.ChanSubscribe(p.inbox.wildcard(), p.replies); err == nil {
		p.sub = sub
	}
}

func (p *publisher) hear(msg *nats.Msg) {
	if reply, ours := p.inbox.read(msg); ours {
		p.heard = append(p.heard, reply)
	}
}

func (p *publisher) reportReplies() {
	for range len(p.replies) {
		p.hear(<-p.replies)
	}
	if len(p.heard) > 0 {
		p.report(p.heard)
		p.heard = nil
	}
}

func (p *publisher) send(ctx context.Context, queued [][]scheduler.Publication) {
	reconnects, lastError := p.nc.Stats().Reconnects, p.nc.LastError()
	dropped, _ := p.sub.Dropped()
	var flushed scheduler.Flushed
	check := streamCheck{streams: p.streams}
	for _, publications := range queued {
		flushed.Count += len(publications)
		for i := range publications {
			message := &publications[i]
			sent, cause := p.publish(message, &check)
			if !sent && message.Token != 0 {
				p.heard = append(p.heard, scheduler.NotSent(message.Token, cause))
			}
		}
	}
	ctx, cancel := context.WithTimeout(ctx, flushTimeout)
	defer cancel()
	err := p.nc.FlushWithContext(ctx)
	p.reportReplies()
	var sure bool
	flushed.Denied, sure = p.deniedSince(ctx, lastError, queued)
	// On a new connection a flush says nothing of what went before it.
	flushed.Doubtful = !sure || err != nil || p.nc.Stats().Reconnects != reconnects
	nowDropped, _ := p.sub.Dropped()
	flushed.RepliesDropped = nowDropped != dropped
	p.report(flushed)
}

// publish gives a cause if the message can never be sent. If one of an atomic batch is not, the stream refuses the batch for its gap.
func (p *publisher) publish(message *scheduler.Publication, check *streamCheck) (sent bool, cause string) {
	routeHolds := message.Copy || check.agrees(message)
	if !routeHolds || !p.held() {
		return false, ""
	}
	p.msg.Subject, p.msg.Reply, p.msg.Data = message.Firing.Target, "", message.Message(payload.Header(p.msg.Header))
	if message.Token != 0 {
		p.msg.Reply = p.inbox.subject(message.Token)
	}
	switch err := p.nc.PublishMsg(&p.msg); {
	case errors.Is(err, nats.ErrMaxPayload):
		return false, fmt.Sprintf("the job is over the server's max_payload of %d bytes: raise that, or give the job a smaller payload", p.nc.MaxPayload())
	case errors.Is(err, nats.ErrBadHeaderMsg), errors.Is(err, nats.ErrBadSubject):
		return false, err.Error()
	default:
		return err == nil, ""
	}
}

// deniedSince finds the targets that NATS permissions forbade among some publications.
func (p *publisher) deniedSince(ctx context.Context, lastError error, queued [][]scheduler.Publication) (denied map[string]string, sure bool) {
	counts, sure := p.denials.since(ctx, lastError)
	if len(counts) == 0 {
		return nil, sure
	}
	sent := map[string]int{}
	for _, publications := range queued {
		for i := range publications {
			sent[publications[i].Firing.Target]++
		}
	}
	// Answers to workers share the connection, and their inboxes may be forbidden too.
	maps.DeleteFunc(counts, func(subject string, _ int) bool { return sent[subject] == 0 && strings.HasPrefix(subject, "_") })
	return p.denials.deniedTargets(ctx, counts, sent)
}

// streamCheck looks at the latest list of streams, for which the core cannot wait.
type streamCheck struct {
	streams         *Streams
	subject, stream string // This is the last look-up, which serves a run of firings.
	known           bool
	failed          bool // After one failure, the rest of the batch does not wait for a look-up.
}

// agrees reports whether a message's subject is known to lead to just the stream that it names, or to none.
func (c *streamCheck) agrees(message *scheduler.Publication) bool {
	if subject := message.Firing.Target; subject != c.subject {
		c.subject, c.stream, c.known = subject, "", false
		if !c.failed || c.streams.captured(subject) {
			c.stream, c.known = c.streams.lookUp(subject)
			c.failed = c.failed || !c.known
		}
		if message.MayBeDiverted {
			c.streams.diversions.trace(subject)
		}
		if c.stream != "" && c.streams.isDiverted(subject) {
			c.stream = ""
		}
	}
	return c.known && c.stream == message.Stream
}
