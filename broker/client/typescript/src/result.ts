import { inspect } from "node:util";
import { headers, type MsgHdrs } from "@nats-io/nats-core";
import { durationText } from "./convert.js";
import type { Duration } from "./generated/requests.js";

/** Thrown by a handler to get the same firing again after a wait, with no attempt counted. */
export class Snooze extends Error {
  override name = "Snooze";
  readonly wait: Duration;

  constructor(wait: Duration) {
    super(`snoozed for ${durationText(wait)}`);
    this.wait = wait;
  }
}

/** Thrown by a handler to rest its whole runner, as when a service says to slow down. The firing keeps its place, with no attempt counted. */
export class Throttle extends Error {
  override name = "Throttle";
  readonly wait: Duration;

  constructor(wait: Duration) {
    super(`throttled for ${durationText(wait)}`);
    this.wait = wait;
  }
}

/** A failure that no retry can cure, so that the firing is dead at once. */
export class PermanentError extends Error {
  override name = "PermanentError";
}

/** A failure with the wait before the next attempt, in place of the job's backoff. */
export class RetryAfterError extends Error {
  override name = "RetryAfterError";
  readonly wait: Duration;

  constructor(message: string, wait: Duration, options?: ErrorOptions) {
    super(message, options);
    this.wait = wait;
  }
}

/** The reason with which a firing's signal is aborted when its job is removed with `interrupt`. */
export class InterruptedError extends Error {
  override name = "InterruptedError";
}

/** What a worker says of a firing, in a pull's words. With no field set, the firing is done. */
export interface Result {
  reply?: "working" | "returned" | "dead" | "snooze" | "throttle";
  error?: string;
  retry_after?: string;
}

const longestError = 1024;

export const isDone = (result: Result) => !result.reply && !result.error;

export const messageOf = (thrown: unknown) => (thrown instanceof Error ? thrown.message : typeof thrown === "string" ? thrown : inspect(thrown));

/** Says what a handler asks of the scheduler by throwing. The classes above count as causes too. */
export function resultOf(thrown: unknown): Result {
  const chain = new Set([thrown]);
  for (const link of chain) if (link instanceof Error) chain.add(link.cause);
  const causes = [...chain];
  // An empty error would read as success.
  const error = oneLine(reasonsIn(causes).join(": ")) || "the handler failed";
  if (causes.some((cause) => cause instanceof PermanentError)) return { reply: "dead", error };
  const snooze = causes.find((cause) => cause instanceof Snooze);
  if (snooze) return { reply: "snooze", retry_after: waitText(snooze.wait) };
  const throttle = causes.find((cause) => cause instanceof Throttle);
  if (throttle) return { reply: "throttle", retry_after: waitText(throttle.wait) };
  const retry = causes.find((cause) => cause instanceof RetryAfterError);
  return { error, retry_after: retry && waitText(retry.wait) };
}

/** Node's own errors often say nothing until their causes do, as "fetch failed" and an `AggregateError` with no message. */
function reasonsIn(causes: unknown[]): string[] {
  const [thrown, ...deeper] = causes;
  const errors = [thrown, ...deeper.filter((cause) => cause !== undefined)].flatMap((cause) => (cause instanceof AggregateError ? [cause, ...(cause.errors as unknown[])] : [cause]));
  return errors.map((error) => oneLine(messageOf(error))).filter((text, i, all) => !all.slice(0, i).some((earlier) => earlier.includes(text)) && text !== "");
}

const waitText = (wait: Duration) => oneLine(durationText(typeof wait === "number" ? Math.max(wait, 0) : wait));

// Plain JavaScript can put any value where text is declared, and that must not break the worker.
const oneLine = (text: unknown) => String(text).slice(0, longestError).replace(/[\s\p{Cc}\p{Cs}]+/gu, " ").trim();

export function replyHeaders(result: Result): MsgHdrs | undefined {
  if (isDone(result)) return undefined;
  const all = headers();
  if (result.reply) all.set("Sched-Reply", result.reply);
  if (result.retry_after) all.set("Retry-After", result.retry_after);
  if (result.error) {
    all.set("Nats-Service-Error", result.error);
    all.set("Nats-Service-Error-Code", "500");
  }
  return all;
}
