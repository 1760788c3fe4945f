package broker

import (
	"cmp"
	"context"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/micro"
	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler"
	"github.com/natsched/natsched/scheduler/mailbox"
	"golang.org/x/time/rate"
)

const (
	// Past these, requests are answered with overloaded. nats.go would drop them in
	// silence. A request counts until it is answered, since it is in memory until then.
	mostWaiting      = 1 << 17
	mostWaitingBytes = 128 << 20

	addsAtOnce    = 256
	mostAnswering = 4096
	mostFetching  = 16
	mostSearching = 2
)

// Identity is how an instance shows itself to the NATS services API.
type Identity struct{ Instance, Version string }

var semanticVersion = regexp.MustCompile(`^(0|[1-9]\d*)\.(0|[1-9]\d*)\.(0|[1-9]\d*)`)

// MicroConfig describes the service named natsched, with one more item of metadata.
func (id Identity) MicroConfig(key, value string) micro.Config {
	return micro.Config{
		Name: "natsched", Description: "Delayed-job scheduler",
		Version:  cmp.Or(semanticVersion.FindString(strings.TrimPrefix(id.Version, "v")), "0.0.0"),
		Metadata: map[string]string{"instance": id.Instance, key: value},
		// In a queue group, a frozen leader would still get its share of the requests.
		QueueGroupDisabled: true,
	}
}

// desk takes a tenant's requests. They share one subscription, so that a client's
// requests take effect in the order in which it sent them.
type desk struct {
	*Tenant
	held    func() bool
	service micro.Service
	prefix  string

	waiting                        *mailbox.Box[request]
	count, bytes                   atomic.Int64
	answering, fetching, searching chan struct{}
	answerers                      sync.WaitGroup
	logLimit                       *rate.Limiter

	spec payload.Spec // reused for each add
	adds *addBatch    // being gathered
	// lastSubmitted is asked at most once for the requests in hand, all of which came before the asking.
	lastSubmitted func() (scheduler.IntakePosition, error)
}

func openDesk(t *Tenant, held func() bool) (*desk, error) {
	d := &desk{
		Tenant: t, held: held, prefix: payload.Subject(t.Name, ""), waiting: mailbox.New[request](),
		answering: make(chan struct{}, mostAnswering), fetching: make(chan struct{}, mostFetching),
		searching: make(chan struct{}, mostSearching), logLimit: rate.NewLimiter(10, 100), adds: new(addBatch),
	}
	var err error
	if d.service, err = micro.AddService(t.Requests, t.Identity.MicroConfig("leads", t.Name)); err != nil {
		return nil, err
	}
	err = d.service.AddEndpoint("requests", micro.HandlerFunc(d.receive), micro.WithEndpointSubject(d.prefix+"*"),
		micro.WithEndpointPendingLimits(4*mostWaiting, 2*mostWaitingBytes))
	if err == nil {
		err = t.Requests.FlushTimeout(2 * time.Second)
	}
	if refusesSubscription(t.Requests.LastError(), d.prefix+"*") {
		err = &DeniedError{Subject: d.prefix + "*", Purpose: "requests"}
	}
	if err != nil {
		_ = d.service.Stop() // the first error says more
		return nil, err
	}
	return d, nil
}

// opOf allows for any subject, since a message that JetStream delivers keeps its own.
func (d *desk) opOf(r micro.Request) payload.Op {
	op, ours := strings.CutPrefix(r.Subject(), d.prefix)
	if !ours {
		return ""
	}
	return payload.Op(op)
}

// request is one that has been let in, with what it counts towards overload.
type request struct {
	micro.Request
	weight int64
}

func weightOf(r micro.Request) int64 {
	weight := len(r.Data())
	for name, values := range r.Headers() {
		for _, value := range values {
			weight += len(name) + len(value)
		}
	}
	return int64(weight)
}

func (d *desk) receive(r micro.Request) {
	switch weight := weightOf(r); {
	case d.opOf(r) == payload.OpSubmit:
		d.Intake.noteSubmission() // The intake's stream answers.
	case d.count.Load() >= mostWaiting || d.bytes.Load()+weight > mostWaitingBytes:
		d.refuse(r, payload.Errorf(payload.CodeOverloaded, "%d requests are waiting already: send fewer at once, and try again", d.count.Load()))
	default:
		d.count.Add(1)
		d.bytes.Add(weight)
		d.waiting.Post(request{r, weight})
	}
}

