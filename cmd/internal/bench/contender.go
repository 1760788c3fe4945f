package bench

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/natsched/natsched/payload"
)

// setup says which scheduler to start, and how.
type setup struct {
	ours    bool
	synced  bool // the built-in schedules with fsync on; ours always have it
	cluster bool
	flags   []string // further ones for natsched serve
}

var (
	natsched = setup{ours: true}
	builtIn  = setup{}
	both     = []setup{builtIn, natsched}
)

const builtInStream = "SCHEDULES"

// contender is a running scheduler, ours or the server's.
type contender struct {
	setup
	*run
	dir      string
	children []*child
	address  string
	http     string
	nc       *nats.Conn
	js       jetstream.JetStream
	tenant   string
	prefix   string // of the subjects that jobs go to
}

// with starts each scheduler in turn on an empty store, and uses it.
func (r *run) with(use func(*contender) error, setups ...setup) error {
	for _, s := range setups {
		if r.Server != nil && !s.ours {
			continue
		}
		c := &contender{setup: s, run: r, tenant: payload.DefaultTenant, prefix: "due"}
		err := c.open()
		if err == nil {
			err = use(c)
		}
		if err = errors.Join(err, c.close()); err != nil {
			for _, child := range c.children {
				_, _ = child.log.WriteTo(r.Progress) // it may say why
			}
			return err
		}
	}
	return nil
}

func (c *contender) open() (err error) {
	if c.Server != nil {
		// A subject of its own tells this run's jobs from the user's.
		c.nc, c.tenant, c.prefix = c.Server, c.Tenant, c.Prefix+"."+uuid.NewString()
		_, err := c.stats()
		return err
	}
	if c.dir, err = os.MkdirTemp(c.Dir, ""); err != nil {
		return err
	}
	if err := c.plan(); err != nil {
		return err
	}
	if err := c.start(); err != nil {
		return err
	}
	if c.ours {
		return c.awaitPending(0)
	}
	config := jetstream.StreamConfig{
		Name: builtInStream, Subjects: []string{"schedule.>", "fired.>"}, AllowMsgSchedules: true,
		RePublish: &jetstream.RePublish{Source: "fired.>", Destination: c.prefix + ".>"},
	}
	if c.cluster {
		config.Replicas = 3
	}
	return c.await(func() error {
		ctx, cancel := context.WithTimeout(c.ctx, 2*time.Second)
		defer cancel()
		_, err := c.js.CreateStream(ctx, config)
		return err
	})
}

// plan decides the processes and their configuration.
func (c *contender) plan() error {
	addresses, err := freeAddresses(7)
	if err != nil {
		return err
	}
	clients, routes := addresses[:3], addresses[3:6]
	c.address, c.http = clients[0], addresses[6]
	serve := []string{"serve", "--http", c.http, "--log-level", "warn", "--store", filepath.Join(c.dir, "store")}
	if !c.cluster {
		if clients = clients[:1]; c.ours {
			c.children = []*child{{program: c.Program, args: append(append(serve, "--listen", c.address), c.flags...)}}
			return nil
		}
	}
	for i, address := range clients {
		config := fmt.Sprintf("server_name: n%d\nlisten: %q\njetstream {\nstore_dir: %q\n", i, address, filepath.Join(c.dir, fmt.Sprint(i)))
		if c.ours || c.synced {
			config += "sync_interval: always\n"
		}
		if config += "}\n"; c.cluster {
			config += fmt.Sprintf("cluster {\nname: bench\nlisten: %q\nroutes: [\"nats://%s\"]\n}\n", routes[i], strings.Join(routes, `", "nats://`))
		}
		file := filepath.Join(c.dir, fmt.Sprintf("%d.conf", i))
		if err := os.WriteFile(file, []byte(config), 0o600); err != nil {
			return err
		}
		c.children = append(c.children, &child{program: c.Program, args: []string{NodeVerb, file}})
	}
	if c.ours {
		c.children = append(c.children, &child{program: c.Program, args: append(serve, "--server", c.address)})
	}
	return nil
}

func (c *contender) start() error {
	for _, child := range c.children {
		if err := child.start(c.ctx); err != nil {
			return err
		}
		if c.nc == nil {
			err := c.await(func() (err error) {
				c.nc, err = nats.Connect(c.address, nats.NoReconnect())
				return err
			})
			if err != nil {
				return err
			}
		}
	}
	var err error
	c.js, err = jetstream.New(c.nc)
	return err
}

func (c *contender) stop() {
	if c.nc != nil {
		c.nc.Close()
		c.nc = nil
	}
	for _, child := range c.children {
		child.kill()
	}
}

func (c *contender) close() error {
	if c.Server == nil {
		c.stop()
		return os.RemoveAll(c.dir)
	}
	_, err := c.remove(payload.Selection{All: true, Target: c.prefix + ".>"})
	if err != nil {
		return fmt.Errorf("remove the jobs for %s.>: %w", c.prefix, err)
	}
	return nil
}

// restart is kill -9, and says how long it is until the scheduler answers with all its jobs.
func (c *contender) restart(pending int) (seconds float64, err error) {
	c.stop()
	began := time.Now()
	if err := c.start(); err != nil {
		return 0, err
	}
	err = c.awaitPending(pending)
	return time.Since(began).Seconds(), err
}

// pending counts the jobs that have yet to fire, as long as none has.
func (c *contender) pending() (int, error) {
	if c.ours {
		stats, err := c.stats()
		return stats.Jobs, err
	}
	stream, err := c.js.Stream(c.ctx, builtInStream)
	if err != nil {
		return 0, err
	}
	return int(stream.CachedInfo().State.Msgs), nil
}

func (c *contender) awaitPending(want int) error {
	return c.await(func() error {
		have, err := c.pending()
		if err == nil && have != want {
			err = fmt.Errorf("%d jobs are pending, and %d should be", have, want)
		}
		return err
	})
}

func (c *contender) stats() (payload.Stats, error) {
	return ask[payload.Stats](c, payload.OpStats, struct{}{})
}

func (c *contender) remove(jobs payload.Selection) (payload.Removed, error) {
	return ask[payload.Removed](c, payload.OpRemove, jobs)
}

// ask goes without the Go client, whose waiting out of restarts would be measured too.
func ask[Reply, Request any](c *contender, op payload.Op, request Request) (reply Reply, err error) {
	body, err := json.Marshal(request)
	if err != nil {
		return reply, err
	}
	msg, err := c.nc.Request(payload.Subject(c.tenant, op), body, time.Minute)
	if err != nil {
		return reply, fmt.Errorf("%s, for tenant %s: %w", op, c.tenant, err)
	}
	if cause := msg.Header.Get(payload.HeaderError); cause != "" {
		return reply, fmt.Errorf("%s: %s", op, cause)
	}
	return reply, json.Unmarshal(msg.Data, &reply)
}
