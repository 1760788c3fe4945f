package client

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/natsched/natsched/journal/lock"
	"github.com/natsched/natsched/payload"
)

const (
	// DefaultConcurrency is how many handlers a worker runs at once unless told otherwise.
	DefaultConcurrency = 16
	// DefaultGroup is the group in which workers share the firings.
	DefaultGroup = payload.DefaultGroup
)

// Handler does the work of one firing. Returning nil confirms it. An error or a
// panic has it retried, unless the error is marked [Permanent] or comes from [Snooze] or [Throttle].
type Handler func(ctx context.Context, firing Firing) error

// Middleware wraps a handler, as for logging or tracing.
type Middleware = func(next Handler) Handler

// WorkerConfig adjusts a [Worker]. The zero value works.
type WorkerConfig struct {
	// Concurrency is the most handlers that run at once; zero means DefaultConcurrency.
	Concurrency int
	// Group is the group whose workers share the firings. Each group gets each firing; empty means DefaultGroup.
	Group string
	// EveryNode gives each firing to every worker. The first reply then settles it:
	// a confirmation says that one node did the work, and a retry goes to all.
	// Where other workers pull the subject, theirs is the only result that counts.
	EveryNode bool
	// Timeout ends a handler's context after this long, and fails the attempt even if the handler goes on; zero means never.
	Timeout time.Duration
	// Middleware wraps the handler. The first is the outermost.
	Middleware []Middleware

	// These are the settings of a [Runner], shared by all workers on the
	// subject. Zero keeps what is registered, or else means the runner's default.
	Ack         time.Duration
	MaxInFlight int
	Rate        float64
	MaxPerKey   int
	RatePerKey  float64
	StrictOrder payload.Switch

	// LockKey, if set, names a lock that is held while a firing's handler runs, so
	// that firings with one key never run together on any worker of the tenant. An
	// empty key takes no lock. The handler's context ends if the lease is lost.
	LockKey func(Firing) string
	// Locker takes those locks, in a scope named as the tenant; nil means one with default settings.
	Locker *lock.Locker
}

func (cfg *WorkerConfig) check(subject string) error {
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
	runner := cfg.runner(subject)
	return runner.Validate()
}

func (cfg *WorkerConfig) runner(subject string) Runner {
	return Runner{
		Target: subject, Ack: payload.Duration(cfg.Ack), MaxInFlight: cfg.MaxInFlight,
		Rate: cfg.Rate, MaxPerKey: cfg.MaxPerKey, RatePerKey: cfg.RatePerKey, StrictOrder: cfg.StrictOrder,
	}
}

// ensureRunner registers only what the worker sets and the narrowest runner lacks. The scheduler itself gives a runner to a worker that pulls.
func (c *Client) ensureRunner(ctx context.Context, runners []Runner, subject string, cfg WorkerConfig, pulls bool) error {
	current, found := payload.NarrowestRunner(slices.DeleteFunc(runners, func(r Runner) bool { return r.Learned }), subject)
	wanted := cfg.runner(subject)
	satisfied := satisfies(current.Ack, wanted.Ack) && satisfies(current.MaxInFlight, wanted.MaxInFlight) && satisfies(current.Rate, wanted.Rate) &&
		satisfies(current.MaxPerKey, wanted.MaxPerKey) && satisfies(current.RatePerKey, wanted.RatePerKey) && satisfies(current.StrictOrder, wanted.StrictOrder)
	if satisfied && (found || pulls) {
		return nil
	}
	beneathWider := found && current.Target != subject
	if beneathWider {
		// The defaults of a new runner would undercut the wider one, whose limits go on applying.
		wanted.Ack, wanted.StrictOrder = cmp.Or(wanted.Ack, current.Ack), cmp.Or(wanted.StrictOrder, current.StrictOrder)
	}
	switch {
	case pulls || wanted.MaxInFlight != 0:
	case beneathWider:
		wanted.MaxInFlight = payload.MaxMaxInFlight
	case !found && cfg.Concurrency > payload.DefaultMaxInFlight:
		wanted.MaxInFlight = cfg.Concurrency
	}
	_, err := c.Register(ctx, wanted)
	return err
}

func satisfies[T comparable](have, want T) bool { return cmp.Or(want, have) == have }
