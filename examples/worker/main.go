// Command worker charges three cards: one at once, one after a retry, and one
// never. It needs `natsched serve` to be running.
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

// charge stands in for a bank. A real one gets f.ID as its idempotency key,
// since a firing that is not confirmed comes again.
func charge(_ context.Context, f client.Firing) error {
	switch card := string(f.Payload); {
	case card == "expired":
		return client.Permanent(errors.New("the card has expired"))
	case card == "busy" && f.Attempt == 1:
		return errors.New("the bank is busy")
	}
	return nil
}

func run(ctx context.Context, nc *nats.Conn, out io.Writer) error {
	const subject = "payments.charge"
	c, err := client.New(nc, "default")
	if err != nil {
		return err
	}
	worker, err := c.Work(ctx, subject, charge, client.WorkerConfig{
		Concurrency: 4,
		LockKey:     func(f client.Firing) string { return f.Header.Get("Customer") },
	})
	if err != nil {
		return err
	}
	ends := make(chan client.Event, 16)
	if _, err := c.Listen(ctx, func(e client.Event) {
		if e.Target == subject {
			ends <- e
		}
	}, payload.EventFired, payload.EventDead); err != nil {
		return err
	}

	for _, card := range []string{"good", "busy", "expired"} {
		if _, err := c.Add(ctx, client.Spec{
			ID: "charge-" + card, Target: subject, Immediate: true, Backoff: 100 * time.Millisecond,
			Headers: client.Header{"Customer": {"42"}}, Payload: []byte(card),
		}); err != nil {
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
