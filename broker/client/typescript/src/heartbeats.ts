import { randomUUID } from "node:crypto";
import { setImmediate as nextTurn } from "node:timers/promises";
import { ForbiddenError, InvalidError } from "./errors.js";
import { heartbeatInterval, type Ledger } from "./ledger.js";
import { readReply, type Link } from "./link.js";
import type { Settings } from "./settings.js";

/** The pause after a heartbeat that got no answer. */
const retryPause = 100;
/** A worker that has sent none for this long is taken for dead. */
const deadAfter = 4000;

const maxWeight = 256;

interface Answer {
  interrupt?: string[];
  shared?: boolean;
  weight?: number;
  peers?: number;
  unknown?: string[];
}

/** What a worker and the scheduler have told each other. One heartbeat is in flight at most, so that they arrive in order. */
export class Heartbeats {
  /** Workers outside the group get the same firings. */
  shared = false;
  /** The scheduler asks for so many subscriptions. */
  weight = 1;
  /** The places in the latest heartbeat, and in the latest that was answered. */
  placesSent = 0;
  placesKnown = 0;
  /** Why the latest heartbeat failed, if it did. */
  failure: unknown;

  readonly #link: Link;
  readonly #identity: { worker: string; subject: string; group: string | undefined };
  readonly #warn: (message: string) => void;
  #peers: number | undefined;
  #connectionKnown: string | undefined;
  #refused = false;
  #wanted = false;
  #sent = 0;
  #next = 0;
  #wake: (() => void) | undefined;

  constructor(link: Link, { subject, group }: Settings, warn: (message: string) => void) {
    this.#link = link;
    this.#identity = { worker: randomUUID(), subject, group };
    this.#warn = warn;
  }

  /** Brings the next heartbeat forward, unless the last one failed. */
  soon(): void {
    this.#wanted = true;
    if (!this.failure) this.#wake?.();
  }

  /** Reports, once, that the process has stood still for so long that the scheduler has given up on it. */
  lapsed(now: number): boolean {
    if (now - this.#sent <= deadAfter) return false;
    this.#sent = now;
    return true;
  }

  /** Resolves when the next heartbeat is due. */
  async due(): Promise<void> {
    if (!this.#wanted || this.failure) {
      let timer: NodeJS.Timeout | undefined;
      await new Promise<void>((resolve) => {
        this.#wake = resolve;
        timer = setTimeout(resolve, Math.max(0, this.#next - performance.now()));
      });
      clearTimeout(timer);
      this.#wake = undefined;
    }
    await nextTurn(); // All that happens in one turn of the event loop shares a heartbeat.
  }

  /** Sends one heartbeat, and gives the ids of the firings to interrupt. It makes one try, since a heartbeat that fails is stale by the next. */
  async send(ledger: Ledger, places: number, finished: boolean): Promise<string[]> {
    const account = ledger.account(this.#link.maxPayload / 4);
    const { holds, ended, described, interval } = account;
    this.#sent = performance.now();
    [this.#wanted, this.#next, this.placesSent] = [false, this.#sent + interval, places];
    if (this.#refused) return [];
    const { info } = this.#link.nc;
    const connection = [info?.server_id, info?.client_id].join();
    const reconnected = connection !== (this.#connectionKnown ?? connection);
    const leaving = finished && holds.length + ended.length === 0;
    const body = JSON.stringify({ ...this.#identity, places, holds, ended, described, peers: this.#peers, reconnected, leaving });
    try {
      const answer = readReply(await this.#link.try({ op: "heartbeat", body }, heartbeatInterval)) as Answer;
      [this.failure, this.shared, this.#peers, this.placesKnown] = [undefined, answer.shared === true, answer.peers, places];
      this.#connectionKnown = connection;
      if (this.#identity.group !== undefined) this.weight = Math.min(Math.max(answer.weight ?? 1, 1), maxWeight);
      ledger.settle(account, answer.unknown ?? []);
      return answer.interrupt ?? [];
    } catch (error) {
      if (error instanceof ForbiddenError || error instanceof InvalidError) {
        this.#warn(`heartbeats are refused, so it queues all that its runner allows, and cannot be interrupted: ${error.message}`);
        [this.#refused, this.failure] = [true, undefined];
        ledger.fallBackToReplies();
      } else {
        [this.failure, this.#next] = [error, performance.now() + retryPause];
      }
      return [];
    }
  }
}
