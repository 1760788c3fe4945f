package faultrun

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/natsched/natsched/broker/client"
	"github.com/natsched/natsched/journal"
	"github.com/natsched/natsched/payload"
)

const (
	clusterSize  = 3
	targetStream = "TARGET"
)

// vitalStreams are those without which nothing fires.
var vitalStreams = []string{"KV_" + journal.Bucket(payload.DefaultTenant), "KV_natsched-leaders", targetStream}

// cluster is the processes of a run, and the run's own connection to them.
type cluster struct {
	cfg               Config
	net               *network
	nodes, schedulers []*process
	workers           []*process
	callbacks         *callbacks
	crashed           func(error)

	nc     *nats.Conn
	js     jetstream.JetStream
	client *client.Client
}

func (c *cluster) start(ctx context.Context) error {
	for i := range clusterSize {
		c.nodes = append(c.nodes, c.newProcess(fmt.Sprint("node", i+1)))
		c.schedulers = append(c.schedulers, c.newProcess(fmt.Sprint("scheduler", i+1)))
	}
	for _, step := range []func(context.Context) error{c.startNodes, c.connect, c.startSchedulers, c.awaitWhole, c.startWorkers} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (c *cluster) newProcess(name string) *process {
	return &process{name: name, log: filepath.Join(c.cfg.Dir, name+".log"), crashed: c.crashed}
}

// linksToNodes returns the URLs by which one process reaches a port of each other node.
func (c *cluster) linksToNodes(from string, port func(sighting) string) (string, error) {
	var urls []string
	for _, node := range c.nodes {
		if node.name == from {
			continue
		}
		address, err := c.net.link(from, node.name, func() string { return port(node.seen()) })
		if err != nil {
			return "", err
		}
		urls = append(urls, "nats://"+address)
	}
	return strings.Join(urls, ","), nil
}

func clientPort(s sighting) string { return s.clients }

func (c *cluster) startNodes(ctx context.Context) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	for _, node := range c.nodes {
		cfg := nodeConfig{Name: node.name, Store: filepath.Join(c.cfg.Dir, node.name)}
		if cfg.Routes, err = c.linksToNodes(node.name, func(s sighting) string { return s.routes }); err != nil {
			return err
		}
		if cfg.Advertise, err = c.net.link("gossip", node.name, func() string { return "" }); err != nil {
			return err
		}
		settings, _ := json.Marshal(cfg) // strings always encode
		node.command, node.env = []string{self}, []string{nodeVariable + "=" + string(settings)}
		if err := node.start(); err != nil {
			return err
		}
	}
	return c.await(ctx, "the nodes to start", func(context.Context) error { return allReady(c.nodes) })
}

// dial makes a connection that soon leaves a node that has gone silent.
func dial(urls string) (*nats.Conn, error) {
	return nats.Connect(urls, nats.MaxReconnects(-1), nats.ReconnectWait(100*time.Millisecond),
		nats.PingInterval(time.Second), nats.MaxPingsOutstanding(3), nats.RetryOnFailedConnect(true))
}

func (c *cluster) connect(ctx context.Context) error {
	urls, err := c.linksToNodes("load", clientPort)
	if err != nil {
		return err
	}
	if c.nc, err = dial(urls); err != nil {
		return err
	}
	if c.js, err = jetstream.New(c.nc); err != nil {
		return err
	}
	if c.client, err = client.New(c.nc, payload.DefaultTenant); err != nil {
		return err
	}
	return c.await(ctx, "the target stream", func(ctx context.Context) error {
		_, err := c.js.CreateStream(ctx, jetstream.StreamConfig{Name: targetStream, Subjects: []string{"target.>"}, Replicas: clusterSize})
		return err
	})
}

