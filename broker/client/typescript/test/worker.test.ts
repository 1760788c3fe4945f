import assert from "node:assert/strict";
import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { ForbiddenError, type Firing } from "../src/index.js";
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
  await eventually("both have failed", async () => (await client.stats()).dead === 2);
  const errors = (await all(client.list({ state: "dead" }))).map((job) => job.lastError);
  assert.deepEqual(errors.sort(), ["out of time", "the handler ran for over 50 ms"]);
  await nc.close();
  await closing.done;
  assert.equal(closed.started[0]?.signal.aborted, true);
});

test("a worker leaves an operator's runner alone, and every node gets each firing", async (t) => {
  const { client } = await start(t);
  await client.register({ target: "a.>", ack: "1m", maxInFlight: 7 });
  const nodes: string[] = [];
  await client.work("a.b", () => nodes.push("one"), { everyNode: true });
  await client.work("a.b", () => nodes.push("two"), { everyNode: true });
  await client.work("a.c", () => undefined, { rate: 5 });
  const runners = (await client.runners()).runners.map(({ target, ack, maxInFlight, rate }) => [target, ack, maxInFlight, rate]);
  assert.deepEqual(runners.sort(), [["a.>", "1m", 7, undefined], ["a.c", "1m", 16_384, 5]]);
  await client.add({ target: "a.b", delay: 0 });
  await eventually("both nodes have it", () => nodes.length === 2);
  assert.deepEqual(nodes.sort(), ["one", "two"]);
});

test("NATS permissions are reported, and a worker without heartbeats keeps its firings alive by replies", async (t) => {
  const folder = await mkdtemp(join(tmpdir(), "natsched-"));
  t.after(() => rm(folder, { recursive: true }));
  const permissions = `{publish: {deny: [sched.default.heartbeat, sched.default.remove]}, subscribe: {allow: [a.b, "_MINE.>"]}}`;
  await writeFile(join(folder, "nats.conf"), `authorization { users: [{user: app, password: secret, permissions: ${permissions}}] }`);
  const warnings: string[] = [];
  const logger = { warn: (message: string) => warnings.push(message) };
  const { client } = await start(t, { logger }, ["--nats-config", join(folder, "nats.conf")], { user: "app", pass: "secret", inboxPrefix: "_MINE" });
  await assert.rejects(client.remove({ id: "a" }), ForbiddenError);
  let calls = 0;
  await client.work("a.b", () => sleep(2500, calls++), { ack: "2s" });
  await client.add({ target: "a.b", delay: 0, attempts: 1 });
  await finished(client);
  assert.deepEqual([calls, (await client.stats()).dead, warnings.length], [1, 0, 1]);
  await assert.rejects(client.work("a.c", () => undefined), ForbiddenError);
});
