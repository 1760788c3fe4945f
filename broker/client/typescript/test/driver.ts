// The conformance suite in ../../conformance drives this program, as it does its Go twin, with one JSON object a line.
import { createInterface } from "node:readline";
import { connect } from "@nats-io/transport-node";
import { Client, InterruptedError, NatschedError, PermanentError, RetryAfterError, Snooze, Throttle, type Firing, type Spec, type Worker } from "../src/index.js";
import { scriptWorker } from "./scriptworker.js";

interface Command {
  n: number;
  do: "add" | "remove" | "work" | "end" | "stall" | "drain";
  job: Spec;
  id: string;
  interrupt?: boolean;
  subject: string;
  concurrency?: number;
  ack?: number;
  timeout?: number;
  result: "done" | "fail" | "retry" | "snooze" | "throttle" | "permanent";
  wait?: number;
}

const [servers, script] = process.argv.slice(2);
const nc = await connect({ servers, reconnectTimeWait: 50, maxReconnectAttempts: -1 });
const client = new Client(nc);
const work = script ? await scriptWorker(script, nc, client) : client.work.bind(client);
const running = new Map<string, (end: Command) => void>();
let worker: Pick<Worker, "drain"> | undefined;

const say = (line: object) => process.stdout.write(`${JSON.stringify(line)}\n`);

async function handle(firing: Firing): Promise<void> {
  const payload = Buffer.from(firing.payload).toString();
  say({ started: { ...firing, payload, at: new Date() } });
  if (payload === "quick") return;
  firing.signal.onabort = () => say({ aborted: { id: firing.id, interrupted: firing.signal.reason instanceof InterruptedError } });
  const { result, wait = 0 } = await new Promise<Command>((resolve) => running.set(firing.id, resolve));
  if (result === "fail") throw new Error("out of\r\nstock");
  if (result === "retry") throw new RetryAfterError("busy", wait);
  if (result === "snooze") throw new Error("wrapped", { cause: new Snooze(wait) });
  if (result === "throttle") throw new Throttle(wait);
  if (result === "permanent") throw new PermanentError("no such card");
}

async function obey(command: Command): Promise<object | undefined> {
  switch (command.do) {
    case "add":
      return client.add(command.job);
    case "remove":
      return client.remove({ id: command.id, interrupt: command.interrupt });
    case "work":
      worker = await work(command.subject, handle, { concurrency: command.concurrency, ack: command.ack, timeout: command.timeout });
      return;
    case "end":
      running.get(command.id)?.(command);
      return;
    case "stall":
      // This blocks the event loop, as a handler that computes would.
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, command.wait);
      return;
    case "drain":
      await worker?.drain({ signal: command.wait ? AbortSignal.timeout(command.wait) : undefined });
      return;
  }
}

for await (const line of createInterface(process.stdin)) {
  const command = JSON.parse(line) as Command;
  obey(command).then(
    (answer) => say({ n: command.n, ...answer }),
    (error: unknown) => say({ n: command.n, code: error instanceof NatschedError ? error.code : "other", message: String(error) }),
  );
}
process.exit();
