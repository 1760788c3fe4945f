// Lets the conformance suite's driver use the worker of docs/worker-protocol.md in place of the package's.
import type { MsgHdrs, NatsConnection } from "@nats-io/nats-core";
import { readHeader, ReceivedFiring } from "../src/firing.js";
import { InterruptedError, type Client, type Handler, type Worker, type WorkerOptions } from "../src/index.js";
import { abortable } from "../src/link.js";
import { resultOf, type Result } from "../src/result.js";

type Handle = (message: { headers: MsgHdrs; payload: Uint8Array }, signal: AbortSignal) => Promise<Result | undefined>;

interface Script {
  work(nc: NatsConnection, subject: string, handle: Handle, options: { places: number; timeout: number; stop: AbortSignal }): Promise<void>;
}

/** Gives what stands in for `client.work`. The handlers' results are put into the protocol's words, as the script wants them. */
export async function scriptWorker(path: string, nc: NatsConnection, client: Client) {
  const script = (await import(path)) as Script;
  return async (subject: string, handler: Handler, { concurrency = 16, timeout = 3_600_000, ack }: WorkerOptions): Promise<Pick<Worker, "drain">> => {
    const [stopping, deadline] = [new AbortController(), new AbortController()];
    const handle: Handle = async ({ headers, payload }, signal) => {
      const controller = new AbortController();
      signal.addEventListener("abort", () => {
        controller.abort(signal.reason === "interrupted" ? new InterruptedError() : signal.reason);
      });
      const abort = () => {
        controller.abort();
      };
      deadline.signal.addEventListener("abort", abort);
      const firing = new ReceivedFiring(headers.get("Sched-Fired-Subject"), payload, controller);
      headers.delete("Sched-Fired-Subject");
      headers.delete("Sched-Fired-Ticket");
      for (const [name, values] of headers) for (const value of values) readHeader(firing, name, value);
      try {
        await handler(firing);
        return undefined;
      } catch (thrown) {
        const result: Result = deadline.signal.aborted ? { reply: "returned" } : resultOf(thrown);
        if (!result.reply && !result.retry_after) throw thrown;
        return result;
      } finally {
        deadline.signal.removeEventListener("abort", abort);
      }
    };
    if (ack) await client.register({ target: subject, ack });
    const done = script.work(nc, subject, handle, { places: concurrency, timeout, stop: stopping.signal });
    await client.runners(); // This follows the first pull.
    return {
      drain({ signal } = {}) {
        stopping.abort();
        signal?.addEventListener("abort", () => {
          deadline.abort();
        });
        return abortable(done, signal);
      },
    };
  };
}
