// Command ordertimeout gives two orders a time limit and pays for one. Only the
// other is cancelled. It needs `natsched serve` to be running.
package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/natsched/natsched/broker/client"
	"github.com/natsched/natsched/payload"
)

const timeToPay = 2 * time.Second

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

func run(ctx context.Context, nc *nats.Conn, out io.Writer) error {
	c, err := client.New(nc, "default")
	if err != nil {
		return err
	}
	// The order's own number names the job, so payment needs no look-up to cancel it.
	for _, order := range []string{"order-1", "order-2"} {
		job := client.Spec{ID: order, Target: "orders.timeout", Delay: timeToPay}
		if _, err := c.Add(ctx, job); err != nil {
			return err
		}
		fmt.Fprintln(out, order, "placed")
	}
	if _, err := c.Remove(ctx, payload.ByID("order-1")); err != nil {
		return err
	}
	fmt.Fprintln(out, "order-1 paid")

	waiting, stop := context.WithCancel(ctx)
	defer stop()
	worker, err := c.Work(ctx, "orders.timeout", func(_ context.Context, f client.Firing) error {
		// A real shop checks here that the order is still unpaid: a payment can cross a firing.
		fmt.Fprintln(out, f.Job, "cancelled: not paid in time")
		stop()
		return nil
	}, client.WorkerConfig{})
	if err != nil {
		return err
	}
	<-waiting.Done()
	return worker.Drain(ctx)
}
