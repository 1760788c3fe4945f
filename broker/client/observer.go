package client

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/natsched/natsched/journal/jsapi"
	"github.com/natsched/natsched/payload"
)

const (
	// observerPoll is how often a busy subscription looks for new firings. It is short enough
	// that, where no runner is registered, a sign of life arrives before the scheduler stops waiting.
	observerPoll = 5 * time.Millisecond
	// registerWait bounds each try to register, and so how long Subscribe waits for an absent scheduler.
	registerWait = time.Second
)

// Subscribe calls handle, one at a time, with each firing on a subject, which may
// have wildcards, and confirms the firing when handle returns. Every subscription
// gets each firing. [Client.Work] shares the firings among workers, and can report a failure.
// Where workers pull the subject, their result decides, and the subscription gets copies.
//
// Subscribe registers a runner with default settings unless one covers the subject, so
// a firing that a crash cuts short is sent again. If no scheduler is up, it registers
// when one is. If its NATS user may not register, it logs a warning and goes on: each
// subject must then confirm only from its first confirmation on.
//
// ctx bounds only the start. The subscription lasts until it is unsubscribed or drained.
// The runner outlasts it.
func (c *Client) Subscribe(ctx context.Context, subject string, handle func(Firing)) (*nats.Subscription, error) {
	subject = strings.TrimSpace(subject)
	if err := payload.CheckPattern(subject); err != nil {
		return nil, err
	}
	o := &observer{nc: c.nc, handle: handle, tasks: map[string]*task{}, idle: make(chan struct{}, 1)}
	sub, err := c.subscribe(ctx, subject, o.receive)
	if err != nil {
		return nil, err
	}
	// The scheduler's window bounds what waits here. Past a limit, nats.go would drop firings in silence.
	if err := sub.SetPendingLimits(-1, -1); err != nil {
		return nil, err
	}
	if !c.registerObserver(ctx, subject) {
		go func() {
			for time.Sleep(registerWait); sub.IsValid() && !c.registerObserver(context.WithoutCancel(ctx), subject); {
				time.Sleep(registerWait)
			}
		}()
	}
	return sub, nil
}

// registerObserver makes one try, and reports whether there is no point in another.
func (c *Client) registerObserver(ctx context.Context, subject string) (settled bool) {
	ctx, cancel := context.WithTimeout(ctx, registerWait)
	defer cancel()
	err := c.checkMayConfirm(ctx)
	var runners []Runner
	if err == nil {
		runners, err = c.Runners(ctx)
	}
	if err == nil {
		err = c.ensureRunner(ctx, runners, subject, WorkerConfig{}, false)
	}
	if isPassing(err) && !errors.Is(err, errRepliesForbidden) {
		return false
	}
	if err != nil {
		c.log.Warn("no runner could be registered, so a crash can lose firings on a subject that has not confirmed before", "subject", subject, "error", err)
	}
	return true
}

// checkMayConfirm keeps a subscriber that cannot reply from registering, since it would get each firing again and again.
func (c *Client) checkMayConfirm(ctx context.Context) error {
	subject, before := "_INBOX.confirm."+c.tenant+".permission.check", c.nc.LastError()
	if c.nc.Publish(subject, nil) != nil || c.flush(ctx) != nil {
		return errDisconnected
	}
	if jsapi.DeniedSince(c.nc, before) == (jsapi.Denial{Publish: true, Subject: subject}) {
		return payload.Errorf(payload.CodeForbidden, "NATS permissions forbid this user to confirm firings: let it publish to _INBOX.confirm.%s.>", c.tenant)
	}
	return nil
}

// observer runs a subscription's handler, and keeps alive the firings that wait for it.
// It ignores a failure to reply, since a firing that is not confirmed is sent again.
type observer struct {
	nc     *nats.Conn
	handle func(Firing)
	idle   chan struct{} // This signals that the queue has emptied.

	mu       sync.Mutex
	queue    []*task          // The first is being handled.
	tasks    map[string]*task // This indexes the queue by firing id.
	nextSign time.Time        // No task needs a sign of life before this.
}

// receive returns early only if another message is waiting. So the last call outlasts the
// handlers, which is what makes draining the subscription wait for them.
func (o *observer) receive(msg *nats.Msg) {
	if t, kind := readTask(msg); kind != isForeign {
		o.enqueue(msg.Sub, &t)
	}
	for o.keepAlive() {
		if pending, _, _ := msg.Sub.Pending(); pending > 1 { // The count includes msg.
			return
		}
		select {
		case <-o.idle:
		case <-time.After(observerPoll):
		}
	}
}

func (o *observer) enqueue(sub *nats.Subscription, t *task) {
	t.heard = time.Now()
	o.mu.Lock()
	defer o.mu.Unlock()
	if due := signDue(t); len(o.queue) == 0 || due.Before(o.nextSign) {
		o.nextSign = due
	}
	if first := o.tasks[t.firing.ID]; first != nil {
		// A new leader resends what is under way. The copy in the queue answers for both.
		first.awaited = t.awaited
		return
	}
	o.tasks[t.firing.ID] = t
	if o.queue = append(o.queue, t); len(o.queue) == 1 {
		go o.handleQueue(sub, t)
	}
}

// handleQueue runs until the queue is empty. Once unsubscribed it drops what waits, as nats.go does.
func (o *observer) handleQueue(sub *nats.Subscription, t *task) {
	for {
		o.handle(t.firing)
		o.mu.Lock()
		o.reply(t, payload.ReplyObserved)
		delete(o.tasks, t.firing.ID)
		o.queue[0], o.queue = nil, o.queue[1:]
		if len(o.queue) == 0 || !sub.IsValid() {
			break
		}
		t = o.queue[0]
		o.mu.Unlock()
	}
	o.queue = nil
	clear(o.tasks)
	o.mu.Unlock()
	select {
	case o.idle <- struct{}{}:
	default:
	}
}

// signDue is when a task next needs a sign of life.
func signDue(t *task) time.Time {
	if t.ack == 0 {
		return t.heard.Add(observerPoll)
	}
	return t.heard.Add(t.ack / signsPerAck)
}

// keepAlive sends the signs of life that are due, and reports whether any firing is left.
func (o *observer) keepAlive() (busy bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if now := time.Now(); !now.Before(o.nextSign) {
		o.nextSign = now.Add(payload.DefaultAck)
		for _, t := range o.queue {
			if t.takesOneReply() {
				continue
			}
			if !now.Before(signDue(t)) {
				o.reply(t, payload.ReplyWorking)
				// A scheduler that asked for no reply waits the default time after this one.
				t.heard, t.ack = now, cmp.Or(t.ack, payload.DefaultAck)
			}
			if due := signDue(t); due.Before(o.nextSign) {
				o.nextSign = due
			}
		}
		// Tasks fall due one after another, and each pass reads them all.
		if soonest := now.Add(time.Millisecond); o.nextSign.Before(soonest) {
			o.nextSign = soonest
		}
	}
	return len(o.queue) > 0
}

func (o *observer) reply(t *task, kind string) {
	if t.reply != "" {
		_ = o.nc.PublishMsg(&nats.Msg{Subject: t.reply, Header: nats.Header{payload.HeaderReply: {kind}}})
	}
}
