package otelnatsched_test

import (
	"context"
	"errors"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/baggage"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/natsched/natsched/broker/brokertest"
	"github.com/natsched/natsched/broker/client"
	"github.com/natsched/natsched/broker/client/otelnatsched"
	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
)

type rig struct {
	*brokertest.Broker
	cfg      otelnatsched.Config
	traced   *client.Client
	tracer   trace.Tracer
	exporter *tracetest.InMemoryExporter
}

func start(t *testing.T) *rig {
	r := &rig{Broker: brokertest.Start(t), exporter: tracetest.NewInMemoryExporter()}
	provider := sdktrace.NewTracerProvider(sdktrace.WithSyncer(r.exporter))
	r.cfg = otelnatsched.Config{TracerProvider: provider, Propagator: propagation.NewCompositeTextMapPropagator(propagation.TraceContext{}, propagation.Baggage{})}
	r.tracer = provider.Tracer("test")
	r.traced = Must(client.New(r.Conn, payload.DefaultTenant, client.WithAddMiddleware(otelnatsched.TraceAdds(r.cfg))))
	return r
}

// work starts a worker within a span, which no firing must link to.
func (r *rig) work(t *testing.T, handler client.Handler) {
	ctx, _ := r.tracer.Start(t.Context(), "start-up")
	worker := Must(r.traced.Work(ctx, "mail.send", handler, client.WorkerConfig{Middleware: []client.Middleware{otelnatsched.TraceHandlers(r.cfg)}}))
	t.Cleanup(func() { Check(worker.Drain(context.Background())) })
}

func (r *rig) spans(name string) []tracetest.SpanStub {
	return slices.DeleteFunc(r.exporter.GetSpans(), func(s tracetest.SpanStub) bool { return s.Name != name })
}

func attributeOf(span tracetest.SpanStub, key attribute.Key) string {
	set := attribute.NewSet(span.Attributes...)
	if value, ok := set.Value(key); ok {
		return value.String()
	}
	return ""
}

func links(span tracetest.SpanStub) []trace.SpanID {
	return Each(span.Links, func(l sdktrace.Link) trace.SpanID { return l.SpanContext.SpanID() })
}

func TestHandlerLinksToTheAddDaysLater(t *testing.T) {
	r := start(t)
	ctx, request := r.tracer.Start(baggage.ContextWithBaggage(t.Context(), Must(baggage.Parse("shop=7"))), "request")
	Must(r.traced.Add(ctx, client.Spec{ID: "welcome", Target: "mail.send", Delay: 72 * time.Hour}))
	request.End()
	r.Stop()
	r.Restart()

	firingIDs := make(chan string, 5)
	r.work(t, func(ctx context.Context, f client.Firing) error {
		_, inner := r.tracer.Start(ctx, "smtp")
		inner.End()
		Equal(t, "baggage", baggage.FromContext(ctx).Member("shop").Value(), "7")
		switch firingIDs <- f.ID; len(firingIDs) {
		case 1:
			return client.Snooze(time.Minute)
		case 2:
			return errors.New("mailbox full")
		case 3:
			panic("nil map")
		case 4:
			return client.Throttle(time.Minute)
		}
		return nil
	})
	r.Advance(73 * time.Hour)

	create, handled := r.spans("create mail.send")[0], r.spans("process mail.send")
	Equal(t, "parent", create.Parent.SpanID(), request.SpanContext().SpanID())
	Equal(t, "kind", create.SpanKind, trace.SpanKindProducer)
	Equal(t, "statuses", Each(handled, func(s tracetest.SpanStub) sdktrace.Status { return s.Status }),
		[]sdktrace.Status{{}, {Code: codes.Error, Description: "mailbox full"}, {Code: codes.Error, Description: "the handler panicked"}, {}, {}})
	Equal(t, "attempts", Each(handled, func(s tracetest.SpanStub) string { return attributeOf(s, "natsched.firing.attempt") }), []string{"1", "1", "2", "3", "3"})
	Equal(t, "snoozed", attributeOf(handled[0], "natsched.firing.snoozed"), "true")
	Equal(t, "throttled", attributeOf(handled[3], "natsched.firing.throttled"), "true")
	for i, span := range handled {
		Equal(t, "links", links(span), []trace.SpanID{create.SpanContext.SpanID()})
		Equal(t, "has a parent", span.Parent.IsValid(), false)
		Equal(t, "kind", span.SpanKind, trace.SpanKindConsumer)
		Equal(t, "message id", attributeOf(span, "messaging.message.id"), <-firingIDs)
		Equal(t, "operation", attributeOf(span, "messaging.operation.type"), "process")
		Equal(t, "parent of the handler's span", r.spans("smtp")[i].Parent.SpanID(), span.SpanContext.SpanID())
	}
}

func TestJobKeepsItsOwnContextOrHasNone(t *testing.T) {
	r := start(t)
	r.work(t, func(context.Context, client.Firing) error { return nil })
	own := client.Header{"Traceparent": {"00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"}}
	Must(r.traced.Add(t.Context(), client.Spec{Target: "mail.send", Delay: time.Hour, Headers: own}))
	Must(r.Client.Add(t.Context(), client.Spec{Target: "mail.send", Delay: 2 * time.Hour}))
	r.Advance(2 * time.Hour)
	Equal(t, "links", Each(r.spans("process mail.send"), links), [][]trace.SpanID{{Must(trace.SpanIDFromHex("b7ad6b7169203331"))}, nil})
}

func TestDeclaringAgainUnderAnotherTraceChangesNothing(t *testing.T) {
	r := start(t)
	r.work(t, func(context.Context, client.Firing) error { return nil })
	nightly := client.Spec{ID: "nightly", Target: "mail.send", Period: 24 * time.Hour}
	Must(r.traced.Add(t.Context(), nightly))
	Equal(t, "status", Must(r.traced.Add(t.Context(), nightly)).Status, payload.StatusUnchanged)
	r.Advance(24 * time.Hour)
	Equal(t, "links", Each(r.spans("process mail.send"), links), [][]trace.SpanID{{r.spans("create mail.send")[0].SpanContext.SpanID()}})
}

func TestCallbackSecretsStayOutOfSpans(t *testing.T) {
	r := start(t)
	for _, target := range []string{"https://user:secret@hooks.example.com/secret?secret", "https://%secret"} {
		Check(otelnatsched.TraceAdds(r.cfg)(t.Context(), &client.Spec{Target: target, Headers: client.Header{}}))
	}
	Equal(t, "spans", Each(r.exporter.GetSpans(), func(s tracetest.SpanStub) string { return s.Name + ", " + attributeOf(s, "messaging.destination.name") }),
		[]string{"create https://hooks.example.com, https://hooks.example.com", "create callback, callback"})
}

func TestOthersDoNotLinkOpenTelemetry(t *testing.T) {
	deps := string(Must(exec.Command("go", "list", "-deps", "..", "../../../cmd/natsched").Output()))
	Equal(t, "links it", strings.Contains(deps, "go.opentelemetry.io"), false)
}
