import type { Answer } from "./answer.js";
import { isPulled } from "./assignment.js";
import { InvalidError, refusal } from "./errors.js";
import type { Operations } from "./generated/operations.js";
import { abortGrace, Handlers } from "./handlers.js";
import { abortable, type Link } from "./link.js";
import { isRefusal, Puller, pullTimeout } from "./puller.js";
import { messageOf } from "./result.js";
import { ensureRunner, type Logger, type Settings } from "./settings.js";
import { Subscriber } from "./subscriber.js";

interface Setup extends Settings {
  /** How long the worker waits for NATS at its start, and for a scheduler to take its last results. */
  patience: number;
  logger: Logger;
}

/**
 * Runs a handler for the firings on a subject, and confirms each when its handler is done. It takes only what it
 * can start promptly, so a backlog stays in the scheduler. It runs until `drain`, or until its connection closes.
 */
export class Worker {
  readonly #link: Link;
  readonly #setup: Setup;
  readonly #handlers: Handlers;
  readonly #puller: Puller;
  readonly #subscriber: Subscriber;
  readonly #warned = new Set<string>();
  readonly #done: Promise<void>;
  #resolveDone: () => void = () => undefined;

  #state: "starting" | "working" | "stopping" | "stopped" = "starting";
  /** A stream captures some of the subject. */
  #captured = false;
  #cutShort = false;
  /** Its last handler had returned by then. */
  #emptiedAt: number | undefined;
  #woken = false;
  #alarm: NodeJS.Timeout | undefined;

