import { setTimeout as sleep } from "node:timers/promises";
import { invalid, NatschedError, NotServedError, OutcomeUnknownError, refusal } from "./errors.js";
import type { Operation } from "./generated/operations.js";
import { isSubscriptionLimit } from "./inbox.js";
import { abortable, type Link, type Request } from "./link.js";

/** Bounds one call. */
export interface CallOptions {
  /** Ends the call. The error says whether the request may have taken effect, and has the signal's reason as its cause. */
  signal?: AbortSignal;
  /** How many milliseconds the call keeps trying, in place of the client's `timeout`. */
  timeout?: number;
}

/** What sending a request twice would do: nothing, a long search afresh, the same again, nothing for two minutes, or something more. */
export type Effect = "reads" | "searches" | "sets" | "deduplicated" | "changes";

const effects: Partial<Record<Operation, Effect>> = {
  get: "reads", payload: "reads", list: "reads", timeline: "reads", preview: "reads", why: "reads",
  runners: "reads", activity: "reads", history: "reads", export: "reads", stats: "reads", calendars: "reads",
  apply: "sets", register: "sets", set_calendar: "sets", standby: "sets", start: "sets",
  add: "deduplicated", batch: "deduplicated", submit: "deduplicated",
};

interface Asked {
  dryRun?: unknown;
  quick?: unknown;
  target?: unknown;
  state?: unknown;
  search?: unknown;
}

export function effectOf(op: Operation, asked: Asked = {}): Effect {
  const filtered = op === "list" && asked.quick !== true && (asked.target ?? asked.state ?? asked.search) !== undefined;
  return asked.dryRun === true || filtered ? "searches" : (effects[op] ?? "changes");
}

/** This doubles with each silence, so that a slow answer gets through. */
const firstReplyWait = 3000;
const longestPause = 250;
/** This covers a scheduler that was started together with its client. */
const unservedWait = 1500;
/** This leaves the last resend time to arrive while its id is remembered. */
const resendWindow = 90_000;
const longestTimer = 2 ** 31 - 1;

export function checkedTimeout(timeout: number): number {
  if (Number.isFinite(timeout) && timeout > 0 && timeout <= longestTimer) return timeout;
  throw invalid("timeout", `${timeout} is out of range: give a number of milliseconds, up to 24 days`);
}

/** Makes tries until one is answered for good, or another would be unsafe or too late. */
export async function send(link: Link, request: Request, effect: Effect, timeout: number, signal?: AbortSignal): Promise<Uint8Array> {
  const began = performance.now();
  const deadline = began + checkedTimeout(timeout);
  // A resend would only start a search again, and the reply to an apply would show no difference.
  const lengthy = effect === "searches" || request.op === "apply";
  let last: NatschedError | undefined;
  let doubted: number | undefined; // This is when the first try with an unknown outcome was sent.
  for (let failures = 1, silences = 0; !signal?.aborted; failures++) {
    const sent = performance.now();
    const forgotten = effect === "deduplicated" && doubted !== undefined && sent - doubted >= resendWindow;
    if (last && (forgotten || sent >= deadline)) break;
    const patience = Math.max(firstReplyWait << Math.min(silences, 5), lengthy ? timeout / 2 : 0);
    const wait = Math.min(deadline - sent, effect === "changes" ? Infinity : patience);
    try {
      return await abortable(link.try(request, wait), signal);
    } catch (error) {
      if (!signal?.aborted && !(error instanceof NatschedError)) throw error;
      last = signal?.aborted && error === signal.reason ? refusal("outcome_unknown", "the call was aborted before its reply came") : (error as NatschedError);
    }
    if (last instanceof OutcomeUnknownError) {
      doubted ??= sent;
      silences++;
    }
    const unserved = last instanceof NotServedError && !link.served && performance.now() - began >= unservedWait;
    if (unserved || link.gone || !mayPass(last, effect)) break;
    const pause = Math.min(5 << Math.min(failures, 8), longestPause);
    await sleep(pause / 2 + (Math.random() * pause) / 2, undefined, { signal }).catch(() => undefined);
  }
  throw verdict(last, effect !== "reads" && effect !== "searches" && doubted !== undefined, signal);
}

function mayPass(error: NatschedError, effect: Effect): boolean {
  if (error instanceof OutcomeUnknownError) return effect !== "changes" && !whyDeaf(error);
  return error.code === "unavailable" || error.code === "overloaded";
}

/** Gives the code for a connection that NATS does not let subscribe to its replies. */
function whyDeaf({ cause }: Error): "forbidden" | "full" | undefined {
  if (cause instanceof Error && cause.name === "PermissionViolationError") return "forbidden";
  return isSubscriptionLimit(cause) ? "full" : undefined;
}

/** Once a try may have landed, no later refusal proves that nothing changed. */
function verdict(last: NatschedError | undefined, inDoubt: boolean, signal: AbortSignal | undefined): NatschedError {
  const cause: unknown = signal?.aborted ? signal.reason : last?.cause;
  if (!last) return refusal("unavailable", "the call was aborted before its request was sent", cause);
  if (inDoubt) return refusal("outcome_unknown", `the request may or may not have taken effect, so check before you repeat it: ${last.message}`, cause);
  if (last instanceof OutcomeUnknownError) return refusal(whyDeaf(last) ?? "unavailable", last.message, cause);
  return signal?.aborted ? Object.assign(last, { cause }) : last;
}
