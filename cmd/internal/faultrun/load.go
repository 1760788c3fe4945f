package faultrun

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/natsched/natsched/broker/client"
	"github.com/natsched/natsched/payload"
)

const (
	jobSubject     = "target.jobs"
	workSubject    = "work.jobs" // No stream captures it.
	probeSubject   = "target.probe"
	preloadSubject = "target.preloaded"

	// The two cron jobs are named after their subjects.
	cronAll  = "target.cron.all"
	cronOnce = "target.cron.once"

	heartbeat    = 50 * time.Millisecond // so that the target is silent only if firing has stopped
	longestDelay = 4 * time.Second
	parkedDelay  = 30 * 24 * time.Hour
)

// load adds, replaces and removes jobs at a steady rate, and records each answer.
type load struct {
	client *client.Client
	seed   uint64

	mu       sync.Mutex
	requests map[string][]request
	steps    map[string]int
}

func streamJob(n uint64) client.Spec {
	return client.Spec{ID: fmt.Sprint("job-", n), Target: jobSubject}
}

func workerJob(n uint64) client.Spec {
	return client.Spec{ID: fmt.Sprint("work-", n), Target: workSubject, Key: fmt.Sprint("key-", n%workKeys)}
}

// run returns once stop is closed and every request has ended.
func (l *load) run(ctx context.Context, stop <-chan struct{}, rate int, job func(n uint64) client.Spec) {
	var lives sync.WaitGroup
	defer lives.Wait()
	tick := time.NewTicker(time.Second / time.Duration(rate))
	defer tick.Stop()
	for n := uint64(1); ; n++ {
		select {
		case <-stop:
			return
		case <-tick.C:
			lives.Go(func() { l.live(ctx, job(n), rand.New(rand.NewPCG(l.seed, n))) })
		}
	}
}

// live makes one job's requests, one after another. It ends at an answer that
// is not an acknowledgement, so that their order is never in doubt.
func (l *load) live(ctx context.Context, job client.Spec, random *rand.Rand) {
	upTo := func(d time.Duration) time.Duration { return time.Duration(random.Int64N(int64(d))) }
	for r := (request{}); ; {
		delay := upTo(longestDelay)
		if !r.removal {
			r.due = time.Now().Add(delay).Truncate(time.Millisecond)
			if r.parked = random.IntN(10) == 0; r.parked {
				r.due = r.due.Add(parkedDelay)
			}
		}
		if l.send(ctx, job, r) != acknowledged || r.removal || random.IntN(2) == 0 {
			return
		}
		// A third of the changes race with the firing.
		next := time.Now().Add(upTo(delay + 1))
		if random.IntN(3) == 0 && !r.parked {
			next = r.due.Add(upTo(20*time.Millisecond) - 10*time.Millisecond)
		}
		if !sleepUntil(ctx, next) {
			return
		}
		r = request{version: r.version + 1, removal: random.IntN(2) == 0}
	}
}

func (l *load) send(ctx context.Context, job client.Spec, r request) outcome {
	var err error
	if r.removal {
		// A removal is not sent again, so one that a fault swallows waits this long.
		ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
		r.reply, err = l.client.Remove(ctx, payload.ByID(job.ID))
	} else {
		job.At, job.Payload = r.due, []byte(versionText(r.version))
		_, err = l.client.Add(ctx, job)
	}
	r.answered = time.Now()
	if errors.Is(err, client.ErrOutcomeUnknown) {
		r.outcome = unknown
	} else if err != nil {
		r.outcome = refused
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.requests[job.ID] = append(l.requests[job.ID], r)
	return r.outcome
}

// preload adds jobs that stay pending throughout.
func preload(ctx context.Context, c *client.Client, count int) error {
	pipeline, err := c.Pipeline(client.PipelineConfig{})
	if err != nil {
		return err
	}
	defer pipeline.Close()
	body := make([]byte, 256)
	for range count {
		if err := pipeline.Add(ctx, client.Spec{Target: preloadSubject, Delay: 2 * parkedDelay, Payload: body}); err != nil {
			return err
		}
	}
	return pipeline.Wait(ctx)
}

// startRecurring adds the heartbeat and the cron jobs, and returns their first tick.
func startRecurring(ctx context.Context, c *client.Client) (time.Time, error) {
	const everySecond = "* * * * * *"
	added, err := c.Batch(ctx, []client.Spec{
		{ID: cronAll, Target: cronAll, Cron: everySecond, Misfire: payload.MisfireAll},
		{ID: cronOnce, Target: cronOnce, Cron: everySecond},
		{Target: probeSubject, Period: heartbeat},
	})
	if err != nil {
		return time.Time{}, err
	}
	return added[0].Next.Time, nil
}
