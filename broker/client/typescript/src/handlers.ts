import { isPulled, type Assignment } from "./assignment.js";
import { longestQueueWait, Pace } from "./pace.js";
import { InterruptedError, resultOf, type Result } from "./result.js";
import { maxPlaces, type Settings } from "./settings.js";

/** How many milliseconds a handler whose signal is aborted gets to give its own result. */
export const abortGrace = 250;
/** How long handlers that never wait may keep timers and the network from their turn. */
const longestTurn = 2;
const done: Result = {};
const notStarted: Result = { reply: "returned" };
const timedOut = (timeout: number): Result => ({ error: `the handler did not return within its timeout of ${timeout} ms` });

/** Is told what becomes of a worker's firings. */
export interface HandlerListener {
  /** This is called once for each firing. */
  report(a: Assignment, result: Result): void;
  /** A handler whose attempt had timed out has returned at last. */
  freed(): void;
}

/** Runs a worker's handlers, and queues the firings that wait for one. */
export class Handlers {
  readonly #settings: Settings;
  readonly #listener: HandlerListener;
  readonly #pace: Pace;
  /** These wait for a place, in order of arrival. */
  #queue: Assignment[] = [];
  /** These have a place, and start as soon as the event loop has had its turn. */
  readonly #ready: Assignment[] = [];
  /** These have a place, whether they have started or not. */
  readonly #busy = new Set<Assignment>();
  #turnEnds: number | undefined;
  #closed = false;
  #cutShort = false;

  constructor(settings: Settings, listener: HandlerListener) {
    this.#settings = settings;
    this.#listener = listener;
    this.#pace = new Pace(settings.concurrency);
  }

  /** How many more firings could start promptly. */
  get free(): number {
    const places = Math.min(this.#settings.concurrency + this.#pace.prefetch, maxPlaces);
    return this.#closed ? 0 : Math.max(places - this.#busy.size - this.#queue.length, 0);
  }

  get idle(): boolean {
    return this.#busy.size === 0;
  }

  /** When the queue is to go back to the scheduler. Published firings would only come here again. */
  get stallsAt(): number {
    return (this.#queue.find(isPulled)?.arrived ?? Infinity) + longestQueueWait;
  }

  /** Starts firings, or queues them. */
  accept(firings: Assignment[]): void {
    const now = performance.now();
    for (const a of firings) {
      a.arrived = now;
      if (this.#closed) this.#report(a, notStarted);
      else if (this.#busy.size < this.#settings.concurrency) this.#take(a, now);
      else this.#queue.push(a);
    }
    // The caller may have an interrupt for one of them.
    queueMicrotask(this.#startReady);
  }

  interrupt(a: Assignment): void {
    if (a.taken === undefined) this.#returnQueue((queued) => queued === a);
    else this.#abort(a, new InterruptedError("the job was removed with interrupt"));
  }

  /** Gives back all or nothing, so that no firing overtakes one that came before it. */
  returnStalledQueue(now: number): void {
    if (now < this.stallsAt) return;
    this.#pace.stall();
    this.#returnQueue(isPulled);
  }

  /** Gives back the queue, and all that comes later. */
  close(): void {
    this.#closed = true;
    this.#returnQueue(() => true);
  }

  /** Aborts the handlers. Their jobs are not at fault, so one that then fails uses no attempt. */
  cutShort(reason: unknown): void {
    this.#cutShort = true;
    for (const a of this.#busy) this.#abort(a, reason);
  }

  #abort(a: Assignment, reason: unknown): void {
    a.staleAt = 0; // It may not have started yet.
    a.controller.abort(reason);
  }

  #take(a: Assignment, now: number): void {
    a.taken = now;
    this.#busy.add(a);
    this.#ready.push(a);
  }

  readonly #startReady = (): void => {
    for (let a; (a = this.#ready[0]); ) {
      const now = performance.now();
      if (this.#turnEnds === undefined) {
        this.#turnEnds = now + longestTurn;
        setImmediate(this.#beginTurn);
      }
      if (now > this.#turnEnds) return;
      this.#ready.shift();
      void this.#handle(a, now);
    }
  };

  readonly #beginTurn = (): void => {
    this.#turnEnds = undefined;
    this.#startReady();
  };

  async #handle(a: Assignment, started: number): Promise<void> {
    const { handler, timeout } = this.#settings;
    const mayStart = !this.#closed && started < a.staleAt;
    const stopTimers = mayStart && timeout !== undefined ? this.#limit(a, timeout) : undefined;
    let result = mayStart ? done : notStarted;
    try {
      await (mayStart && handler(a.firing));
    } catch (thrown) {
      // A handler that throws at once must not start the next from within this call.
      await Promise.resolve();
      result = this.#cutShort ? notStarted : resultOf(thrown);
    }
    stopTimers?.();
    const now = performance.now();
    // No timer fires while a handler blocks the event loop.
    const overdue = mayStart && timeout !== undefined && now - started > timeout + abortGrace;
    this.#finish(a, overdue ? timedOut(timeout) : result, now);
  }

  /** Fails the attempt even if the handler ignores its signal. Its place stays taken until it returns. */
  #limit(a: Assignment, timeout: number): () => void {
    let timer = setTimeout(() => {
      timer = setTimeout(() => {
        this.#report(a, timedOut(timeout));
      }, abortGrace);
      a.controller.abort(new DOMException(`the handler ran for over ${timeout} ms`, "TimeoutError"));
    }, timeout);
    return () => {
      clearTimeout(timer);
    };
  }

  #finish(a: Assignment, result: Result, now: number): void {
    this.#busy.delete(a);
    this.#pace.observe(now - (a.taken ?? now));
    if (a.reported) this.#listener.freed();
    this.#report(a, result);
    if (result.reply === "throttle") this.#returnUnstarted();
    // The test of the first firing spares a search through a long queue of published ones.
    if (this.#queue[0]?.ticket) this.returnStalledQueue(now);
    const next = this.#queue.shift();
    if (next) this.#take(next, now);
    this.#startReady();
  }

  /** The runner is to rest, so nothing that was pulled may start. */
  #returnUnstarted(): void {
    for (const a of this.#ready) if (isPulled(a)) a.staleAt = 0;
    this.#returnQueue(isPulled);
  }

  #returnQueue(which: (a: Assignment) => boolean): void {
    const returned = this.#queue.filter(which);
    this.#queue = this.#queue.filter((a) => !which(a));
    for (const a of returned) this.#report(a, notStarted);
  }

  #report(a: Assignment, result: Result): void {
    if (a.reported) return;
    a.reported = true;
    this.#listener.report(a, result);
  }
}
