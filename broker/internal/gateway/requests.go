package gateway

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
	maxPendingRequests = 1 << 17
	maxPendingBytes    = 128 << 20

	maxAddBatch   = 256
	maxOperations = 4096
	maxFetches    = 16
	maxSearches   = 2
)

var errLeaderChanging = payload.Errorf(payload.CodeUnavailable, "the tenant's leader is changing: try again")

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

// requestHandler takes a tenant's requests. They share one subscription, so that a client's
// requests take effect in the order in which it sent them.
type requestHandler struct {
	*Tenant
	held    func() bool
	service micro.Service
	prefix  string
	// stopping refuses all but pulls, which bring the results of the last firings.
	stopping atomic.Bool

	waiting                                 *mailbox.Box[request]
	count, bytes                            atomic.Int64
	operationSlots, fetchSlots, searchSlots chan struct{}
	operations                              sync.WaitGroup
	logLimit                                *rate.Limiter

	spec      payload.Spec // This is reused for each add.
	adds      *addBatch    // These adds have not gone to the scheduler yet.
	intakeEnd intakeEnd
}

func newRequestHandler(t *Tenant, held func() bool) (*requestHandler, error) {
	h := &requestHandler{
		Tenant: t, held: held, prefix: payload.Subject(t.Name, ""), waiting: mailbox.New[request](),
		operationSlots: make(chan struct{}, maxOperations), fetchSlots: make(chan struct{}, maxFetches),
		searchSlots: make(chan struct{}, maxSearches), logLimit: rate.NewLimiter(10, 100), adds: new(addBatch), intakeEnd: intakeEnd{Tenant: t, reconnects: t.Requests.Stats().Reconnects},
	}
	var err error
	if h.service, err = micro.AddService(t.Requests, t.Identity.MicroConfig("leads", t.Name)); err != nil {
		return nil, err
	}
	err = h.service.AddEndpoint("requests", micro.HandlerFunc(h.receive), micro.WithEndpointSubject(h.prefix+"*"),
		micro.WithEndpointPendingLimits(4*maxPendingRequests, 2*maxPendingBytes))
	if err == nil {
		err = t.Requests.FlushTimeout(2 * time.Second)
	}
	if refusesSubscription(t.Requests.LastError(), h.prefix+"*") {
		err = &DeniedError{Subject: h.prefix + "*", Purpose: "requests"}
	}
	if err != nil {
		_ = h.service.Stop() // The first error says more.
		return nil, err
	}
	return h, nil
}

// opOf allows for any subject, since a message that JetStream delivers keeps its own.
func (h *requestHandler) opOf(r micro.Request) payload.Op {
	op, ours := strings.CutPrefix(r.Subject(), h.prefix)
	if !ours {
		return ""
	}
	return payload.Op(op)
}

// request is an admitted request. Its size counts towards maxPendingBytes.
type request struct {
	micro.Request
	size int64
}

func sizeOf(r micro.Request) int64 {
	size := len(r.Data())
	for name, values := range r.Headers() {
		for _, value := range values {
			size += len(name) + len(value)
		}
	}
	return int64(size)
}

func (h *requestHandler) receive(r micro.Request) {
	switch size := sizeOf(r); {
	case h.opOf(r) == payload.OpSubmit:
		h.Intake.noteSubmission() // The intake's stream answers.
	case h.opOf(r) == payload.OpPull:
		h.takePull(r)
	case h.stopping.Load():
		h.refuse(r, errLeaderChanging)
	case h.opOf(r) == payload.OpStats && h.Scheduler.Progress() != "":
		// Other requests wait for the replay. This one is how an operator asks why.
		h.refuse(r, payload.Errorf(payload.CodeUnavailable, "%s", cmp.Or(h.Scheduler.Progress(), "starting")))
	case h.count.Load() >= maxPendingRequests || h.bytes.Load()+size > maxPendingBytes:
		h.refuse(r, payload.Errorf(payload.CodeOverloaded, "%d requests are waiting already: send fewer at once, and try again", h.count.Load()))
	default:
		h.count.Add(1)
		h.bytes.Add(size)
		h.waiting.Post(request{r, size})
	}
}

