package service_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/natsched/natsched/broker/client"
	"github.com/natsched/natsched/broker/embedded"
	"github.com/natsched/natsched/broker/service"
)

func Example() {
	check := func(err error) {
		if err != nil {
			log.Panic(err)
		}
	}
	ctx := context.Background()

	// Any connection to a server with JetStream will do.
	store, err := os.MkdirTemp("", "natsched-example-")
	check(err)
	defer func() { check(os.RemoveAll(store)) }()
	server, err := embedded.Start(embedded.Config{NoListen: true, Store: store})
	check(err)
	defer server.Shutdown()
	nc, err := server.Connect()
	check(err)

	// In standby it takes jobs, and fires none until the program is ready for them.
	scheduler, err := service.Open(ctx, nc, service.Config{Standby: true})
	check(err)
	check(scheduler.WaitReady(ctx))
	jobs, err := client.New(nc, "default")
	check(err)
	_, err = jobs.Add(ctx, client.Spec{Target: "greet", Delay: 10 * time.Millisecond, Payload: []byte("hello")})
	check(err)
	fmt.Println(scheduler.State())

	greetings, err := nc.SubscribeSync("greet")
	check(err)
	check(scheduler.Start())
	msg, err := greetings.NextMsg(time.Minute)
	check(err)
	fmt.Println(string(msg.Data))

	check(scheduler.Shutdown(ctx))
	fmt.Println(scheduler.State())
	// Output:
	// standby
	// hello
	// shut down
}