  private constructor(link: Link, setup: Setup) {
    this.#link = link;
    this.#setup = setup;
    this.#done = new Promise((resolve) => (this.#resolveDone = resolve));
    this.#puller = new Puller(link, setup, { answered: this.#takeAnswer.bind(this), failed: this.#wake });
    this.#subscriber = new Subscriber(link, setup, {
      received: (a) => {
        this.#handlers.accept([a]);
        this.#wake();
      },
      ended: this.#wake,
      warn: this.#warn.bind(this),
      warnOnce: this.#warnOnce.bind(this),
    });
    this.#handlers = new Handlers(setup, {
      report: (a, result) => {
        (isPulled(a) ? this.#puller : this.#subscriber).report(a, result);
        this.#wake();
      },
      freed: () => {
        this.#puller.noteNews();
        this.#wake();
      },
    });
  }

  /** Use `Client.work`. */
  static async start(client: Operations, link: Link, setup: Setup): Promise<Worker> {
    const { runners } = await client.runners();
    const worker = new Worker(link, setup);
    try {
      // Once the scheduler knows of the worker it keeps the firings for it. With only a runner it would publish them to any onlooker.
      const pulls = !worker.#everyNode && (await worker.#introduce(client));
      // Registering comes before subscribing, or held firings would be handed over unconfirmed.
      await ensureRunner(client, runners, setup, pulls);
      if (worker.#needsSubscription) await worker.#subscriber.join(setup.patience);
    } catch (error) {
      worker.#stop();
      throw error;
    }
    worker.#state = "working";
    worker.#turn();
    return worker;
  }

  /** Reports whether the worker can pull. */
  async #introduce(client: Operations): Promise<boolean> {
    let failure = await this.#puller.introduce();
    if (failure && !isRefusal(failure)) {
      if (failure instanceof InvalidError) throw failure;
      // The leader may have changed just now. If it answers all but pulls, an import lacks their subject.
      await client.runners();
      failure = await this.#puller.introduce();
    }
    if (failure) this.#puller.giveUp(failure);
    return !failure;
  }

  /** Resolves when the worker has stopped and its handlers have returned. It never rejects. */
  get done(): Promise<void> {
    return this.#done;
  }

  /**
   * Stops the worker. Firings that have not started go back with no attempt counted, and it waits for the rest. Call it before
   * closing the connection. If `signal` is aborted first, so are their signals, they use no attempt, and it rejects with the reason.
   */
  async drain({ signal }: { signal?: AbortSignal } = {}): Promise<void> {
    this.#stop();
    try {
      await abortable(this.#done, signal);
    } catch (reason) {
      this.#abortHandlers(reason);
      // The process may be about to exit, and a handler that heeds its signal should have its firing handed on first.
      await abortable(this.#done, AbortSignal.timeout(abortGrace)).catch(() => undefined);
      throw reason;
    }
    const { unsettled, failure } = this.#puller;
    if (unsettled > 0) throw refusal("unavailable", `no scheduler took the results of ${unsettled} firings, so they will be sent again`, failure);
    if (!this.#link.gone) await this.#link.flush(this.#setup.patience);
  }

  get #everyNode(): boolean {
    return this.#setup.group === undefined;
  }

  get #needsSubscription(): boolean {
    return this.#everyNode || this.#puller.refused || this.#captured;
  }

  #takeAnswer({ firings, interrupts, subscribe }: Answer): void {
    this.#captured = subscribe;
    this.#handlers.accept(firings);
    for (const ticket of interrupts) {
      const a = this.#puller.inHand.get(ticket);
      if (a) this.#handlers.interrupt(a);
    }
    this.#wake();
  }

  /** All that happens in one turn of the event loop shares a pull. */
  readonly #wake = (): void => {
    if (this.#woken) return;
    this.#woken = true;
    setImmediate(() => {
      this.#woken = false;
      this.#turn();
    });
  };

  /** Does what is due, and sets the alarm for the next thing. */
  #turn(): void {
    if (this.#state === "starting" || this.#state === "stopped") return;
    clearTimeout(this.#alarm);
    const now = performance.now();
    if (this.#link.gone) this.#stop();
    if (this.#link.nc.isClosed()) this.#abortHandlers(refusal("unavailable", "the NATS connection is closed"));
    this.#adjustSubscription();
    this.#handlers.returnStalledQueue(now);
    this.#subscriber.sendSignsOfLife(now);
    if (this.#state === "stopping" && this.#handlers.idle && this.#subscriber.silent && this.#hasSignedOff(now)) {
      this.#state = "stopped";
      this.#resolveDone();
      return;
    }
    const next = Math.min(this.#pullIfDue(now), this.#handlers.stallsAt, this.#subscriber.nextSign, now + pullTimeout);
    this.#alarm = setTimeout(this.#wake, Math.ceil(next - now));
  }

  /** Gives the time of the next pull. */
  #pullIfDue(now: number): number {
    if (this.#everyNode) return Infinity;
    if (this.#puller.nextAt(now) <= now) void this.#puller.send(this.#handlers.free, this.#state === "stopping");
    return Math.max(this.#puller.nextAt(now), now);
  }

  #adjustSubscription(): void {
    if (this.#state !== "working" || !this.#needsSubscription) {
      this.#subscriber.leave();
      return;
    }
    if (this.#puller.refused) {
      this.#warnOnce("it cannot pull, so it subscribes and replies: it queues all that its runner allows, and cannot be interrupted", this.#puller.failure);
    }
    this.#subscriber.join(this.#setup.patience).catch((error: unknown) => {
      if (this.#state === "working" && this.#needsSubscription) this.#warnOnce("it misses the firings that are published", error);
    });
  }

  /** Is for a worker with nothing in hand. While results are undelivered it keeps trying, for the client's timeout. */
  #hasSignedOff(now: number): boolean {
    const { unsettled, signedOff, refused, failure } = this.#puller;
    if (this.#everyNode || refused || this.#link.gone) return true;
    if (signedOff && unsettled === 0) return true;
    this.#emptiedAt ??= now;
    return now - this.#emptiedAt > this.#setup.patience || (this.#cutShort && failure !== undefined);
  }

  #stop(): void {
    if (this.#state === "stopping" || this.#state === "stopped") return;
    this.#state = "stopping";
    // It leaves the queue group first, so that what is given back does not come here again.
    this.#subscriber.leave();
    this.#handlers.close();
    this.#puller.noteNews();
    this.#wake();
  }

  #abortHandlers(reason: unknown): void {
    if (this.#cutShort) return;
    this.#cutShort = true;
    this.#handlers.cutShort(reason);
    this.#wake();
  }

  #warn(message: string): void {
    this.#setup.logger.warn(`natsched worker on ${this.#setup.subject}: ${message}`);
  }

  #warnOnce(message: string, cause?: unknown): void {
    if (!this.#warned.has(message)) this.#warn(cause === undefined ? message : `${message}: ${messageOf(cause)}`);
    this.#warned.add(message);
  }
}
