import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";
import { finished, start } from "./rig.js";

const run = promisify(execFile);

test("the packed package, installed in an empty project, runs the README's example", async (t) => {
  const cwd = await mkdtemp(join(tmpdir(), "natsched-"));
  t.after(() => rm(cwd, { recursive: true }));
  // The other tests are running from what the build would write again.
  const packed = await run("npm", ["pack", "--ignore-scripts", "--silent", "--pack-destination", cwd]);
  await writeFile(join(cwd, "package.json"), '{"type":"module"}');
  await run("npm", ["install", "--prefer-offline", `./${packed.stdout.trim()}`, "@nats-io/transport-node@3.3", "@nats-io/nats-core@3.3", "@types/node@20"], { cwd });
  await writeFile(join(cwd, "example.ts"), /```ts\n(.*?)```/s.exec(await readFile("README.md", "utf8"))?.[1] ?? "");
  await run("node", [resolve("node_modules/typescript/bin/tsc"), "--strict", "--skipLibCheck", "--module", "nodenext", "example.ts"], { cwd });

  const { scheduler, client } = await start(t);
  const example = spawn("node", ["example.js"], { cwd, env: { ...process.env, NATS_URL: scheduler.url }, stdio: ["ignore", "pipe", "inherit"] });
  t.after(() => example.kill("SIGKILL"));
  const exited = once(example, "exit");
  assert.equal(String(await Promise.race([once(example.stdout, "data"), exited])), "order 7 timed out\n");
  example.kill("SIGINT");
  assert.deepEqual(await exited, [0, null]);
  await finished(client);
});
