package client

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/natsched/natsched/payload"
)

const (
	defaultPipelineWindow = 1024
	maxPipelineWindow     = 1 << 16
	// maxPipelineBytes keeps large jobs well within what the scheduler lets wait, and what it stores before a reply is overdue.
	maxPipelineBytes = 16 << 20
	sweepInterval    = 25 * time.Millisecond
)

// ErrClosed is returned by [Pipeline.Add] after [Pipeline.Close].
var ErrClosed = errors.New("the pipeline is closed")

// PipelineConfig adjusts a [Pipeline].
type PipelineConfig struct {
	// MaxInFlight is how many adds may await a reply at once; zero means 1,024.
	// Fewer do if their payloads come to 16 MiB.
	MaxInFlight int
	// OnResult, if set, gets the outcome of each add that Pipeline.Add accepted.
	// Calls come one at a time, and must not call the pipeline.
	OnResult func(spec Spec, added Added, err error)
}

// Pipeline adds jobs without waiting for each reply, as safely as [Client.Add].
// Adds of one id take effect in order; others can overtake each other during a
// failover. It is safe for concurrent use.
type Pipeline struct {
	c        *Client
	onResult func(Spec, Added, error)
	inbox    string // An add's reply subject is this prefix and its number.
	sub      *nats.Subscription
	replies  chan *nats.Msg
	window   chan struct{} // This holds one token for each add in flight.
	closing  chan struct{}
	done     chan struct{}

	mu         sync.Mutex
	count      uint64
	bytes      int // This counts the payloads in flight.
	inFlight   map[uint64]*pendingAdd
	busyIDs    map[string]struct{}
	changed    chan struct{} // Unless nil, this is closed when an add settles.
	failures   int
	firstError error
	closed     bool
}

// pendingAdd belongs to the pipeline's goroutine once it is in inFlight.
type pendingAdd struct {
	request
	tries
	number   uint64
	spec     Spec
	before   error     // This was the connection's last error before the latest try.
	resendAt time.Time // This is zero while a reply is awaited.
	unsent   error     // This says why Add could not publish it. Pipeline.mu guards it.
}

// Pipeline starts a pipeline. Call [Pipeline.Wait] to learn that every job is
// stored, and then [Pipeline.Close].
func (c *Client) Pipeline(cfg PipelineConfig) (*Pipeline, error) {
	window := cmp.Or(cfg.MaxInFlight, defaultPipelineWindow)
	if window < 1 || window > maxPipelineWindow {
		return nil, payload.Invalid("max_in_flight", "%d is out of range: give 1 to %d", window, maxPipelineWindow)
	}
	p := &Pipeline{
		c: c, onResult: cfg.OnResult, inbox: c.nc.NewInbox() + ".",
		replies: make(chan *nats.Msg, 4*window), // A resent add can be answered more than once.
		window:  make(chan struct{}, window),
		closing: make(chan struct{}), done: make(chan struct{}),
		inFlight: map[uint64]*pendingAdd{}, busyIDs: map[string]struct{}{},
	}
	var err error
	if p.sub, err = c.nc.ChanSubscribe(p.inbox+"*", p.replies); err != nil {
		return nil, fmt.Errorf("subscribe to replies: %w", err)
	}
	go p.run()
	return p, nil
}

// Add sends a job, first waiting for room if too many are in flight. If it returns
// an error the job was not sent. Otherwise the outcome goes to OnResult and
// [Pipeline.Wait]. The caller may reuse the payload's buffer at once.
//
// The job is tried until ctx's deadline, or for the client's timeout if there is
// none. Cancelling ctx ends only the wait for room.
func (p *Pipeline) Add(ctx context.Context, spec Spec) error {
	if err := p.c.prepare(ctx, &spec); err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return notSent(err)
	}
	spec.Payload = bytes.Clone(spec.Payload)
	add := &pendingAdd{spec: spec, request: p.c.newRequest(payload.OpAdd, spec.RequestHeader(), spec.Payload)}
	select {
	case p.window <- struct{}{}:
	default:
		select {
		case p.window <- struct{}{}:
		case <-p.closing:
			return ErrClosed
		case <-ctx.Done():
			return notSent(ctx.Err())
		}
	}
	if err := p.enter(ctx, add); err != nil {
		<-p.window
		return err
	}
	if err := p.publish(add); err != nil {
		p.mu.Lock()
		add.unsent = err
		p.mu.Unlock()
	}
	return nil
}

// enter waits for room for the payload, and waits out an earlier add of the same id, whose resend could undo this one.
func (p *Pipeline) enter(ctx context.Context, add *pendingAdd) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.await(ctx, func() bool { _, busy := p.busyIDs[add.spec.ID]; return !busy && p.bytes < maxPipelineBytes }); err != nil {
		return notSent(err)
	}
	if p.closed {
		return ErrClosed
	}
	if add.spec.ID != "" {
		p.busyIDs[add.spec.ID] = struct{}{}
	}
	p.count, p.bytes = p.count+1, p.bytes+len(add.spec.Payload)
	add.number = p.count
	add.msg.Reply = p.inbox + strconv.FormatUint(add.number, 36)
	add.tries = p.c.newTries(ctx, deduplicated)
	add.sent, add.before = add.began, p.c.nc.LastError()
	p.inFlight[add.number] = add
	return nil
}

// await returns once ready is true. The caller holds mu, which is let go meanwhile.
func (p *Pipeline) await(ctx context.Context, ready func() bool) error {
	for !ready() {
		if err := ctx.Err(); err != nil {
			return err
		}
		if p.changed == nil {
			p.changed = make(chan struct{})
		}
		changed := p.changed
		p.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		p.mu.Lock()
	}
	return nil
}

// Wait returns once no add is in flight. Its error counts the adds that have
// failed since the pipeline started, and wraps the first of their errors.
func (p *Pipeline) Wait(ctx context.Context) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.await(ctx, func() bool { return len(p.inFlight) == 0 }); err != nil {
		return because(payload.Errorf(payload.CodeOutcomeUnknown, "%d adds are still in flight: %v", len(p.inFlight), err), err)
	}
	if p.failures > 0 {
		return fmt.Errorf("%d of %d adds failed, the first with: %w", p.failures, p.count, p.firstError)
	}
	return nil
}

// Close ends the pipeline at once. Adds still in flight fail, most with [ErrOutcomeUnknown].
func (p *Pipeline) Close() {
	p.mu.Lock()
	if !p.closed {
		p.closed = true
		close(p.closing)
	}
	p.mu.Unlock()
	<-p.done
}

func (p *Pipeline) publish(add *pendingAdd) error {
	if err := p.c.checkConnected(); err != nil {
		return err
	}
	if err := p.c.nc.PublishMsg(&add.msg); err != nil {
		return p.c.explainFailure(&add.msg, err)
	}
	return nil
}
