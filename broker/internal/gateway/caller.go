package gateway

import (
	"context"
	"errors"
	"net/http/httptrace"
	"sync"

	"github.com/natsched/natsched/broker/internal/webhook"
	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler"
)

// caller sends a term's callbacks, each through a goroutine of its own.
type caller struct {
	ctx        context.Context
	webhooks   *webhook.Sender
	held       func() bool
	report     func(scheduler.Report)
	goroutines *sync.WaitGroup

	mu       sync.Mutex
	lastCall map[string]chan struct{} // Each URL's channel is closed once its latest call has been sent.
	calls    map[*scheduler.Firing]context.CancelFunc
}

func newCaller(ctx context.Context, webhooks *webhook.Sender, held func() bool, report func(scheduler.Report), goroutines *sync.WaitGroup) *caller {
	return &caller{
		ctx: ctx, webhooks: webhooks, held: held, report: report, goroutines: goroutines,
		lastCall: map[string]chan struct{}{}, calls: map[*scheduler.Firing]context.CancelFunc{},
	}
}

// start lets calls to one URL overlap, and still go out in order.
func (c *caller) start(f *scheduler.Firing) {
	mine := make(chan struct{})
	ctx, cancel := context.WithCancel(c.ctx)
	c.mu.Lock()
	c.calls[f] = cancel
	before := c.lastCall[f.Target]
	c.lastCall[f.Target] = mine
	c.mu.Unlock()
	letNextGo := sync.OnceFunc(func() {
		close(mine)
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.lastCall[f.Target] == mine {
			delete(c.lastCall, f.Target)
		}
	})
	c.goroutines.Go(func() {
		defer letNextGo()
		if before != nil {
			<-before
		}
		called := c.call(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteHeaders: letNextGo}), f)
		c.mu.Lock()
		delete(c.calls, f)
		c.mu.Unlock()
		cancel()
		c.report(called)
	})
}

func (c *caller) hangUp(f *scheduler.Firing) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if cancel := c.calls[f]; cancel != nil {
		cancel()
	}
}

func (c *caller) call(ctx context.Context, f *scheduler.Firing) scheduler.Called {
	if ctx.Err() != nil || !c.held() {
		return scheduler.Called{Firing: f, NotSent: true}
	}
	header := payload.Header{}
	body := f.Message(header)
	err := c.webhooks.Send(ctx, webhook.Call{URL: f.Target, Method: f.Method, Header: header, Body: body, FiringID: f.ID(), Timeout: f.Confirm})
	called := scheduler.Called{Firing: f}
	if err != nil {
		called.Error = err.Error()
	}
	if refusal, ok := errors.AsType[*webhook.Error](err); ok {
		called.RetryAfter = refusal.RetryAfter
	}
	return called
}
