// Command worker charges four cards: one at once, one after a retry, one after a
// snooze, and one never. It needs `natsched serve` to be running.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/natsched/natsched/broker/client"
	"github.com/natsched/natsched/payload"
)

func main() {
	nc, err := nats.Connect(cmp.Or(os.Getenv("NATS_URL"), nats.DefaultURL))
	if err != nil {
		log.Fatal(err)
	}
	if err := run(context.Background(), nc, os.Stdout); err != nil {
		log.Fatal(err)
	}
	nc.Close()
}

// Payment is the payload of a job.
type Payment struct {
	Card      string
	NotBefore time.Time
}

var payments = client.Kind[Payment]{Subject: "payments.charge"}

// charge stands in for a bank. A real one gets f.ID as its idempotency key,
// since a firing that is not confirmed comes again.
func charge(_ context.Context, f client.Firing, p Payment) error {
	switch wait := time.Until(p.NotBefore); {
	case wait > 0:
		return client.Snooze(wait)
	case p.Card == "expired":
		return client.Permanent(errors.New("the card has expired"))
	case p.Card == "busy" && f.Attempt == 1:
		return client.RetryAfter(errors.New("the bank is busy"), 100*time.Millisecond)
	}
	return nil
}

func run(ctx context.Context, nc *nats.Conn, out io.Writer) error {
	c, err := client.New(nc, "default")
	if err != nil {
		return err
	}
	worker, err := payments.Work(ctx, c, charge, client.WorkerConfig{Concurrency: 4})
	if err != nil {
		return err
	}
	ends := make(chan client.Event, 16)
	if _, err := c.Listen(ctx, func(e client.Event) {
		if e.Target == payments.Subject {
			ends <- e
		}
	}, payload.EventFired, payload.EventDead); err != nil {
		return err
	}

	for _, p := range []Payment{{Card: "good"}, {Card: "busy"}, {Card: "new", NotBefore: time.Now().Add(500 * time.Millisecond)}, {Card: "expired"}} {
		// The key keeps one customer's charges from running together, on any worker.
		if _, err := payments.Add(ctx, c, p, client.Spec{ID: "charge-" + p.Card, Immediate: true, Key: "customer-42"}); err != nil {
			return err
		}
		select {
		case end := <-ends:
			fmt.Fprintf(out, "%s: %s on attempt %d\n", end.ID, end.Kind, end.Attempt)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return worker.Drain(ctx)
}
