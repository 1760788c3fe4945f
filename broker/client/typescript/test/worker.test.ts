import assert from "node:assert/strict";
import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test, type TestContext } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { connect } from "@nats-io/transport-node";
import { Client, ForbiddenError, FullError, Throttle, type Firing } from "../src/index.js";
import { all, eventually, finished, start } from "./rig.js";

/** A handler that runs until its signal is aborted. */
function stuck() {
  const started: Firing[] = [];
  const handler = async (firing: Firing) => {
    started.push(firing);
    await once(firing.signal, "abort");
    firing.signal.throwIfAborted();
  };
  return { started, handler, running: () => eventually("a handler starts", () => started.length > 0) };
}

/** Gives the flags for a NATS server with a configuration. */
async function natsConfig(t: TestContext, text: string): Promise<string[]> {
  const folder = await mkdtemp(join(tmpdir(), "natsched-"));
  t.after(() => rm(folder, { recursive: true }));
  await writeFile(join(folder, "nats.conf"), text);
  return ["--nats-config", join(folder, "nats.conf")];
}

function warningLog() {
  const warnings: string[] = [];
  return { warnings, logger: { warn: (message: string) => warnings.push(message) } };
}

const blockEventLoop = (millis: number) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, millis);

test("whatever is thrown is a failure, and a payload that cannot be decoded is dead at once", async (t) => {
  const { client } = await start(t);
  const kind = client.kind<unknown>("a.b");
  await kind.work(({ data }) => {
    throw data;
  });
  await kind.add(undefined, { id: "1", delay: 0, attempts: 1 });
  await kind.add(" \n", { id: "2", delay: 0, attempts: 1 });
  await kind.add({ code: 7 }, { id: "3", delay: 0, attempts: 1 });
  await client.add({ id: "4", target: "a.b", delay: 0, payload: "{" });
  await finished(client);
  const dead = (await all(client.history())).map(({ id, outcome, attempts, error }) => `${id} ${outcome} ${attempts} ${error?.slice(0, 29) ?? ""}`);
  assert.deepEqual(dead.sort(), ["1 dead 1 undefined", "2 dead 1 the handler failed", "3 dead 1 { code: 7 }", "4 dead 1 the payload cannot be decoded"]);
});

test("a failure is stored with its causes", async (t) => {
  const { client } = await start(t);
  await client.work("a.b", () => {
    throw new TypeError("fetch failed", { cause: new AggregateError([new Error("ECONNREFUSED")]) });
  });
  await client.add({ target: "a.b", delay: 0, attempts: 1 });
  await finished(client);
  assert.deepEqual((await all(client.history())).map(({ error }) => error), ["fetch failed: ECONNREFUSED"]);
});

test("a timeout, a drain that is cut short and a closed connection each abort the signal", async (t) => {
  const { client, nc } = await start(t);
  const [timed, drained, closed] = [stuck(), stuck(), stuck()];
  await client.work("timed", timed.handler, { timeout: 50 });
  const draining = await client.work("drained", drained.handler);
  const closing = await client.work("closed", closed.handler, { concurrency: 1 });
  await client.batch(["timed", "drained", "closed"].map((target) => ({ id: target, target, delay: 0, attempts: 1 })));
  await Promise.all([drained.running(), closed.running()]);
  await assert.rejects(draining.drain({ signal: AbortSignal.abort(new Error("out of time")) }), /out of time/);
  await draining.done;
  await eventually("the attempt has failed", async () => (await client.stats()).dead > 0);
  const errors = (await all(client.list({ state: "dead" }))).map((job) => job.lastError);
  assert.deepEqual(errors, ["the handler ran for over 50 ms"]);
  await nc.close();
  await closing.done;
  assert.equal(closed.started[0]?.signal.aborted, true);
});

test("a worker leaves an operator's runner alone, and every node gets each firing", async (t) => {
  const { client } = await start(t);
  await client.register({ target: "a.>", ack: "1m", maxInFlight: 7, strictOrder: false });
  const nodes: string[] = [];
  await client.work("a.b", () => nodes.push("one"), { everyNode: true });
  await client.work("a.b", () => nodes.push("two"), { everyNode: true });
  await client.work("a.c", () => undefined, { rate: "120/m" });
  const runners = (await client.runners()).runners.map(({ target, ack, maxInFlight, rate, strictOrder }) => [target, ack, maxInFlight, rate, strictOrder]);
  assert.deepEqual(runners.sort(), [["a.>", "1m", 7, undefined, false], ["a.c", "1m", undefined, 2, false]]);
  await client.add({ target: "a.b", delay: 0 });
  await eventually("both nodes have it", () => nodes.length === 2);
  assert.deepEqual(nodes.sort(), ["one", "two"]);
});

test("every node gets a copy of a pulled firing, and its result counts for nothing", async (t) => {
  const { warnings, logger } = warningLog();
  const { client } = await start(t, { logger });
  const seen: string[] = [];
  await client.work("a.b", ({ job }) => seen.push(`worker ${job}`));
  await client.work("a.b", ({ job }) => {
    seen.push(`node ${job}`);
    throw new Error("no cache here");
  }, { everyNode: true });
  await client.add({ id: "7", target: "a.b", delay: 0, attempts: 1 });
  await finished(client);
  await eventually("the node has failed", () => warnings.length > 0);
  assert.deepEqual([seen.sort(), (await client.stats()).dead], [["node 7", "worker 7"], 0]);
});

