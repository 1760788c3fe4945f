package brokertest_test

import (
	"testing"
	"time"

	"github.com/natsched/natsched/broker/brokertest"
	"github.com/natsched/natsched/broker/client"
)

// An example has no *testing.T, so this one shows the body of a test.
func Example() {
	_ = reminderComesAfterThirtyDays
}

func reminderComesAfterThirtyDays(t *testing.T) {
	b := brokertest.Start(t)
	fired := make(chan client.Firing, 1)
	if _, err := b.Client.Subscribe(t.Context(), "trial.ends", func(f client.Firing) { fired <- f }); err != nil {
		t.Fatal(err)
	}
	if _, err := b.Client.Add(t.Context(), client.Spec{Target: "trial.ends", Delay: 30 * 24 * time.Hour}); err != nil {
		t.Fatal(err)
	}
	b.Advance(30 * 24 * time.Hour)
	if len(fired) != 1 {
		t.Error("no reminder came")
	}
}
