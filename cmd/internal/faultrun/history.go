package faultrun

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/natsched/natsched/broker/client"
	"github.com/natsched/natsched/payload"
)

type outcome int

const (
	acknowledged outcome = iota
	refused
	unknown
)

// request is an add, a replacement or a removal, with its answer.
type request struct {
	version int // its place among the job's requests, which an add carries as its payload
	removal bool
	due     time.Time
	parked  bool // due long after the run

	outcome  outcome
	answered time.Time
	reply    payload.Removed
}

func versionText(version int) string { return fmt.Sprint("version ", version) }

// message is a firing in the target stream.
type message struct {
	client.Firing
	stored time.Time
}

// history is all that a run saw. Every time in it is from one machine's clock.
type history struct {
	requests            map[string][]request // by job, in order
	messages            []message            // in the stream's order
	handlings           []handling           // by when they began
	orderedHandlings    []handling           // the same, for the numbered steps
	steps               map[string]int       // how many were acknowledged, by key
	pending             map[string]time.Time // the load's jobs that were left at the end, with their due times
	firstTick, lastTick time.Time            // the cron ticks that must be accounted for
	deadTicks           int64                // of the cron job with the default policy
	preloaded           int
	preloadedLeft       int
	faults              []fault
}

// drain waits until everything that was due by a time has fired.
func (c *cluster) drain(ctx context.Context, by time.Time) error {
	if !sleepUntil(ctx, by) {
		return context.Cause(ctx)
	}
	return c.await(ctx, "the last jobs to fire", func(ctx context.Context) error {
		return errors.Join(c.noneLeft(ctx, ">", by), c.noneLeft(ctx, c.callbacks.URL, by), c.firedSince(ctx, cronAll, by), c.firedSince(ctx, cronOnce, by))
	})
}

// noneLeft succeeds if every job for some subjects that was due by a time is done.
func (c *cluster) noneLeft(ctx context.Context, subjects string, by time.Time) error {
	due := payload.DueBetween(time.Unix(1, 0), by)
	due.Target = subjects
	left, err := c.client.Count(ctx, due)
	if err == nil && left > 0 {
		err = fmt.Errorf("%d are overdue", left)
	}
	return err
}

func (c *cluster) readPending(ctx context.Context, h *history) (err error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute) // Each search goes through the preloaded jobs.
	defer cancel()
	for _, subject := range []string{jobSubject, workSubject, c.callbacks.URL} {
		for job, err := range c.client.List(ctx, payload.ListQuery{Target: subject}) {
			if err != nil {
				return err
			}
			h.pending[job.ID] = job.Next.Time
		}
	}
	merging, err := c.client.Get(ctx, cronOnce)
	if err != nil {
		return err
	}
	h.deadTicks = merging.DeadFirings
	h.preloadedLeft, err = c.client.Count(ctx, payload.Selection{All: true, Target: preloadSubject})
	return err
}

func (c *cluster) readTarget(ctx context.Context, h *history) error {
	var stream jetstream.Stream
	err := c.await(ctx, "the target stream", func(ctx context.Context) (err error) {
		stream, err = c.js.Stream(ctx, targetStream)
		return err
	})
	if err != nil {
		return err
	}
	last := stream.CachedInfo().State.LastSeq
	consumer, err := stream.OrderedConsumer(ctx, jetstream.OrderedConsumerConfig{})
	if err != nil {
		return err
	}
	messages, err := consumer.Messages()
	if err != nil {
		return err
	}
	defer messages.Stop()
	for seq := uint64(0); seq < last; {
		msg, err := messages.Next(jetstream.NextMaxWait(c.cfg.Patience))
		if err != nil {
			return err
		}
		meta, err := msg.Metadata()
		if err != nil {
			return err
		}
		firing, _ := client.ParseFiring(msg.Subject(), msg.Headers(), msg.Data())
		h.messages, seq = append(h.messages, message{firing, meta.Timestamp}), meta.Sequence.Stream
	}
	return nil
}
