// Package brokertest gives a test a real scheduler on an embedded NATS server,
// with a clock that only the test moves.
package brokertest

import (
	"context"
	"io"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/natsched/natsched/broker/client"
	"github.com/natsched/natsched/broker/embedded"
	"github.com/natsched/natsched/broker/service"
	"github.com/natsched/natsched/payload"
)

// patience bounds each wait, so that a stuck handler fails the test and does not hang it.
const patience = time.Minute

// Option adjusts what [Start] starts.
type Option func(*settings)

type settings struct {
	service    service.Config
	start      time.Time
	realClock  bool
	natsConfig string
}

// WithService sets tenants, budgets, callback hosts and the like. Its clocks and ExactBackoff are not used.
func WithService(cfg service.Config) Option { return func(s *settings) { s.service = cfg } }

// StartingAt sets the clock's first reading. The default is the current time,
// cut to a whole second.
func StartingAt(start time.Time) Option { return func(s *settings) { s.start = start } }

// WithRealClock lets time pass by itself. [Broker.Advance] and [Broker.Jump]
// then put the clock ahead of the real one.
func WithRealClock() Option { return func(s *settings) { s.realClock = true } }

// WithNATSConfig names a nats-server configuration file, to test with users and permissions.
func WithNATSConfig(file string) Option { return func(s *settings) { s.natsConfig = file } }

// Broker is a running server, scheduler and client. Its methods fail the test on
// any error, so call them from the test's goroutine; only Now is safe from others.
type Broker struct {
	// Client speaks to the first tenant, which is "default" unless WithService names others.
	Client *client.Client
	// Conn is the connection of Client.
	Conn *nats.Conn

	t       testing.TB
	cfg     service.Config
	clock   *clock
	server  *embedded.Server
	service *service.Service // nil while stopped
	own     *nats.Conn       // The service copies this connection's options.
	conns   []*nats.Conn     // The test uses these.
	workers int              // The last scheduler had so many when it stopped.
}

// Start returns once the scheduler takes jobs. Everything ends with the test.
// Data goes in a temporary directory, unsynced, and warnings in the test's log.
func Start(t testing.TB, opts ...Option) *Broker {
	t.Helper()
	var s settings
	for _, opt := range opts {
		opt(&s)
	}
	b := &Broker{t: t, cfg: s.service, clock: newClock(s.start, s.realClock)}
	b.cfg.Now, b.cfg.Steady, b.cfg.ExactBackoff = b.clock.now, b.clock.steady, true
	if b.cfg.Logger == nil {
		out := &testLog{out: t.Output()}
		t.Cleanup(out.end)
		b.cfg.Logger = slog.New(slog.NewTextHandler(out, &slog.HandlerOptions{Level: slog.LevelWarn}))
	}
	var err error
	b.server, err = embedded.Start(embedded.Config{
		Listen: "127.0.0.1:0", Store: t.TempDir(), ConfigFile: s.natsConfig, NoSync: true, Logger: b.cfg.Logger,
	})
	b.check("start the NATS server", err)
	t.Cleanup(b.server.Shutdown)
	if b.cfg.Instance == "" {
		b.cfg.Instance, b.cfg.Reclaim = b.server.Identity(), true
	}
	b.own, err = b.server.Connect()
	b.check("connect", err)
	b.Conn = b.Connect()
	t.Cleanup(b.shutDown)
	b.Restart()
	b.Client = b.ClientFor(b.service.Tenants()[0])
	return b
}

// URL is the server's address on loopback, for code that makes its own connection.
func (b *Broker) URL() string { return b.server.URL() }

// Connect opens another connection, which is closed when the test ends.
func (b *Broker) Connect(opts ...nats.Option) *nats.Conn {
	b.t.Helper()
	nc, err := b.server.Connect(opts...)
	b.check("connect", err)
	b.conns = append(b.conns, nc)
	return nc
}

// ClientFor returns a client for another tenant, on [Broker.Conn].
func (b *Broker) ClientFor(tenant string) *client.Client {
	b.t.Helper()
	c, err := client.New(b.Conn, tenant, client.WithLogger(b.cfg.Logger))
	b.check("make a client", err)
	return c
}

// Service is the running scheduler, which is a new one after each restart and nil while stopped.
func (b *Broker) Service() *service.Service { return b.service }

// Stop shuts the scheduler down and leaves NATS running. The clock can still be moved.
func (b *Broker) Stop() {
	b.t.Helper()
	if b.service != nil {
		b.workers = b.countWorkers()
	}
	b.shutDown()
}

func (b *Broker) shutDown() {
	b.t.Helper()
	if b.service == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	stopping := b.service
	b.service = nil
	b.check("stop the scheduler", stopping.Shutdown(ctx))
}

// Restart stops the scheduler if it is running, and starts a new one on the same journal.
// It returns once the workers have been heard from again, which takes up to a second.
func (b *Broker) Restart() {
	b.t.Helper()
	b.Stop()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	var err error
	b.service, err = service.Open(ctx, b.own, b.cfg)
	b.check("start the scheduler", err)
	b.check("start the scheduler", b.service.WaitReady(ctx))
	// Workers ask again in real time, so the clock would leave them behind. Some may have ended meanwhile.
	for began := time.Now(); b.workers > 0 && b.countWorkers() < b.workers && time.Since(began) < 2*payload.PullTimeout; {
		time.Sleep(10 * time.Millisecond)
	}
}

func (b *Broker) countWorkers() (workers int) {
	b.t.Helper()
	for _, tenant := range b.service.Tenants() {
		c, err := client.New(b.own, tenant)
		b.check("make a client", err)
		runners, err := c.Runners(context.Background())
		b.check("count the workers", err)
		for _, runner := range runners {
			workers += runner.Workers
		}
	}
	return workers
}

func (b *Broker) check(doing string, err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatalf("brokertest: %s: %v", doing, err)
	}
}

// testLog drops what a late goroutine writes, since writing to a finished test panics.
type testLog struct {
	mu  sync.Mutex
	out io.Writer
}

func (l *testLog) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.out.Write(line)
}

func (l *testLog) end() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.out = io.Discard
}
