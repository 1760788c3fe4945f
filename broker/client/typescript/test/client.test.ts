import assert from "node:assert/strict";
import { test } from "node:test";
import { Client, ConflictError, ExistsError, InvalidError, NotFoundError, NotServedError, OutcomeUnknownError, UnavailableError, type Exported } from "../src/index.js";
import { startScheduler } from "../src/testing.js";
import { all, finished, start } from "./rig.js";

const noon = new Date("2099-01-01T12:00:00.123Z");
const later = (millis: number) => new Date(noon.getTime() + millis);

test("a job comes back as it was given, by add and by batch", async (t) => {
  const { client } = await start(t);
  const headers = { "X-Mixed_caseName": ["a", "b"], retry_at: ["not a time"] };
  const spec = { target: "a.b", at: noon, period: 90_000, until: later(1e6), backoff: [1000, "2m"], tags: ["x"], priority: -3, ifExists: "fail" as const, headers };
  const payload = Buffer.from([0, 255, 13, 10]);
  assert.deepEqual(await client.add({ ...spec, id: "added", payload }), { id: "added", status: "created", next: noon });
  assert.deepEqual(await client.batch([{ ...spec, id: "batched", payload }]), [{ id: "batched", status: "created", next: noon }]);
  for (const id of ["added", "batched"]) {
    const { at, next, until, period, backoff, tags, priority, ...job } = await client.get({ id });
    assert.deepEqual([at, next, until, period, backoff, tags, priority], [noon, noon, later(1e6), "1m30s", "1s,2m", ["x"], -3]);
    assert.deepEqual([job.headers, job.payload], [headers, payload]);
  }
});

test("the names within a JSON payload stay as they are", async (t) => {
  const { client } = await start(t);
  const fromPlainJavaScript = { id: "a", target: "a.b", delay: "1h", payloadJson: { userId: 1 } };
  await client.batch([fromPlainJavaScript]);
  assert.equal(String((await client.get({ id: "a" })).payload), '{"userId":1}');
});

test("jobs are managed with Dates and durations", async (t) => {
  const { client } = await start(t);
  await client.batch([0, 1, 2, 3, 4].map((n) => ({ id: `j${n}`, target: "a.b", at: later(n * 1000), jitter: 1, tags: n < 2 ? ["early"] : [] })));
  assert.deepEqual((await all(client.list({ from: later(1000), limit: 2 }))).map((job) => job.id), ["j1", "j2", "j3", "j4"]);
  assert.equal((await client.listPage({ limit: 1 })).total, 5);
  assert.deepEqual((await client.timeline({ from: noon, step: 2000, count: 2 })).counts, [2, 2]);
  assert.equal((await client.shift({ tag: "early", by: -500 })).changed, 2);
  assert.deepEqual((await client.why({ id: "j0" })).story.map((step) => [step.kind, step.time instanceof Date]), [["added", true], ["shifted", true]]);
  const updated = await client.update({ id: "j4", jitter: null, payload: "text" });
  assert.deepEqual([updated.jitter, updated.payload?.toString()], [undefined, "text"]);
  assert.deepEqual((await client.preview({ cron: "0 9 * * *", after: noon, count: 1 })).next, [new Date("2099-01-02T09:00:00Z")]);
  assert.equal((await client.register({ target: "a.>", ack: 5000, maxInFlight: 3 })).ack, "5s");
  assert.equal((await client.register({ target: "a.>", maxInFlight: null })).maxInFlight, undefined);
  assert.deepEqual((await client.standby({ target: "a.b" })).heldTargets, ["a.b"]);
  await client.setCalendar({ name: "work", dates: ["2099-01-01"] });
  assert.deepEqual((await client.add({ id: "moved", target: "a.b", cron: "0 9 1 1 *", at: later(-864e5), calendar: "work", offDay: "next" })).next, new Date("2099-01-02T09:00:00Z"));
  assert.equal((await client.calendars()).calendars[0]?.jobs, 1);
  assert.deepEqual(await client.remove({ from: later(2000), to: later(3500) }), { removed: 2, inFlight: 0 });
});

test("a set is applied once, and then changes nothing", async (t) => {
  const { client } = await start(t);
  const set = { set: "billing", jobs: [{ id: "a", target: "a.b", at: noon, period: 1000, payload: "text" }], runners: [{ target: "a.b", ack: 5000 }] };
  assert.equal((await client.apply(set)).added, 2);
  assert.equal((await client.apply(set)).unchanged, 2);
});

