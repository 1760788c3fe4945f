import {
  context, isSpanContextValid, propagation, ROOT_CONTEXT, SpanKind, SpanStatusCode, trace,
  type Attributes, type Context, type TextMapGetter, type TextMapPropagator, type TracerProvider,
} from "@opentelemetry/api";
import type { AddMiddleware } from "./add.js";
import type { Headers } from "./generated/requests.js";
import { messageOf, resultOf } from "./result.js";
import type { Middleware } from "./settings.js";

/** Replaces OpenTelemetry's global settings. */
export interface TraceOptions {
  tracerProvider?: TracerProvider;
  propagator?: Pick<TextMapPropagator, "inject" | "extract">;
}

const scope = "natsched";

/** NATS keeps the letter case of a header's name, and other senders write Traceparent. */
const getter: TextMapGetter<Headers> = {
  keys: (headers) => Object.keys(headers).map((name) => name.toLowerCase()),
  get: (headers, key) => Object.entries(headers).find(([name]) => name.toLowerCase() === key.toLowerCase())?.[1],
};

function creationIn(extracted: Context) {
  const creation = trace.getSpanContext(extracted);
  return creation && isSpanContextValid(creation) ? creation : undefined;
}

function attributes(operation: "create" | "process", destination: string): Attributes {
  return {
    "messaging.system": "natsched",
    "messaging.operation.name": operation,
    "messaging.operation.type": operation,
    "messaging.destination.name": destination,
  };
}

/** A callback's path and credentials may be secret, so only its host is shown. */
function destinationOf(target = ""): string {
  if (!target.includes("://")) return target.trim();
  return URL.canParse(target) ? new URL(target).origin : "callback";
}

/** Makes a `create` span for each new job, and stores its context in the job's headers. A job that has a context keeps it. */
export function traceAdds({ tracerProvider = trace, propagator = propagation }: TraceOptions = {}): AddMiddleware {
  const tracer = tracerProvider.getTracer(scope);
  return (spec) => {
    if (creationIn(propagator.extract(ROOT_CONTEXT, spec.headers, getter))) return;
    const destination = destinationOf(spec.target);
    const span = tracer.startSpan(`create ${destination}`, {
      kind: SpanKind.PRODUCER,
      attributes: { ...attributes("create", destination), "natsched.job.id": spec.id },
    });
    propagator.inject(trace.setSpan(context.active(), span), spec.headers, {
      set(headers: Headers, name, value) {
        headers[name] = value;
      },
    });
    span.end();
  };
}

/** Runs each handler in a `process` span, which starts a trace of its own and links to the span that added the job. */
export function traceHandlers({ tracerProvider = trace, propagator = propagation }: TraceOptions = {}): Middleware {
  const tracer = tracerProvider.getTracer(scope);
  return (next) => (firing) => {
    const extracted = propagator.extract(ROOT_CONTEXT, firing.headers, getter);
    const creation = creationIn(extracted);
    const options = {
      kind: SpanKind.CONSUMER,
      root: true,
      links: creation ? [{ context: creation }] : [],
      attributes: {
        ...attributes("process", firing.subject),
        "messaging.message.id": firing.id,
        "natsched.job.id": firing.job,
        "natsched.firing.run": firing.run,
        "natsched.firing.attempt": firing.attempt,
      },
    };
    return tracer.startActiveSpan(`process ${firing.subject}`, options, extracted, async (span) => {
      try {
        return await next(firing);
      } catch (thrown) {
        const { reply } = resultOf(thrown);
        if (reply === "snooze") {
          span.setAttribute("natsched.firing.snoozed", true);
        } else if (reply === "throttle") {
          span.setAttribute("natsched.firing.throttled", true);
        } else {
          span.recordException(thrown instanceof Error ? thrown : messageOf(thrown));
          span.setAttribute("error.type", thrown instanceof Error ? thrown.name : "_OTHER");
          span.setStatus({ code: SpanStatusCode.ERROR, message: messageOf(thrown) });
        }
        throw thrown;
      } finally {
        span.end();
      }
    });
  };
}
