// Command reminders sends a reminder and repeats it twice, a second apart.
// It needs `natsched serve` to be running.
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
)

const repeats = 2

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
	if _, err := c.Add(ctx, client.Spec{
		ID:      "invoice-7",
		Target:  "invoices.remind",
		Period:  time.Second,
		Repeat:  new(repeats),
		Payload: []byte("invoice 7 is open"),
	}); err != nil {
		return err
	}

	waiting, stop := context.WithCancel(ctx)
	defer stop()
	worker, err := c.Work(ctx, "invoices.remind", func(_ context.Context, f client.Firing) error {
		fmt.Fprintf(out, "reminder %d: %s\n", f.Run, f.Payload)
		if f.Run > repeats {
			stop()
		}
		return nil
	}, client.WorkerConfig{})
	if err != nil {
		return err
	}
	<-waiting.Done()
	return worker.Drain(ctx)
}
