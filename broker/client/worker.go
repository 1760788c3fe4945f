package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/natsched/natsched/journal/lock"
	"github.com/natsched/natsched/payload"
)

const (
	// DefaultConcurrency is how many handlers a worker runs at once unless told otherwise.
	DefaultConcurrency = 16
	// DefaultGroup is the queue group in which workers share the firings.
	DefaultGroup = "natsched"

	// queueLimit is above any window, so the scheduler's window is what bounds a worker's memory.
	queueLimit = 2 * payload.MaxMaxInFlight
)

// Handler does the work of one firing. Returning nil confirms it. An error or a
// panic has it retried, unless the error is marked [Permanent].
type Handler func(ctx context.Context, firing Firing) error

// Middleware wraps a handler, as for logging or tracing.
type Middleware = func(next Handler) Handler

// WorkerConfig adjusts a [Worker]. The zero value works.
type WorkerConfig struct {
	// Concurrency is the most handlers that run at once; zero means DefaultConcurrency.
	Concurrency int
	// Group is the queue group whose workers share the firings; empty means DefaultGroup.
	Group string
	// EveryNode gives each firing to every worker. The first reply then settles it:
	// a confirmation says that one node did the work, and a retry goes to all.
	EveryNode bool
	// Timeout ends a handler's context after this long; zero means never.
	Timeout time.Duration
	// Middleware wraps the handler. The first is the outermost.
	Middleware []Middleware

	// Ack, MaxInFlight and Rate are those of payload.Runner, shared by all workers on
	// the subject. Zero keeps what is registered, or else means the runner's default.
	Ack         time.Duration
	MaxInFlight int
	Rate        float64

	// LockKey, if set, names a lock that is held while a firing's handler runs, so
	// that firings with one key never run together on any worker of the tenant. An
	// empty key takes no lock. The handler's context ends if the lease is lost.
	LockKey func(Firing) string
	// Locker takes those locks, in a scope named as the tenant; nil means one with default settings.
	Locker *lock.Locker
}

func (cfg *WorkerConfig) check() error {
	switch {
	case cfg.Concurrency < 0 || cfg.Concurrency > payload.MaxMaxInFlight:
		return payload.Invalid("concurrency", "%d is out of range: give 1 to %d", cfg.Concurrency, payload.MaxMaxInFlight)
	case cfg.Timeout < 0:
		return payload.Invalid("timeout", "%s is negative: give zero or more", cfg.Timeout)
	case cfg.EveryNode && cfg.Group != "":
		return payload.Invalid("group", "shares the firings, and every node is to get each: keep one of the two")
	case cfg.Group != "" && payload.CheckPattern(cfg.Group) != nil:
		return payload.Invalid("group", "%s is not a name: use letters, digits and hyphens", payload.Quote(cfg.Group))
	case slices.ContainsFunc(cfg.Middleware, func(m Middleware) bool { return m == nil }):
		return payload.Invalid("middleware", "holds nil: give functions")
	case cfg.Locker != nil && cfg.LockKey == nil:
		return payload.Invalid("lock_key", "is missing, so the locker would not be used: set LockKey")
	}
	cfg.Concurrency = cmp.Or(cfg.Concurrency, DefaultConcurrency)
	if !cfg.EveryNode {
		cfg.Group = cmp.Or(cfg.Group, DefaultGroup)
	}
	return nil
}

// Worker runs a handler for the firings on a subject, and confirms each when
// its handler returns. It is safe for concurrent use.
type Worker struct {
	c       *Client
	cfg     WorkerConfig
	handler Handler
	log     *slog.Logger
	sub     *nats.Subscription
	queue   chan *task // This is closed when the subscription has ended.

	accepting     context.Context // This ends when no more handlers are to start.
	stopAccepting context.CancelFunc
	working       context.Context // Handlers run under this context.
	stopWorking   context.CancelFunc
	done          chan struct{}

	warnUnconfirmed, warnForeign sync.Once

	mu        sync.Mutex
	tasks     map[string]*task // This indexes the queued and running tasks by firing id.
	heartbeat *time.Ticker
	interval  time.Duration // This is the heartbeat's period.
}

