package console

import (
	"cmp"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"

	"github.com/natsched/natsched/broker/service"
	"github.com/natsched/natsched/payload"
)

const tenantLabel = "tenant"

var eventCounters = [...]struct {
	kind       payload.EventKind
	name, help string
}{
	{payload.EventScheduled, "natsched_jobs_accepted_total", "Jobs added or replaced."},
	{payload.EventFired, "natsched_firings_fired_total", "Firings delivered."},
	{payload.EventRemoved, "natsched_jobs_removed_total", "Jobs and dead firings removed on request."},
	{payload.EventFailed, "natsched_attempts_failed_total", "Attempts at a delivery that failed."},
	{payload.EventDead, "natsched_firings_dead_total", "Firings given up on."},
	{payload.EventSkipped, "natsched_firings_skipped_total", "Firings dropped: past their grace, or passed over by a change of timing."},
	{payload.EventRejected, "natsched_jobs_rejected_total", "Refusals announced by a rejected event, since the sender awaited no reply."},
}

// Metrics counts what a service does. Give it to the service as its Observer,
// and to [Server.Serve]. It has its own registry, so a process can hold several.
type Metrics struct {
	registry               *prometheus.Registry
	events                 [len(eventCounters)]*prometheus.CounterVec
	confirmed, unconfirmed *prometheus.CounterVec
	lateness               *prometheus.HistogramVec
	commits                *prometheus.HistogramVec
	commitBytes            *prometheus.CounterVec
	tenants                sync.Map // name → *tenantMetrics
}

// tenantMetrics spares the hot path a look-up by label.
type tenantMetrics struct {
	events                 [len(eventCounters)]prometheus.Counter
	confirmed, unconfirmed prometheus.Counter
	lateness               prometheus.Observer
	commits                prometheus.Observer
	commitBytes            prometheus.Counter
}

var _ service.Observer = (*Metrics)(nil)

// NewMetrics returns metrics that stand at zero.
func NewMetrics() *Metrics {
	m := &Metrics{registry: prometheus.NewRegistry()}
	factory, labels := promauto.With(m.registry), []string{tenantLabel}
	for i, counter := range eventCounters {
		m.events[i] = factory.NewCounterVec(prometheus.CounterOpts{Name: counter.name, Help: counter.help}, labels)
	}
	m.confirmed = factory.NewCounterVec(prometheus.CounterOpts{Name: "natsched_firings_confirmed_total", Help: "Firings delivered that a receiver confirmed."}, labels)
	m.unconfirmed = factory.NewCounterVec(prometheus.CounterOpts{Name: "natsched_firings_unconfirmed_total", Help: "Firings delivered that went out to silence."}, labels)
	m.lateness = factory.NewHistogramVec(prometheus.HistogramOpts{
		Name: "natsched_lateness_seconds", Help: "Time from when a firing was to go out, after its jitter and any time off, to when it was delivered.",
		Buckets: []float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 15, 60, 300, 3600},
	}, labels)
	m.commits = factory.NewHistogramVec(prometheus.HistogramOpts{
		Name: "natsched_commit_seconds", Help: "Time taken to write one commit to the journal.",
		Buckets: []float64{.0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 10},
	}, labels)
	m.commitBytes = factory.NewCounterVec(prometheus.CounterOpts{Name: "natsched_commit_bytes_total", Help: "Bytes written to the journal."}, labels)
	return m
}

func (m *Metrics) of(tenant string) *tenantMetrics {
	if known, ok := m.tenants.Load(tenant); ok {
		return known.(*tenantMetrics)
	}
	t := &tenantMetrics{
		confirmed:   m.confirmed.WithLabelValues(tenant),
		unconfirmed: m.unconfirmed.WithLabelValues(tenant),
		lateness:    m.lateness.WithLabelValues(tenant),
		commits:     m.commits.WithLabelValues(tenant),
		commitBytes: m.commitBytes.WithLabelValues(tenant),
	}
	for i, counter := range m.events {
		t.events[i] = counter.WithLabelValues(tenant)
	}
	m.tenants.Store(tenant, t)
	return t
}

// Events counts a tenant's events. It allocates nothing.
func (m *Metrics) Events(tenant string, events []payload.Event) {
	t := m.of(tenant)
	var counts [len(eventCounters)]int64
	for i := range events {
		event := &events[i]
		for n := range eventCounters {
			if eventCounters[n].kind == event.Kind {
				counts[n] += max(event.Count, 1)
				break
			}
		}
		if event.Kind == payload.EventFired {
			t.lateness.Observe(max(event.Time.Sub(cmp.Or(event.Next, event.Due).Time), 0).Seconds())
			if event.Confirmed {
				t.confirmed.Inc()
			} else {
				t.unconfirmed.Inc()
			}
		}
	}
	for n, count := range counts {
		if count > 0 {
			t.events[n].Add(float64(count))
		}
	}
}

// Commit records one write to a tenant's journal.
func (m *Metrics) Commit(tenant string, took time.Duration, bytes int) {
	t := m.of(tenant)
	t.commits.Observe(took.Seconds())
	t.commitBytes.Add(float64(bytes))
}

// gatherer joins the counts with what is read from svc at each scrape.
func (m *Metrics) gatherer(svc *service.Service, conn *connection, version string) prometheus.Gatherer {
	for _, tenant := range svc.Tenants() {
		m.of(tenant) // increase() misses the first event of a series that did not start at zero
	}
	live := prometheus.NewRegistry()
	live.MustRegister(statusCollector{svc, conn}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	promauto.With(live).NewGauge(prometheus.GaugeOpts{
		Name: "natsched_build_info", Help: "Always 1; the label gives the version.", ConstLabels: prometheus.Labels{"version": version},
	}).Set(1)
	return prometheus.Gatherers{m.registry, live}
}

func (a *api) scrape(w http.ResponseWriter, c *call) error {
	visible := a.metrics
	if !c.grant.all {
		visible = onlyTenants(a.metrics, c.grant.tenants)
	}
	promhttp.HandlerFor(visible, promhttp.HandlerOpts{}).ServeHTTP(w, c.Request)
	return nil
}

// onlyTenants leaves out the process's series too, which show the other tenants' load.
func onlyTenants(all prometheus.Gatherer, tenants []string) prometheus.GathererFunc {
	foreign := func(series *dto.Metric) bool {
		return !slices.ContainsFunc(series.Label, func(label *dto.LabelPair) bool {
			return label.GetName() == tenantLabel && slices.Contains(tenants, label.GetValue())
		})
	}
	return func() ([]*dto.MetricFamily, error) {
		families, err := all.Gather()
		for _, family := range families {
			family.Metric = slices.DeleteFunc(family.Metric, foreign)
		}
		return slices.DeleteFunc(families, func(family *dto.MetricFamily) bool { return len(family.Metric) == 0 }), err
	}
}
