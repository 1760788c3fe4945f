package lock

import (
	"fmt"
	"net"
	"slices"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	. "github.com/natsched/natsched/broker/expect"
)

type cluster struct {
	options []*server.Options
	nodes   []*server.Server
	addrs   []string
}

func startCluster(t testing.TB) *cluster {
	c := &cluster{}
	// A node must name a route before it starts, so the first one's port is reserved ahead.
	reserved := Must(net.Listen("tcp", "127.0.0.1:0"))
	seed := reserved.Addr().(*net.TCPAddr)
	Check(reserved.Close())
	routes := "nats://" + seed.String()
	for i := range 3 {
		opts := serverOptions(t)
		opts.ServerName = fmt.Sprint("n", i)
		opts.Cluster = server.ClusterOpts{Name: "locks", Host: "127.0.0.1", Port: server.RANDOM_PORT}
		if i == 0 {
			opts.Cluster.Port = seed.Port
		}
		opts.Routes = server.RoutesFromStr(routes)
		node := runServer(t, opts)
		opts.Port, opts.Cluster.Port = node.Addr().(*net.TCPAddr).Port, node.ClusterAddr().Port
		routes += ",nats://" + node.ClusterAddr().String()
		c.options, c.nodes, c.addrs = append(c.options, opts), append(c.nodes, node), append(c.addrs, node.Addr().String())
	}
	for _, opts := range c.options {
		opts.Routes = server.RoutesFromStr(routes)
	}
	Eventually(t, "the cluster has formed", func() bool {
		return slices.ContainsFunc(c.nodes, func(s *server.Server) bool { return len(s.JetStreamClusterPeers()) == 3 })
	})
	return c
}

// stopLeader stops the node that leads the bucket, and returns a function that starts it again.
func (c *cluster) stopLeader(t testing.TB) (restart func()) {
	var leader int
	Eventually(t, "the bucket has a leader", func() bool {
		leader = slices.IndexFunc(c.nodes, func(s *server.Server) bool {
			return s.JetStreamIsStreamLeader(server.DEFAULT_GLOBAL_ACCOUNT, "KV_"+DefaultBucket)
		})
		return leader >= 0
	})
	c.nodes[leader].Shutdown()
	c.nodes[leader].WaitForShutdown()
	return func() { c.nodes[leader] = runServer(t, c.options[leader]) }
}
