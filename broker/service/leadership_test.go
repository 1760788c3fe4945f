package service_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/broker/service"
	"github.com/natsched/natsched/journal"
	"github.com/natsched/natsched/payload"
)

func TestStandbyHandsOverToAStartedInstance(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	resting, out := r.serve(service.Config{Standby: true}), r.subscribe()
	r.add("a", 0)
	working := r.serve(service.Config{Instance: "working"})
	if id := r.next(out).Header.Get(payload.HeaderFiredJob); id != "a" {
		t.Fatalf("%q fired", id)
	}
	Eventually(r.T, "the started instance to lead", func() bool { return r.leads(working) == 1 && resting.Ready() })
	if stats, err := r.client.Stats(r.ctx); err != nil || stats.Leader != "working" {
		t.Errorf("stats: %+v, %v", stats, err)
	}

	Check(working.Standby())
	Check(resting.Start())
	Eventually(r.T, "the tenant to move back", func() bool { return r.leads(resting) == 1 })
	Check(resting.WaitIdle(r.ctx))
	if again := r.received(out); again != nil {
		t.Errorf("%q fired again", again)
	}
}

func TestRunningFiringsDoNotHoldUpAMoveToAnotherInstance(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	leader := r.serve(service.Config{})
	Equal(t, "the grace when alone", leader.Grace(), 10*time.Second)
	r.serve(service.Config{Instance: "other"})
	Eventually(t, "the grace is short", func() bool { return leader.Grace() == 1200*time.Millisecond })
}

func TestTenantsSpreadAndMove(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	cfg := service.Config{Tenants: []service.Tenant{{Name: "default"}, {Name: "shop"}, {Name: "crm"}}}
	var instances []*service.Service
	spread := func(want ...int) {
		t.Helper()
		Eventually(r.T, fmt.Sprint("a spread of ", want), func() bool {
			var got []int
			for _, s := range instances {
				got = append(got, r.leads(s))
			}
			slices.Sort(got)
			return slices.Equal(got, want)
		})
	}
	for _, want := range [][]int{{3}, {1, 2}, {1, 1, 1}} {
		instances = append(instances, r.serve(cfg))
		spread(want...)
		r.add(fmt.Sprint("with ", len(instances)), time.Hour)
	}
	for i, want := range [][]int{{0, 1, 2}, {0, 0, 3}} {
		Check(instances[i].Shutdown(r.ctx))
		spread(want...)
	}
	if stats, err := r.client.Stats(r.ctx); err != nil || stats.Jobs != 3 {
		t.Errorf("after the moves: %+v, %v", stats, err)
	}
}

// cable is an in-process link to the server that can be pulled.
type cable struct {
	nats.InProcessConnProvider
	mu     sync.Mutex
	pulled bool
	conns  []net.Conn
}

func (c *cable) InProcessConn() (net.Conn, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pulled {
		return nil, net.ErrClosed
	}
	conn, err := c.InProcessConnProvider.InProcessConn()
	c.conns = append(c.conns, conn)
	return conn, err
}

func (c *cable) pull(pulled bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, conn := range c.conns {
		_ = conn.Close()
	}
	c.pulled, c.conns = pulled, nil
}

func TestAFollowerTakesOverFromALeaderThatIsCutOff(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	link, opts := &cable{InProcessConnProvider: r.nc.Opts.InProcessServer}, r.nc.Opts
	opts.InProcessServer = link
	nc, err := opts.Connect()
	Check(err)
	defer nc.Close()
	leader, follower := rigOn(t, nc).serve(service.Config{}), r.serve(service.Config{})
	r.add("kept", time.Hour)
	r.add("removed", time.Hour)
	_, err = r.client.Remove(r.ctx, payload.ByID("removed"))
	Check(err)

	link.pull(true)
	Eventually(r.T, "the follower to lead", func() bool { return r.leads(follower) == 1 })
	if leader.Ready() {
		t.Error("the leader that is cut off says that it is ready")
	}
	r.add("later", time.Hour)

	link.pull(false)
	Check(leader.WaitReady(r.ctx))
	Check(follower.Shutdown(r.ctx))
	Eventually(r.T, "the old leader to lead again", func() bool { return r.leads(leader) == 1 })
	var ids []string
	for job, err := range r.client.List(r.ctx, payload.ListQuery{}) {
		Check(err)
		ids = append(ids, job.ID)
	}
	if !slices.Equal(ids, []string{"kept", "later"}) {
		t.Errorf("the jobs are %q", ids)
	}
}

