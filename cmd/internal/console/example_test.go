package console_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"strings"

	"github.com/natsched/natsched/broker/embedded"
	"github.com/natsched/natsched/broker/service"
	"github.com/natsched/natsched/cmd/internal/console"
)

// A program that embeds the scheduler can serve its console too.
func Example() {
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	ctx := context.Background()
	web, err := console.Listen(console.Config{Addr: "127.0.0.1:0"})
	check(err)

	store, err := os.MkdirTemp("", "natsched")
	check(err)
	defer func() { check(os.RemoveAll(store)) }()
	server, err := embedded.Start(embedded.Config{Listen: "127.0.0.1:0", Store: store})
	check(err)
	defer server.Shutdown()
	nc, err := server.Connect()
	check(err)

	metrics := console.NewMetrics()
	svc, err := service.Open(ctx, nc, service.Config{Observer: metrics})
	check(err)
	check(svc.WaitReady(ctx))
	web.Serve(nc, svc, metrics)

	response, err := http.Post(web.URL()+"/v1/tenants/default/jobs", "application/json",
		strings.NewReader(`{"id":"order-7","target":"orders.timeout","at":"2099-01-01T09:00:00Z"}`))
	check(err)
	defer response.Body.Close()
	added, err := io.ReadAll(response.Body)
	check(err)
	fmt.Println(response.Status, string(added))

	check(web.Shutdown(ctx))
	check(svc.Shutdown(ctx))
	// Output:
	// 201 Created {"id":"order-7","status":"created","next":"2099-01-01T09:00:00.000Z"}
}
