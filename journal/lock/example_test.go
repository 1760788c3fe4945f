package lock_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/natsched/natsched/journal/lock"
)

func Example() {
	ctx := context.Background()
	js, stop := startJetStream()
	defer stop()

	locks, err := lock.Open(ctx, js, lock.Config{Owner: "billing-1"})
	if err != nil {
		log.Fatal(err)
	}
	err = locks.Do(ctx, "orders", "order-7", func(ctx context.Context, token uint64) error {
		fmt.Println("charging with token", token)

		_, err := locks.Try(ctx, "orders", "order-7")
		fmt.Println(errors.Is(err, lock.ErrHeld), err)
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// charging with token 1
	// true lock "order-7" in scope "orders" is held by "billing-1"
}

// startJetStream stands in for connecting to your own server.
func startJetStream() (js jetstream.JetStream, stop func()) {
	dir, err := os.MkdirTemp("", "locks")
	if err != nil {
		log.Fatal(err)
	}
	s, err := server.NewServer(&server.Options{DontListen: true, NoSigs: true, JetStream: true, StoreDir: dir})
	if err != nil {
		log.Fatal(err)
	}
	s.Start()
	if !s.ReadyForConnections(time.Minute) {
		log.Fatal("the server did not start")
	}
	nc, err := nats.Connect("", nats.InProcessServer(s))
	if err != nil {
		log.Fatal(err)
	}
	if js, err = jetstream.New(nc); err != nil {
		log.Fatal(err)
	}
	return js, func() {
		nc.Close()
		s.Shutdown()
		_ = os.RemoveAll(dir)
	}
}
