package trial_test

import (
	"testing"
	"time"

	"github.com/natsched/natsched/broker/brokertest"
	"github.com/natsched/natsched/examples/trial"
)

func TestTrialEndsAfterThirtyDaysUnlessUpgraded(t *testing.T) {
	b := brokertest.Start(t)
	ctx := t.Context()
	ended := make(chan string, 10)
	_, err := trial.OnEnd(ctx, b.Client, func(user string) error {
		ended <- user
		return nil
	})
	check(t, err)
	check(t, trial.Begin(ctx, b.Client, "stays-free"))
	check(t, trial.Begin(ctx, b.Client, "pays"))

	b.Advance(trial.Length - time.Second)
	check(t, trial.Begin(ctx, b.Client, "stays-free"))
	check(t, trial.Upgrade(ctx, b.Client, "pays"))
	if len(ended) != 0 {
		t.Fatalf("the trial of %s ended early", <-ended)
	}

	b.Restart()
	b.Advance(time.Second)
	if len(ended) != 1 || <-ended != "stays-free" {
		t.Error("want one trial to end, that of stays-free")
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
