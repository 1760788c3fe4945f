package main

import (
	"strings"
	"testing"

	"github.com/natsched/natsched/broker/brokertest"
)

func TestChargesEndAsTheirErrorsSay(t *testing.T) {
	b := brokertest.Start(t, brokertest.WithRealClock())
	var out strings.Builder
	if err := run(t.Context(), b.Conn, &out); err != nil {
		t.Fatal(err)
	}
	const want = `charge-good: fired on attempt 1
charge-busy: fired on attempt 2
charge-new: fired on attempt 1
charge-expired: dead on attempt 1
`
	if out.String() != want {
		t.Errorf("printed:\n%swant:\n%s", out.String(), want)
	}
}
