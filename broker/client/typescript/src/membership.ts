import type { Msg, NatsConnection, Subscription } from "@nats-io/nats-core";

/** A worker's place in its queue group. NATS picks a member at random, so a worker that is full steps out. */
export class Membership {
  readonly #subscribe: () => Subscription;
  readonly #ended: (lost: boolean) => void;
  #current: Subscription | undefined;
  /** What arrives on this was sent while the process stood still. */
  #stale: Subscription | undefined;
  /** This also counts those that are draining, since messages still arrive on them. */
  #open = 0;

  /** `ended` is called after a subscription's last message, and is told whether the worker had meant to keep it. */
  constructor(nc: NatsConnection, subject: string, queue: string | undefined, receive: (msg: Msg) => void, ended: (lost: boolean) => void) {
    const callback = (error: Error | null, msg: Msg) => {
      if (!error) receive(msg);
    };
    this.#subscribe = () => nc.subscribe(subject, { queue, callback });
    this.#ended = ended;
  }

  /** Nothing more can arrive. */
  get silent(): boolean {
    return this.#open === 0;
  }

  join(): Subscription {
    if (this.#current) return this.#current;
    const subscription = (this.#current = this.#subscribe());
    this.#open++;
    void subscription.closed.then(() => {
      const lost = subscription === this.#current;
      if (lost) this.#current = undefined;
      this.#open--;
      this.#ended(lost);
    });
    return subscription;
  }

  /** Leaves, and marks as stale all that is on its way. */
  abandon(): void {
    this.#stale = this.#current ?? this.#stale;
    this.leave();
  }

  isStale(msg: Msg): boolean {
    return msg.sid === this.#stale?.getID();
  }

  leave(): void {
    this.#current?.drain().catch(() => undefined); // It fails only if the subscription has ended already.
    this.#current = undefined;
  }
}
