package console

import (
	"context"
	"time"

	"github.com/natsched/natsched/broker/client"
	"github.com/natsched/natsched/payload"
)

const runnerLabel = "runner"

var (
	workersGauge        = gauge("natsched_runner_workers", "Workers that have pulled lately.", runnerLabel)
	freeGauge           = gauge("natsched_runner_free_places", "How many more firings the runner's workers could start.", runnerLabel)
	runnerInFlightGauge = gauge("natsched_runner_in_flight", "The runner's firings that are sent and not yet finished.", runnerLabel)
	backlogGauge        = gauge("natsched_runner_backlog", "The runner's firings that are due and have yet to be sent.", runnerLabel)
	backlogAgeGauge     = gauge("natsched_runner_backlog_age_seconds", "Time since the oldest firing of the backlog was due; 0 with no backlog.", runnerLabel)
	runnerHeldGauge     = gauge("natsched_runner_held", "1 if the runner's target is in standby, else 0.", runnerLabel)
)

// runners is empty if the tenant does not answer, so that the rest of a scrape still arrives.
func (c statusCollector) runners(ctx context.Context, tenant string) []payload.Runner {
	asker, err := client.New(c.conn.get(), tenant)
	if err != nil {
		return nil
	}
	runners, _ := asker.Runners(ctx)
	return runners
}

// reportRunners leaves out learned subjects, whose number grows with the load.
func reportRunners(report reporter, runners []payload.Runner, now time.Time) {
	for _, runner := range runners {
		if runner.Learned {
			continue
		}
		var age time.Duration
		if !runner.OldestDue.IsZero() {
			age = max(now.Sub(runner.OldestDue.Time), 0)
		}
		report(workersGauge, float64(runner.Workers), runner.Target)
		report(freeGauge, float64(runner.Free), runner.Target)
		report(runnerInFlightGauge, float64(runner.InFlight), runner.Target)
		report(backlogGauge, float64(runner.Backlog), runner.Target)
		report(backlogAgeGauge, age.Seconds(), runner.Target)
		report(runnerHeldGauge, oneIf(runner.Held), runner.Target)
	}
}
