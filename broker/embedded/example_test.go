package embedded_test

import (
	"fmt"
	"log"
	"os"

	"github.com/natsched/natsched/broker/embedded"
)

func Example() {
	store, err := os.MkdirTemp("", "natsched") // a real program uses DefaultStore
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(store) }()

	server, err := embedded.Start(embedded.Config{Listen: "127.0.0.1:0", Store: store})
	if err != nil {
		log.Fatal(err)
	}
	defer server.Shutdown()

	nc, err := server.Connect()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(nc.Status())
	// Output: CONNECTED
}
