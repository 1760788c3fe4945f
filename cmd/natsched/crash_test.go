//go:build unix

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/natsched/natsched/broker/client"
	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
)

// mortal is a serve process, whose interrupt is SIGKILL.
type mortal struct {
	served
	client *client.Client
	js     jetstream.JetStream
}

func startMortal(t *testing.T, store string) mortal {
	t.Helper()
	cmd := exec.Command(os.Args[0], serveArgs(store)...)
	c := &call{t: t, args: cmd.Args, done: make(chan struct{})}
	c.interrupt = func() { _ = cmd.Process.Kill(); <-c.done }
	cmd.Env, cmd.Stderr = append(os.Environ(), asProgram+"=1"), &c.stderr
	Check(cmd.Start())
	go func() { defer close(c.done); _ = cmd.Wait() }()
	t.Cleanup(c.interrupt)
	m := mortal{served: awaitReady(c)}
	nc, err := nats.Connect(m.nats, nats.NoReconnect(), nats.Timeout(Patience))
	Check(err)
	t.Cleanup(nc.Close)
	m.client, err = client.New(nc, payload.DefaultTenant, client.WithTimeout(Patience))
	Check(err)
	m.js, err = jetstream.New(nc, jetstream.WithDefaultTimeout(Patience))
	Check(err)
	return m
}

// promises are what the scheduler has acknowledged. A job in doubt is in none of them.
type promises struct {
	mu                     sync.Mutex
	pending, removed, fire map[string]bool
	ids, acknowledged      atomic.Int64
}

// load makes requests until one fails.
func (p *promises) load(ctx context.Context, c *client.Client) {
	for {
		n := p.ids.Add(1)
		id := strconv.FormatInt(n, 10)
		spec, promise := client.Spec{ID: id, Target: "later", Delay: time.Hour, Payload: []byte("job " + id)}, p.pending
		if n%2 == 0 {
			spec.Target, spec.Delay, promise = "stored.soon", time.Duration(1+n%200)*time.Millisecond, p.fire
		}
		_, err := c.Add(ctx, spec)
		if err == nil && n%4 == 1 {
			_, err = c.Remove(ctx, payload.ByID(id))
			promise = p.removed
		}
		if err != nil {
			return
		}
		p.mu.Lock()
		promise[id] = true
		p.mu.Unlock()
		p.acknowledged.Add(1)
	}
}

func (p *promises) checkPending(t *testing.T, c *client.Client) {
	t.Helper()
	missing := maps.Clone(p.pending)
	for job, err := range c.Export(t.Context()) {
		if err != nil {
			t.Fatal(err)
		}
		if p.removed[job.ID] || string(job.Payload) != "job "+job.ID {
			t.Errorf("job %s is back with payload %q; removed: %t", job.ID, job.Payload, p.removed[job.ID])
		}
		delete(missing, job.ID)
	}
	if len(missing) > 0 {
		t.Fatalf("%d of %d acknowledged jobs are gone: %v", len(missing), len(p.pending), missing)
	}
}

func TestKillUnderLoadLosesAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	const kills, clients, betweenKills = 4, 32, 600
	store := t.TempDir()
	m := startMortal(t, store)
	_, err := m.js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "STORED", Subjects: []string{"stored.>"}, Duplicates: time.Hour})
	Check(err)
	natsched(t, serveArgs(store)...).fails("already in use")

	p := &promises{pending: map[string]bool{}, removed: map[string]bool{}, fire: map[string]bool{}}
	for range kills {
		ctx, cancel := context.WithCancel(t.Context())
		var load sync.WaitGroup
		for range clients {
			load.Go(func() { p.load(ctx, m.client) })
		}
		Eventually(t, "the load to run", func() bool { return p.acknowledged.Load() > betweenKills })
		m.interrupt()
		cancel()
		load.Wait()
		p.acknowledged.Store(0)
		m = startMortal(t, store)
		p.checkPending(t, m.client)
	}

	Eventually(t, "every due job to fire", func() bool {
		left, err := m.client.Count(t.Context(), payload.Selection{All: true, Target: "stored.>"})
		return err == nil && left == 0
	})
	stream, err := m.js.Stream(t.Context(), "STORED")
	Check(err)
	stored := map[string]int{}
	for seq := range stream.CachedInfo().State.LastSeq {
		msg, err := stream.GetMsg(t.Context(), seq+1)
		Check(err)
		firing, _ := client.ParseFiring(msg.Subject, msg.Header, msg.Data)
		if stored[firing.Job]++; stored[firing.Job] > 1 || msg.Time.Before(firing.Due) {
			t.Errorf("copy %d of job %s, due at %v, was stored at %v", stored[firing.Job], firing.Job, firing.Due, msg.Time)
		}
	}
	for id := range p.fire {
		if stored[id] == 0 {
			t.Errorf("job %s never fired", id)
		}
	}
}

// The dead process's lease is stretched to a day, so a restart that waited it out would never be ready.
func TestARestartReclaimsItsLease(t *testing.T) {
	t.Parallel()
	store := t.TempDir()
	m := startMortal(t, store)
	m.do("add", "later", "--id", "kept", "--delay", "1h").prints("created")
	m.interrupt()

	withStore(t, store, func(js jetstream.JetStream) {
		leases, err := js.Stream(t.Context(), "KV_natsched-leaders")
		Check(err)
		held, err := leases.GetLastMsgForSubject(t.Context(), "$KV.natsched-leaders.natsched=2Egroup.*")
		Check(err)
		var lease map[string]json.RawMessage
		if err := json.Unmarshal(held.Data, &lease); err != nil || lease["ttl_ns"] == nil {
			t.Fatalf("the killed process left no lease: %q", held.Data)
		}
		lease["ttl_ns"] = fmt.Append(nil, int64(24*time.Hour))
		stretched, _ := json.Marshal(lease)
		_, err = js.Publish(t.Context(), held.Subject, stretched)
		Check(err)
	})
	startMortal(t, store).do("ls").prints("kept")
}
