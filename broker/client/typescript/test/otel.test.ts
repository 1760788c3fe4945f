import assert from "node:assert/strict";
import { test } from "node:test";
import { context, propagation, SpanKind, SpanStatusCode, trace } from "@opentelemetry/api";
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-node";
import { Client, Snooze, Throttle } from "../src/index.js";
import { traceAdds, traceHandlers } from "../src/otel.js";
import { finished, start } from "./rig.js";

const exporter = new InMemorySpanExporter();
new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register();
const tracer = trace.getTracer("test");
const spans = (name: string) => exporter.getFinishedSpans().filter((span) => span.name === name);
const links = (name: string) => spans(name).map((span) => span.links.map((link) => link.context.spanId));

test("each handler's span links to the span that added the job", async (t) => {
  const { client } = await start(t, { addMiddleware: [traceAdds()] });
  const request = tracer.startSpan("request");
  const within = propagation.setBaggage(trace.setSpan(context.active(), request), propagation.createBaggage({ shop: { value: "7" } }));
  await context.with(within, () => client.add({ target: "mail.send", delay: 10, backoff: 1 }));

  const seen: [string, string | undefined][] = [];
  await context.with(within, () => client.work("mail.send", async ({ id }) => {
    await Promise.resolve();
    tracer.startSpan("smtp").end();
    seen.push([id, propagation.getActiveBaggage()?.getEntry("shop")?.value]);
    const thrown = [new Snooze(1), new Throttle(1), new RangeError("mailbox full")][seen.length - 1];
    if (thrown) throw thrown;
  }, { middleware: [traceHandlers()] }));
  await finished(client);

  const [create] = spans("create mail.send");
  assert.deepEqual([create?.kind, create?.parentSpanContext?.spanId], [SpanKind.PRODUCER, request.spanContext().spanId]);
  assert.deepEqual(links("process mail.send"), Array(4).fill([create?.spanContext().spanId]));
  const handled = spans("process mail.send");
  assert.deepEqual(handled.map((span) => [span.status.code, span.attributes["error.type"], span.attributes["natsched.firing.snoozed"]]), [
    [SpanStatusCode.UNSET, undefined, true], [SpanStatusCode.UNSET, undefined, undefined],
    [SpanStatusCode.ERROR, "RangeError", undefined], [SpanStatusCode.UNSET, undefined, undefined],
  ]);
  assert.deepEqual(handled.map((span) => span.attributes["natsched.firing.throttled"]), [undefined, true, undefined, undefined]);
  for (const [i, span] of handled.entries()) {
    assert.deepEqual([span.kind, span.parentSpanContext], [SpanKind.CONSUMER, undefined]);
    assert.deepEqual(seen[i], [span.attributes["messaging.message.id"], "7"]);
    assert.equal(spans("smtp")[i]?.parentSpanContext?.spanId, span.spanContext().spanId);
  }
});

test("a job keeps a context of its own, and another trace does not change a recurring job", async (t) => {
  const { client, nc } = await start(t, { addMiddleware: [traceAdds()] });
  await client.work("own", () => undefined, { middleware: [traceHandlers()] });
  await client.add({ target: "own", delay: 0, headers: { Traceparent: "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01" } });
  await finished(client);
  await new Client(nc).add({ target: "own", delay: 0 });
  await finished(client);
  assert.deepEqual(links("process own"), [["b7ad6b7169203331"], []]);

  const nightly = Object.freeze({ id: "nightly", target: "a.b", period: "1d", headers: Object.freeze({ Shop: "7" }) });
  assert.deepEqual([(await client.add(nightly)).status, (await client.add(nightly)).status], ["created", "unchanged"]);
});

test("a callback's secrets stay out of spans", () => {
  traceAdds()({ target: "https://user:secret@hooks.example.com/secret?secret", headers: {} });
  assert.equal(spans("create https://hooks.example.com")[0]?.attributes["messaging.destination.name"], "https://hooks.example.com");
});
