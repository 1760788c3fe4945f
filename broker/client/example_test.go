package client_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/natsched/natsched/broker/client"
	"github.com/natsched/natsched/broker/embedded"
	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/broker/service"
	"github.com/natsched/natsched/payload"
)

// connect stands in for nats.Connect and a running `natsched serve`.
func connect(ctx context.Context) (nc *nats.Conn, stop func()) {
	store, quiet := Must(os.MkdirTemp("", "natsched")), slog.New(slog.DiscardHandler)
	server := Must(embedded.Start(embedded.Config{Listen: "127.0.0.1:0", Store: store, NoSync: true, Logger: quiet}))
	scheduler := Must(service.Open(ctx, Must(server.Connect()), service.Config{Logger: quiet}))
	return Must(server.Connect()), func() {
		_ = scheduler.Shutdown(ctx)
		server.Shutdown()
		_ = os.RemoveAll(store)
	}
}

func Example() {
	ctx := context.Background()
	nc, stop := connect(ctx)
	defer stop()
	c := Must(client.New(nc, "default"))

	added := Must(c.Add(ctx, client.Spec{ID: "order-7", Target: "orders.timeout", Delay: 30 * time.Minute}))
	fmt.Println(added.ID, added.Status)
	for job, err := range c.List(ctx, payload.ListQuery{Target: "orders.>"}) {
		fmt.Println(job.ID, job.State, err)
	}
	Must(c.Remove(ctx, payload.ByID("order-7")))
	_, err := c.Get(ctx, "order-7")
	fmt.Println(errors.Is(err, client.ErrNotFound))
	// Output:
	// order-7 created
	// order-7 pending <nil>
	// true
}

func ExampleClient_Work() {
	ctx := context.Background()
	nc, stop := connect(ctx)
	defer stop()
	c := Must(client.New(nc, "default"))

	sent := make(chan string)
	worker := Must(c.Work(ctx, "mail.send", func(_ context.Context, f client.Firing) error {
		sent <- string(f.Payload)
		return nil
	}, client.WorkerConfig{}))
	Must(c.Add(ctx, client.Spec{Target: "mail.send", Immediate: true, Payload: []byte("welcome")}))
	fmt.Println(<-sent, worker.Drain(ctx))
	// Output: welcome <nil>
}

func ExampleClient_Pipeline() {
	ctx := context.Background()
	nc, stop := connect(ctx)
	defer stop()
	c := Must(client.New(nc, "default"))

	pipeline := Must(c.Pipeline(client.PipelineConfig{}))
	defer pipeline.Close()
	for range 1000 {
		if err := pipeline.Add(ctx, client.Spec{Target: "mail.send", Delay: time.Hour}); err != nil {
			fmt.Println(err)
		}
	}
	fmt.Println(pipeline.Wait(ctx), Must(c.Stats(ctx)).Jobs)
	// Output: <nil> 1000
}

func ExampleClient_Apply() {
	ctx := context.Background()
	nc, stop := connect(ctx)
	defer stop()
	c := Must(client.New(nc, "default"))
	for range 2 {
		applied := Must(c.Apply(ctx, client.Set{Name: "billing", Jobs: []client.Spec{
			{ID: "nightly", Target: "billing.close", Cron: "0 2 * * *"},
		}}))
		fmt.Println(applied.Added, "added,", applied.Unchanged, "unchanged")
	}
	// Output:
	// 1 added, 0 unchanged
	// 0 added, 1 unchanged
}

func ExampleKind() {
	ctx := context.Background()
	nc, stop := connect(ctx)
	defer stop()
	c := Must(client.New(nc, "default", client.WithAddMiddleware(func(_ context.Context, spec *client.Spec) error {
		spec.Headers["Origin"] = []string{"checkout"}
		return nil
	})))
	logged := func(next client.Handler) client.Handler {
		return func(ctx context.Context, f client.Firing) error {
			fmt.Println("from", f.Header.Get("Origin"))
			return next(ctx, f)
		}
	}

	type Charge struct{ Cents int }
	charges, charged := client.Kind[Charge]{Subject: "payments.charge"}, make(chan struct{})
	worker := Must(charges.Work(ctx, c, func(_ context.Context, f client.Firing, charge Charge) error {
		fmt.Println(f.Key, charge.Cents)
		close(charged)
		return nil
	}, client.WorkerConfig{Middleware: []client.Middleware{logged}}))
	Must(charges.Add(ctx, c, Charge{Cents: 500}, client.Spec{Immediate: true, Key: "customer-42"}))
	<-charged
	Check(worker.Drain(ctx))
	// Output:
	// from checkout
	// customer-42 500
}
