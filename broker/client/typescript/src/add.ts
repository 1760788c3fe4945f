import { headers, type MsgHdrs } from "@nats-io/nats-core";
import { fieldShape, snakeCase, toWire } from "./convert.js";
import { invalid } from "./errors.js";
import { shapes } from "./generated/operations.js";
import type { Added } from "./generated/replies.js";
import type { Headers, Spec } from "./generated/requests.js";
import type { CallOptions } from "./requester.js";

/** Adjusts a call that adds jobs. */
export interface AddOptions extends CallOptions {
  /** Makes your own retries safe: a repeat within two minutes adds nothing, and has the status `duplicate`. */
  requestId?: string;
}

/** Sees each new job before it is sent, and may change it or throw. It gets a copy, which always has headers. */
export type AddMiddleware = (spec: Spec & { headers: Headers }) => void;

/** Answers a submission. */
export interface Submitted {
  /** The job's id. A duplicate that names no id has none. */
  id?: string;
  /** Its place in the intake stream. */
  sequence: number;
  /** The `requestId` was seen before. */
  duplicate: boolean;
}

/** Gives a new job as it is to be sent. */
export function prepare(given: Spec, middleware: readonly AddMiddleware[]): Spec {
  const spec = { ...given };
  if (middleware.length > 0) {
    const copy = Object.assign(spec, structuredClone({ headers: given.headers ?? {}, tags: given.tags }));
    for (const step of middleware) step(copy);
  }
  // A time that has passed, less the time now, is due now. With cron a delay shifts each tick.
  if (typeof spec.delay === "number" && spec.delay < 0 && !spec.cron) spec.delay = 0;
  return spec;
}

export function requestHeaders(requestId: string): MsgHdrs {
  // The scheduler takes a blank one for none, and a resend would then add the job twice.
  if (requestId.trim() === "") throw invalid("request", "id is empty: give one, or leave it out");
  const all = headers();
  append(all, "request", "Nats-Msg-Id", requestId);
  return all;
}

/** Gives the headers of the `add` or `submit` that declares a job. */
export function specHeaders(spec: Spec, requestId: string): MsgHdrs {
  const all = requestHeaders(requestId);
  for (const [name, given] of Object.entries<unknown>(spec)) {
    if (name === "payload" || name === "headers" || given === undefined || given === null) continue;
    const field = snakeCase(name);
    const value = toWire(given, fieldShape(shapes.add.request, name));
    const text = Array.isArray(value) ? joined(field, value) : typeof value === "string" ? value : JSON.stringify(value);
    if (text !== undefined) append(all, field, `Sched-${field.replaceAll("_", "-")}`, text);
  }
  for (const [name, values] of Object.entries(spec.headers ?? {})) {
    // A firing's own headers would take the place of the request's id.
    if (/^(nats-msg-id$|sched-fired-)/i.test(name)) continue;
    if (/^(sched-|amq_scheduled_)/i.test(name)) throw invalid("headers", `hold ${name}, which is the scheduler's: set the field of that name instead`);
    for (const value of [values].flat()) append(all, "headers", name, value);
  }
  return all;
}

function joined(field: string, items: unknown[]): string | undefined {
  if (items.some((item) => typeof item !== "string" || item.includes(","))) throw invalid(field, "is not a list of texts without commas");
  return items.length > 0 ? items.join(",") : undefined;
}

function append(all: MsgHdrs, field: string, name: string, value: string): void {
  try {
    all.append(name, value);
  } catch {
    throw invalid(field, `cannot go in the header ${JSON.stringify(name)}: give text with no line break, under a name of letters, digits and hyphens`);
  }
}

/** Makes the reply to the client's own resend read like the one that was lost. */
export function hideResend(added: Added): Added {
  if (added.firstStatus) {
    added.status = added.firstStatus;
    delete added.firstStatus;
  }
  return added;
}
