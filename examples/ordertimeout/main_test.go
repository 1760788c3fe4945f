package main

import (
	"strings"
	"testing"

	"github.com/natsched/natsched/broker/brokertest"
)

func TestOnlyTheUnpaidOrderIsCancelled(t *testing.T) {
	b := brokertest.Start(t, brokertest.WithRealClock())
	var out strings.Builder
	if err := run(t.Context(), b.Conn, &out); err != nil {
		t.Fatal(err)
	}
	const want = `order-1 placed
order-2 placed
order-1 paid
order-2 cancelled: not paid in time
`
	if out.String() != want {
		t.Errorf("printed:\n%swant:\n%s", out.String(), want)
	}
}