// task is a firing in the worker's hands. The fields after firing are guarded by Worker.mu.
type task struct {
	firing  Firing
	reply   string // This is empty if the message takes no reply.
	ack     time.Duration
	heard   time.Time // This is when the scheduler last had a heartbeat for it.
	started time.Time
}

// Work registers a runner for a subject, which may have wildcards, and starts a
// worker on it. A firing that the worker does not confirm is sent again, so none
// is lost, and a handler may see the same [Firing.ID] twice.
//
// On a subject that a stream captures, the stream confirms and the handler gets a
// copy. Its failure is retried but its crash is not, and the worker warns of this
// once. Read such a subject with a JetStream consumer.
//
// ctx bounds only the start. The worker runs until [Worker.Drain], or until the
// connection is closed.
func (c *Client) Work(ctx context.Context, subject string, handler Handler, cfg WorkerConfig) (*Worker, error) {
	subject = strings.TrimSpace(subject)
	if handler == nil {
		return nil, payload.Invalid("handler", "is nil: give a function")
	}
	if err := cmp.Or(payload.CheckPattern(subject), cfg.check()); err != nil {
		return nil, err
	}
	for _, wrap := range slices.Backward(cfg.Middleware) {
		handler = wrap(handler)
	}
	if cfg.LockKey != nil && cfg.Locker == nil {
		var err error
		if cfg.Locker, err = c.openLocker(ctx); err != nil {
			return nil, err
		}
	}
	// Registering comes first, or held firings would be handed over unconfirmed.
	if err := c.ensureRunner(ctx, subject, cfg); err != nil {
		return nil, err
	}
	w := &Worker{
		c: c, cfg: cfg, handler: handler, log: c.log.With("tenant", c.tenant, "worker", subject),
		queue: make(chan *task, queueLimit), done: make(chan struct{}), tasks: map[string]*task{},
		heartbeat: time.NewTicker(longestHeartbeat), interval: longestHeartbeat,
	}
	w.working, w.stopWorking = context.WithCancel(context.WithoutCancel(ctx))
	w.accepting, w.stopAccepting = context.WithCancel(w.working)
	if err := w.start(ctx, subject); err != nil {
		w.stopWorking()
		return nil, err
	}
	return w, nil
}

// ensureRunner writes only what the worker sets. A runner of the worker's own
// would take precedence over a wider one, so it starts from that one's settings.
func (c *Client) ensureRunner(ctx context.Context, subject string, cfg WorkerConfig) error {
	runners, err := c.Runners(ctx)
	if err != nil {
		return err
	}
	current, _ := payload.NarrowestRunner(slices.DeleteFunc(runners, func(r payload.Runner) bool { return r.Learned }), subject)
	wanted := payload.Runner{
		Target:      current.Target,
		Ack:         cmp.Or(payload.Duration(cfg.Ack), current.Ack),
		MaxInFlight: cmp.Or(cfg.MaxInFlight, current.MaxInFlight, max(cfg.Concurrency, payload.DefaultMaxInFlight)),
		Rate:        cmp.Or(cfg.Rate, current.Rate),
	}
	if wanted == current {
		return nil
	}
	if wanted.Target = subject; current.Target == subject {
		wanted = payload.Runner{Target: subject, Ack: payload.Duration(cfg.Ack), MaxInFlight: cfg.MaxInFlight, Rate: cfg.Rate}
	}
	_, err = c.Register(ctx, wanted)
	return err
}