test("refusals are errors of their own classes, and change nothing", async (t) => {
  const { client } = await start(t);
  const job = { id: "a", target: "a.b", delay: "1h" };
  await client.add(job);
  await assert.rejects(client.add({ ...job, ifExists: "fail" }), ExistsError);
  await assert.rejects(client.get({ id: "b" }), NotFoundError);
  await assert.rejects(client.remove({ all: true, atMost: 0 }), (error) => error instanceof ConflictError && error.count === 1);
  await assert.rejects(client.batch([{ ...job, id: "b" }, { ...job, delay: "5" }]), { name: "InvalidError", code: "invalid_delay", index: 1 });
  const unset = undefined;
  for (const wrong of [
    () => client.add({ target: "a.b", delay: NaN }),
    () => client.add({ target: "a.b", delay: "1h", dleay: "2h" } as object),
    () => client.add({ target: "a.b", delay: "1h", payload: { not: "bytes" } as never }),
    () => client.add({ target: "a.b", delay: "1h" }, { requestId: " " }),
    () => client.add({ target: "a.b", delay: "1h" }, { timeout: Infinity }),
    () => client.kind("a.b").add(1n, { delay: "1h" }),
    () => client.kind("a.b").add(1, { target: "a.c", delay: "1h" }),
    () => client.update({ id: "a", at: new Date("never") }),
    () => client.update({ id: "a", attempts: NaN }),
    () => client.remove({ all: true, atMost: NaN }),
    () => client.remove({ all: true, tag: unset }),
    () => client.remove({ id: unset, tag: "x" }),
    () => client.pause({ at: unset, tag: "x" }),
    () => client.remove("a" as never),
    () => client.standby({ target: unset }),
  ]) {
    await assert.rejects(wrong, InvalidError, String(wrong));
  }
  const { jobs, state } = await client.stats();
  assert.deepEqual([jobs, state], [1, "started"]);
});

test("calls take effect in the order made, and a request id makes a repeat a duplicate", async (t) => {
  const { client } = await start(t);
  const job = { target: "a.b", delay: "1h" };
  const [, { removed }] = await Promise.all([client.kind("a.b").add(1, { id: "a", delay: "1h" }), client.remove({ id: "a" })]);
  assert.equal(removed, 1);
  const first = await client.add(job, { requestId: "r" });
  assert.deepEqual(await client.add(job, { requestId: "r" }), { ...first, status: "duplicate", firstStatus: "created" });
  const submitted = await client.submit(job, { requestId: "s" });
  assert.deepEqual(await client.submit(job, { requestId: "s" }), { id: undefined, sequence: submitted.sequence, duplicate: true });
});

test("a lost reply is an unknown outcome only for a change", async (t) => {
  const { nc } = await start(t);
  const silent = nc.subscribe("sched.silent.*");
  const client = new Client(nc, { tenant: "silent", timeout: 200 });
  await assert.rejects(client.remove({ id: "a" }), OutcomeUnknownError);
  await assert.rejects(client.remove({ id: "a", dryRun: true }), UnavailableError);
  const aborting = new AbortController();
  const adding = client.add({ target: "a.b", delay: 1 }, { signal: aborting.signal, timeout: 60_000 });
  aborting.abort("enough");
  await assert.rejects(adding, { name: "OutcomeUnknownError", cause: "enough" });
  await assert.rejects(client.add({ target: "a.b", delay: 1 }, { signal: aborting.signal }), { name: "UnavailableError", cause: "enough" });
  await nc.flush();
  assert.equal(silent.getReceived(), 3);

  await assert.rejects(new Client(nc, { tenant: "misspelt" }).stats(), NotServedError);
  const cutOff = assert.rejects(client.remove({ id: "a" }, { timeout: 60_000 }), OutcomeUnknownError);
  await nc.close();
  await cutOff;
  await assert.rejects(client.stats(), { name: "UnavailableError", message: /closed/ });
});

test("an apply that takes seconds is not sent again", async (t) => {
  const { nc } = await start(t);
  const slow = nc.subscribe("sched.slow.apply", { callback: (_, msg) => void setTimeout(() => msg.respond('{"added":1}'), 3500) });
  const applied = await new Client(nc, { tenant: "slow", timeout: 120_000 }).apply({ set: "a", jobs: [] });
  assert.deepEqual([applied.added, slow.getReceived()], [1, 1]);
});

test("an export survives JSON, and imports whatever its size", async (t) => {
  const { client } = await start(t);
  const huge = Buffer.alloc(900_000, 7);
  await client.add({ id: "huge", target: "a.b", at: noon, payload: huge });
  for (let n = 0; n < 5; n++) await client.add({ id: `j${n}`, target: "a.b", at: later(n + 1), payload: huge.subarray(0, 100_000) });
  const jobs = JSON.parse(JSON.stringify(await all(client.export()))) as Exported[];
  await client.remove({ all: true });

  await assert.rejects(client.import({ jobs: [...jobs, { id: "bad", target: "a b", delay: "1h" }] }), { code: "invalid_target", index: 6 });
  assert.equal((await client.stats()).jobs, 0);
  assert.deepEqual(await client.import({ jobs }), { imported: 6 });
  const job = await client.get({ id: "huge" });
  assert.ok(huge.equals(job.payload ?? Buffer.of()));
  assert.deepEqual(job.next, noon);
});

test("events, history and submissions", async (t) => {
  const { client } = await start(t);
  const events = await client.events("fired");
  await client.work("a.b", () => undefined);
  const { id } = await client.submit({ target: "a.b", delay: -5 });
  for await (const event of events) {
    assert.deepEqual([event.id, event.due instanceof Date], [id, true]);
    break;
  }
  await finished(client);
  assert.deepEqual((await all(client.history())).map((firing) => [firing.id, firing.confirmed]), [[id, true]]);
});

test("the test helper says why it cannot start", async () => {
  await assert.rejects(startScheduler({ binary: "no-such-natsched" }), /NATSCHED_BIN/);
  await assert.rejects(startScheduler({ args: ["--no-such-flag"] }), /no-such-flag/);
});