// serve passes requests to the scheduler until the term ends, or until stop and
// then through all that had been received.
func (h *requestHandler) serve(term, stop context.Context) {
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
			h.stopping.Store(true)
			h.awaitReceived()
			stopped = true
		case <-h.waiting.Ready():
		}
		batch = h.waiting.Take(batch)
		for requests := range slices.Chunk(batch, maxAddBatch) {
			h.handle(term, requests)
		}
	}
}

// awaitReceived returns once what has been sent so far has been through receive.
func (h *requestHandler) awaitReceived() {
	received := make(chan struct{})
	if h.Requests.FlushTimeout(250*time.Millisecond) == nil && h.Requests.Barrier(func() { close(received) }) == nil {
		select {
		case <-received:
		case <-time.After(time.Second):
		}
	}
}

// close answers what is left at the end of a term.
func (h *requestHandler) close() {
	_ = h.service.Stop() // It fails only on a closed connection, which receives nothing.
	h.awaitReceived()
	for _, r := range h.waiting.Take(nil) {
		h.refuse(r, errLeaderChanging)
	}
	h.operations.Wait()
	_ = h.Requests.FlushTimeout(250 * time.Millisecond) // Without NATS there is nobody to answer.
}

func (h *requestHandler) handle(ctx context.Context, requests []request) {
	now := h.Scheduler.Now()
	h.intakeEnd.beginBatch()
	for _, r := range requests {
		switch op := h.opOf(r); {
		case r.Reply() != "" && !h.Policy.mayReplyTo(r.Reply()):
			h.reject(r, payload.Errorf(payload.CodeForbidden,
				"the reply subject %s is neither an inbox nor one of the tenant's: use an inbox prefix that begins with an underscore", payload.Quote(r.Reply())))
			h.release(1, r.size)
		case op == payload.OpAdd:
			h.prepare(ctx, r, now)
		default:
			h.submit(ctx)
			h.operate(ctx, op, r)
		}
	}
	h.submit(ctx)
}

// withRecover keeps a panic in one request from ending the process, and with it every tenant.
func withRecover[T any](h *requestHandler, work func() (T, error)) (result T, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			h.Logger.Error("a request caused a panic", "panic", cause, "stack", string(debug.Stack()))
			err = payload.Errorf(payload.CodeOutcomeUnknown, "the request met a fault in the scheduler, which its log describes")
		}
	}()
	return work()
}

func (h *requestHandler) release(requests int, size int64) {
	h.count.Add(-int64(requests))
	h.bytes.Add(-size)
}

// addBatch is a run of adds that go to the scheduler together.
type addBatch struct {
	drafts  []scheduler.Draft
	replies []string
	size    int64
}

var addBatches = sync.Pool{New: func() any { return new(addBatch) }}

func (h *requestHandler) prepare(ctx context.Context, r request, now time.Time) {
	draft, err := withRecover(h, func() (scheduler.Draft, error) {
		if err := h.spec.ReadRequest(payload.Header(r.Headers()), r.Data()); err != nil {
			return scheduler.Draft{}, err
		}
		return h.Scheduler.Prepare(&h.spec, now)
	})
	if err == nil && draft.Named {
		err = h.intakeEnd.precede(ctx, payload.OpAdd)
	}
	if err != nil {
		h.refuse(r, err)
		h.release(1, r.size)
		return
	}
	adds := h.adds
	adds.size += r.size
	adds.drafts, adds.replies = append(adds.drafts, draft), append(adds.replies, r.Reply())
}

func (h *requestHandler) submit(ctx context.Context) {
	adds := h.adds
	if len(adds.drafts) == 0 {
		return
	}
	drafts, replies, size := adds.drafts, adds.replies, adds.size
	h.adds = addBatches.Get().(*addBatch)
	h.Scheduler.AddEach(ctx, drafts, func(results []scheduler.Result) {
		h.release(len(drafts), size)
		buffer := make([]byte, 0, 256)
		for i := range results {
			if err := results[i].Err; err != nil {
				h.fail(replies[i], drafts[i].ID, payload.OpAdd, err)
			} else if replies[i] != "" {
				buffer = results[i].Encode(buffer)
				h.answer(replies[i], buffer)
			}
		}
		clear(drafts)
		clear(replies)
		*adds = addBatch{drafts: drafts[:0], replies: replies[:0]}
		addBatches.Put(adds)
	})
}
