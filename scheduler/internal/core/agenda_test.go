package core

import (
	"testing"
	"time"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
)

func TestJobThatSkipsToBeforeAnotherDueJobStillFires(t *testing.T) {
	r := newRig(t, DefaultCompaction)
	r.run(0, r.adding(
		payload.Spec{ID: "skips", Period: time.Second, Misfire: payload.MisfireSkip, Grace: 500 * time.Millisecond},
		payload.Spec{ID: "other", Delay: 2100 * time.Millisecond},
	))
	r.run(2200 * time.Millisecond)
	r.run(lazyCommit)
	Equal(t, "sent", r.sent, []string{"other", "skips"})
}
