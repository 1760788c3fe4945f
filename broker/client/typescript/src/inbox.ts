import { createInbox, errors, type ConnectionOptions, type Msg, type MsgHdrs, type NatsConnection, type Subscription } from "@nats-io/nats-core";

interface Pending {
  subject: string;
  timer: NodeJS.Timeout;
  resolve: (reply: Msg) => void;
  reject: (error: Error) => void;
}

const inboxes = new WeakMap<NatsConnection, Inbox>();

/**
 * Matches replies to requests. It stands in for the connection's own `request`, which records three stack
 * traces for each call, at more cost than all the rest of an add. The clients of a connection share one.
 */
export class Inbox {
  readonly #nc: NatsConnection;
  readonly #prefix: string;
  readonly #pending = new Map<string, Pending>();
  #subscription: Subscription | undefined;
  /** A reply has come, so the server has accepted the subscription. */
  #proven = false;
  #sent = 0;
  /** So many of the connection's subscriptions were over its `max_subscriptions`. NATS does not say which. */
  refusedSubscriptions = 0;

  private constructor(nc: NatsConnection & { options?: ConnectionOptions }) {
    this.#nc = nc;
    this.#prefix = `${createInbox(nc.options?.inboxPrefix)}.`;
    void this.#watchForDenials();
  }

  static of(nc: NatsConnection): Inbox {
    const inbox = inboxes.get(nc) ?? new Inbox(nc);
    inboxes.set(nc, inbox);
    return inbox;
  }

  /** Publishes before it returns, so that requests keep their order. The reply may be the server's status 503. */
  request(subject: string, body: Uint8Array | string | undefined, headers: MsgHdrs | undefined, timeout: number): Promise<Msg> {
    return new Promise((resolve, reject) => {
      if (!this.#subscription) this.#subscribe();
      const reply = this.#prefix + (this.#sent++).toString(36);
      this.#nc.publish(subject, body, { reply, headers });
      const timer = setTimeout(() => this.#take(reply)?.reject(new errors.TimeoutError()), Math.ceil(timeout));
      this.#pending.set(reply, { subject, timer, resolve, reject });
    });
  }

  #subscribe(): void {
    const callback = (error: Error | null, msg: Msg) => {
      if (error) return;
      this.#proven = true;
      this.#take(msg.subject)?.resolve(msg);
    };
    this.#subscription = this.#nc.subscribe(`${this.#prefix}*`, { callback });
    void this.#subscription.closed.then((error) => {
      this.#subscription = undefined;
      this.#fail(error ?? new errors.ClosedConnectionError());
    });
  }

  /** NATS reports a forbidden publish, and a subscription too many, only to the connection as a whole. */
  async #watchForDenials(): Promise<void> {
    for await (const status of this.#nc.status()) {
      if (status.type !== "error") continue;
      if (isDeniedPublish(status.error)) this.#fail(status.error, status.error.subject);
      if (!isSubscriptionLimit(status.error)) continue;
      this.refusedSubscriptions++;
      if (this.#proven) continue;
      this.#fail(status.error);
      this.#subscription?.unsubscribe();
    }
  }

  #fail(error: Error, subject?: string): void {
    for (const [reply, pending] of this.#pending) if (!subject || pending.subject === subject) this.#take(reply)?.reject(error);
  }

  #take(reply: string): Pending | undefined {
    const pending = this.#pending.get(reply);
    this.#pending.delete(reply);
    clearTimeout(pending?.timer);
    return pending;
  }
}

// Errors are told by their names and fields, since the connection may come from another copy of the NATS package.
export function isDeniedPublish(error: Error): error is Error & { subject: string } {
  return error.name === "PermissionViolationError" && "operation" in error && error.operation === "publish";
}

export const isSubscriptionLimit = (error: unknown) => error instanceof Error && error.message.toLowerCase() === "maximum subscriptions exceeded";
