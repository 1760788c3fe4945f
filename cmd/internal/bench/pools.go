package bench

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/natsched/natsched/broker/client"
)

var (
	rowWorkerLateness = &measure{"p99 lateness to a worker at 1,000/s", milliseconds, "", 3}
	rowFrozen         = &measure{"Median lateness while one of four workers is frozen", milliseconds, "", 10}
	rowFrozenLeaf     = &measure{"The same with the other three across a leaf link", milliseconds, "", 10}
	rowKilled         = &measure{"A killed worker's firing starts again", seconds, "", 4}
	rowIdleWorkers    = &measure{"1,000 idle workers", ofACore, "", 10}
	rowBusyWorkers    = &measure{"250 workers of concurrency 1, on jobs of 100 ms", perSecond, "ideal", 0.95}
)

func measureWorkers(r *run) error {
	for _, measure := range []func(*contender) error{measureWorkerLateness, measureKilled, measureIdleWorkers, measureBusyWorkers} {
		if err := r.with(measure, natsched); err != nil {
			return err
		}
	}
	if err := r.with(func(c *contender) error { return c.measureFrozen(rowFrozen, c.address) }, natsched); err != nil {
		return err
	}
	return measureFrozenBesideALeaf(r)
}

// workerPool is workers that each have a connection of their own.
type workerPool []*nats.Conn

func (p *workerPool) start(c *contender, address, subject string, cfg client.WorkerConfig, handle func(body []byte), opts ...nats.Option) error {
	nc, err := nats.Connect(address, append(opts, nats.NoReconnect())...)
	if err != nil {
		return err
	}
	*p = append(*p, nc)
	tenant, err := client.New(nc, c.tenant)
	if err != nil {
		return err
	}
	_, err = tenant.Work(c.ctx, subject, func(_ context.Context, firing client.Firing) error {
		handle(firing.Payload)
		return nil
	}, cfg)
	return err
}

// kill closes the connections, which is all that the scheduler sees of a kill -9.
func (p *workerPool) kill() {
	for _, nc := range *p {
		nc.Close()
	}
}

// pooled is a consumer of so many workers.
func pooled(workers int, address string, cfg client.WorkerConfig, takes time.Duration) consumer {
	return func(c *contender, subject string, handle func(body []byte)) (stop func(), err error) {
		pool := new(workerPool)
		for i := 0; i < workers && err == nil; i++ {
			err = pool.start(c, address, subject, cfg, func(body []byte) {
				time.Sleep(takes)
				handle(body)
			})
		}
		return pool.kill, err
	}
}

func shortly() time.Time { return time.Now().Add(1500 * time.Millisecond).Truncate(time.Millisecond) }

func measureWorkerLateness(c *contender) error {
	late, err := c.pacedTo(working, shortly(), time.Duration(c.count(5000))*time.Millisecond, nil)
	if err == nil {
		c.record(rowWorkerLateness, true, late.p99())
	}
	return err
}

// freezer makes connections that stay open, and pass nothing while it is locked.
type freezer struct{ sync.RWMutex }

type freezableConn struct {
	net.Conn
	freezer *freezer
}

func (f *freezer) Dial(network, address string) (net.Conn, error) {
	conn, err := net.Dial(network, address)
	return freezableConn{conn, f}, err
}

func (c freezableConn) Read(data []byte) (int, error) {
	n, err := c.Conn.Read(data)
	c.freezer.RLock()
	defer c.freezer.RUnlock()
	return n, err
}

func (c freezableConn) Write(data []byte) (int, error) {
	c.freezer.RLock()
	defer c.freezer.RUnlock()
	return c.Conn.Write(data)
}

