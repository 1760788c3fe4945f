package faultrun

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"time"

	"github.com/natsched/natsched/broker/client"
	"github.com/natsched/natsched/payload"
)

const (
	workerVariable = "NATSCHED_FAULTRUN_WORKER"

	handlerStarted  = "handler started"
	handlerFinished = "handler finished"
	handlerFailed   = "handler failed"

	// One worker alone, and each key, can carry twice this load.
	highestWorkRate = 40
	workKeys        = 16
	workConcurrency = 8
	workTime        = 100 * time.Millisecond
	// workAck is how long a frozen worker keeps its firings. The default would make each such fault take half a minute.
	workAck = 5 * time.Second
)

// handling is one call of a worker's handler, as the worker logs it.
type handling struct {
	Firing, Job, Payload string
	Subject, Key         string
	Due, Began, Ended    time.Time
	Finished             bool // It has succeeded.
	Called               bool // It is a callback's.
}

// serveWorker logs each handler's end before the firing is confirmed, so a kill cannot hide work that counted.
func serveWorker(urls string) error {
	log := slog.New(slog.NewJSONHandler(os.Stderr, nil))
	nc, err := dial(urls)
	if err != nil {
		return err
	}
	tenant, err := client.New(nc, payload.DefaultTenant, client.WithLogger(log))
	if err != nil {
		return err
	}
	worker, err := tenant.Work(context.Background(), "work.*", func(_ context.Context, firing client.Firing) error {
		h := handling{Firing: firing.ID, Job: firing.Job, Payload: string(firing.Payload), Subject: firing.Subject, Key: firing.Key, Due: firing.Due, Began: time.Now()}
		log.Info(handlerStarted, "handling", h)
		time.Sleep(workTime)
		if failsOnce(firing) {
			log.Info(handlerFailed, "handling", h)
			return errPlanned
		}
		h.Ended = time.Now()
		log.Info(handlerFinished, "handling", h)
		return nil
	}, client.WorkerConfig{Concurrency: workConcurrency, Ack: workAck})
	if err != nil {
		return err
	}
	log.Info("ready")
	<-worker.Done()
	return errors.New("the worker has stopped")
}

// noteFinished needs p.mu to be held.
func (p *process) noteFinished(h handling) {
	for i, started := range slices.Backward(p.handlings) {
		if started.Firing == h.Firing && started.Began.Equal(h.Began) {
			p.handlings[i].Finished, p.handlings[i].Ended = true, h.Ended
			return
		}
	}
}

func (c *cluster) startWorkers(ctx context.Context) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	for _, name := range []string{"worker1", "worker2"} {
		urls, err := c.linksToNodes(name, clientPort)
		if err != nil {
			return err
		}
		worker := c.newProcess(name)
		worker.command, worker.env = []string{self}, []string{workerVariable + "=" + urls}
		c.workers = append(c.workers, worker)
		if err := worker.start(); err != nil {
			return err
		}
	}
	return c.await(ctx, "the workers to start", func(context.Context) error { return allReady(c.workers) })
}

// stopWorkers notes all that they and the receiver of callbacks did, in the order in which it began.
func (c *cluster) stopWorkers(h *history) {
	all := c.callbacks.received()
	for _, worker := range c.workers {
		<-worker.end(os.Kill)
		all = append(all, worker.handlings...)
	}
	slices.SortFunc(all, func(a, b handling) int { return a.Began.Compare(b.Began) })
	for _, each := range all {
		if each.Subject == orderedSubject {
			h.orderedHandlings = append(h.orderedHandlings, each)
		} else {
			h.handlings = append(h.handlings, each)
		}
	}
}

// injectIntoWorker strikes a worker while it is busy, waits until the other has done its
// firings, and then until it has come back and takes its share again.
func (c *cluster) injectIntoWorker(ctx context.Context, kind Kind, victim *process) (f fault, err error) {
	awaitVictim := func(what string, happened func(sighting) bool) error {
		return c.await(ctx, victim.name+" to "+what, func(context.Context) error {
			if !happened(victim.seen()) {
				return fmt.Errorf("it has not: see %s", victim.log)
			}
			return nil
		})
	}
	if err := awaitVictim("be busy", func(s sighting) bool { return s.running > 0 }); err != nil {
		return f, err
	}
	f = fault{kind: kind, began: time.Now()}
	repair, err := c.strike(ctx, kind, victim)
	if err != nil {
		return f, err
	}
	// Its last request may yet be answered with firings.
	sentBy := f.began.Add(500 * time.Millisecond)
	sleepUntil(ctx, sentBy)
	err = c.await(ctx, "the other worker to take over", func(ctx context.Context) error { return c.noneLeft(ctx, workSubject, sentBy) })
	f.recovered = time.Now()
	if err = errors.Join(err, repair()); err != nil {
		return f, err
	}
	// By then a thawed worker is through with what had been sent to it before.
	back := time.Now().Add(5 * workTime)
	return f, awaitVictim("work again", func(s sighting) bool { return s.finished.After(back) })
}
