import { setImmediate as nextTurn } from "node:timers/promises";
import type { Msg, MsgHdrs, NatsConnection, Subscription } from "@nats-io/nats-core";
import { parseJSON } from "./convert.js";
import { invalid, NotServedError, refusal, type NatschedError } from "./errors.js";
import type { ErrorReply } from "./generated/replies.js";
import { Inbox, isDeniedPublish, isSubscriptionLimit } from "./inbox.js";

const pingWait = 1000;

/** One request, ready to be sent any number of times. */
export interface Request {
  op: string;
  body?: Uint8Array | string;
  headers?: MsgHdrs;
}

/** A tenant as one connection reaches it. It makes single tries, and gives each failure the protocol's code. */
export class Link {
  readonly nc: NatsConnection;
  readonly tenant: string;
  /** Some instance has answered. From then on silence is taken for a restart, and not for a misspelt tenant. */
  served = false;

  constructor(nc: NatsConnection, tenant: string) {
    if (!/^[A-Za-z0-9][\w-]{0,63}$/.test(tenant)) {
      throw invalid("tenant", `${JSON.stringify(tenant)} is not a name: use up to 64 letters, digits, hyphens and underscores`);
    }
    this.nc = nc;
    this.tenant = tenant;
  }

  /** The connection will take no more requests. */
  get gone(): boolean {
    return this.nc.isClosed() || this.nc.isDraining();
  }

  /** The most bytes that a message may have. While the connection is down it is the default of NATS. */
  get maxPayload(): number {
    return this.nc.info?.max_payload ?? 1 << 20;
  }

  subject(op: string): string {
    return `sched.${this.tenant}.${op}`;
  }

  /** Sends a request once, and gives the body of a reply that reports success. */
  async try(request: Request, timeout: number): Promise<Uint8Array> {
    if (this.gone) throw refusal("unavailable", "the NATS connection is closed");
    // A request that is sent now would be dropped unseen, and its outcome would seem unknown.
    if (!this.nc.info) throw refusal("unavailable", "the connection to NATS is down: check the server and the network");
    let reply: Msg;
    try {
      reply = await this.#request(request, timeout);
    } catch (error) {
      throw this.#explain(request.op, error as Error);
    }
    if (isNoResponders(reply)) {
      // A worker asks again at once, whatever the cause.
      throw request.op === "pull" ? refusal("unavailable", `nothing answers on ${this.subject("pull")}`) : await this.#explainAbsence();
    }
    this.served = true;
    const refused = request.op === "submit" ? intakeRefusal(reply) : refusalIn(reply);
    if (refused) throw refused;
    return reply.data;
  }

  /** Returns once the server has accepted a subscription that was made just now, and otherwise ends it. */
  async confirm(subscription: Subscription, timeout: number): Promise<void> {
    const inbox = Inbox.of(this.nc);
    const refusedBefore = inbox.refusedSubscriptions;
    try {
      await this.flush(timeout);
      await nextTurn(); // The connection's errors take longer to be passed on than the end of a flush.
      if (inbox.refusedSubscriptions > refusedBefore) throw refusal("full", tooManySubscriptions(subscription.getSubject()));
    } catch (error) {
      subscription.unsubscribe();
      throw error;
    }
    if (subscription.isClosed()) {
      throw refusal("forbidden", `NATS refused the subscription to ${subscription.getSubject()}: allow it, or use other credentials`, await subscription.closed);
    }
  }

  /** Waits until the server has all that this connection sent. */
  async flush(timeout: number): Promise<void> {
    try {
      await abortable(this.nc.flush(), AbortSignal.timeout(Math.ceil(timeout)));
    } catch (error) {
      throw refusal("unavailable", "the NATS server does not answer: check it and the network", error);
    }
  }

  #request({ op, body, headers }: Request, timeout: number): Promise<Msg> {
    return Inbox.of(this.nc).request(this.subject(op), body, headers, timeout);
  }

  /** Takes any error that does not prove that the request stayed here as a doubt. */
  #explain(op: string, cause: Error): NatschedError {
    const subject = this.subject(op);
    if (cause.name === "InvalidArgumentError" && cause.message.includes("max_payload")) {
      return refusal("too_large", `the request is over the server's max_payload of ${this.maxPayload} bytes: send less, or store the data elsewhere and schedule a reference to it`);
    }
    if (isDeniedPublish(cause)) return refusal("forbidden", `NATS permissions forbid this user to publish to ${subject}: allow it, or use other credentials`, cause);
    if (isSubscriptionLimit(cause)) return refusal("outcome_unknown", tooManySubscriptions("the client's inbox"), cause);
    return refusal("outcome_unknown", `no reply came on ${subject}: ${cause.message}`, cause);
  }

  /** Tells a failover from a tenant that nobody serves. */
  async #explainAbsence(): Promise<NatschedError> {
    const absent = await this.#request({ op: "instances.ping" }, pingWait).then(isNoResponders, (error: unknown) => isDeniedPublish(error as Error) || undefined);
    if (absent) return new NotServedError("unavailable", `no scheduler serves tenant "${this.tenant}" on this NATS server: check the name and whether it has moved, or start one with natsched serve --tenant ${this.tenant}`);
    this.served ||= absent === false;
    return refusal("unavailable", `tenant "${this.tenant}" has no leader yet: its scheduler is starting or failing over, so try again`);
  }
}

const tooManySubscriptions = (subject: string) =>
  `NATS refused the subscription to ${subject}, since the connection has as many as its max_subscriptions allows: raise that, or use another connection`;

const isNoResponders = (reply: Msg) => reply.headers?.code === 503;

/** Settles as a promise does, or with the signal's reason if that comes first. */
export function abortable<T>(promise: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  if (!signal) return promise;
  return new Promise((resolve, reject) => {
    const abort = () => {
      reject(signal.reason as Error);
    };
    if (signal.aborted) abort();
    signal.addEventListener("abort", abort);
    promise.then(resolve, reject).finally(() => {
      signal.removeEventListener("abort", abort);
    });
  });
}

/** Reads a reply's JSON, which something other than a scheduler may have sent. */
export function readReply(body: Uint8Array): object {
  try {
    const reply = parseJSON(body);
    if (typeof reply !== "object" || reply === null) throw new TypeError("it is not an object");
    return reply;
  } catch (error) {
    throw refusal("outcome_unknown", "the reply is not a scheduler's: see what else answers on sched.>", error);
  }
}

function refusalIn(reply: Msg): NatschedError | undefined {
  if (!reply.headers?.has("Nats-Service-Error-Code")) return undefined;
  const { error } = readReply(reply.data) as Partial<ErrorReply>;
  if (!error) return refusal("outcome_unknown", `the scheduler failed: ${reply.headers.get("Nats-Service-Error")}`);
  return Object.assign(refusal(error.code, error.message), error.count && { count: error.count });
}

/** The codes of JetStream's errors for a message that is too large, and for a server or an account that is full. */
const intakeCodes: Record<number, string> = { 10054: "too_large", 10097: "too_large", 10002: "full", 10023: "full", 10047: "full" };

function intakeRefusal(reply: Msg): NatschedError | undefined {
  const { error } = readReply(reply.data) as { error?: { code: number; err_code: number; description: string } };
  if (!error) return undefined;
  const atLimit = error.err_code === 10077 && error.description.includes("maximum");
  const code = atLimit ? "full" : (intakeCodes[error.err_code] ?? (error.code === 400 ? "invalid_request" : "outcome_unknown"));
  return refusal(code, `the intake stream did not store the job: ${error.description}`);
}