test("a worker subscribes to a subject that a stream captures, and warns of it once", async (t) => {
  const { warnings, logger } = warningLog();
  const { client, nc } = await start(t, { logger });
  await nc.request("$JS.API.STREAM.CREATE.KEPT", JSON.stringify({ name: "KEPT", subjects: ["a.kept"] }), { timeout: 30_000 });
  const subjects = new Set<string>();
  await client.work("a.*", ({ subject }) => subjects.add(subject));
  await eventually("both kinds of firing come", async () => {
    await client.batch(["a.kept", "a.pulled"].map((target) => ({ target, delay: 0 })));
    await finished(client);
    return subjects.size === 2;
  });
  assert.deepEqual(warnings.map((text) => text.includes("a stream captures the subject")), [true]);
});

test("a handler that blocks the event loop past its timeout has failed", async (t) => {
  const { client } = await start(t);
  await client.work("a.b", () => blockEventLoop(300), { timeout: 10 });
  await client.add({ target: "a.b", delay: 0, attempts: 1 });
  await finished(client);
  assert.deepEqual((await all(client.history())).map(({ error }) => error), ["the handler did not return within its timeout of 10 ms"]);
});

test("a draining worker stops pulling while it waits for a handler that has timed out", async (t) => {
  const { client, nc } = await start(t);
  const release = new AbortController();
  const worker = await client.work("a.b", () => once(release.signal, "abort"), { timeout: 10 });
  await client.add({ target: "a.b", delay: 0, attempts: 1 });
  await finished(client);
  const pulls: { leaving: boolean; max_bytes: number }[] = [];
  nc.subscribe("sched.default.pull", { callback: (_, msg) => void pulls.push(msg.json()) });
  const drained = worker.drain();
  await eventually("it says that it is leaving", () => pulls.some(({ leaving }) => leaving));
  for (let roundTrips = 0; roundTrips < 50; roundTrips++) await client.stats();
  release.abort();
  await drained;
  assert.ok(pulls.length < 10, `it sent ${pulls.length} pulls`);
  assert.equal(pulls[0]?.max_bytes, nc.info?.max_payload);
});

test("after a throttle, the firings that the worker has fetched ahead do not start", async (t) => {
  const { client } = await start(t);
  let calls = 0;
  await client.standby();
  await client.batch(Array.from({ length: 500 }, () => ({ target: "a.b", delay: 0 })));
  await client.work("a.b", () => {
    if (++calls === 100) throw new Throttle("1h");
  }, { concurrency: 1 });
  await client.start();
  await eventually("the runner rests", async () => calls >= 100 && (await client.stats()).inFlight === 0);
  assert.deepEqual([calls, (await client.stats()).jobs], [100, 401]);
});

test("results that do not fit in one message all arrive, and a copied firing keeps its signal and headers", async (t) => {
  const { client } = await start(t, {}, await natsConfig(t, "max_payload: 65536"));
  await client.standby();
  const headers = JSON.parse('{"__proto__": ["own"]}') as Record<string, string[]>;
  await client.batch(Array.from({ length: 100 }, () => ({ target: "a.b", delay: 0, attempts: 1, headers })));
  const seen: unknown[] = [];
  const everyone = new AbortController();
  const allStarted = once(everyone.signal, "abort");
  await client.work("a.b", async (firing) => {
    if (seen.push([firing.signal.aborted, firing.headers]) === 100) everyone.abort();
    await allStarted;
    throw new Error("€".repeat(1000));
  }, { concurrency: 100, middleware: [(next) => (firing) => next({ ...firing })] });
  await client.start();
  await finished(client);
  assert.deepEqual([seen, (await client.stats()).dead], [Array(100).fill([false, headers]), 100]);
});

test("NATS permissions are reported, and a worker that may not pull keeps its firings alive by replies", async (t) => {
  const permissions = `{publish: {deny: [sched.default.pull, sched.default.remove]}, subscribe: {allow: [a.b, "_MINE.>"]}}`;
  const flags = await natsConfig(t, `authorization { users: [{user: app, password: secret, permissions: ${permissions}}] }`);
  const { warnings, logger } = warningLog();
  const { client } = await start(t, { logger }, flags, { user: "app", pass: "secret", inboxPrefix: "_MINE" });
  await assert.rejects(client.remove({ id: "a" }), ForbiddenError);
  let calls = 0;
  const worker = await client.work("a.b", () => sleep(2500, calls++), { ack: "2s" });
  await client.add({ target: "a.b", delay: 0, attempts: 1 });
  await finished(client);
  await worker.drain();
  assert.deepEqual([calls, (await client.stats()).dead], [1, 0]);
  assert.deepEqual(warnings.map((text) => text.includes("forbid this user to publish to sched.default.pull")), [true]);
  await assert.rejects(client.work("a.c", () => undefined), ForbiddenError);
});

test("at max_subscriptions a worker that pulls works, and what needs one more says so", async (t) => {
  const limit = 100;
  const { client, nc, scheduler } = await start(t, {}, await natsConfig(t, `max_subscriptions: ${limit}`));
  await client.stats();
  for (let i = 1; i < limit; i++) nc.subscribe(`other.${i}`);
  await client.work("a.b", () => undefined);
  await assert.rejects(client.work("a.b", () => undefined, { everyNode: true }), FullError);
  await client.add({ target: "a.b", delay: 0 });
  await finished(client);

  const full = await connect({ servers: scheduler.url });
  t.after(() => full.close());
  for (let i = 0; i < limit; i++) full.subscribe(`other.${i}`);
  await assert.rejects(new Client(full).work("a.b", () => undefined), FullError);
});
