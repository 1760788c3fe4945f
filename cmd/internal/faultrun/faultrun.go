// Package faultrun puts three NATS nodes, three schedulers and two workers, all real
// processes on loopback, under load and through a seeded series of faults. It then
// checks what reached a stream, the workers and a URL against what was acknowledged.
//
// The seed fixes the faults and each job's requests, but not how processes interleave.
package faultrun

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/natsched/natsched/broker/client"
	"github.com/natsched/natsched/payload"
)

// Config describes a run.
type Config struct {
	Natsched string // the program; see [Build]
	Dir      string // an empty directory for stores and logs

	Seed     uint64
	Faults   int
	Kinds    []Kind        // dealt in shuffled rounds; none means all, and the leader's twice
	Preload  int           // jobs of 256 bytes that stay pending throughout
	Rate     int           // new jobs a second for the stream; zero means 100
	Patience time.Duration // for any one step of a recovery; zero means 2 minutes
	Progress io.Writer     // gets a line for each fault; nil means none

	tamper func(chunk []byte)
}

// Build compiles natsched into a directory, from the module that holds the working directory.
func Build(ctx context.Context, dir string) (program string, err error) {
	program = filepath.Join(dir, "natsched")
	out, err := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-o", program, "github.com/natsched/natsched/cmd/natsched").CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("build natsched: %w\n%s", err, out)
	}
	return program, nil
}

// Run carries out a run. An error means that it could not be set up or its
// target could not be read; what the schedulers did wrong is in the report.
func Run(ctx context.Context, cfg Config) (*Report, error) {
	const highestRate = 10_000
	switch {
	case freezeSignal == nil:
		return nil, fmt.Errorf("the fault run needs Linux: %w", errors.ErrUnsupported)
	case cfg.Faults < 0 || cfg.Preload < 0 || cfg.Rate < 0 || cfg.Rate > highestRate:
		return nil, fmt.Errorf("faults and preload must be 0 or more, and the rate 1 to %d", highestRate)
	case len(cfg.Kinds) == 0:
		cfg.Kinds = slices.Concat(Kinds(), slices.DeleteFunc(Kinds(), func(k Kind) bool { return k.hitsNode() || k.hitsWorker() }))
	}
	cfg.Rate, cfg.Patience, cfg.Progress = cmp.Or(cfg.Rate, 100), cmp.Or(cfg.Patience, 2*time.Minute), cmp.Or(cfg.Progress, io.Discard)

	running, interrupt := context.WithCancelCause(ctx)
	defer interrupt(nil)
	c := &cluster{cfg: cfg, net: newNetwork(cfg.tamper), callbacks: startCallbacks(), crashed: interrupt}
	defer c.close()
	h := &history{requests: map[string][]request{}, steps: map[string]int{}, pending: map[string]time.Time{}, preloaded: cfg.Preload}
	if err := c.prepare(running, h); err != nil {
		return nil, err
	}

	stopLoad := make(chan struct{})
	var loading sync.WaitGroup
	l := &load{client: c.client, seed: cfg.Seed, requests: h.requests, steps: h.steps}
	for key := range orderedKeys {
		loading.Go(func() { l.runOrdered(running, stopLoad, key) })
	}
	loading.Go(func() { l.run(running, stopLoad, cfg.Rate, streamJob) })
	loading.Go(func() { l.run(running, stopLoad, min(cfg.Rate, highestWorkRate), workerJob) })
	loading.Go(func() { l.run(running, stopLoad, min(cfg.Rate, highestCallRate), c.callbacks.job) })
	if err := c.injectAll(running, h); err != nil {
		interrupt(err)
	}
	close(stopLoad)
	loading.Wait()

	end := time.Now().Add(longestDelay)
	h.lastTick = end.Truncate(time.Second)
	if err := c.drain(running, end); err != nil {
		interrupt(err)
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if running.Err() != nil {
		c.giveLastChance(ctx, end)
	}
	if err := c.readPending(ctx, h); err != nil {
		interrupt(fmt.Errorf("list the pending jobs: %w", err))
	}
	c.stopWorkers(h)
	if err := c.readTarget(ctx, h); err != nil {
		return nil, errors.Join(fmt.Errorf("read the target stream: %w", err), context.Cause(running))
	}
	return newReport(h, context.Cause(running)), nil
}

func (c *cluster) prepare(ctx context.Context, h *history) (err error) {
	if err := c.start(ctx); err != nil {
		return err
	}
	fmt.Fprintf(c.cfg.Progress, "%s the cluster is up; preloading %d jobs\n", at(time.Now()), c.cfg.Preload)
	if err := preload(ctx, c.client, c.cfg.Preload); err != nil {
		return fmt.Errorf("preload: %w", err)
	}
	if h.firstTick, err = startRecurring(ctx, c.client); err != nil {
		return fmt.Errorf("add the recurring jobs: %w", err)
	}
	if err := c.awaitWhole(ctx); err != nil { // the followers may lag behind the preload
		return err
	}
	return c.await(ctx, "the first ticks", func(ctx context.Context) error {
		return c.firedSince(ctx, cronAll, h.firstTick.Add(time.Second))
	})
}

func (c *cluster) injectAll(ctx context.Context, h *history) error {
	random := rand.New(rand.NewPCG(c.cfg.Seed, 0))
	for i, kind := range deal(random, c.cfg.Kinds, c.cfg.Faults) {
		f, victim, err := c.inject(ctx, kind, random)
		if err != nil {
			return fmt.Errorf("fault %d, %s: %w", i+1, kind, err)
		}
		h.faults = append(h.faults, f)
		fmt.Fprintf(c.cfg.Progress, "%s fault %d of %d: %s on %s; working after %.1f s, whole after %.1f s\n",
			at(f.began), i+1, c.cfg.Faults, kind, victim.name, f.recovered.Sub(f.began).Seconds(), time.Since(f.began).Seconds())
	}
	return nil
}

// giveLastChance restarts the schedulers of a run that was cut short, so that
// a job counts as lost only if the journal no longer yields it.
func (c *cluster) giveLastChance(ctx context.Context, end time.Time) {
	for _, scheduler := range c.schedulers {
		<-scheduler.end(os.Kill)
	}
	ctx, giveUp := context.WithCancel(ctx)
	defer giveUp()
	first := c.schedulers[0]
	if first.start() != nil {
		return
	}
	go func(exited <-chan struct{}) {
		<-exited
		giveUp()
	}(first.exited)
	if c.drain(ctx, end) != nil {
		// Nobody will answer, so the pending jobs need not be waited for.
		c.client, _ = client.New(c.nc, payload.DefaultTenant, client.WithTimeout(time.Second)) // the name is valid
	}
}
