import { invalid } from "./errors.js";
import type { Firing } from "./firing.js";
import type { Operations } from "./generated/operations.js";
import type { Runner } from "./generated/replies.js";
import type { Registration } from "./generated/requests.js";
import { checkedTimeout } from "./requester.js";

/** Does the work of one firing. Returning, or resolving, confirms it. Throwing has it retried. */
export type Handler = (firing: Firing) => unknown;

/** Wraps a handler, as for logging or tracing. */
export type Middleware = (next: Handler) => Handler;

/** Takes warnings, as `console` does. */
export interface Logger {
  warn(message: string): void;
}

/** Adjusts a worker. The fields of a `Registration` are its runner's, which all workers on the subject share. */
export interface WorkerOptions extends Omit<Registration, "target"> {
  /** The most handlers that run at once. The default is 16. */
  concurrency?: number;
  /** The group whose workers share the firings. Each group gets each firing. The default is `natsched`. */
  group?: string;
  /** Gives each firing to every worker. The first reply then settles it, unless other workers pull the subject: theirs is the only result that counts. */
  everyNode?: boolean;
  /** Aborts a firing's signal after this many milliseconds, and fails the attempt even if the handler goes on. */
  timeout?: number;
  /** Wraps the handler. The first is the outermost. */
  middleware?: Middleware[];
}

/** A worker's options, checked and with their defaults. */
export interface Settings {
  subject: string;
  handler: Handler;
  concurrency: number;
  group: string | undefined;
  timeout: number | undefined;
  runner: Omit<Registration, "target">;
}

export const maxPlaces = 16_384;
const defaultMaxInFlight = 256;

export function settingsOf(subject: string, handler: Handler, options: WorkerOptions): Settings {
  const { concurrency = 16, group, everyNode, timeout, middleware = [], ...runner } = options;
  if (typeof handler !== "function") throw invalid("handler", "is missing: give a function");
  if (!/^([^\s.]+\.)*[^\s.]+$/.test(subject.trim()) || subject.includes("://") || /(^|\.)>\./.test(subject)) {
    throw invalid("target", `${JSON.stringify(subject)} is not a subject: give one such as orders.timeout or orders.>`);
  }
  if (!Number.isInteger(concurrency) || concurrency < 1 || concurrency > maxPlaces) throw invalid("concurrency", `${concurrency} is out of range: give 1 to ${maxPlaces}`);
  if (everyNode && group !== undefined) throw invalid("group", "shares the firings, and every node is to get each: keep one of the two");
  if (group !== undefined && !/^\S+$/.test(group)) throw invalid("group", `${JSON.stringify(group)} is not a name: use letters, digits and hyphens`);
  return {
    subject: subject.trim(),
    handler: middleware.reduceRight((next, wrap) => wrap(next), handler),
    concurrency,
    group: everyNode ? undefined : (group ?? "natsched"),
    timeout: timeout === undefined ? undefined : checkedTimeout(timeout),
    runner: Object.fromEntries(Object.entries<unknown>(runner).filter(([, value]) => value !== undefined)),
  };
}

/** Reports whether a pattern matches every subject that `inner` does. */
export function covers(pattern: string, inner: string): boolean {
  const wanted = pattern.split(".");
  const tokens = inner.split(".");
  const rest = wanted.at(-1) === ">";
  if (rest ? tokens.length < wanted.length : tokens.length !== wanted.length) return false;
  return wanted.every((want, i) => want === ">" || (tokens[i] !== ">" && (want === "*" || want === tokens[i])));
}

/**
 * Registers only what the worker sets, so that what an operator registered stays.
 * The scheduler itself gives a runner to a worker that pulls.
 */
export async function ensureRunner(client: Operations, runners: Runner[], { subject, concurrency, runner }: Settings, pulls: boolean): Promise<void> {
  let narrowest: Runner | undefined;
  for (const other of runners) {
    if (!other.learned && covers(other.target, subject) && (!narrowest || covers(narrowest.target, other.target))) narrowest = other;
  }
  if (Object.keys(runner).length === 0 && (narrowest || pulls)) return;
  const implied: Settings["runner"] = {};
  if (narrowest && narrowest.target !== subject) {
    // The defaults of a new runner would undercut the wider one, whose limits go on applying.
    implied.ack = narrowest.ack;
    implied.strictOrder = narrowest.strictOrder;
    if (!pulls) implied.maxInFlight = maxPlaces;
  } else if (!narrowest && !pulls && concurrency > defaultMaxInFlight) {
    implied.maxInFlight = concurrency;
  }
  await client.register({ ...implied, ...runner, target: subject });
}