// startCluster gives each node so many bytes of storage, or with zero its default.
func startCluster(t *testing.T, maxStore int64) *nats.Conn {
	t.Helper()
	// A node needs a route to start with, and learns of the others through the first.
	unused, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = unused.Close() })
	route, urls := unused.Addr().String(), []string(nil)
	for i := range 3 {
		node, err := server.NewServer(&server.Options{
			ServerName: fmt.Sprint("node", i), Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, JetStream: true, StoreDir: t.TempDir(),
			Cluster: server.ClusterOpts{Name: "test", Host: "127.0.0.1", Port: server.RANDOM_PORT}, Routes: server.RoutesFromStr("nats://" + route),
			JetStreamMaxStore: maxStore,
		})
		if err != nil {
			t.Fatal(err)
		}
		node.Start()
		t.Cleanup(func() { node.Shutdown(); node.WaitForShutdown() })
		if !node.ReadyForConnections(Patience) {
			t.Fatal("a node did not start")
		}
		if urls = append(urls, node.ClientURL()); i == 0 {
			route = node.ClusterAddr().String()
		}
	}
	nc, err := nats.Connect(strings.Join(urls, ","), nats.Timeout(Patience))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(nc.Close)
	return nc
}

func TestAClusterGetsThreeReplicas(t *testing.T) {
	t.Parallel()
	r := rigOn(t, startCluster(t, 0))
	r.serve(service.Config{})
	r.add("a", time.Hour)
	for _, name := range []string{"KV_" + journal.Bucket("default"), "KV_natsched-leaders", "natsched-submit-default"} {
		Eventually(r.T, "three replicas of "+name, func() bool {
			ctx, cancel := context.WithTimeout(r.ctx, 2*time.Second)
			defer cancel()
			stream, err := r.js.Stream(ctx, name)
			return err == nil && stream.CachedInfo().Config.Replicas == 3
		})
	}
}

// Servers at their limit elect no stream leaders, so room has to be made without one.
func TestAFullClusterRefusesOnlyAdds(t *testing.T) {
	t.Parallel()
	r := rigOn(t, startCluster(t, 12<<20))
	r.serve(service.Config{})
	r.serve(service.Config{})
	// Elections come with it, and they cut requests off.
	until := func(what string, try func(context.Context) bool) {
		Eventually(r.T, what, func() bool {
			ctx, cancel := context.WithTimeout(r.ctx, 2*time.Second)
			defer cancel()
			return try(ctx)
		})
	}
	until("room to be set aside", func(ctx context.Context) bool {
		reserve, err := r.js.Stream(ctx, "natsched-reserve-default")
		return err == nil && reserve.CachedInfo().State.Bytes > 4<<20
	})
	acknowledged := 0
	add := func(ctx context.Context) error {
		_, err := r.client.Add(ctx, payload.Spec{ID: fmt.Sprint(acknowledged), Target: "out", Delay: time.Hour, Payload: make([]byte, 200_000)})
		if err == nil {
			acknowledged++
		}
		return err
	}
	until("an add to be refused", func(ctx context.Context) bool { return errors.Is(add(ctx), payload.ErrFull) })
	if acknowledged < 20 {
		t.Errorf("only %d jobs were taken", acknowledged)
	}
	until("every job to be counted", func(ctx context.Context) bool {
		stats, err := r.client.Stats(ctx)
		return err == nil && stats.Jobs >= acknowledged
	})
	until("the jobs to be removed", func(ctx context.Context) bool {
		_, err := r.client.Remove(ctx, payload.All())
		return err == nil
	})
	until("an add to be taken", func(ctx context.Context) bool { return add(ctx) == nil })
}
