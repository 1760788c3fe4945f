package lock

import (
	"context"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	. "github.com/natsched/natsched/broker/expect"
)

const (
	// longTTL never runs out in a test, so success cannot come from expiry.
	longTTL = time.Hour
	// shortTTL is for leases that a test lets run out.
	shortTTL = 1500 * time.Millisecond
)

func within(t testing.TB, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}

func serverOptions(t testing.TB) *server.Options {
	return &server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: t.TempDir(), NoLog: true, NoSigs: true,
	}
}

func runServer(t testing.TB, opts *server.Options) *server.Server {
	t.Helper()
	s := Must(server.NewServer(opts.Clone()))
	s.Start()
	t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	if !s.ReadyForConnections(Patience) {
		t.Fatal("the server did not start")
	}
	return s
}

func startServer(t testing.TB) (addr string) {
	return runServer(t, serverOptions(t)).Addr().String()
}

func connect(t testing.TB, addr string) jetstream.JetStream {
	t.Helper()
	nc := Must(nats.Connect(addr, nats.MaxReconnects(-1), nats.ReconnectWait(20*time.Millisecond),
		nats.ReconnectJitter(0, 0), nats.Timeout(5*time.Second), nats.IgnoreDiscoveredServers()))
	t.Cleanup(nc.Close)
	return Must(jetstream.New(nc))
}

func open(t testing.TB, addr, owner string, ttl time.Duration) *Locker {
	t.Helper()
	return Must(Open(t.Context(), connect(t, addr), Config{Owner: owner, TTL: ttl}))
}

// hold waits for the lock that most tests use.
func hold(t testing.TB, l *Locker) *Lease {
	t.Helper()
	lease := Must(l.Wait(within(t, Patience), "s", "k"))
	t.Cleanup(lease.lose)
	return lease
}

func campaign(t testing.TB, l *Locker, opts CampaignOptions) *Lease {
	t.Helper()
	lease := Must(l.Campaign(within(t, Patience), "s", "k", opts))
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
	Eventually(t, "the lock is read", func() bool {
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
	addr    string
	changed *sync.Cond
	state   linkState
}

func (l *link) get() linkState {
	l.changed.L.Lock()
	defer l.changed.L.Unlock()
	return l.state
}

func (l *link) set(state linkState) {
	l.changed.L.Lock()
	defer l.changed.L.Unlock()
	l.state = state
	l.changed.Broadcast()
}

func (l *link) awaitOtherThan(state linkState) linkState {
	l.changed.L.Lock()
	defer l.changed.L.Unlock()
	for l.state == state {
		l.changed.Wait()
	}
	return l.state
}

func newLink(t testing.TB, target string) *link {
	listener := Must(net.Listen("tcp", "127.0.0.1:0"))
	l := &link{addr: listener.Addr().String(), changed: sync.NewCond(new(sync.Mutex))}
	var wg sync.WaitGroup
	t.Cleanup(func() { l.set(linkCut); _ = listener.Close(); wg.Wait() })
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
		if l.awaitOtherThan(heldIn) == linkCut || err != nil {
			return
		}
		if _, err := to.Write(buf[:n]); err != nil {
			return
		}
	}
}
