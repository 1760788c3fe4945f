import type { Msg, NatsConnection, Subscription } from "@nats-io/nats-core";

/** A worker's place in its queue group. NATS picks a member at random, so a worker that is full steps out. */
export class Membership {
  readonly #subscribe: () => Subscription;
  readonly #ended: (lost: boolean) => void;
  #current: Subscription[] = [];
  /** What arrives on these was sent while the process stood still. */
  #stale = new Set<number>();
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

  /** Leaves the worker with so many subscriptions. Several outweigh that of a member which has died. */
  join(weight = 1): Subscription {
    this.#keep(weight);
    const first = this.#current[0] ?? this.#add();
    while (this.#current.length < weight) this.#add();
    return first;
  }

  #add(): Subscription {
    const subscription = this.#subscribe();
    this.#current.push(subscription);
    this.#open++;
    void subscription.closed.then(() => {
      const lost = this.#current.includes(subscription);
      this.#current = this.#current.filter((other) => other !== subscription);
      this.#open--;
      this.#ended(lost);
    });
    return subscription;
  }

  /** Leaves, and marks as stale all that is on its way. */
  abandon(): void {
    if (this.#current.length > 0) this.#stale = new Set(this.#current.map((subscription) => subscription.getID()));
    this.leave();
  }

  isStale(msg: Msg): boolean {
    return this.#stale.has(msg.sid);
  }

  leave(): void {
    this.#keep(0);
  }

  #keep(count: number): void {
    for (const subscription of this.#current.splice(count)) {
      subscription.drain().catch(() => undefined); // It fails only if the subscription has ended already.
    }
  }
}
