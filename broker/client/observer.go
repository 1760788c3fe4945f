package client

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/natsched/natsched/payload"
)

// firstSign is soon enough for the scheduler to learn that a subject confirms before it sends a burst.
const firstSign = 5 * time.Millisecond

// Subscribe calls handle, one at a time, with each firing on a subject, which may
// have wildcards, and confirms the firing when handle returns. Every subscription
// gets each firing. From its first confirmation on, a subject is one that must
// confirm, so a firing that a crash cuts short is sent again. [Client.Work] asks for
// that from the start, shares the firings among workers, and can report a failure.
//
// ctx bounds only the start. The subscription lasts until it is unsubscribed or drained.
func (c *Client) Subscribe(ctx context.Context, subject string, handle func(Firing)) (*nats.Subscription, error) {
	subject = strings.TrimSpace(subject)
	if err := payload.CheckPattern(subject); err != nil {
		return nil, err
	}
	o := &observer{nc: c.nc}
	o.sign = time.AfterFunc(time.Hour, o.showLife)
	o.sign.Stop()
	sub, err := c.subscribe(ctx, subject, func(msg *nats.Msg) {
		if firing, ok := ParseFiring(msg.Subject, msg.Header, msg.Data); ok {
			o.begin(msg.Reply, firing.Ack)
			handle(firing)
			o.confirm(msg.Reply)
		}
	})
	if err != nil {
		return nil, err
	}
	// The scheduler's window bounds what waits here. Past a limit, nats.go would drop firings in silence.
	return sub, sub.SetPendingLimits(-1, -1)
}

// observer answers for a subscription's handler. It reports no failure to
// reply, since the scheduler then takes the firing for one that was not confirmed.
type observer struct {
	nc   *nats.Conn
	sign *time.Timer

	mu       sync.Mutex
	reply    string // This is empty between firings.
	interval time.Duration
}

func (o *observer) begin(reply string, ack time.Duration) {
	// Between accounts only one reply gets through, and it must be the last.
	if reply == "" || strings.HasPrefix(reply, "_R_.") {
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.reply, o.interval = reply, max(ack/signsPerAck, time.Millisecond); ack == 0 {
		o.interval = payload.DefaultAck / signsPerAck
		o.sign.Reset(firstSign)
	} else {
		o.sign.Reset(o.interval)
	}
}

func (o *observer) showLife() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.reply != "" && o.nc.PublishMsg(&nats.Msg{Subject: o.reply, Header: nats.Header{payload.HeaderReply: {payload.ReplyWorking}}}) == nil {
		o.sign.Reset(o.interval)
	}
}

func (o *observer) confirm(reply string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.sign.Stop()
	if o.reply = ""; reply != "" {
		_ = o.nc.PublishMsg(&nats.Msg{Subject: reply, Header: nats.Header{payload.HeaderReply: {payload.ReplyObserved}}})
	}
}
