package webhook_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/natsched/natsched/broker/internal/webhook"
)

func Example() {
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		fmt.Println(r.Method, r.URL.Path, r.Header.Get("Idempotency-Key"))
	}))
	defer receiver.Close()

	sender, err := webhook.New(webhook.Config{Allow: []string{receiver.Listener.Addr().String()}})
	if err != nil {
		log.Fatal(err)
	}
	defer sender.Close()

	call := webhook.Call{URL: receiver.URL + "/expire", Body: []byte("order 7"), FiringID: "firing-1"}
	if err := sender.Send(context.Background(), call); err != nil {
		log.Fatal(err)
	}
	fmt.Println(sender.Check("https://example.com/expire"))
	// Output:
	// POST /expire firing-1
	// callback host is not allowed: start the scheduler with --allow-callback example.com:443
}
