package console

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/natsched/natsched/broker/service"
	"github.com/natsched/natsched/payload"
)

const statusTimeout = 5 * time.Second

var (
	leaderGauge      = gauge("natsched_leader", "1 if this instance leads the tenant, else 0.")
	faultGauge       = gauge("natsched_fault", "1 if the tenant has stopped on this instance or its journal keeps failing, else 0.")
	jobsGauge        = gauge("natsched_jobs", "Jobs by state; for the state dead, dead firings that are kept.", "state")
	inFlightGauge    = gauge("natsched_firings_in_flight", "Firings sent and not yet finished.")
	jobBytesGauge    = gauge("natsched_job_bytes", "Size of the live jobs, as counted against the tenant's budget.")
	journalGauge     = gauge("natsched_journal_bytes", "Size of the journal, history included.")
	fullGauge        = gauge("natsched_full", "1 if the tenant is at its budget and refuses new jobs, else 0.")
	standbyGauge     = gauge("natsched_standby", "1 if the tenant is in standby and fires nothing, else 0.")
	heldTargetsGauge = gauge("natsched_held_targets", "Targets that are in standby on their own.")
)

func gauge(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, append([]string{tenantLabel}, labels...), nil)
}

// statusCollector reads the tenants at each scrape. Only a tenant's leader
// reports its jobs, so a sum over instances counts each job once.
type statusCollector struct {
	svc  *service.Service
	conn *connection
}

// A reporter gives one value of a tenant's gauge.
type reporter func(desc *prometheus.Desc, value float64, labels ...string)

func (statusCollector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{
		leaderGauge, faultGauge, jobsGauge, inFlightGauge, jobBytesGauge, journalGauge, fullGauge, standbyGauge, heldTargetsGauge,
		workersGauge, freeGauge, runnerInFlightGauge, backlogGauge, backlogAgeGauge, runnerHeldGauge,
	} {
		out <- desc
	}
}

func (c statusCollector) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), statusTimeout)
	defer cancel()
	for _, tenant := range c.svc.Status(ctx) {
		report := func(desc *prometheus.Desc, value float64, labels ...string) {
			out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, append([]string{tenant.Name}, labels...)...)
		}
		report(leaderGauge, oneIf(tenant.Leading))
		report(faultGauge, oneIf(tenant.Fault != nil))
		if !tenant.Leading {
			continue
		}
		stats := tenant.Stats
		for state, jobs := range map[payload.State]int{
			payload.StatePending:  stats.Jobs - stats.Held - stats.Retrying - stats.Paused,
			payload.StateHeld:     stats.Held,
			payload.StateRetrying: stats.Retrying,
			payload.StatePaused:   stats.Paused,
			payload.StateDead:     stats.Dead,
		} {
			report(jobsGauge, float64(jobs), string(state))
		}
		report(inFlightGauge, float64(stats.InFlight))
		report(jobBytesGauge, float64(stats.Bytes))
		report(journalGauge, float64(stats.JournalBytes))
		report(fullGauge, oneIf(stats.Full))
		report(standbyGauge, oneIf(stats.State == payload.ModeStandby))
		report(heldTargetsGauge, float64(len(stats.HeldTargets)))
		reportRunners(report, c.runners(ctx, tenant.Name), time.Now())
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