func (w *Worker) start(ctx context.Context, subject string) (err error) {
	before := w.c.nc.LastError()
	if w.sub, err = w.c.nc.QueueSubscribe(subject, w.cfg.Group, w.receive); err != nil {
		return fmt.Errorf("subscribe to %s: %w", subject, err)
	}
	// This runs after the last call of receive, however the subscription ends.
	w.sub.SetClosedHandler(func(string) {
		if w.c.nc.IsClosed() {
			w.stopWorking()
		}
		w.stopAccepting()
		close(w.queue)
	})
	// The default limit of 64 MiB is less than a window of large payloads.
	if err := w.sub.SetPendingLimits(queueLimit, -1); err != nil {
		return fmt.Errorf("subscribe to %s: %w", subject, err)
	}
	if err := w.c.awaitSubscribed(ctx, w.sub, before); err != nil {
		return err
	}
	var goroutines sync.WaitGroup
	for range w.cfg.Concurrency {
		goroutines.Go(w.takeTasks)
	}
	// One more goroutine gives back the queued firings, so that this need not wait for a handler to finish.
	goroutines.Go(func() {
		<-w.accepting.Done()
		w.takeTasks()
	})
	go w.keepAlive()
	go func() {
		goroutines.Wait()
		w.stopWorking()
		close(w.done)
	}()
	return nil
}

func (w *Worker) receive(msg *nats.Msg) {
	firing, ok := ParseFiring(msg.Subject, msg.Header, msg.Data)
	if !ok {
		w.warnForeign.Do(func() { w.log.Warn("ignoring messages that no job sent", "subject", msg.Subject) })
		return
	}
	t := &task{firing: firing, reply: msg.Reply, ack: firing.Ack, heard: time.Now()}
	if firing.Ack == 0 {
		w.warnUnconfirmed.Do(func() {
			w.log.Warn("firings arrive that await no confirmation, so those that a crash cuts short will not be retried: "+
				"a stream captures the subject, or its runner was unregistered", "subject", msg.Subject)
		})
	}
	w.mu.Lock()
	w.shortenHeartbeat(t.ack)
	if first := w.tasks[firing.ID]; first != nil {
		// A new leader resends what is under way. The work in hand answers for both.
		first.reply, first.ack, first.heard = t.reply, t.ack, t.heard
		w.mu.Unlock()
		return
	}
	w.tasks[firing.ID] = t
	w.mu.Unlock()
	w.queue <- t
}

// Running is a firing whose handler has started.
type Running struct {
	Firing
	Started time.Time
}

// Running lists the firings that this worker's handlers are busy with, oldest first.
func (w *Worker) Running() []Running {
	var running []Running
	w.mu.Lock()
	for _, t := range w.tasks {
		if !t.started.IsZero() {
			running = append(running, Running{t.firing, t.started})
		}
	}
	w.mu.Unlock()
	slices.SortFunc(running, func(a, b Running) int { return a.Started.Compare(b.Started) })
	return running
}

// WaitIdle returns once the worker has finished every firing that has reached it.
func (w *Worker) WaitIdle(ctx context.Context) error {
	if err := w.c.flush(ctx); err != nil {
		return err
	}
	for pause := time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		arriving, _, _ := w.sub.Pending() // It is -1 once the subscription has ended.
		w.mu.Lock()
		idle := arriving <= 0 && len(w.tasks) == 0
		w.mu.Unlock()
		if idle {
			return w.c.flush(ctx)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}

// Drain stops the worker. Firings that have not started go back to the scheduler
// with no attempt counted, and Drain waits for the handlers that are running.
//
// If ctx ends first, their contexts are cancelled and Drain returns ctx's error;
// [Worker.Done] tells when they have returned. The runner stays registered, so
// firings are held for the next worker.
func (w *Worker) Drain(ctx context.Context) error {
	// Leaving the group first keeps what is given back from coming here again.
	if !w.sub.IsDraining() {
		_ = w.sub.Drain() // It fails only if the subscription has ended already.
	}
	w.stopAccepting()
	select {
	case <-w.done:
	case <-ctx.Done():
		w.stopWorking()
		return ctx.Err()
	}
	if err := w.c.flush(ctx); err != nil && !errors.Is(err, nats.ErrConnectionClosed) {
		return fmt.Errorf("send the last confirmations: %w", err)
	}
	return nil
}

// Done is closed when the worker has stopped and its handlers have returned.
func (w *Worker) Done() <-chan struct{} { return w.done }
