package bench

import (
	"context"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const takeovers unit = "takeovers"

var (
	rowFailover       = &measure{"Firing resumes after the leader is killed", seconds, "", 1.5}
	rowLoadTakeovers  = &measure{"Under saturating load", takeovers, "", 0}
	rowElectTakeovers = &measure{"While NATS elects a leader for the leases", takeovers, "", 0}
)

// measureFailover runs two instances on three nodes. The first leads until it is killed.
func measureFailover(r *run) error {
	// After a disturbance, a leader keeps its longer lease for a while.
	const calm = 12 * time.Second
	return r.with(func(c *contender) error {
		leader := c.children[len(c.children)-1]
		if err := c.addFollower(); err != nil {
			return err
		}
		if err := c.countTakeovers(rowElectTakeovers, c.restartLeaseNode); err != nil {
			return err
		}
		if err := c.sleepUntil(time.Now().Add(calm)); err != nil {
			return err
		}
		late, err := c.paced(time.Now().Add(2*time.Second), 5*time.Second, func(time.Time) error {
			// A kill may come at any point between two renewals.
			err := c.sleepUntil(time.Now().Add(time.Second/2 + rand.N(time.Second)))
			leader.kill()
			return err
		})
		if err != nil {
			return err
		}
		c.record(rowFailover, true, late.worst()/1000)
		if err := leader.start(c.ctx); err != nil {
			return err
		}
		if err := c.awaitReady(c.http); err != nil {
			return err
		}
		return c.countTakeovers(rowLoadTakeovers, func() error {
			_, err := c.burst(load{jobs: c.count(1_000_000), target: "burst"}, listening, nil)
			return err
		})
	}, setup{ours: true, cluster: true})
}

func (c *contender) addFollower() error {
	addresses, err := freeAddresses(1)
	if err != nil {
		return err
	}
	follower := &child{program: c.Program, args: []string{
		"serve", "--http", addresses[0], "--log-level", "warn", "--store", filepath.Join(c.dir, "follower"), "--server", c.address,
	}}
	c.children = append(c.children, follower)
	if err := follower.start(c.ctx); err != nil {
		return err
	}
	return c.awaitReady(addresses[0])
}

// lease gives the revision of the tenant's lease, which changes only when the lease is taken, and the node that leads its bucket.
func (c *contender) lease() (revision uint64, node int, err error) {
	err = c.await(func() error {
		ctx, cancel := context.WithTimeout(c.ctx, time.Second)
		defer cancel()
		bucket, err := c.js.Stream(ctx, "KV_natsched-leaders")
		if err != nil {
			return err
		}
		if _, err := fmt.Sscanf(bucket.CachedInfo().Cluster.Leader, "n%d", &node); err != nil {
			return fmt.Errorf("the leases have no leader: %w", err)
		}
		msg, err := bucket.GetLastMsgForSubject(ctx, "$KV.natsched-leaders."+c.tenant+".*")
		if err == nil {
			revision = msg.Sequence
		}
		return err
	})
	return revision, node, err
}

// countTakeovers records 1 if the lease changed hands at all.
func (c *contender) countTakeovers(row *measure, disturb func() error) error {
	before, _, err := c.lease()
	if err != nil {
		return err
	}
	if err := disturb(); err != nil {
		return err
	}
	after, _, err := c.lease()
	if err == nil {
		c.record(row, true, float64(min(after-before, 1)))
	}
	return err
}

// restartLeaseNode kills the node that leads the leases, and starts it again once the others have elected another.
func (c *contender) restartLeaseNode() error {
	_, node, err := c.lease()
	if err != nil {
		return err
	}
	c.nc.Close()
	if c.nc, err = nats.Connect(c.address, nats.ReconnectWait(100*time.Millisecond)); err != nil {
		return err
	}
	if c.js, err = jetstream.New(c.nc); err != nil {
		return err
	}
	c.children[node].kill()
	if _, _, err := c.lease(); err != nil {
		return err
	}
	if err := c.children[node].start(c.ctx); err != nil {
		return err
	}
	return c.sleepUntil(time.Now().Add(5 * time.Second))
}
