// Package client schedules and manages jobs over NATS, and runs the workers
// that receive them.
//
// Every call rides through a failover or a restart of the scheduler, and never
// turns one request into two jobs. An error that does not match
// [ErrOutcomeUnknown] means that the request changed nothing.
package client

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/natsched/natsched/payload"
)

// DefaultTimeout is how long a call keeps trying if its context has no deadline.
const DefaultTimeout = 30 * time.Second

// The types that most programs need, so that one import is enough.
type (
	// Spec declares a job.
	Spec = payload.Spec
	// Job is a job as the scheduler reports it.
	Job = payload.Job
	// Added answers an add.
	Added = payload.Added
	// Header holds a message's headers.
	Header = payload.Header
	// Event tells listeners of a change.
	Event = payload.Event
	// Runner holds the limits that the workers of some subjects share.
	Runner = payload.Runner
	// RunnerLoad counts a runner's workers and backlog.
	RunnerLoad = payload.RunnerLoad
	// Selection picks jobs.
	Selection = payload.Selection
	// Removed answers a removal.
	Removed = payload.Removed
)

// Client speaks to one tenant. It is safe for concurrent use, and holds nothing
// that needs closing.
type Client struct {
	nc      *nats.Conn
	tenant  string
	domain  string
	timeout time.Duration
	log     *slog.Logger

	middleware []AddMiddleware

	// served is set once any instance has answered. From then on silence is
	// taken for a restart, and not for a misspelt tenant.
	served atomic.Bool
	// refusedSubscriptions is how many the connection had when the server last refused one.
	refusedSubscriptions atomic.Int64
}

// Option adjusts a [Client].
type Option func(*Client)

// WithTimeout replaces [DefaultTimeout].
func WithTimeout(d time.Duration) Option { return func(c *Client) { c.timeout = d } }

// WithLogger sets where workers and listeners report trouble that has no caller
// to return to. The default is slog.Default().
func WithLogger(log *slog.Logger) Option { return func(c *Client) { c.log = log } }

// WithJSDomain names the JetStream domain that keeps the locks of workers with a
// LockKey. The default is that of the server, which on a leaf node may be its own.
func WithJSDomain(domain string) Option { return func(c *Client) { c.domain = domain } }

// AddMiddleware sees each job before it is checked and sent, and may change it or refuse
// it with an error. Headers, which is never nil, and Tags are copies that it may write to.
type AddMiddleware func(ctx context.Context, spec *Spec) error

// WithAddMiddleware runs middleware, in order, once for each job of [Client.Add], [Client.Batch],
// [Client.Submit] and [Pipeline.Add]. [Client.Import], [Client.Apply] and [Client.Request] send what they are given.
func WithAddMiddleware(middleware ...AddMiddleware) Option {
	return func(c *Client) { c.middleware = append(c.middleware, middleware...) }
}

// New returns a client for a tenant, such as "default". It sends nothing.
func New(nc *nats.Conn, tenant string, opts ...Option) (*Client, error) {
	if err := payload.CheckTenant(tenant); err != nil {
		return nil, err
	}
	if nc == nil {
		return nil, errors.New("the NATS connection is nil: pass one from nats.Connect")
	}
	c := &Client{nc: nc, tenant: tenant, timeout: DefaultTimeout}
	for _, opt := range opts {
		opt(c)
	}
	if c.timeout <= 0 {
		return nil, fmt.Errorf("timeout %s is not positive: give one such as 30s", c.timeout)
	}
	if slices.ContainsFunc(c.middleware, func(m AddMiddleware) bool { return m == nil }) {
		return nil, errors.New("an add middleware is nil: give a function")
	}
	if c.log == nil {
		c.log = slog.Default()
	}
	return c, nil
}
