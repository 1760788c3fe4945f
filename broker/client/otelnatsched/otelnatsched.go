// Package otelnatsched links the OpenTelemetry trace that adds a job to the spans
// that handle its firings, however much later. It follows the messaging conventions.
package otelnatsched

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.44.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/natsched/natsched/broker/client"
)

const scope = "github.com/natsched/natsched/broker/client/otelnatsched"

// Config replaces OpenTelemetry's global settings. The zero value works.
type Config struct {
	TracerProvider trace.TracerProvider          // Nil means otel.GetTracerProvider().
	Propagator     propagation.TextMapPropagator // Nil means otel.GetTextMapPropagator().
}

func (c Config) withDefaults() (trace.Tracer, propagation.TextMapPropagator) {
	if c.TracerProvider == nil {
		c.TracerProvider = otel.GetTracerProvider()
	}
	if c.Propagator == nil {
		c.Propagator = otel.GetTextMapPropagator()
	}
	return c.TracerProvider.Tracer(scope, trace.WithSchemaURL(semconv.SchemaURL)), c.Propagator
}

// TraceAdds makes a create span for each new job, and stores its context in the
// job's headers. A job that has a context keeps it.
func TraceAdds(cfg Config) client.AddMiddleware {
	tracer, propagator := cfg.withDefaults()
	return func(ctx context.Context, spec *client.Spec) error {
		if trace.SpanContextFromContext(propagator.Extract(context.Background(), carrier(spec.Headers))).IsValid() {
			return nil
		}
		destination := destinationOf(spec.Target)
		attributes := messaging("create", destination)
		if spec.ID != "" {
			attributes = append(attributes, attribute.String("natsched.job.id", spec.ID))
		}
		ctx, span := tracer.Start(ctx, "create "+destination, trace.WithSpanKind(trace.SpanKindProducer), trace.WithAttributes(attributes...))
		defer span.End()
		propagator.Inject(ctx, carrier(spec.Headers))
		return nil
	}
}

// TraceHandlers runs each handler in a process span, which starts a trace of its
// own and links to the span that added the job.
func TraceHandlers(cfg Config) client.Middleware {
	tracer, propagator := cfg.withDefaults()
	return func(next client.Handler) client.Handler {
		return func(ctx context.Context, f client.Firing) (err error) {
			// The handler's context has the values of the one that started the worker, whose span did not add this job.
			ctx = propagator.Extract(trace.ContextWithSpanContext(ctx, trace.SpanContext{}), carrier(f.Header))
			ctx, span := tracer.Start(ctx, "process "+f.Subject,
				trace.WithSpanKind(trace.SpanKindConsumer), trace.WithNewRoot(), trace.WithLinks(trace.LinkFromContext(ctx)),
				trace.WithAttributes(messaging("process", f.Subject)...),
				trace.WithAttributes(semconv.MessagingMessageID(f.ID), attribute.String("natsched.job.id", f.Job),
					attribute.Int64("natsched.firing.run", f.Run), attribute.Int("natsched.firing.attempt", f.Attempt)))
			defer span.End()
			err = errPanic
			defer func() { recordResult(span, err) }()
			return next(ctx, f)
		}
	}
}

// errPanic is the result of a handler that does not return.
var errPanic = errors.New("the handler panicked")

func recordResult(span trace.Span, err error) {
	if _, snoozed := errors.AsType[*client.SnoozeError](err); snoozed {
		span.SetAttributes(attribute.Bool("natsched.firing.snoozed", true))
	} else if _, throttled := errors.AsType[*client.ThrottleError](err); throttled {
		span.SetAttributes(attribute.Bool("natsched.firing.throttled", true))
	} else if err != nil {
		span.SetAttributes(semconv.ErrorType(err))
		span.SetStatus(codes.Error, fmt.Sprint(err))
	}
}

func messaging(operation, destination string) []attribute.KeyValue {
	return []attribute.KeyValue{
		semconv.MessagingSystemKey.String("natsched"),
		semconv.MessagingOperationName(operation),
		semconv.MessagingOperationTypeKey.String(operation),
		semconv.MessagingDestinationName(destination),
	}
}

// destinationOf shows only a callback's host, since its path and credentials may be secret.
func destinationOf(target string) string {
	if target = strings.TrimSpace(target); !strings.Contains(target, "://") {
		return target
	}
	parsed, err := url.Parse(target)
	if err != nil {
		return "callback"
	}
	return parsed.Scheme + "://" + parsed.Host
}

// carrier reads names in any letter case, since NATS keeps it and other senders write Traceparent.
type carrier client.Header

func (c carrier) Get(name string) string { return client.Header(c).Get(name) }
func (c carrier) Set(name, value string) { c[name] = []string{value} }
func (c carrier) Keys() []string         { return slices.Collect(maps.Keys(c)) }
