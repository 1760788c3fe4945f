import type { TestContext } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { connect, type NodeConnectionOptions } from "@nats-io/transport-node";
import { Client, type ClientOptions } from "../src/index.js";
import { startScheduler } from "../src/testing.js";

/** Starts a scheduler, a connection and a client, which end with the test. */
export async function start(t: TestContext, options: ClientOptions = {}, args: string[] = [], login: NodeConnectionOptions = {}) {
  const scheduler = await startScheduler({ args });
  t.after(() => scheduler.stop());
  const nc = await connect({ servers: scheduler.url, ...login });
  t.after(() => nc.close());
  return { scheduler, nc, client: new Client(nc, options) };
}

export async function eventually(what: string, happened: () => boolean | Promise<boolean>): Promise<void> {
  for (const deadline = Date.now() + 60_000; !(await happened()); ) {
    if (Date.now() > deadline) throw new Error(`gave up waiting for this: ${what}`);
    await sleep(5);
  }
}

export const finished = (client: Client) => eventually("no job is left", async () => (await client.stats()).jobs === 0);

export async function all<Item>(items: AsyncIterable<Item>): Promise<Item[]> {
  const list: Item[] = [];
  for await (const item of items) list.push(item);
  return list;
}
