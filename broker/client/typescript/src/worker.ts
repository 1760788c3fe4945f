import type { Msg } from "@nats-io/nats-core";
import { refusal } from "./errors.js";
import { readFiring } from "./firing.js";
import { Heartbeats } from "./heartbeats.js";
import { Ledger, within, type Assignment } from "./ledger.js";
import { abortable, type Link } from "./link.js";
import { Membership } from "./membership.js";
import { longestQueueWait, Pace } from "./pace.js";
import { InterruptedError, isDone, resultOf, type Result } from "./result.js";
import { maxPlaces, type Logger, type Settings } from "./settings.js";

interface Setup extends Settings {
  /** How long the worker waits for NATS at its start, and for a scheduler to take its last results. */
  patience: number;
  logger: Logger;
}

const longestSweep = 20;
/** How long handlers that never wait may keep timers and the network from their turn. */
const longestTurn = 20;
const notStarted: Result = { reply: "returned" };

/**
 * Runs a handler for the firings on a subject, and confirms each when its handler is done. It takes only what it
 * can start promptly, so a backlog stays in the scheduler. It runs until `drain`, or until its connection closes.
 */
export class Worker {
  readonly #link: Link;
  readonly #setup: Setup;
  readonly #pace: Pace;
  readonly #ledger: Ledger;
  readonly #heartbeats: Heartbeats;
  readonly #membership: Membership;
  readonly #warned = new Set<string>();

  /** A worker that is stopping has yet to tell the scheduler. One that has withdrawn has left its group too. */
  #state: "starting" | "working" | "stopping" | "withdrawn" = "starting";
  /** These wait for a handler, in order of arrival. */
  #queue: Assignment[] = [];
  /** These have a handler, which starts in the event loop's next turn. */
  readonly #ready: Assignment[] = [];
  #busy = 0;
  /** A firing has come that awaits no reply. The scheduler does not pace those. */
  #unconfirmed = false;
  #cutShort = false;
  #sweeper: NodeJS.Timeout | undefined;
  #sweepEvery = Infinity;
  #onEmptied: (() => void) | undefined;
  #done = Promise.resolve();

