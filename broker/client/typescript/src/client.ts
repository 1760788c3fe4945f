import { randomUUID } from "node:crypto";
import type { NatsConnection, Subscription } from "@nats-io/nats-core";
import { hideResend, prepare, requestHeaders, specHeaders, type AddMiddleware, type AddOptions, type Submitted } from "./add.js";
import { checkedPayload, fromWire, toWire } from "./convert.js";
import { invalid, NotFoundError, refusal } from "./errors.js";
import { eventShape, Operations, shapes, type Operation } from "./generated/operations.js";
import type * as replies from "./generated/replies.js";
import type * as requests from "./generated/requests.js";
import { chunksOf, importRequest, placed } from "./import.js";
import { json, Kind, type Codec } from "./kind.js";
import { Link, readReply, type Request } from "./link.js";
import { checkedTimeout, effectOf, send, type CallOptions, type Effect } from "./requester.js";
import { settingsOf, type Handler, type Logger, type WorkerOptions } from "./settings.js";
import { Worker } from "./worker.js";

/** What `connect` of any NATS transport resolves to. It is loose, since a project may hold several versions of the NATS types. */
export type Connection = Record<"publish" | "subscribe" | "flush" | "status" | "isClosed" | "isDraining", (...args: never[]) => unknown>;

/** Adjusts a {@link Client}. */
export interface ClientOptions {
  /** The default is `default`. */
  tenant?: string;
  /** How many milliseconds a call keeps trying. The default is 30,000. */
  timeout?: number;
  /** Runs in order, once for each job of `add`, `batch` and `submit`. */
  addMiddleware?: AddMiddleware[];
  /** Gets the trouble that workers have no caller to report to. The default is `console`. */
  logger?: Logger;
}

const largestPage = 1000;

/** These change more jobs when a field that narrows them is left out. */
const selecting: readonly Operation[] = ["remove", "pause", "resume", "retry", "shift", "replay", "standby", "start"];
const narrowing: readonly string[] = ["id", "firing", "at", "from", "to", "target", "state", "tag"];

/**
 * Speaks to one tenant, and holds nothing that needs closing. Every call rides through a failover or a restart
 * of the scheduler, and never turns one request into two jobs.
 */
export class Client extends Operations {
  readonly #link: Link;
  readonly #timeout: number;
  readonly #middleware: readonly AddMiddleware[];
  readonly #logger: Logger;

  constructor(nc: Connection, options: ClientOptions = {}) {
    super();
    this.#link = new Link(nc as NatsConnection, options.tenant ?? "default");
    this.#timeout = checkedTimeout(options.timeout ?? 30_000);
    this.#middleware = options.addMiddleware ?? [];
    this.#logger = options.logger ?? console;
  }

  /** Ties a subject to the type of its payloads, which are JSON unless a codec is given. */
  kind<Data>(subject: string, codec: Codec<Data> = json()): Kind<Data> {
    return new Kind(this, subject, codec);
  }

  /** Schedules a job, and resolves once it is in the journal. */
  async add(spec: requests.Spec, options: AddOptions = {}): Promise<replies.Added> {
    const reply = await this.#declare("add", prepare(spec, this.#middleware), options);
    const added = fromWire(readReply(reply), shapes.add.reply) as replies.Added;
    return options.requestId === undefined ? hideResend(added) : added;
  }