// measureFrozen freezes a worker at the scheduler's own server for the whole span. The other three connect to an address.
func (c *contender) measureFrozen(row *measure, others string) error {
	var f freezer
	four := func(c *contender, subject string, handle func(body []byte)) (stop func(), err error) {
		frozen := new(workerPool)
		stopOthers, err := pooled(3, others, client.WorkerConfig{}, 0)(c, subject, handle)
		err = errors.Join(err, frozen.start(c, c.address, subject, client.WorkerConfig{}, handle, nats.SetCustomDialer(&f)))
		return func() { stopOthers(); frozen.kill() }, err
	}
	late, err := c.pacedTo(four, shortly(), time.Duration(c.count(5000))*time.Millisecond, func(until time.Time) error {
		f.Lock()
		defer f.Unlock()
		return c.sleepUntil(until)
	})
	if err == nil {
		c.record(row, true, median(late))
	}
	return err
}

func measureFrozenBesideALeaf(r *run) error {
	addresses, err := freeAddresses(1)
	if err != nil {
		return err
	}
	config := filepath.Join(r.Dir, "hub.conf")
	if err := os.WriteFile(config, fmt.Appendf(nil, "leafnodes { listen: %q }", addresses[0]), 0o600); err != nil {
		return err
	}
	return r.with(func(c *contender) error {
		leaf, err := server.NewServer(&server.Options{
			Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, NoLog: true,
			LeafNode: server.LeafNodeOpts{Remotes: []*server.RemoteLeafOpts{{URLs: []*url.URL{{Scheme: "nats", Host: addresses[0]}}}}},
		})
		if err != nil {
			return err
		}
		leaf.Start()
		defer leaf.Shutdown()
		err = c.await(func() error {
			if !leaf.ReadyForConnections(time.Second) || !leaf.GlobalAccount().SubscriptionInterest("sched.default.pull") {
				return errors.New("the leaf node has not linked")
			}
			return nil
		})
		if err != nil {
			return err
		}
		return c.measureFrozen(rowFrozenLeaf, leaf.ClientURL())
	}, setup{ours: true, flags: []string{"--nats-config", config}})
}

func measureKilled(c *contender) error {
	subject, started, ended := c.prefix+".killed", make(chan time.Time, 2), make(chan struct{})
	defer close(ended)
	handle := func([]byte) {
		started <- time.Now()
		<-ended
	}
	awaitStart := func() (time.Time, error) {
		select {
		case at := <-started:
			return at, nil
		case <-time.After(silence):
			return time.Time{}, errors.New("the firing did not start")
		}
	}
	var doomed, heir workerPool
	defer doomed.kill()
	defer heir.kill()
	if err := doomed.start(c, c.address, subject, client.WorkerConfig{}, handle); err != nil {
		return err
	}
	if _, err := c.add(load{jobs: 1, target: "killed", due: allAt(time.Now())}); err != nil {
		return err
	}
	if _, err := awaitStart(); err != nil {
		return err
	}
	if err := heir.start(c, c.address, subject, client.WorkerConfig{}, handle); err != nil {
		return err
	}
	// This is about the worst moment, since its request has only just begun to wait.
	killed := time.Now()
	doomed.kill()
	again, err := awaitStart()
	if err == nil {
		c.record(rowKilled, true, again.Sub(killed).Seconds())
	}
	return err
}

func measureIdleWorkers(c *contender) error {
	stop, err := pooled(c.count(1000), c.address, client.WorkerConfig{}, 0)(c, c.prefix+".idle", func([]byte) {})
	defer stop()
	if err != nil {
		return err
	}
	load, err := c.loadOver(10 * time.Second)
	if err == nil {
		c.record(rowIdleWorkers, true, load)
	}
	return err
}

func measureBusyWorkers(c *contender) error {
	const takes, rounds = 100 * time.Millisecond, 50
	workers := c.count(250)
	rate, err := c.burst(load{jobs: workers * rounds, target: "busy"}, pooled(workers, c.address, client.WorkerConfig{Concurrency: 1}, takes), nil)
	if err == nil {
		c.record(rowBusyWorkers, true, rate)
		c.record(rowBusyWorkers, false, float64(workers)/takes.Seconds())
	}
	return err
}
