// Each contender starts a server with an empty store, and offers the same four calls.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import { createRequire } from "node:module";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath, URL } from "node:url";
import { connect } from "@nats-io/transport-node";
import { Queue, Worker } from "bullmq";
import { Client } from "../dist/src/index.js";
import { startScheduler } from "../dist/src/testing.js";

const natsched = {
  name: "natsched",
  durability: "fsync before each acknowledgement; a power cut loses nothing",
  async start() {
    const scheduler = await startScheduler({ binary: fileURLToPath(new URL("../dist/natsched", import.meta.url)) });
    const nc = await connect({ servers: scheduler.url });
    const client = new Client(nc);
    const kind = client.kind("bench");
    return {
      add: ({ id, data, delay }) => kind.add(data, { id, delay }),
      addMany: (jobs) => client.batch(jobs.map(({ id, data, delay }) => kind.spec(data, { id, delay }))),
      async work(concurrency, handle, handledAll) {
        const worker = await kind.work((firing) => handle(firing.data), { concurrency });
        await handledAll;
        while ((await client.stats()).jobs > 0) await sleep(1);
        return () => worker.drain();
      },
      async stop() {
        await nc.close();
        await scheduler.stop();
      },
    };
  },
};

async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

async function startRedis(appendfsync) {
  const [dir, port] = [await mkdtemp(join(tmpdir(), "redis-")), await freePort()];
  const flags = ["--bind", "127.0.0.1", "--port", port, "--dir", dir, "--save", "", "--appendonly", "yes", "--appendfsync", appendfsync];
  const redis = spawn("redis-server", flags, { stdio: ["ignore", "pipe", "inherit"] });
  const closed = once(redis, "close");
  for await (const line of createInterface(redis.stdout)) {
    if (!line.includes("Ready to accept connections")) continue;
    const stop = async () => {
      redis.kill();
      redis.stdout.resume();
      await closed;
      await rm(dir, { recursive: true });
    };
    return { connection: { host: "127.0.0.1", port }, stop };
  }
  throw new Error("redis-server did not start");
}

const bullmq = (appendfsync, durability) => ({
  name: `BullMQ, ${appendfsync}`,
  durability: `Redis with appendfsync ${appendfsync}; ${durability}`,
  async start() {
    const { connection, stop } = await startRedis(appendfsync);
    const queue = new Queue("bench", { connection, defaultJobOptions: { removeOnComplete: true } });
    await queue.waitUntilReady();
    return {
      add: ({ id, data, delay }) => queue.add("bench", data, { jobId: id, delay }),
      addMany: (jobs) => queue.addBulk(jobs.map(({ id, data, delay }) => ({ name: "bench", data, opts: { jobId: id, delay } }))),
      async work(concurrency, handle, handledAll) {
        const worker = new Worker("bench", async (job) => handle(job.data), { connection, concurrency });
        await handledAll;
        while ((await queue.getActiveCount()) > 0) await sleep(1);
        return () => worker.close();
      },
      async stop() {
        await queue.close();
        await stop();
      },
    };
  },
});

export const contenders = [natsched, bullmq("always", "a power cut loses nothing"), bullmq("everysec", "a power cut loses about a second")];

const redisVersion = /v=(\S+)/.exec(execFileSync("redis-server", ["--version"], { encoding: "utf8" }))[1];
export const versions = `BullMQ ${createRequire(import.meta.url)("bullmq/package.json").version}, Redis ${redisVersion}`;