  /** Adds all of the jobs or none, and answers in their order. They must fit in one NATS message. */
  async batch(specs: readonly requests.Spec[], options: AddOptions = {}): Promise<replies.Added[]> {
    if (specs.length === 0) return [];
    const jobs = specs.map((spec) => prepare(spec, this.#middleware));
    const headers = requestHeaders(options.requestId ?? randomUUID());
    const added = await this.#exchange<replies.BatchAdded>("batch", { jobs }, options, headers);
    return options.requestId === undefined ? added.jobs.map(hideResend) : added.jobs;
  }

  /** Stores a job in the intake stream, which works while no scheduler runs. One that is wrong later becomes a dead record. */
  async submit(spec: requests.Spec, options: AddOptions = {}): Promise<Submitted> {
    const job = prepare(spec, this.#middleware);
    const id = job.id ?? randomUUID();
    const ack = readReply(await this.#declare("submit", { ...job, id }, options)) as replies.PubAck;
    const duplicate = ack.duplicate === true && options.requestId !== undefined;
    return { id: duplicate ? job.id : id, sequence: ack.seq, duplicate };
  }

  /** Reads a job, or a firing that stands alone, with its payload whatever its size. */
  async get(ref: requests.Ref, options?: CallOptions): Promise<replies.Job> {
    const { payloadOmitted, ...job } = await this.call<replies.Job>("get", ref, options);
    return payloadOmitted ? { ...job, payload: await this.payload(ref, options) } : job;
  }

  /** Reads only the payload of a job or a firing. */
  payload(ref: requests.Ref, options?: CallOptions): Promise<Uint8Array> {
    return this.#send({ op: "payload", body: JSON.stringify(ref) }, "reads", options);
  }

  /** Yields every job that matches, by due time and without payloads. `limit` is the size of a page. */
  async *list(query: requests.ListQuery = {}, options?: CallOptions): AsyncGenerator<replies.Job, void> {
    for await (const page of this.#pages<replies.JobPage>("list", query, options)) yield* page.jobs;
  }

  /** Gives one page of `list`, with the total. */
  listPage(query: requests.ListQuery = {}, options?: CallOptions): Promise<replies.JobPage> {
    return this.call("list", query, options);
  }

  /** Yields the finished firings that match. `limit` is the size of a page. */
  async *history(query: requests.HistoryQuery = {}, options?: CallOptions): AsyncGenerator<replies.Firing, void> {
    for await (const page of this.#pages<replies.HistoryPage>("history", query, options)) yield* page.firings;
  }

  /** Yields every job and dead firing, credentials included, as the plain JSON that `import` and `natsched import` take. */
  async *export(options?: CallOptions): AsyncGenerator<replies.Exported, void> {
    for await (const page of this.#pages<replies.ExportPage>("export", {}, options)) {
      for (const { payload_omitted: omitted, ...job } of page.jobs) {
        try {
          if (omitted) job.payload = toWire(await this.payload({ id: job.id, firing: job.firing as string | undefined }, options), "bytes");
        } catch (error) {
          if (error instanceof NotFoundError) continue; // It has fired or been removed since its page was read.
          throw error;
        }
        yield job;
      }
    }
  }

  /**
   * Stores exported jobs with their progress. A bad job is refused before any is stored. They go in order, in as
   * many messages as they need: if one fails, as when the store fills up, those before it stay.
   */
  async import({ jobs, dryRun = false }: requests.Import, options?: CallOptions): Promise<replies.Imported> {
    const chunks = chunksOf(jobs, this.#link.maxPayload);
    if (!dryRun && chunks.length > 1) await this.import({ jobs, dryRun: true }, options);
    let imported = 0;
    for (const chunk of chunks) {
      try {
        const reply = await this.#send(importRequest(chunk, dryRun), effectOf("import", { dryRun }), options);
        imported += (readReply(reply) as replies.Imported).imported;
      } catch (error) {
        throw placed(error, chunk);
      }
    }
    return { imported };
  }

  /** Resolves once it is listening. The events go on until the loop is left or the connection ends, and are not stored. */
  async events(kind: replies.Event["kind"] | "*" = "*"): Promise<AsyncGenerator<replies.Event, void>> {
    const subscription = this.#link.nc.subscribe(this.#link.subject(`events.${kind}`));
    const events = eventsOn(subscription);
    await this.#link.confirm(subscription, this.#timeout);
    return events;
  }

  /** Registers a runner for a subject, which may have wildcards, and starts a worker on it. */
  async work(subject: string, handler: Handler, options: WorkerOptions = {}): Promise<Worker> {
    const settings = settingsOf(subject, handler, options);
    return Worker.start(this, this.#link, { ...settings, patience: this.#timeout, logger: this.#logger });
  }

  protected override async call<Reply>(op: Operation, request: object, options?: CallOptions): Promise<Reply> {
    for (const [name, value] of selecting.includes(op) ? Object.entries(request) : []) {
      // An unset variable must not stand for every job.
      if ((value === undefined || value === null) && narrowing.includes(name)) throw invalid(name, "is not set: give a value, or leave it out");
    }
    return this.#exchange(op, request, options);
  }

  async #exchange<Reply>(op: Operation, request: object, options?: CallOptions, headers?: Request["headers"]): Promise<Reply> {
    if (typeof request !== "object") throw refusal("invalid_request", `${op} takes an object, such as { id: "order-7" }`);
    const body = JSON.stringify(toWire(request, shapes[op].request));
    const reply = await this.#send({ op, body, headers }, effectOf(op, request), options);
    return fromWire(readReply(reply), shapes[op].reply) as Reply;
  }

  #declare(op: "add" | "submit", spec: requests.Spec, options: AddOptions): Promise<Uint8Array> {
    const headers = specHeaders(spec, options.requestId ?? randomUUID());
    return this.#send({ op, headers, body: checkedPayload(spec.payload ?? "") }, effectOf(op), options);
  }

  #send(request: Request, effect: Effect, options: CallOptions = {}): Promise<Uint8Array> {
    return send(this.#link, request, effect, options.timeout ?? this.#timeout, options.signal);
  }

  async *#pages<Page extends { cursor?: string }>(op: Operation, query: requests.ExportQuery, options?: CallOptions): AsyncGenerator<Page, void> {
    let { cursor } = query;
    do {
      const page = await this.call<Page>(op, { ...query, limit: query.limit ?? largestPage, cursor }, options);
      yield page;
      ({ cursor } = page);
    } while (cursor);
  }
}

async function* eventsOn(subscription: Subscription): AsyncGenerator<replies.Event, void> {
  for await (const msg of subscription) yield fromWire(readReply(msg.data), eventShape) as replies.Event;
}