// serve passes requests to the scheduler until the term ends, or until stop and
// then through all that had been received.
func (d *desk) serve(term, stop context.Context) {
	// If the journal is stuck, so is handle, and the scheduler must still be told to stop.
	term, giveUp := context.WithCancel(term)
	served := make(chan struct{})
	defer close(served)
	defer context.AfterFunc(stop, func() {
		select {
		case <-served:
		case <-time.After(2 * time.Second):
			giveUp()
		}
	})()
	var batch []request
	for stopped := false; !stopped; {
		select {
		case <-term.Done():
			return
		case <-stop.Done():
			d.stopReceiving()
			stopped = true
		case <-d.waiting.Ready():
		}
		batch = d.waiting.Take(batch)
		for requests := range slices.Chunk(batch, addsAtOnce) {
			d.handle(term, requests)
		}
	}
}

func (d *desk) stopReceiving() {
	_ = d.service.Stop() // fails only on a closed connection, which receives nothing
	received := make(chan struct{})
	if d.Requests.FlushTimeout(250*time.Millisecond) == nil && d.Requests.Barrier(func() { close(received) }) == nil {
		select {
		case <-received:
		case <-time.After(time.Second):
		}
	}
}

// close answers what is left at the end of a term.
func (d *desk) close() {
	if !d.service.Stopped() {
		d.stopReceiving()
	}
	for _, r := range d.waiting.Take(nil) {
		d.refuse(r, payload.Errorf(payload.CodeUnavailable, "the tenant's leader is changing: try again"))
	}
	d.answerers.Wait()
	_ = d.Requests.FlushTimeout(250 * time.Millisecond) // without NATS there is nobody to answer
}

func (d *desk) handle(ctx context.Context, requests []request) {
	now := d.Scheduler.Now()
	d.lastSubmitted = sync.OnceValues(func() (scheduler.IntakePosition, error) { return d.Intake.last(ctx) })
	for _, r := range requests {
		switch op := d.opOf(r); {
		case r.Reply() != "" && !d.Policy.mayReplyTo(r.Reply()):
			d.reject(r, payload.Errorf(payload.CodeForbidden,
				"the reply subject %s is neither an inbox nor one of the tenant's: use an inbox prefix that begins with an underscore", payload.Quote(r.Reply())))
			d.release(1, r.weight)
		case op == payload.OpAdd:
			d.prepare(r, now)
		default:
			d.submit(ctx)
			d.operate(ctx, op, r)
		}
	}
	d.submit(ctx)
}

// guarded keeps a fault of ours in one request from ending the process, with all its tenants.
func guarded[T any](d *desk, work func() (T, error)) (result T, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			d.Logger.Error("a request caused a panic", "panic", cause, "stack", string(debug.Stack()))
			err = payload.Errorf(payload.CodeOutcomeUnknown, "the request met a fault in the scheduler, which its log describes")
		}
	}()
	return work()
}

func (d *desk) release(requests int, weight int64) {
	d.count.Add(-int64(requests))
	d.bytes.Add(-weight)
}

// addBatch is a run of adds that go to the scheduler together.
type addBatch struct {
	drafts  []scheduler.Draft
	replies []string
	weight  int64
}

var addBatches = sync.Pool{New: func() any { return new(addBatch) }}

func (d *desk) prepare(r request, now time.Time) {
	draft, err := guarded(d, func() (scheduler.Draft, error) {
		if err := d.spec.ReadRequest(payload.Header(r.Headers()), r.Data()); err != nil {
			return scheduler.Draft{}, err
		}
		return d.Scheduler.Prepare(&d.spec, now)
	})
	if err != nil {
		d.refuse(r, err)
		d.release(1, r.weight)
		return
	}
	adds := d.adds
	adds.weight += r.weight
	adds.drafts, adds.replies = append(adds.drafts, draft), append(adds.replies, r.Reply())
}

func (d *desk) submit(ctx context.Context) {
	adds := d.adds
	if len(adds.drafts) == 0 {
		return
	}
	drafts, replies, weight := adds.drafts, adds.replies, adds.weight
	d.adds = addBatches.Get().(*addBatch)
	d.Scheduler.AddEach(ctx, drafts, func(results []scheduler.Result) {
		d.release(len(drafts), weight)
		buffer := make([]byte, 0, 256)
		for i := range results {
			if err := results[i].Err; err != nil {
				d.fail(replies[i], drafts[i].ID, payload.OpAdd, err)
			} else if replies[i] != "" {
				buffer = results[i].Encode(buffer)
				d.answer(replies[i], buffer)
			}
		}
		clear(drafts)
		clear(replies)
		*adds = addBatch{drafts: drafts[:0], replies: replies[:0]}
		addBatches.Put(adds)
	})
}
