package client_test

import (
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/natsched/natsched/broker/brokertest"
	"github.com/natsched/natsched/broker/client"
	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/broker/ports"
	"github.com/natsched/natsched/payload"
)

// freezer makes connections that stay open, and send nothing while it is locked.
type freezer struct{ sync.RWMutex }

type freezableConn struct {
	net.Conn
	*freezer
}

func (f *freezer) Dial(network, address string) (net.Conn, error) {
	conn, err := net.Dial(network, address)
	return freezableConn{conn, f}, err
}

func (c freezableConn) Write(data []byte) (int, error) {
	c.RLock()
	defer c.RUnlock()
	return c.Conn.Write(data)
}

// startWithLeaf returns a broker, and the URL of a leaf node that is linked to it.
func startWithLeaf(t *testing.T, maxPayload int32) (*brokertest.Broker, string) {
	t.Helper()
	address := fmt.Sprint("127.0.0.1:", Must(ports.Unused()))
	b := startWithConfig(t, fmt.Sprintf("leafnodes { listen: %q }", address))
	leaf := Must(server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, NoLog: true, MaxPayload: maxPayload,
		LeafNode: server.LeafNodeOpts{Remotes: []*server.RemoteLeafOpts{{URLs: []*url.URL{{Scheme: "nats", Host: address}}}}},
	}))
	leaf.Start()
	t.Cleanup(leaf.Shutdown)
	Eventually(t, "the leaf is linked", func() bool {
		return leaf.ReadyForConnections(time.Second) && leaf.GlobalAccount().SubscriptionInterest("sched.default.pull")
	})
	return b, leaf.ClientURL()
}

func TestFrozenWorkerHoldsUpNoOtherAcrossALeafLink(t *testing.T) {
	t.Parallel()
	b, leafURL := startWithLeaf(t, 0)
	ctx, local, remote := t.Context(), newGate(), newGate()
	var f freezer
	Must(quietClient(dial(t, b, nats.SetCustomDialer(&f))).Work(ctx, "work", local.handle, client.WorkerConfig{Ack: time.Hour}))
	Must(b.Client.Add(ctx, dueNow("its own")))
	receive(t, local.entered)
	f.Lock()
	defer f.Unlock()
	Eventually(t, "the frozen worker's last request has been answered", func() bool { return Must(b.Client.Runners(ctx))[0].Free == 0 })

	far := Must(nats.Connect(leafURL))
	defer far.Close()
	close(remote.open)
	Must(quietClient(far).Work(ctx, "work", remote.handle, client.WorkerConfig{}))
	addDue(t, b.Client, 20)
	for range 20 {
		Equal(t, "attempt", receive(t, remote.entered).Attempt, 1)
	}
	Equal(t, "state", Must(b.Client.Get(ctx, "its own")).State, payload.StateRunning)
}

func TestCrashIsToldFromAStallOnEveryLink(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) (b *brokertest.Broker, url string, seesCrash bool){
		"direct": func(t *testing.T) (*brokertest.Broker, string, bool) {
			b := brokertest.Start(t)
			return b, b.URL(), true
		},
		"leaf": func(t *testing.T) (*brokertest.Broker, string, bool) {
			b, url := startWithLeaf(t, 0)
			return b, url, true
		},
		"import": func(t *testing.T) (*brokertest.Broker, string, bool) {
			b := startWithConfig(t, twoAccounts)
			return b, "nats://a:a@" + Must(url.Parse(b.URL())).Host, false
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b, url, seesCrash := start(t)
			ctx, stalled, crashed := t.Context(), newGate(), newGate()
			var f freezer
			stalling, crashing := Must(nats.Connect(url, nats.SetCustomDialer(&f))), Must(nats.Connect(url))
			defer stalling.Close()
			Must(quietClient(stalling).Work(ctx, "stalls", stalled.handle, client.WorkerConfig{}))
			Must(quietClient(crashing).Work(ctx, "crashes", crashed.handle, client.WorkerConfig{}))
			for _, id := range []string{"stalls", "crashes"} {
				Must(b.Client.Add(ctx, client.Spec{ID: id, Target: id, Immediate: true}))
			}
			receive(t, stalled.entered)
			receive(t, crashed.entered)
			f.Lock()
			Eventually(t, "the stalled worker is silent", func() bool { return Must(b.Client.Runners(ctx))[1].Free == 0 })
			crashing.Close()
			Eventually(t, "neither counts as live", func() bool {
				runners := Must(b.Client.Runners(ctx))
				return runners[0].Workers+runners[1].Workers == 0
			})
			if seesCrash {
				Eventually(t, "the crash costs an attempt", func() bool { return Must(b.Client.Get(ctx, "crashes")).Failures == 1 })
			}
			Equal(t, "failures of the stalled firing", Must(b.Client.Get(ctx, "stalls")).Failures, 0)
			close(stalled.open)
			f.Unlock()
			Eventually(t, "the stalled firing is done", func() bool { return Must(b.Client.Stats(ctx)).Confirmed == 1 })
			Equal(t, "further runs", len(stalled.entered), 0)
		})
	}
}

func TestAnswersFitALeafWithALowerLimit(t *testing.T) {
	t.Parallel()
	const jobs = 32
	b, leafURL := startWithLeaf(t, 64<<10)
	ctx, g := t.Context(), newGate()
	far := Must(nats.Connect(leafURL))
	defer far.Close()
	Must(b.Client.Batch(ctx, slices.Repeat([]client.Spec{{Target: "work", Immediate: true, Payload: make([]byte, 8<<10)}}, jobs)))
	Must(b.Client.Add(ctx, client.Spec{ID: "large", Target: "work", Immediate: true, Payload: make([]byte, 100<<10)}))
	close(g.open)
	Must(quietClient(far).Work(ctx, "work", g.handle, client.WorkerConfig{}))
	b.Advance(0)
	Equal(t, "runs", len(g.entered), jobs)
	if cause := Must(b.Client.Get(ctx, "large")).LastError; !strings.Contains(cause, "max_payload of 65536") {
		t.Errorf("the job that cannot cross has the error %q", cause)
	}
}
