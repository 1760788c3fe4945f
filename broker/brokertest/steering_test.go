package brokertest_test

import (
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/natsched/natsched/broker/brokertest"
	"github.com/natsched/natsched/broker/client"
	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
)

func TestHandlerSteersItsRetries(t *testing.T) {
	b := brokertest.Start(t)
	got, declined := &arrivals{b: b, start: b.Now()}, errors.New("declined")
	results := []error{
		fmt.Errorf("not yet: %w", client.Snooze(time.Hour)), client.Snooze(-time.Hour),
		client.RetryAfter(declined, 2*time.Hour), declined, declined, declined,
	}
	var attempts []string
	worker := Must(b.Client.Work(t.Context(), "dunning", func(_ context.Context, f client.Firing) error {
		got.note()
		attempts = append(attempts, fmt.Sprint(f.Attempt, f.Last))
		return results[len(attempts)-1]
	}, client.WorkerConfig{}))
	add(t, b.Client, client.Spec{Target: "dunning", Immediate: true, Attempts: 4, Backoffs: []time.Duration{day, 3 * day}})
	b.Advance(30 * day)
	Check(worker.Drain(t.Context()))
	got.want(t, 0, time.Hour, time.Hour, 3*time.Hour, 3*time.Hour+3*day, 3*time.Hour+6*day)
	Equal(t, "attempts", attempts, []string{"1 false", "1 false", "1 false", "2 false", "3 false", "4 true"})
	Equal(t, "dead", Must(b.Client.Stats(t.Context())).Dead, 1)
}

func TestDelayUntilATimeThatHasPassed(t *testing.T) {
	b := brokertest.Start(t)
	got := work(t, b, b.Client, "soon", nil)
	for _, delay := range []time.Duration{-day, -1, time.Minute} {
		add(t, b.Client, client.Spec{Target: "soon", Delay: delay})
	}
	b.Advance(day)
	got.want(t, 0, 0, time.Minute)
}

func TestHeldTargetWaitsWhileOthersFire(t *testing.T) {
	b, ctx := brokertest.Start(t), t.Context()
	held, other := work(t, b, b.Client, "bank.charge", nil), work(t, b, b.Client, "mail", nil)
	Must(b.Client.StandbyTarget(ctx, "bank.>"))
	add(t, b.Client, client.Spec{Target: "bank.charge", Delay: time.Hour})
	add(t, b.Client, client.Spec{Target: "mail", Delay: time.Hour})
	if _, err := b.Client.StandbyTarget(ctx, " "); !errors.Is(err, client.ErrInvalid) {
		t.Errorf("holding an empty target: %v", err)
	}
	b.Advance(day)
	Must(b.Client.StartTarget(ctx, "bank.>"))
	b.Advance(0)
	held.want(t, day)
	other.want(t, time.Hour)
}

func TestFiringsComeByPriorityAndKnowTheirJob(t *testing.T) {
	b := brokertest.Start(t)
	got := make(chan string, 2)
	Must(b.Client.Work(t.Context(), "report", func(_ context.Context, f client.Firing) error {
		got <- fmt.Sprintf("%s %q %q %d", f.Zone, f.Key, f.Tags, len(f.Header))
		return nil
	}, client.WorkerConfig{Concurrency: 1}))
	add(t, b.Client, client.Spec{Target: "report", Delay: time.Hour})
	add(t, b.Client, client.Spec{Target: "report", Delay: time.Hour, Priority: 1, Zone: "Asia/Tokyo", Key: "acme", Tags: []string{"b", "a"}})
	b.Advance(time.Hour)
	Equal(t, "first", <-got, `Asia/Tokyo "acme" ["a" "b"] 0`)
	Equal(t, "second", <-got, `UTC "" [] 0`)
}

type charge struct{ Cents int }

type xmlCodec struct{}

func (xmlCodec) Marshal(value any) ([]byte, error)     { return xml.Marshal(value) }
func (xmlCodec) Unmarshal(data []byte, into any) error { return xml.Unmarshal(data, into) }

