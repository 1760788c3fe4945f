import type { Msg } from "@nats-io/nats-core";

/** One delivery of a job. */
export interface Firing {
  /** The same on every resend of this firing, and on no other: deduplicate by it. */
  id: string;
  /** The job's id. */
  job: string;
  /** The job's target. */
  subject: string;
  /** The due time, without jitter or backoff. */
  due: Date;
  /** The job's firing number, from 1. */
  run: number;
  /** The try, from 1. */
  attempt: number;
  /** How many firings were passed over since the last one. */
  missed: number;
  /** A failure of this attempt makes the firing dead. */
  last: boolean;
  key?: string;
  tags: string[];
  /** The job's time zone, or `UTC`. */
  zone: string;
  /** How many milliseconds the scheduler waits for a sign of life. Zero means that it awaits no confirmation. */
  ack: number;
  /** The job's own headers. */
  headers: Record<string, string[]>;
  payload: Uint8Array;
  /** Is aborted by an interrupt, by the worker's `timeout`, by a drain that is cut short, and when the connection closes. */
  readonly signal: AbortSignal;
}

const unitMillis: Record<string, number> = { d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000, ms: 1, ns: 1e-6 };

/** Reads a duration as the scheduler writes one, such as 1m30s. */
function millis(duration: string): number {
  let total = 0;
  for (const [, count, unit = ""] of duration.matchAll(/(\d+)([a-z]+)/g)) total += Number(count) * (unitMillis[unit] ?? 0);
  return total;
}

/** Reads a message that a job sent, and gives undefined for any other. */
export function readFiring(msg: Msg, controller: AbortController): Firing | undefined {
  const firing: Firing = {
    id: "", job: "", subject: msg.subject, due: new Date(NaN), run: 0, attempt: 1, missed: 0, last: false,
    key: undefined, tags: [], zone: "UTC", ack: 0, headers: {}, payload: msg.data,
    // Node makes a controller's signal when it is first read, and that costs more than all the rest.
    get signal() {
      return controller.signal;
    },
  };
  for (const [name, values] of msg.headers ?? []) {
    const [value = ""] = values;
    switch (name) {
      case "Nats-Msg-Id": firing.id = value; break;
      case "Sched-Fired-Job": firing.job = value; break;
      case "Sched-Fired-Due": firing.due = new Date(value); break;
      case "Sched-Fired-Run": firing.run = Number(value); break;
      case "Sched-Fired-Attempt": firing.attempt = Number(value); break;
      case "Sched-Fired-Missed": firing.missed = Number(value); break;
      case "Sched-Fired-Last": firing.last = value === "true"; break;
      case "Sched-Fired-Key": firing.key = value; break;
      case "Sched-Fired-Tags": firing.tags = value.split(","); break;
      case "Sched-Fired-Zone": firing.zone = value; break;
      case "Sched-Fired-Ack": firing.ack = millis(value); break;
      default: firing.headers[name] = values;
    }
  }
  return firing.id && firing.job ? firing : undefined;
}