func (c *cluster) startSchedulers(context.Context) error {
	for _, scheduler := range c.schedulers {
		urls, err := c.linksToNodes(scheduler.name, clientPort)
		if err != nil {
			return err
		}
		scheduler.command = []string{c.cfg.Natsched, "serve", "--server", urls, "--http", "127.0.0.1:0", "--log-format", "json", "--log-level", "debug"}
		scheduler.command = append(scheduler.command, "--allow-callback", c.callbacks.Listener.Addr().String(), "--index", filepath.Join(c.cfg.Dir, scheduler.name))
		if err := scheduler.start(); err != nil {
			return err
		}
	}
	return nil
}

func (c *cluster) close() {
	if c.nc != nil {
		c.nc.Close()
	}
	for _, p := range slices.Concat(c.workers, c.schedulers, c.nodes) {
		if p.cmd != nil {
			<-p.end(os.Kill)
		}
	}
	c.callbacks.Close()
	c.net.close()
}

// await tries until it succeeds, or the run's patience is spent.
func (c *cluster) await(ctx context.Context, what string, try func(context.Context) error) error {
	for deadline := time.Now().Add(c.cfg.Patience); ; {
		tryCtx, cancel := context.WithTimeout(ctx, time.Second)
		err := try(tryCtx)
		cancel()
		switch {
		case err == nil:
			return nil
		case time.Now().After(deadline):
			return fmt.Errorf("waited %v for %s: %w", c.cfg.Patience, what, err)
		case !sleepUntil(ctx, time.Now().Add(50*time.Millisecond)):
			return context.Cause(ctx)
		}
	}
}

func sleepUntil(ctx context.Context, t time.Time) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(time.Until(t)):
		return true
	}
}

func allReady(processes []*process) error {
	for _, p := range processes {
		if !p.seen().ready {
			return fmt.Errorf("%s is not ready", p.name)
		}
	}
	return nil
}

func askReady(ctx context.Context, scheduler *process) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, scheduler.seen().http+"/readyz", nil)
	if err != nil {
		return err
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s neither leads nor follows", scheduler.name)
	}
	return nil
}

// awaitWhole waits until the cluster could lose any one process again.
func (c *cluster) awaitWhole(ctx context.Context) error {
	return c.await(ctx, "the cluster to be whole", func(ctx context.Context) error {
		if err := errors.Join(allReady(c.nodes), allReady(c.schedulers)); err != nil {
			return err
		}
		for _, scheduler := range c.schedulers {
			if err := askReady(ctx, scheduler); err != nil {
				return err
			}
		}
		// This is answered only while the cluster's metadata has a leader.
		if _, err := c.js.AccountInfo(ctx); err != nil {
			return err
		}
		for _, name := range vitalStreams {
			group, err := c.groupOf(ctx, name)
			if err != nil {
				return err
			}
			behind := func(peer *jetstream.PeerInfo) bool { return !peer.Current || peer.Offline || peer.Active > time.Second }
			if len(group.Replicas) != clusterSize-1 || slices.ContainsFunc(group.Replicas, behind) {
				return fmt.Errorf("stream %s lacks a current replica", name)
			}
		}
		return nil
	})
}

func (c *cluster) groupOf(ctx context.Context, name string) (*jetstream.ClusterInfo, error) {
	stream, err := c.js.Stream(ctx, name)
	if err != nil {
		return nil, fmt.Errorf("stream %s: %w", name, err)
	}
	if group := stream.CachedInfo().Cluster; group != nil && group.Leader != "" {
		return group, nil
	}
	return nil, fmt.Errorf("stream %s has no leader", name)
}

func (c *cluster) nodeLeading(ctx context.Context, stream string) (node *process, err error) {
	err = c.await(ctx, "a stream's leader", func(ctx context.Context) error {
		group, err := c.groupOf(ctx, stream)
		if err == nil {
			node = c.nodes[slices.IndexFunc(c.nodes, func(p *process) bool { return p.name == group.Leader })]
		}
		return err
	})
	return node, err
}

func (c *cluster) leader() *process {
	return slices.MaxFunc(c.schedulers, func(a, b *process) int { return a.seen().elected.Compare(b.seen().elected) })
}
