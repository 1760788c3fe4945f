import { spawn } from "node:child_process";
import { rmSync } from "node:fs";
import { mkdtemp } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";

/** Adjusts {@link startScheduler}. */
export interface SchedulerOptions {
  /** The `natsched` program. The default is the variable `NATSCHED_BIN`, or else the one on the PATH. */
  binary?: string;
  /** More flags for `natsched serve`, such as `["--tenant", "shop"]`. */
  args?: string[];
}

/** A scheduler that a test has started. */
export interface TestScheduler {
  /** The address of its NATS server. */
  url: string;
  /** Kills it and removes its store. That also happens when the process exits. */
  stop(): Promise<void>;
}

/** Starts `natsched serve` with its own NATS server on a free port and an empty store, and resolves once it is ready. */
export async function startScheduler({ binary = process.env.NATSCHED_BIN ?? "natsched", args = [] }: SchedulerOptions = {}): Promise<TestScheduler> {
  const store = await mkdtemp(join(tmpdir(), "natsched-"));
  const flags = ["--listen", "127.0.0.1:0", "--http", "off", "--store", store, ...args, "--log-format", "json", "--log-level", "info"];
  const child = spawn(binary, ["serve", ...flags], { stdio: ["ignore", "ignore", "pipe"] });
  const closed = new Promise((resolve) => child.on("close", resolve));
  const removeStore = () => {
    rmSync(store, { recursive: true, force: true, maxRetries: 5 });
  };
  const onExit = () => {
    child.kill("SIGKILL");
    removeStore();
  };
  const stop = async () => {
    process.off("exit", onExit);
    child.kill("SIGKILL");
    await closed;
    removeStore();
  };
  process.on("exit", onExit);

  const log: string[] = [];
  child.on("error", (error) => log.push(`${error.message}: put natsched on the PATH, or name it in NATSCHED_BIN`));
  for await (const line of createInterface(child.stderr)) {
    if (line.includes('"msg":"ready"')) {
      // The rest of the log is dropped, so that its pipe never fills.
      setImmediate(() => child.stderr.resume());
      return { url: (JSON.parse(line) as { nats: string }).nats, stop };
    }
    log.push(line);
  }
  await stop();
  throw new Error(`${binary} did not start:\n${log.join("\n")}`);
}
