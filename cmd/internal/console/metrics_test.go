package console

import (
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
)

func TestMetricsCountWhatHappened(t *testing.T) {
	s := startSite(t, Config{})
	s.kill("doomed", "failing", "no")
	s.receive("heard", "")
	s.add(
		payload.Spec{Target: "heard", At: time.Now().Add(-30 * time.Minute)},
		payload.Spec{Target: "unheard", Immediate: true},
		payload.Spec{Target: "later", Delay: time.Hour},
		payload.Spec{Target: "later", Delay: time.Hour},
		payload.Spec{ID: "resting", Target: "later", Delay: time.Hour},
	)
	s.do("POST", base+"pause", `{"id":"resting"}`).want(200)
	want := []string{
		`natsched_jobs{state="pending",tenant="default"} 2`,
		`natsched_jobs{state="held",tenant="default"} 1`,
		`natsched_jobs{state="paused",tenant="default"} 1`,
		`natsched_jobs{state="dead",tenant="default"} 1`,
		`natsched_jobs_accepted_total{tenant="default"} 6`,
		`natsched_firings_fired_total{tenant="default"} 1`,
		`natsched_firings_dead_total{tenant="default"} 1`,
		`natsched_attempts_failed_total{tenant="default"} 1`,
		`natsched_lateness_seconds_bucket{tenant="default",le="300"} 0`,
		`natsched_lateness_seconds_bucket{tenant="default",le="3600"} 1`,
		`natsched_leader{tenant="default"} 1`,
	}
	var body string
	for _, line := range want {
		Eventually(t, "the metrics have "+line, func() bool {
			body = s.do("GET", "/metrics", "").want(200).body
			return strings.Contains(body, line+"\n")
		})
	}
	for _, name := range []string{"natsched_commit_seconds_count", "natsched_commit_bytes_total", "natsched_journal_bytes", "natsched_job_bytes"} {
		if !regexp.MustCompile(name + `\{tenant="default"\} [1-9]`).MatchString(body) {
			t.Errorf("%s is zero or missing", name)
		}
	}

	follower := startInstance(t, s.nats, Config{})
	if body := follower.do("GET", "/metrics", "").want(200, `natsched_leader{tenant="default"} 0`).body; strings.Contains(body, "natsched_jobs{") {
		t.Error("a follower reports jobs too, so a sum would count them twice")
	}
}

func TestMetricsShowTheLoadOfRegisteredRunners(t *testing.T) {
	s := startSite(t, Config{})
	s.keepBusy("mail.*")
	s.do("POST", base+"register", `{"target":"https://example.com"}`).want(200)
	s.do("POST", base+"standby", `{"target":"https://example.com"}`).want(200)
	s.add(payload.Spec{Target: "mail.a", Key: "k", At: time.Now().Add(-2 * time.Hour)}, payload.Spec{Target: "mail.a", Key: "k", At: time.Now().Add(-time.Hour)})
	Must(s.nc.Subscribe("learned", func(msg *nats.Msg) { _ = msg.Respond(nil) }))
	s.add(payload.Spec{Target: "learned", Immediate: true})
	Eventually(t, "a subject is learned", func() bool { return strings.Contains(s.do("GET", base+"runners", "").body, `"learned":true`) })

	var body string
	for _, line := range []string{
		`natsched_runner_workers{runner="mail.*",tenant="default"} 1`,
		`natsched_runner_in_flight{runner="mail.*",tenant="default"} 1`,
		`natsched_runner_free_places{runner="mail.*",tenant="default"} 1`,
		`natsched_runner_backlog{runner="mail.*",tenant="default"} 1`,
		`natsched_runner_backlog_age_seconds{runner="mail.*",tenant="default"} 36`,
		`natsched_runner_backlog_age_seconds{runner="https://example.com",tenant="default"} 0`,
		`natsched_runner_held{runner="https://example.com",tenant="default"} 1`,
		`natsched_held_targets{tenant="default"} 1`,
	} {
		Eventually(t, "the metrics have "+line, func() bool {
			body = s.do("GET", "/metrics", "").want(200).body
			return strings.Contains(body, line)
		})
	}
	if strings.Contains(body, `runner="learned"`) {
		t.Error("a learned subject has series of its own, so their number has no bound")
	}
}

func TestAlertsAndManualNameRealMetrics(t *testing.T) {
	s := startSite(t, Config{})
	s.do("POST", base+"register", `{"target":"work"}`).want(200)
	scraped := s.do("GET", "/metrics", "").want(200).body
	manual := string(Must(os.ReadFile("../../../docs/monitoring.md")))
	alerts := string(Must(os.ReadFile("../../../packaging/alerts.yml")))
	for _, name := range regexp.MustCompile(`natsched_\w+`).FindAllString(alerts+manual, -1) {
		if !strings.Contains(scraped, "\n"+name+"{") && !strings.Contains(scraped, "# TYPE "+name+" ") {
			t.Errorf("%s is not a metric", name)
		}
	}
	for _, match := range regexp.MustCompile(`# TYPE (natsched_\w+)`).FindAllStringSubmatch(scraped, -1) {
		if name := match[1]; !strings.Contains(manual, "`"+name+"`") {
			t.Errorf("the manual leaves out %s", name)
		}
	}
}

func firedEvents(n int) []payload.Event {
	events, now := make([]payload.Event, n), time.Now()
	for i := range events {
		events[i] = payload.Event{Kind: payload.EventFired, Time: payload.TimeOf(now), Due: payload.TimeOf(now.Add(-time.Millisecond))}
	}
	return events
}

func TestObservingAllocatesNothing(t *testing.T) {
	m, events := NewMetrics(), firedEvents(100)
	tenant := strings.Clone("default")
	if allocations := testing.AllocsPerRun(100, func() { m.Events(tenant, events) }); allocations > 0 {
		t.Errorf("Events allocates %v times", allocations)
	}
}

func BenchmarkEvents(b *testing.B) {
	m, events := NewMetrics(), firedEvents(256)
	for b.Loop() {
		m.Events("default", events)
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*len(events)), "ns/event")
}
