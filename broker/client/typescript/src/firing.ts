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
  /** How many milliseconds the scheduler waits for a worker that is silent. Zero means that it awaits no confirmation. */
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

/** The firings of one answer mostly have the same time to confirm. */
let lastAck = { text: "", millis: 0 };

function ackMillis(text: string): number {
  if (text !== lastAck.text) lastAck = { text, millis: millis(text) };
  return lastAck.millis;
}

const noTime = new Date(NaN);

/** A firing as a worker builds it, a header at a time. */
export class ReceivedFiring implements Firing {
  id = "";
  job = "";
  subject: string;
  due = noTime;
  run = 0;
  attempt = 1;
  missed = 0;
  last = false;
  key: string | undefined;
  tags: string[] = [];
  zone = "UTC";
  ack = 0;
  headers: Record<string, string[]> = {};
  payload: Uint8Array;
  declare readonly signal: AbortSignal;
  readonly #controller: AbortController;

  /**
   * Node makes a controller's signal when it is first read, and that costs more than all the rest.
   * The getter is each firing's own property, so that a copy made with `...` has the signal too.
   */
  static readonly #signal: PropertyDescriptor = {
    enumerable: true,
    configurable: true,
    get(this: ReceivedFiring) {
      return this.#controller.signal;
    },
  };

  constructor(subject: string, payload: Uint8Array, controller: AbortController) {
    this.subject = subject;
    this.payload = payload;
    this.#controller = controller;
    Object.defineProperty(this, "signal", ReceivedFiring.#signal);
  }
}

/** Notes one header's value in a firing. */
export function readHeader(firing: Firing, name: string, value: string): void {
  switch (name) {
    case "Nats-Msg-Id": firing.id = value; break;
    case "Sched-Fired-Job": case "Sched-Fired-Copy": firing.job = value; break;
    case "Sched-Fired-Due": firing.due = new Date(value); break;
    case "Sched-Fired-Run": firing.run = Number(value); break;
    case "Sched-Fired-Ack": firing.ack = ackMillis(value); break;
    case "Sched-Fired-Attempt": firing.attempt = Number(value); break;
    case "Sched-Fired-Missed": firing.missed = Number(value); break;
    case "Sched-Fired-Last": firing.last = value === "true"; break;
    case "Sched-Fired-Key": firing.key = value; break;
    case "Sched-Fired-Tags": firing.tags = value.split(","); break;
    case "Sched-Fired-Zone": firing.zone = value; break;
    default: {
      // A job's header may be named as a property that every object inherits, such as __proto__.
      if (!Object.hasOwn(firing.headers, name)) Object.defineProperty(firing.headers, name, { value: [], enumerable: true, writable: true, configurable: true });
      firing.headers[name]?.push(value);
    }
  }
}
