package lock

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/natsched/natsched/scheduler/sleep"
)

const (
	// longTTL never runs out in a test, so success cannot come from expiry.
	longTTL = time.Hour
	// shortTTL is for leases that a test lets run out.
	shortTTL = 1500 * time.Millisecond
	generous = time.Minute
)

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func within(t testing.TB, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}

func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for ctx := within(t, generous); !done(); {
		if !sleep.For(ctx, 5*time.Millisecond) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func serverOptions(t testing.TB) *server.Options {
	return &server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: t.TempDir(), NoLog: true, NoSigs: true,
	}
}

func runServer(t testing.TB, opts *server.Options) *server.Server {
	t.Helper()
	s := must(server.NewServer(opts.Clone()))(t)
	s.Start()
	t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	if !s.ReadyForConnections(generous) {
		t.Fatal("the server did not start")
	}
	return s
}

func startServer(t testing.TB) (addr string) {
	return runServer(t, serverOptions(t)).Addr().String()
}

func connect(t testing.TB, addr string) jetstream.JetStream {
	t.Helper()
	nc := must(nats.Connect(addr, nats.MaxReconnects(-1), nats.ReconnectWait(20*time.Millisecond),
		nats.ReconnectJitter(0, 0), nats.Timeout(5*time.Second), nats.IgnoreDiscoveredServers()))(t)
	t.Cleanup(nc.Close)
	return must(jetstream.New(nc))(t)
}

func open(t testing.TB, addr, owner string, ttl time.Duration) *Locker {
	t.Helper()
	return must(Open(t.Context(), connect(t, addr), Config{Owner: owner, TTL: ttl}))(t)
}

// hold waits for the lock that most tests use.
func hold(t testing.TB, l *Locker) *Lease {
	t.Helper()
	lease := must(l.Wait(within(t, generous), "s", "k"))(t)
	t.Cleanup(lease.lose)
	return lease
}

func campaign(t testing.TB, l *Locker, opts CampaignOptions) *Lease {
	t.Helper()
	lease := must(l.Campaign(within(t, generous), "s", "k", opts))(t)
	t.Cleanup(lease.lose)
	return lease
}

// crash stops a lease as the death of its process would.
func crash(l *Lease) {
	l.lose()
	<-l.stopped
}

func current(t testing.TB, l *Locker) (e entry) {
	t.Helper()
	eventually(t, "the lock is read", func() bool {
		var err error
		e, err = l.bucket.read(t.Context(), newName("s", "k"))
		return err == nil
	})
	return e
}

type linkState = int32

const (
	linkUp      linkState = iota
	linkCut               // connections are closed and refused
	linkStalled           // requests are held back, and arrive late
	linkDeaf              // requests arrive, and answers are held back
)

// link is a loopback proxy between one client and a server.
type link struct {
	addr  string
	state atomic.Int32
}

func newLink(t testing.TB, target string) *link {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))(t)
	l := &link{addr: listener.Addr().String()}
	var wg sync.WaitGroup
	t.Cleanup(func() { l.state.Store(linkCut); _ = listener.Close(); wg.Wait() })
	wg.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			upstream, err := net.Dial("tcp", target)
			if err != nil {
				_ = client.Close()
				continue
			}
			wg.Go(func() { l.pump(client, upstream, linkStalled) })
			wg.Go(func() { l.pump(upstream, client, linkDeaf) })
		}
	})
	return l
}

func (l *link) pump(from, to net.Conn, heldIn linkState) {
	defer func() { _, _ = from.Close(), to.Close() }()
	buf := make([]byte, 32<<10)
	for {
		n, err := from.Read(buf)
		for l.state.Load() == heldIn {
			time.Sleep(5 * time.Millisecond)
		}
		if err != nil || l.state.Load() == linkCut {
			return
		}
		if _, err := to.Write(buf[:n]); err != nil {
			return
		}
	}
}