func TestKindCarriesValuesAndBuriesWhatItCannotDecode(t *testing.T) {
	for encoded, codec := range map[string]client.Codec{`{"Cents":5}`: nil, "<charge><Cents>5</Cents></charge>": xmlCodec{}} {
		b, ctx := brokertest.Start(t), t.Context()
		charges, got := client.Kind[charge]{Subject: "charge", Codec: codec}, make(chan string, 2)
		Must(charges.Work(ctx, b.Client, func(_ context.Context, f client.Firing, c charge) error {
			got <- fmt.Sprintf("%d %s", c.Cents, f.Payload)
			return nil
		}, client.WorkerConfig{}))
		Must(charges.Add(ctx, b.Client, charge{5}, client.Spec{Delay: time.Hour}))
		add(t, b.Client, client.Spec{Target: "charge", Immediate: true, Payload: []byte("junk")})
		for _, spec := range []client.Spec{{Target: "refund"}, {Payload: []byte("x")}} {
			if _, err := charges.Add(ctx, b.Client, charge{}, spec); !errors.Is(err, client.ErrInvalid) {
				t.Errorf("adding %+v: %v", spec, err)
			}
		}
		b.Advance(day)
		Equal(t, "handled", len(got), 1)
		Equal(t, "value", <-got, "5 "+encoded)
		dead := Must(b.Client.ListPage(ctx, payload.ListQuery{State: payload.StateDead})).Jobs[0]
		if dead.Failures != 1 || !strings.Contains(dead.LastError, "the payload is not a brokertest_test.charge: ") {
			t.Errorf("died after %d attempts with %q", dead.Failures, dead.LastError)
		}
	}
}

type traceKey struct{}

func TestMiddlewareSeesEveryAddAndEveryFiring(t *testing.T) {
	b, errUntraced := brokertest.Start(t, brokertest.WithRealClock()), errors.New("no trace")
	c := Must(client.New(b.Conn, "default", client.WithAddMiddleware(func(ctx context.Context, spec *client.Spec) error {
		trace, ok := ctx.Value(traceKey{}).(string)
		if !ok {
			return errUntraced
		}
		spec.Headers["Path"] = append(spec.Headers["Path"], trace)
		return nil
	})))
	passing := func(name string) client.Middleware {
		return func(next client.Handler) client.Handler {
			return func(ctx context.Context, f client.Firing) error {
				f.Header["Path"] = append(f.Header["Path"], name)
				return next(ctx, f)
			}
		}
	}
	ctx, got := context.WithValue(t.Context(), traceKey{}, "add"), make(chan []string, 4)
	Must(c.Work(ctx, "traced", func(_ context.Context, f client.Firing) error {
		got <- f.Header["Path"]
		return nil
	}, client.WorkerConfig{Middleware: []client.Middleware{passing("outer"), passing("inner")}}))

	spec, pipeline := client.Spec{Target: "traced", Immediate: true, Headers: client.Header{"Path": {"caller"}}}, Must(c.Pipeline(client.PipelineConfig{}))
	defer pipeline.Close()
	Must(c.Add(ctx, spec))
	Must(c.Batch(ctx, []client.Spec{spec}))
	Must(c.Submit(ctx, spec))
	Check(pipeline.Add(ctx, spec))
	Eventually(t, "all four fire", func() bool { return len(got) == 4 })
	for range 4 {
		Equal(t, "path", <-got, []string{"caller", "add", "outer", "inner"})
	}
	if _, err := c.Add(t.Context(), spec); !errors.Is(err, errUntraced) {
		t.Errorf("an add that the middleware refused: %v", err)
	}
}

func TestRateCountsTheTimeThatTheTestLetsPass(t *testing.T) {
	b := brokertest.Start(t)
	Must(b.Client.Register(t.Context(), client.Runner{Target: "mail", RatePerKey: 1.0 / 3600}))
	got := work(t, b, b.Client, "mail", nil)
	for _, delay := range []time.Duration{time.Hour, day} {
		add(t, b.Client, client.Spec{Target: "mail", Key: "k", Delay: delay})
	}
	b.Advance(2 * day)
	got.want(t, time.Hour, day)
}

func TestHandlerThatEndsItsGoroutineHasFailed(t *testing.T) {
	b := brokertest.Start(t)
	Must(b.Client.Work(t.Context(), "mail", func(context.Context, client.Firing) error {
		runtime.Goexit()
		return nil
	}, client.WorkerConfig{Concurrency: 1}))
	add(t, b.Client, client.Spec{Target: "mail", Immediate: true, Attempts: 3})
	b.Advance(day)
	Equal(t, "dead", Must(b.Client.Stats(t.Context())).Dead, 1)
}