  private constructor(link: Link, setup: Setup) {
    this.#link = link;
    this.#setup = setup;
    this.#pace = new Pace(setup.concurrency);
    this.#heartbeats = new Heartbeats(link, setup, this.#warnOnce.bind(this));
    this.#ledger = new Ledger(link.nc, this.#heartbeats.soon.bind(this.#heartbeats));
    this.#membership = new Membership(link.nc, setup.subject, setup.group, this.#receive.bind(this), (lost) => {
      if (lost) this.#stop();
      this.#noteEmptied();
    });
  }

  /** Use `Client.work`. */
  static async start(link: Link, setup: Setup): Promise<Worker> {
    const worker = new Worker(link, setup);
    // The scheduler learns of the worker before it can see its subscription, or a whole window would arrive.
    await worker.#beat();
    try {
      await link.confirm(worker.#membership.join(), setup.patience);
      if (worker.#state === "starting") worker.#state = "working";
      await worker.#beat();
    } catch (error) {
      worker.#stop();
      throw error;
    } finally {
      worker.#done = worker.#run();
    }
    return worker;
  }

  /** Resolves when the worker has stopped and its handlers have returned. It never rejects. */
  get done(): Promise<void> {
    return this.#done;
  }

  /**
   * Stops the worker. Firings that have not started go back with no attempt counted, and it waits for the rest.
   * If `signal` is aborted first, so are their signals, and it rejects with the reason. Call it before closing the connection.
   */
  async drain({ signal }: { signal?: AbortSignal } = {}): Promise<void> {
    this.#stop();
    try {
      await abortable(this.#done, signal);
    } catch (reason) {
      this.#abortHandlers(reason);
      throw reason;
    }
    const left = this.#ledger.ended.size;
    if (left > 0) throw refusal("unavailable", `no scheduler took the results of ${left} firings, so they will be sent again`, this.#heartbeats.failure);
    if (!this.#link.gone) await this.#link.flush(this.#setup.patience);
  }

  async #run(): Promise<void> {
    const { nc } = this.#link;
    while (!this.#emptied && !nc.isClosed()) {
      await this.#heartbeats.due();
      const stopping = this.#state === "stopping";
      await this.#beat();
      if (stopping) this.#withdraw(); // The scheduler has just been told to send nothing more.
    }
    if (!this.#emptied) {
      this.#abortHandlers(refusal("unavailable", "the NATS connection is closed"));
      await new Promise<void>((resolve) => {
        this.#onEmptied = resolve;
        this.#withdraw();
      });
    }
    clearTimeout(this.#sweeper);
    const deadline = performance.now() + this.#setup.patience;
    while (this.#ledger.ended.size > 0) {
      await this.#beat();
      if (this.#heartbeats.failure && (this.#cutShort || this.#link.gone || performance.now() > deadline)) return;
      if (this.#ledger.ended.size > 0) await this.#heartbeats.due();
    }
    await this.#beat(); // Only one with no results says that the worker is leaving, since a new leader may ask about those.
  }

  async #beat(): Promise<void> {
    this.#noteThaw();
    const interrupts = await this.#heartbeats.send(this.#ledger, this.#places, this.#emptied);
    this.#noteThaw();
    for (const id of interrupts) {
      const a = this.#ledger.inHand.get(id);
      if (a?.taken !== undefined) {
        a.controller.abort(new InterruptedError("the job was removed with interrupt"));
      } else if (a) {
        this.#queue = this.#queue.filter((queued) => queued !== a);
        this.#report(a, notStarted);
      }
    }
    this.#adjustMembership();
  }

  get #accepting(): boolean {
    return this.#state === "starting" || this.#state === "working";
  }

  get #emptied(): boolean {
    return this.#state === "withdrawn" && this.#membership.silent && this.#ledger.inHand.size === 0;
  }

  get #places(): number {
    return this.#state === "working" ? Math.min(this.#setup.concurrency + this.#pace.prefetch, maxPlaces) : 0;
  }

  /** A firing that this worker leaves alone is sure to be offered again. */
  get #mayDecline(): boolean {
    return this.#ledger.announced && !this.#heartbeats.shared && this.#setup.group !== undefined && !this.#unconfirmed;
  }

  #receive(msg: Msg): void {
    const controller = new AbortController();
    const firing = readFiring(msg, controller);
    if (!firing) {
      this.#warnOnce("it ignores messages that no job sent");
      return;
    }
    if (!firing.ack) {
      this.#unconfirmed = true;
      this.#warnOnce("firings arrive that await no confirmation, so a crash would lose them: a stream captures the subject, or jobs know it by another name, which needs a runner of its own");
    }
    const now = performance.now();
    const a: Assignment = { firing, controller, replyTo: msg.reply, arrived: now, heard: now, listed: false, claimed: false };
    this.#sweepWithin(within(a, longestSweep));
    this.#noteThaw();
    if (!this.#ledger.admit(a)) return;
    if (this.#membership.isStale(msg)) this.#report(a, notStarted);
    else this.#queue.push(a);
    this.#takeNext(now);
    if (this.#state === "withdrawn" || (this.#accepting && this.#mayDecline && this.#pace.prefetch === 0)) this.#returnQueue();
    this.#adjustMembership();
  }

  #takeNext(now: number): void {
    const a = this.#accepting && this.#busy < this.#setup.concurrency ? this.#queue.shift() : undefined;
    if (!a) return;
    this.#busy++;
    a.taken = now;
    if (this.#ready.push(a) === 1) setImmediate(this.#startReady);
  }

  readonly #startReady = (): void => {
    this.#noteThaw();
    const until = performance.now() + longestTurn;
    for (let a; performance.now() < until && (a = this.#ready.shift()); ) void this.#handle(a);
    if (this.#ready.length > 0) setImmediate(this.#startReady);
  };

  async #handle(a: Assignment): Promise<void> {
    const { handler, timeout } = this.#setup;
    const timer = timeout && setTimeout(() => {
      a.controller.abort(new DOMException(`the handler ran for over ${timeout} ms`, "TimeoutError"));
    }, timeout);
    let result: Result = {};
    try {
      if (this.#cutShort) result = notStarted;
      else await handler(a.firing);
    } catch (thrown) {
      result = resultOf(thrown);
    }
    clearTimeout(timer);
    const now = performance.now();
    this.#busy--;
    this.#pace.observe(now - (a.taken ?? now));
    this.#returnStalledQueue(now);
    this.#takeNext(now);
    // The result makes the scheduler send another firing, so the subscription must be there first.
    this.#adjustMembership();
    this.#report(a, result);
    this.#announcePlaces();
  }

  #report(a: Assignment, result: Result): void {
    if (!a.replyTo && !isDone(result)) this.#warn(`a firing of job ${JSON.stringify(a.firing.job)} takes no reply, was not done, and will not be retried`);
    this.#ledger.report(a, result);
    this.#noteEmptied();
  }

  #returnQueue(): void {
    for (const a of this.#queue.splice(0)) this.#report(a, notStarted);
  }

  /** Gives back all or nothing, so that no firing overtakes one that came before it. */
  #returnStalledQueue(now: number): void {
    if (now - (this.#queue[0]?.arrived ?? now) < longestQueueWait || !this.#mayDecline) return;
    this.#pace.stall();
    this.#announcePlaces();
    this.#returnQueue();
  }

  /** After the process has stood still, the firings that piled up must not start, since they may be done or removed. */
  #noteThaw(): void {
    if (this.#state === "starting" || !this.#mayDecline || !this.#heartbeats.lapsed(performance.now())) return;
    this.#membership.abandon();
    this.#busy -= this.#ready.length;
    this.#queue.unshift(...this.#ready.splice(0));
    this.#returnQueue();
  }

  /** Sends a heartbeat early if the places have doubled or halved, or if prefetching has begun or ended. */
  #announcePlaces(): void {
    const least = Math.min(this.#places, this.#heartbeats.placesSent);
    const most = Math.max(this.#places, this.#heartbeats.placesSent);
    if (least !== most && (most >= 2 * least || least === this.#setup.concurrency)) this.#heartbeats.soon();
  }

  /**
   * Keeps the worker in its group unless it is full. It stays until the scheduler knows that it takes no more,
   * since what is sent meanwhile might reach only a subscriber that never replies.
   */
  #adjustMembership(): void {
    if (this.#state !== "working") return;
    const { concurrency } = this.#setup;
    const { placesSent, placesKnown } = this.#heartbeats;
    if (this.#link.gone) this.#stop();
    else if (this.#busy === concurrency && this.#mayDecline && Math.max(this.#places, placesSent, placesKnown) === concurrency) this.#membership.leave();
    else this.#membership.join(this.#heartbeats.weight);
  }

  /** Stands in for a timer on each firing. It is apart from the heartbeats, which can wait long for an answer. */
  #sweepWithin(every: number): void {
    if (every >= this.#sweepEvery) return;
    clearTimeout(this.#sweeper);
    this.#sweepEvery = every;
    this.#sweeper = setTimeout(() => {
      const now = performance.now();
      this.#returnStalledQueue(now);
      this.#ledger.keepAlive(now, this.#link.maxPayload / 2);
      this.#sweepEvery = Infinity;
      for (const a of this.#ledger.inHand.values()) this.#sweepWithin(within(a, longestSweep));
    }, every).unref();
  }

  #stop(): void {
    if (this.#accepting) this.#state = "stopping";
    this.#heartbeats.soon();
  }

  /** Leaves the group first, so that what is given back does not come here again. */
  #withdraw(): void {
    this.#state = "withdrawn";
    this.#membership.leave();
    this.#returnQueue();
    this.#noteEmptied();
  }

  #noteEmptied(): void {
    if (!this.#emptied) return;
    this.#heartbeats.soon();
    this.#onEmptied?.();
  }

  #abortHandlers(reason: unknown): void {
    this.#cutShort = true;
    for (const a of this.#ledger.inHand.values()) a.controller.abort(reason);
  }

  #warn(message: string): void {
    this.#setup.logger.warn(`natsched worker on ${this.#setup.subject}: ${message}`);
  }

  #warnOnce(message: string): void {
    if (!this.#warned.has(message)) this.#warn(message);
    this.#warned.add(message);
  }
}
