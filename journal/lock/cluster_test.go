package lock

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/broker/ports"
)

type cluster struct {
	options []*server.Options
	nodes   []*server.Server
	addrs   []string
}

func startCluster(t testing.TB) *cluster {
	c := &cluster{}
	var routes []string
	for i := range 3 {
		opts := serverOptions(t)
		opts.ServerName, opts.Port = fmt.Sprint("n", i), Must(ports.Unused())
		opts.Cluster = server.ClusterOpts{Name: "locks", Host: "127.0.0.1", Port: Must(ports.Unused())}
		c.options, routes = append(c.options, opts), append(routes, fmt.Sprint("nats://127.0.0.1:", opts.Cluster.Port))
	}
	for _, opts := range c.options {
		opts.Routes = server.RoutesFromStr(strings.Join(routes, ","))
		node := runServer(t, opts)
		c.nodes, c.addrs = append(c.nodes, node), append(c.addrs, node.Addr().String())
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
