package delivery

import (
	"testing"
	"time"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/dispatch"
	"github.com/natsched/natsched/scheduler/internal/record"
)

// The one that is heard may be a worker that the last leader had given up, and not the one that it counted.
func TestAFullCountOfWorkersSettlesNothingUntilAllHaveHadTimeToAsk(t *testing.T) {
	m := New(2, dispatch.New(), []record.Pulled{{Subject: "work", Group: "natsched", Workers: 1}})
	start := time.Unix(1e9, 0)
	m.Begin(Env{Real: start, Leased: true})
	m.workers.join(workerName{"stalled", "work", "natsched"}, &Pull{Pull: payload.Pull{Received: 1}})
	if !m.MissesWorkers() {
		t.Error("no worker is missed at once, though a live one may not have asked yet")
	}
	m.Begin(Env{Real: start.Add(takeoverWait), Leased: true})
	if m.MissesWorkers() {
		t.Error("a worker is still missed after the wait, with a full count")
	}
}
