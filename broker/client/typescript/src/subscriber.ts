import type { Msg, Subscription } from "@nats-io/nats-core";
import { Assignment } from "./assignment.js";
import { readHeader } from "./firing.js";
import type { Link } from "./link.js";
import { isDone, replyHeaders, type Result } from "./result.js";
import type { Settings } from "./settings.js";

/** This leaves most of the time to confirm as a margin. */
const signsPerAck = 4;

/** How the scheduler waits for a published firing. */
interface Awaited {
  /** This is empty if the message takes no reply. */
  replyTo: string;
  ack: number;
  /** When the scheduler last had a sign of life for it. */
  heard: number;
}

/** Is told what happens on a worker's subscription. */
export interface SubscriptionListener {
  received(a: Assignment): void;
  /** A subscription has had its last message. */
  ended(): void;
  warn(message: string): void;
  warnOnce(message: string): void;
}

/**
 * Takes the firings that are published, and replies to them. That is all of them if the worker
 * cannot pull or is one of every node's, and otherwise those that a stream captures.
 */
export class Subscriber {
  /** The queued and running firings, by id. */
  readonly inHand = new Map<string, Awaited & { assignment: Assignment }>();
  /** No firing needs a sign of life before this. */
  nextSign = Infinity;

  readonly #link: Link;
  readonly #settings: Settings;
  readonly #listener: SubscriptionListener;
  #current: Subscription | undefined;
  /** This also counts those that are draining, since messages still arrive on them. */
  #open = 0;

  constructor(link: Link, settings: Settings, listener: SubscriptionListener) {
    this.#link = link;
    this.#settings = settings;
    this.#listener = listener;
  }

  /** Nothing more can arrive. */
  get silent(): boolean {
    return this.#open === 0;
  }

  /** Subscribes, and resolves once the server agrees. After a refusal it does nothing until the next `leave`. */
  async join(timeout: number): Promise<void> {
    if (this.#current) return;
    const callback = (error: Error | null, msg: Msg) => {
      if (!error) this.#receive(msg);
    };
    this.#current = this.#link.nc.subscribe(this.#settings.subject, { queue: this.#settings.group, callback });
    this.#open++;
    void this.#current.closed.then(() => {
      this.#open--;
      this.#listener.ended();
    });
    await this.#link.confirm(this.#current, timeout);
  }

  leave(): void {
    this.#current?.drain().catch(() => undefined); // It fails only if the subscription has ended already.
    this.#current = undefined;
  }

  #receive(msg: Msg): void {
    const assignment = new Assignment(msg.subject, msg.data);
    const { firing } = assignment;
    for (const [name, values] of msg.headers ?? []) for (const value of values) readHeader(firing, name, value);
    if (!firing.id || !firing.job) {
      this.#listener.warnOnce("it ignores messages that no job sent");
      return;
    }
    const isCopy = msg.headers?.has("Sched-Fired-Copy");
    if (isCopy && this.#settings.group !== undefined) return;
    if (!isCopy && !firing.ack) {
      this.#listener.warnOnce("firings arrive that await no confirmation, so a crash would lose them: a stream captures the subject, or jobs know it by another name, which needs a runner of its own");
    }
    // A reply to a copy would count for nothing.
    const awaited: Awaited = { replyTo: isCopy ? "" : (msg.reply ?? ""), ack: firing.ack, heard: performance.now() };
    this.#expectSign(awaited);
    const first = this.inHand.get(firing.id);
    if (first) {
      // A new leader resends what is under way. The work in hand answers for both.
      Object.assign(first, awaited);
      return;
    }
    this.inHand.set(firing.id, { ...awaited, assignment });
    this.#listener.received(assignment);
  }

  /** Answers and forgets in one step, so that a retry is never taken for the try that failed. */
  report({ firing }: Assignment, result: Result): void {
    const replyTo = this.inHand.get(firing.id)?.replyTo;
    this.inHand.delete(firing.id);
    if (replyTo) this.#reply(replyTo, result);
    else if (!isDone(result)) this.#listener.warn(`a firing of job ${JSON.stringify(firing.job)} takes no reply, was not done, and will not be retried`);
  }

  /** Keeps the firings in hand from timing out. */
  sendSignsOfLife(now: number): void {
    if (now < this.nextSign) return;
    this.nextSign = Infinity;
    for (const awaited of this.inHand.values()) {
      // Sending some early spares a pass over them all for each.
      if (takesSigns(awaited) && now - awaited.heard >= awaited.ack / signsPerAck / 2) {
        awaited.heard = now;
        this.#reply(awaited.replyTo, { reply: "working" });
      }
      this.#expectSign(awaited);
    }
  }

  #expectSign(awaited: Awaited): void {
    if (takesSigns(awaited)) this.nextSign = Math.min(this.nextSign, awaited.heard + awaited.ack / signsPerAck);
  }

  #reply(replyTo: string, result: Result): void {
    try {
      this.#link.nc.publish(replyTo, undefined, { headers: replyHeaders(result) });
    } catch {
      // The connection is closed. A firing that is not confirmed is sent again.
    }
  }
}

/** A firing from another account takes one reply, which must be its result. */
const takesSigns = ({ replyTo, ack }: Awaited) => ack > 0 && replyTo !== "" && !replyTo.startsWith("_R_.");
