import { randomUUID } from "node:crypto";
import { readAnswer, type Answer } from "./answer.js";
import type { Assignment } from "./assignment.js";
import { ForbiddenError, InvalidError, refusal } from "./errors.js";
import type { Link } from "./link.js";
import type { Result } from "./result.js";
import type { Settings } from "./settings.js";

/** How many milliseconds a worker waits for an answer before it asks again. The scheduler answers within a second. */
export const pullTimeout = 1500;
/** An answer that is later still counts as lost. */
const longestReplyWait = 8 * pullTimeout;
/** The pause after a pull that no leader took. */
const retryPause = 100;
/** The pause after one that was refused, since the scheduler may be upgraded. */
const refusedPause = 10_000;
/** This lets news gather, since every pull lists all the firings in hand. */
const lingerPerFiring = 0.01;
/** One pull that waits, and one on its way to take its place. */
const mostUnanswered = 2;

/** A request whose answer has not come. */
interface SentPull {
  number: number;
  at: number;
  /** It carried the results before this one. */
  resultsThrough: number;
  /** It said that the worker is leaving, and listed no firing. */
  last: boolean;
}

/** Is told how a worker's pulls end. */
export interface PullListener {
  answered(answer: Answer): void;
  failed(error: Error): void;
}

/** What a worker and the scheduler have told each other. Each request says all of it, so any one may be lost. */
export class Puller {
  /** The queued and running firings, by ticket. */
  readonly inHand = new Map<string, Assignment>();
  /** Why the latest pull failed, if it did. */
  failure: Error | undefined;
  /** Pulls are refused, so the worker subscribes instead. */
  refused = false;
  /** The scheduler has heard that the worker has left, or cannot be told. */
  signedOff = false;

  readonly #link: Link;
  readonly #identity: { worker: string; subject: string; group: string | undefined };
  readonly #listener: PullListener;
  #number = 0;
  #received = 0;
  /** The answers up to this number were decided before the scheduler heard of a throttle. */
  #throttledAfter = 0;
  /** These are later than `#received`, and have neither failed nor timed out. */
  #waiting: SentPull[] = [];
  #notBefore = 0;
  /** These wait for an answer. The first of them is the worker's result number `#firstResult`. */
  readonly #results: (Result & { ticket: string })[] = [];
  #firstResult = 0;
  /** So many things have happened since the latest pull, and the first at `#newsAt`. */
  #news = 0;
  #newsAt = 0;

  constructor(link: Link, { subject, group }: Settings, listener: PullListener) {
    this.#link = link;
    this.#identity = { worker: randomUUID(), subject, group };
    this.#listener = listener;
  }

  /** So many results have yet to reach a scheduler. */
  get unsettled(): number {
    return this.#results.length;
  }

  /** Answers and forgets in one step, so that a retry is never taken for the try that failed. */
  report({ ticket }: Assignment, result: Result): void {
    this.inHand.delete(ticket);
    this.#results.push({ ticket, ...result });
    if (result.reply === "throttle") this.#throttledAfter = this.#number;
    this.noteNews();
  }

  /** Brings the next pull forward. */
  noteNews(): void {
    if (this.#news++ === 0) this.#newsAt = performance.now();
  }

  /** When to send a pull, which may be in the past. */
  nextAt(now: number): number {
    // A handler that has timed out may still be running, but there is no more to say.
    if (this.signedOff && this.inHand.size + this.#results.length === 0) return Infinity;
    this.#expire(now);
    const latest = this.#waiting.at(-1);
    if (!latest) return this.#notBefore;
    if (this.#news === 0 || this.#waiting.length >= mostUnanswered) return latest.at + pullTimeout;
    const linger = this.#news >= this.inHand.size ? 0 : Math.floor(this.inHand.size * lingerPerFiring);
    return Math.max(this.#newsAt + linger, this.#notBefore);
  }

  #expire(now: number): void {
    while (this.#waiting[0] && now - this.#waiting[0].at >= pullTimeout) {
      this.#fail(this.#waiting[0], refusal("unavailable", `no reply came on ${this.#link.subject("pull")}`), 0);
    }
  }

  /** Sends the first pull, with no places. It gives the reason if that is not answered. */
  async introduce(): Promise<Error | undefined> {
    await this.send(0, false, pullTimeout);
    return this.failure;
  }

  /** Sends a pull, and resolves when the listener has been told of its end. It never rejects. */
  async send(free: number, leaving: boolean, replyWait = longestReplyWait): Promise<void> {
    const results = this.#results.slice(0, this.#resultsThatFit());
    const later = this.#results.slice(results.length);
    const running = [...this.inHand.keys(), ...later.map(({ ticket }) => ticket)];
    const pull = { number: ++this.#number, at: performance.now(), resultsThrough: this.#firstResult + results.length, last: leaving && running.length === 0 };
    const body = JSON.stringify({
      ...this.#identity, number: pull.number, received: this.#received, free: this.refused ? 0 : free,
      max_bytes: this.#link.maxPayload, running, results, leaving,
    });
    this.#waiting.push(pull);
    this.#news = later.length;
    let answer: Answer;
    try {
      answer = readAnswer(await this.#link.try({ op: "pull", body }, replyWait));
    } catch (error) {
      this.#fail(pull, error as Error, retryPause);
      return;
    }
    // Once a later one has been answered, the scheduler takes this answer for lost.
    if (pull.number > this.#received) this.#take(pull, answer);
  }

  /** The scheduler keeps the tickets within half a message. A character takes up to three bytes, and its field's name some more. */
  #resultsThatFit(): number {
    let room = this.#link.maxPayload / 4 / 6;
    let count = 0;
    for (const { error = "", reply = "", retry_after: wait = "" } of this.#results) {
      if (room < 0) break;
      room -= error.length + reply.length + wait.length;
      count++;
    }
    return count;
  }

  #take(pull: SentPull, answer: Answer): void {
    this.#received = pull.number;
    this.#waiting = this.#waiting.filter(({ number }) => number > pull.number);
    this.#results.splice(0, pull.resultsThrough - this.#firstResult);
    this.#firstResult = pull.resultsThrough;
    this.#notBefore = 0;
    this.failure = undefined;
    this.refused = false;
    this.signedOff ||= pull.last && answer.firings.length === 0;
    for (const a of answer.firings) {
      a.staleAt = pull.number <= this.#throttledAfter ? pull.at : pull.at + Math.max(a.firing.ack, pullTimeout);
      this.inHand.set(a.ticket, a);
    }
    this.#listener.answered(answer);
  }

  #fail(pull: SentPull, error: Error, pause: number): void {
    this.#waiting = this.#waiting.filter((other) => other !== pull);
    if (pull.number === this.#number) {
      this.failure = error;
      this.#notBefore = performance.now() + pause;
      this.#news ||= 1; // What it said must be said again, even if an earlier pull still waits.
      this.signedOff ||= pull.last && this.#results.length === 0;
      if (this.refused || isRefusal(error)) this.giveUp(error);
    }
    this.#listener.failed(error);
  }

  /** Takes pulls for refused, until one is answered. */
  giveUp(cause: Error): void {
    this.refused = true;
    // Each try of a worker that has never had the right would be a violation in the server's log.
    const neverAllowed = cause instanceof ForbiddenError && this.#received === 0;
    this.#notBefore = neverAllowed ? Infinity : performance.now() + refusedPause;
  }
}

/** Reports whether an error says that the worker may not pull, or that its scheduler is too old. */
export const isRefusal = (error: Error) => error instanceof ForbiddenError || (error instanceof InvalidError && error.code === "invalid_request");
