package client

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/natsched/natsched/payload"
)

const (
	defaultPipelineWindow = 1024
	maxPipelineWindow     = 1 << 16
	sweepInterval         = 25 * time.Millisecond
)

// ErrClosed is returned by [Pipeline.Add] after [Pipeline.Close].
var ErrClosed = errors.New("the pipeline is closed")

// PipelineConfig adjusts a [Pipeline].
type PipelineConfig struct {
	// MaxInFlight is how many adds may await a reply at once; zero means 1,024.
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
	inbox    string // ends with a dot; an add's number follows
	sub      *nats.Subscription
	replies  chan *nats.Msg
	window   chan struct{} // holds one token for each add in flight
	closing  chan struct{}
	done     chan struct{}

	mu         sync.Mutex
	count      uint64
	inFlight   map[uint64]*pipedAdd
	busyIDs    map[string]struct{}
	changed    chan struct{} // if not nil, is closed when an add settles
	failures   int
	firstError error
	closed     bool
	lastError  error // the connection's, when the pipeline last had nothing in flight
}

// pipedAdd belongs to the pipeline's goroutine once it is in inFlight.
type pipedAdd struct {
	request
	tries
	number   uint64
	spec     Spec
	resendAt time.Time // zero while a reply is awaited
	unsent   error     // why Add could not publish it; guarded by Pipeline.mu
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
		replies: make(chan *nats.Msg, 4*window), // a resent add can be answered more than once
		window:  make(chan struct{}, window),
		closing: make(chan struct{}), done: make(chan struct{}),
		inFlight: map[uint64]*pipedAdd{}, busyIDs: map[string]struct{}{},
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
	if err := checkSpec(&spec); err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return notSent(err)
	}
	spec.Payload = bytes.Clone(spec.Payload)
	add := &pipedAdd{spec: spec, request: p.c.newRequest(payload.OpAdd, spec.RequestHeader(), spec.Payload)}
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

// enter waits out an earlier add of the same id, whose resend could undo this one.
func (p *Pipeline) enter(ctx context.Context, add *pipedAdd) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if id := add.spec.ID; id != "" {
		if err := p.await(ctx, func() bool { _, busy := p.busyIDs[id]; return !busy }); err != nil {
			return notSent(err)
		}
	}
	if p.closed {
		return ErrClosed
	}
	if add.spec.ID != "" {
		p.busyIDs[add.spec.ID] = struct{}{}
	}
	if len(p.inFlight) == 0 {
		p.lastError = p.c.nc.LastError()
	}
	p.count++
	add.number = p.count
	add.msg.Reply = p.inbox + strconv.FormatUint(add.number, 36)
	add.tries = p.c.newTries(ctx, deduplicated)
	add.sent = add.began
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

func (p *Pipeline) publish(add *pipedAdd) error {
	if err := p.c.checkConnected(); err != nil {
		return err
	}
	if err := p.c.nc.PublishMsg(&add.msg); err != nil {
		return p.c.explainFailure(&add.msg, err)
	}
	return nil
}

func (p *Pipeline) run() {
	defer close(p.done)
	sweeps := time.NewTicker(sweepInterval)
	defer sweeps.Stop()
	var absence absenceCheck
	for {
		select {
		case reply := <-p.replies:
			p.read(reply, &absence)
			// Replies that are waiting come first, or a sweep would take them for lost.
			for range len(p.replies) {
				p.read(<-p.replies, &absence)
			}
		case <-sweeps.C:
			p.sweep()
		case <-p.closing:
			_ = p.sub.Unsubscribe() // fails only if the connection is closed
			for _, add := range p.pending() {
				if add.resendAt.IsZero() {
					add.last = noReply(add.msg.Subject)
					add.doubt()
				}
				p.settle(add, nil, add.verdict(ErrClosed))
			}
			return
		}
	}
}

// absenceCheck shares one ping among all the adds that met no responder at about the same time.
type absenceCheck struct {
	at     time.Time
	reason error
}

func (p *Pipeline) read(reply *nats.Msg, absence *absenceCheck) {
	number, _ := strconv.ParseUint(reply.Subject[len(p.inbox):], 36, 64)
	p.mu.Lock()
	add := p.inFlight[number]
	p.mu.Unlock()
	if add == nil {
		return // a second answer to an add that was resent
	}
	if len(reply.Data) == 0 && reply.Header.Get("Status") == "503" {
		if time.Since(absence.at) > longestPause {
			absence.reason = p.c.explainAbsence(context.Background())
			absence.at = time.Now()
		}
		p.fail(add, absence.reason)
	} else if err := p.c.refusalIn(payload.OpAdd, reply); err != nil {
		p.fail(add, err)
	} else {
		p.settle(add, reply.Data, nil)
	}
}

// pending lists the adds in flight, oldest first.
func (p *Pipeline) pending() []*pipedAdd {
	p.mu.Lock()
	adds := slices.Collect(maps.Values(p.inFlight))
	p.mu.Unlock()
	slices.SortFunc(adds, func(a, b *pipedAdd) int { return cmp.Compare(a.number, b.number) })
	return adds
}

// sweep stands in for a timer on each add.
func (p *Pipeline) sweep() {
	p.mu.Lock()
	before := p.lastError
	p.mu.Unlock()
	denied := p.c.denial(before, payload.Subject(p.c.tenant, payload.OpAdd), p.inbox)
	gone := p.c.nc.IsClosed()
	now := time.Now()
	for _, add := range p.pending() {
		p.mu.Lock()
		unsent := add.unsent
		add.unsent = nil
		p.mu.Unlock()
		switch {
		case unsent != nil:
			p.fail(add, unsent)
		case !add.resendAt.IsZero():
			if !now.Before(add.resendAt) {
				p.resend(add)
			}
		case denied != nil && now.Sub(add.sent) > denialPoll:
			p.fail(add, denied)
		case len(p.replies) == 0 && (gone || now.After(add.replyBy())):
			p.fail(add, noReply(add.msg.Subject))
		}
	}
}

func (p *Pipeline) resend(add *pipedAdd) {
	now := time.Now()
	if !add.mayResend(now) {
		p.settle(add, nil, add.verdict(nil))
		return
	}
	add.sent, add.resendAt = now, time.Time{}
	if err := p.publish(add); err != nil {
		p.fail(add, err)
	}
}

func (p *Pipeline) fail(add *pipedAdd, err error) {
	if add.resendAt = add.failed(err, time.Now(), p.c.served.Load()); add.resendAt.IsZero() {
		p.settle(add, nil, add.verdict(nil))
	}
}

func (p *Pipeline) settle(add *pipedAdd, reply []byte, err error) {
	if p.onResult != nil {
		var added Added
		if err == nil {
			added, err = decodeReply[Added](&add.request, add.hideResend(reply))
		}
		p.onResult(add.spec, added, err)
	}
	p.mu.Lock()
	delete(p.inFlight, add.number)
	delete(p.busyIDs, add.spec.ID)
	if err != nil {
		p.failures++
		p.firstError = cmp.Or(p.firstError, err)
	}
	if p.changed != nil {
		close(p.changed)
		p.changed = nil
	}
	p.mu.Unlock()
	<-p.window
}
