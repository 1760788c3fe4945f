import type { NatsConnection } from "@nats-io/nats-core";
import type { Firing } from "./firing.js";
import { isDone, replyHeaders, type Result } from "./result.js";

/** A firing in a worker's hands. Its times are those of `performance.now`. */
export interface Assignment {
  firing: Firing;
  controller: AbortController;
  replyTo: string | undefined;
  arrived: number;
  /** When the scheduler last had a sign of it by a reply. */
  heard: number;
  /** When it got one of the handlers. */
  taken?: number;
  /** Heartbeats name it, so its result goes in one too. */
  listed: boolean;
  /** One that named it has been answered. */
  claimed: boolean;
  result?: Result;
}

/** What a heartbeat says of firings. */
export interface Account {
  holds: string[];
  ended: (Result & { firing: string })[];
  described: (Pick<Firing, "job" | "subject" | "due" | "attempt" | "key" | "tags"> & { firing: string })[];
  /** The assignments that `ended` speaks of. */
  reported: Assignment[];
  /** How soon the next heartbeat is due. */
  interval: number;
}

export const heartbeatInterval = 1000;
/** How long a worker has a firing before its heartbeats list it. */
const holdAfter = 200;
/** This leaves half of the time to confirm as a margin, since a sign can wait one heartbeat. */
const signsPerAck = 4;

/** Shortens an interval to fit a firing's time to confirm. */
export const within = ({ firing }: Assignment, interval: number) => (firing.ack ? Math.min(interval, Math.max(firing.ack / signsPerAck, 1)) : interval);

const listedBytes = (id: string) => Buffer.byteLength(id) + '"",'.length;

/** The firings that a worker must answer for, and whether a reply or a heartbeat is to carry each answer. */
export class Ledger {
  /** The queued and running firings, by id. */
  readonly inHand = new Map<string, Assignment>();
  /** These results wait for a heartbeat to be answered. */
  readonly ended = new Map<string, Assignment>();
  /** A heartbeat has been answered. Without that the worker queues what comes, and only replies. */
  announced = false;
  /** A new leader has asked what these are. */
  #asked = new Set<Assignment>();
  readonly #nc: NatsConnection;
  readonly #beatSoon: () => void;

  constructor(nc: NatsConnection, beatSoon: () => void) {
    this.#nc = nc;
    this.#beatSoon = beatSoon;
  }

  /** Takes a firing in hand, unless work in hand or just done answers for it, as when a new leader resends what is under way. */
  admit(a: Assignment): boolean {
    const { id, attempt, ack } = a.firing;
    const running = this.inHand.get(id);
    if (running) {
      [running.replyTo, running.heard, running.firing.ack] = [a.replyTo, a.heard, ack];
      return false;
    }
    const first = this.ended.get(id);
    // The scheduler has moved on, and must not take the old result for a later attempt's.
    this.ended.delete(id);
    if (first?.result && (isDone(first.result) || (first.result.error && first.firing.attempt === attempt))) {
      this.#reply(a, first.result);
      return false;
    }
    this.inHand.set(id, a);
    return true;
  }

  /** Answers and forgets in one step, so that a retry is never taken for the try that failed. */
  report(a: Assignment, result: Result): void {
    this.inHand.delete(a.firing.id);
    if (a.listed && this.announced) {
      a.result = result;
      this.ended.set(a.firing.id, a);
      this.#beatSoon();
    } else {
      this.#reply(a, result);
    }
  }

  /** Keeps alive the firings that have been here a while. Those that do not fit in `room` bytes of a heartbeat get replies. */
  keepAlive(now: number, room: number): void {
    for (const [id, a] of [...this.inHand, ...this.ended]) if (a.listed) room -= listedBytes(id);
    for (const [id, a] of this.inHand) {
      if (!a.firing.ack || (a.listed && this.announced) || now - a.arrived < within(a, holdAfter)) continue;
      if (this.announced && listedBytes(id) <= room) {
        a.listed = true;
        room -= listedBytes(id);
        this.#beatSoon();
      } else if (now - a.heard >= a.firing.ack / signsPerAck) {
        a.heard = now;
        this.#reply(a, { reply: "working" });
      }
    }
  }

  /** Gives what the next heartbeat is to say, with about `room` bytes of results. */
  account(room: number): Account {
    const account: Account = { holds: [], ended: [], described: this.#describe(room), reported: [], interval: heartbeatInterval };
    for (const [id, a] of this.inHand) {
      if (!a.listed) continue;
      account.holds.push(id);
      account.interval = within(a, account.interval);
    }
    for (const [id, a] of this.ended) {
      const ended = { firing: id, ...a.result };
      // The scheduler takes a failure only from a worker that it knows to have the firing.
      if (room <= 0 || (!a.claimed && !isDone(ended))) {
        account.holds.push(id);
        continue;
      }
      room -= Buffer.byteLength(JSON.stringify(ended));
      account.ended.push(ended);
      account.reported.push(a);
    }
    return account;
  }

  #describe(room: number): Account["described"] {
    const described: Account["described"] = [];
    for (const a of this.#asked) {
      const { id, job, subject, due, attempt, key, tags } = a.firing;
      if (room <= 0) break;
      described.push({ firing: id, job, subject, due, attempt, key, tags });
      room -= Buffer.byteLength(JSON.stringify(described.at(-1)));
    }
    return described;
  }

  /** Notes that the heartbeat with this account has been answered, and which firings a new leader does not know. */
  settle({ holds, reported }: Account, unknown: string[]): void {
    this.#asked = new Set(unknown.flatMap((id) => this.inHand.get(id) ?? this.ended.get(id) ?? []));
    this.announced = true;
    for (const id of holds) {
      const a = this.inHand.get(id) ?? this.ended.get(id);
      if (a) a.claimed = a.listed;
    }
    for (const a of reported) if (this.ended.get(a.firing.id) === a && !this.#asked.has(a)) this.ended.delete(a.firing.id);
    if (this.ended.size + this.#asked.size > 0) this.#beatSoon();
  }

  fallBackToReplies(): void {
    this.announced = false;
    for (const a of this.ended.values()) this.#reply(a, a.result ?? {});
    this.ended.clear();
  }

  #reply(a: Assignment, result: Result): void {
    try {
      if (a.replyTo) this.#nc.publish(a.replyTo, undefined, { headers: replyHeaders(result) });
    } catch {
      // The connection is closed. A firing that is not confirmed is sent again.
    }
  }
}
