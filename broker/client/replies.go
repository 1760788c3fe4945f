package client

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/natsched/natsched/payload"
)

// signsPerAck leaves most of the time to confirm as a margin.
const signsPerAck = 4

// subscriber is how a worker takes the firings that are published: all of them if it cannot pull or is
// one of every node's, and otherwise those that a stream captures. Worker.mu guards it.
type subscriber struct {
	captured bool               // A stream captures some of the subject.
	sub      *nats.Subscription // This is nil while it has no use for one.
	// subs also has those that are draining, since messages still arrive on them.
	subs      map[*nats.Subscription]bool
	published map[string]*assignment // This indexes the firings in hand by id.
	nextSign  time.Time              // No firing needs a sign of life before this.

	warnedOfRefusal, warnedOfForeign, warnedOfUnconfirmed bool
}

func (w *Worker) needsSubscription() bool {
	return w.accepting.Err() == nil && (w.cfg.EveryNode || w.refused || w.captured)
}

// subscribeFirst waits until the server agrees, if the worker needs a subscription at all.
func (w *Worker) subscribeFirst(ctx context.Context) error {
	before := w.c.nc.LastError()
	w.mu.Lock()
	var err error
	if w.needsSubscription() {
		err = w.subscribe()
	}
	sub := w.sub
	w.mu.Unlock()
	if err != nil || sub == nil {
		return err
	}
	return w.c.awaitSubscribed(ctx, sub, before)
}

func (w *Worker) subscribe() error {
	sub, err := w.c.nc.QueueSubscribe(w.subject, w.cfg.Group, w.receivePublished)
	if err == nil {
		err = w.watch(sub)
	}
	if err != nil {
		return fmt.Errorf("subscribe to %s: %w", w.subject, err)
	}
	w.sub, w.subs[sub] = sub, true
	return nil
}

// watch has the worker stop when its connection ends a subscription.
func (w *Worker) watch(sub *nats.Subscription) error {
	sub.SetClosedHandler(func(string) {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.subs, sub)
		if sub == w.sub || sub == w.inbox {
			w.stopAccepting() // The connection is draining or closed.
		}
		w.wake.signal()
	})
	// The scheduler's window bounds what waits here. This also fails if the handler above was set too late.
	return sub.SetPendingLimits(-1, -1)
}

func (w *Worker) adjustSubscription() {
	switch needed := w.needsSubscription(); {
	case needed && w.started && w.sub == nil && w.subscribe() != nil:
		w.stopAccepting() // The connection is draining or closed.
	case !needed && w.sub != nil:
		_ = w.sub.Drain() // It fails only if the subscription has ended already.
		w.sub = nil
	}
}

func (w *Worker) receivePublished(msg *nats.Msg) {
	t, kind := readTask(msg)
	now := time.Now()
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case kind == isForeign:
		w.warnOnce(&w.warnedOfForeign, "ignoring messages that no job sent", slog.String("subject", msg.Subject))
		return
	case kind == isCopy && !w.cfg.EveryNode:
		return
	case kind == isFiring && t.ack == 0:
		w.warnOnce(&w.warnedOfUnconfirmed, "firings arrive that await no confirmation, so those that a crash cuts short will not be retried: "+
			"a stream captures the subject, or jobs know it by another name, which needs a runner of its own", slog.String("subject", msg.Subject))
	}
	t.heard = now
	if due := now.Add(t.ack / signsPerAck); t.ack > 0 && (w.nextSign.IsZero() || due.Before(w.nextSign)) {
		w.nextSign = due
		w.wake.signal()
	}
	if first := w.published[t.firing.ID]; first != nil {
		// A new leader resends what is under way. The work in hand answers for both.
		first.awaited = t.awaited
		return
	}
	a := &assignment{firing: t.firing, awaited: t.awaited}
	w.published[a.firing.ID] = a
	if w.accepting.Err() != nil {
		w.giveBack(a, now)
	} else {
		w.accept(a, now)
	}
}

func (w *Worker) warnOnce(warned *bool, message string, detail slog.Attr) {
	if !*warned {
		*warned = true
		w.log.Warn(message, detail)
	}
}

// sendSignsOfLife keeps the published firings in hand from timing out.
func (w *Worker) sendSignsOfLife(now time.Time) {
	if w.nextSign.IsZero() || now.Before(w.nextSign) {
		return
	}
	w.nextSign = time.Time{}
	for _, a := range w.published {
		if a.ack == 0 || a.takesOneReply() {
			continue
		}
		// Sending some early spares a pass over them all for each.
		if now.Sub(a.heard) >= a.ack/signsPerAck/2 {
			a.heard = now
			w.reply(a, payload.Result{Reply: payload.ReplyWorking})
		}
		if due := a.heard.Add(a.ack / signsPerAck); w.nextSign.IsZero() || due.Before(w.nextSign) {
			w.nextSign = due
		}
	}
}

// reply cannot report a failure to anyone: a firing that is not confirmed is sent again.
func (w *Worker) reply(a *assignment, result payload.Result) {
	_ = w.c.nc.PublishMsg(&nats.Msg{Subject: a.reply, Header: replyHeader(result)})
}

// awaited is how the scheduler waits for a published firing.
type awaited struct {
	reply string // This is empty if the message takes no reply.
	ack   time.Duration
	heard time.Time // This is when the scheduler last had a sign of life for it.
}

// takesOneReply is for a firing from another account. Its one reply must be the result.
func (a *awaited) takesOneReply() bool { return strings.HasPrefix(a.reply, "_R_.") }

// task is a published firing. Its owner's mutex guards how it is awaited.
type task struct {
	firing Firing
	awaited
}

func readTask(msg *nats.Msg) (task, messageKind) {
	firing, kind := parseMessage(msg.Subject, msg.Header, msg.Data)
	if kind == isCopy {
		return task{firing: firing}, kind // A reply to it would count for nothing.
	}
	return task{firing, awaited{reply: msg.Reply, ack: firing.Ack}}, kind
}
