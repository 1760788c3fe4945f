package brokertest_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/natsched/natsched/broker/brokertest"
	"github.com/natsched/natsched/broker/client"
	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/broker/service"
	"github.com/natsched/natsched/payload"
)

const day = 24 * time.Hour

// arrivals holds how long after its creation each firing came, by the broker's clock.
type arrivals struct {
	b     *brokertest.Broker
	start time.Time
	mu    sync.Mutex
	times []time.Duration
}

func (a *arrivals) note() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.times = append(a.times, a.b.Now().Sub(a.start))
}

func (a *arrivals) want(t *testing.T, want ...time.Duration) {
	t.Helper()
	a.mu.Lock()
	defer a.mu.Unlock()
	if !slices.Equal(a.times, want) {
		t.Fatalf("firings came at %v, want %v", a.times, want)
	}
}

func work(t *testing.T, b *brokertest.Broker, c *client.Client, subject string, result error) *arrivals {
	t.Helper()
	a := &arrivals{b: b, start: b.Now()}
	if _, err := c.Work(t.Context(), subject, func(context.Context, client.Firing) error {
		a.note()
		return result
	}, client.WorkerConfig{}); err != nil {
		t.Fatal(err)
	}
	return a
}

func add(t *testing.T, c *client.Client, spec client.Spec) {
	t.Helper()
	if _, err := c.Add(t.Context(), spec); err != nil {
		t.Error(err)
	}
}

func TestLongDelayFiresOnTheMillisecond(t *testing.T) {
	b := brokertest.Start(t)
	if b.Now().Nanosecond() != 0 {
		t.Errorf("the clock starts at %v, not on a whole second", b.Now())
	}
	got := work(t, b, b.Client, "trial", nil)
	add(t, b.Client, client.Spec{Target: "trial", Delay: 30 * day})
	b.Advance(30*day - time.Millisecond)
	got.want(t)
	b.Advance(time.Millisecond)
	got.want(t, 30*day)
}

func TestAdvanceStopsAtEveryTickPastHeldAndPausedJobs(t *testing.T) {
	b := brokertest.Start(t)
	got := work(t, b, b.Client, "tick", nil)
	add(t, b.Client, client.Spec{Target: "nobody", Delay: time.Second})
	add(t, b.Client, client.Spec{ID: "paused", Target: "tick", Delay: time.Second})
	if _, err := b.Client.Pause(t.Context(), payload.ByID("paused")); err != nil {
		t.Fatal(err)
	}
	add(t, b.Client, client.Spec{Target: "tick", Period: day})
	b.Advance(3*day + time.Hour)
	got.want(t, day, 2*day, 3*day)
}

func TestAdvanceStopsAtEveryRetry(t *testing.T) {
	b := brokertest.Start(t)
	got := work(t, b, b.Client, "flaky", errors.New("down"))
	add(t, b.Client, client.Spec{Target: "flaky", Delay: time.Minute, Backoff: time.Minute, Attempts: 4})
	b.Advance(time.Hour)
	got.want(t, time.Minute, 2*time.Minute, 4*time.Minute, 8*time.Minute)
}

func TestAdvanceStopsForJitteredFirings(t *testing.T) {
	b := brokertest.Start(t)
	got := work(t, b, b.Client, "tick", nil)
	add(t, b.Client, client.Spec{Target: "tick", Period: day, Jitter: time.Hour})
	b.Advance(5*day + 2*time.Hour)
	if len(got.times) != 5 {
		t.Fatalf("firings came at %v, want 5", got.times)
	}
	for i, at := range got.times {
		if late := at - time.Duration(i+1)*day; late < 0 || late > time.Hour {
			t.Errorf("firing %d was put off by %v", i+1, late)
		}
	}
}

func TestAdvanceDeliversHeldJobsToANewWorker(t *testing.T) {
	b := brokertest.Start(t)
	add(t, b.Client, client.Spec{Target: "late", Delay: time.Second})
	b.Advance(time.Minute)
	got := work(t, b, b.Client, "late", nil)
	b.Advance(0)
	got.want(t, 0)
}

func TestAdvanceFollowsJobsThatSubscribersAdd(t *testing.T) {
	b := brokertest.Start(t, brokertest.WithService(service.Config{Tenants: []service.Tenant{{Name: "shop"}, {Name: "mail"}}}))
	shop, mail := b.ClientFor("shop"), b.ClientFor("mail")
	got := work(t, b, mail, "mail.send", nil)
	if _, err := shop.Subscribe(t.Context(), "shop.paid", func(client.Firing) {
		add(t, mail, client.Spec{Target: "mail.send", Immediate: true})
		add(t, mail, client.Spec{Target: "mail.send", Delay: time.Hour})
	}); err != nil {
		t.Fatal(err)
	}
	add(t, shop, client.Spec{Target: "shop.paid", Delay: time.Hour})
	b.Advance(day)
	got.want(t, time.Hour, 2*time.Hour)
}

func TestJumpMissesTicks(t *testing.T) {
	b := brokertest.Start(t)
	got := work(t, b, b.Client, "tick", nil)
	add(t, b.Client, client.Spec{Target: "tick", Period: time.Hour})
	b.Jump(day)
	got.want(t, day)
	b.Jump(-2 * time.Hour)
	got.want(t, day)
}

func TestCronFromAChosenDate(t *testing.T) {
	friday := time.Date(2030, time.March, 1, 0, 0, 0, 0, time.UTC)
	b := brokertest.Start(t, brokertest.StartingAt(friday))
	got := work(t, b, b.Client, "report", nil)
	add(t, b.Client, client.Spec{Target: "report", Cron: "0 9 * * MON-FRI"})
	b.Advance(4 * day)
	got.want(t, 9*time.Hour, 3*day+9*time.Hour)
}

func TestJobsOutliveARestart(t *testing.T) {
	b := brokertest.Start(t)
	got := work(t, b, b.Client, "later", nil)
	add(t, b.Client, client.Spec{Target: "later", Delay: time.Hour})
	add(t, b.Client, client.Spec{Target: "later", Delay: day})
	b.Stop()
	b.Advance(2 * time.Hour)
	got.want(t)
	b.Restart()
	Equal(t, "workers", Must(b.Client.Runners(t.Context()))[0].Workers, 1)
	b.Advance(day)
	got.want(t, 2*time.Hour, day)
}

func TestRealClockRunsByItself(t *testing.T) {
	b := brokertest.Start(t, brokertest.WithRealClock())
	fired := make(chan string, 2)
	if _, err := b.Client.Subscribe(t.Context(), "soon", func(f client.Firing) { fired <- f.Job }); err != nil {
		t.Fatal(err)
	}
	add(t, b.Client, client.Spec{ID: "far", Target: "soon", Delay: day})
	add(t, b.Client, client.Spec{ID: "near", Target: "soon", Delay: 20 * time.Millisecond})
	if job := <-fired; job != "near" {
		t.Fatalf("%s fired first", job)
	}
	b.Advance(day)
	if len(fired) != 1 {
		t.Error("Advance did not put a real clock ahead")
	}
}

func TestExample(t *testing.T) { reminderComesAfterThirtyDays(t) }

func TestNATSConfigReachesTheServer(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "nats.conf")
	if err := os.WriteFile(file, []byte("max_payload: 131072"), 0o600); err != nil {
		t.Fatal(err)
	}
	if got := brokertest.Start(t, brokertest.WithNATSConfig(file)).Conn.MaxPayload(); got != 131072 {
		t.Errorf("max_payload is %d, want the file's 131072", got)
	}
}
