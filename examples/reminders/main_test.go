package main

import (
	"strings"
	"testing"

	"github.com/natsched/natsched/broker/brokertest"
)

func TestThreeReminders(t *testing.T) {
	b := brokertest.Start(t, brokertest.WithRealClock())
	var out strings.Builder
	if err := run(t.Context(), b.Conn, &out); err != nil {
		t.Fatal(err)
	}
	const want = `reminder 1: invoice 7 is open
reminder 2: invoice 7 is open
reminder 3: invoice 7 is open
`
	if out.String() != want {
		t.Errorf("printed:\n%swant:\n%s", out.String(), want)
	}
}
