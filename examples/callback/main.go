// Command callback schedules an HTTP request to a receiver of its own, which
// checks the signature. It needs a scheduler that may call 127.0.0.1, and the
// scheduler's secret in NATSCHED_CALLBACK_SECRET.
package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/nats-io/nats.go"
	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/natsched/natsched/broker/client"
)

func main() {
	secret := os.Getenv("NATSCHED_CALLBACK_SECRET")
	if secret == "" {
		log.Fatal("NATSCHED_CALLBACK_SECRET is not set: give it the scheduler's callback secret")
	}
	nc, err := nats.Connect(cmp.Or(os.Getenv("NATS_URL"), nats.DefaultURL))
	if err != nil {
		log.Fatal(err)
	}
	if err := run(context.Background(), nc, secret, os.Stdout); err != nil {
		log.Fatal(err)
	}
	nc.Close()
}

// receiver passes on the body of each signed request. Its 2xx confirms the firing.
func receiver(verifier *webhooks.Webhook, received func(body []byte, err error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, 1<<20))
		if err == nil {
			err = verifier.Verify(body, r.Header)
		}
		if err != nil {
			http.Error(w, "bad signature", http.StatusUnauthorized)
		}
		received(body, err)
	}
}

func run(ctx context.Context, nc *nats.Conn, secret string, out io.Writer) error {
	verifier, err := webhooks.NewWebhook(secret)
	if err != nil {
		return err
	}
	c, err := client.New(nc, "default")
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	defer listener.Close()
	outcome := make(chan error, 1)
	server := &http.Server{ReadHeaderTimeout: 5 * time.Second, Handler: receiver(verifier, func(body []byte, err error) {
		if err == nil {
			fmt.Fprintf(out, "verified: %s\n", body)
		}
		outcome <- err
	})}
	go func() { _ = server.Serve(listener) }() // returns on Shutdown

	if _, err := c.Add(ctx, client.Spec{
		Target:   "http://" + listener.Addr().String() + "/reports",
		Delay:    500 * time.Millisecond,
		Attempts: 1, // this receiver does not outlive the first call
		Headers:  client.Header{"Content-Type": {"application/json"}},
		Payload:  []byte(`{"report":"daily"}`),
	}); err != nil {
		return err
	}
	select {
	case err = <-outcome:
	case <-ctx.Done():
		err = ctx.Err()
	}
	return cmp.Or(err, server.Shutdown(ctx))
}
