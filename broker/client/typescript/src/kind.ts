import type { AddOptions } from "./add.js";
import type { Client } from "./client.js";
import { parseJSON } from "./convert.js";
import { invalid } from "./errors.js";
import type { Firing } from "./firing.js";
import type { Added } from "./generated/replies.js";
import type { Spec } from "./generated/requests.js";
import { messageOf, PermanentError } from "./result.js";
import { covers, type WorkerOptions } from "./settings.js";
import type { Worker } from "./worker.js";

/** Turns values into payloads and back. `decode` may check the value, and throw. */
export interface Codec<Data> {
  encode(data: Data): Uint8Array | string;
  decode(payload: Uint8Array): Data;
}

export function json<Data>(): Codec<Data> {
  return {
    // An empty payload stands for undefined, which JSON cannot write.
    encode: (data) => (data === undefined ? "" : JSON.stringify(data)),
    decode: (payload) => (payload.length === 0 ? undefined : parseJSON(payload)) as Data,
  };
}

/** Ties a subject to the type of its payloads, so that those who add jobs and those who handle them cannot disagree. */
export class Kind<Data> {
  /** The jobs' target. If it has wildcards, each job names a target that it matches. */
  readonly subject: string;
  readonly #client: Client;
  readonly #codec: Codec<Data>;

  constructor(client: Client, subject: string, codec: Codec<Data>) {
    this.subject = subject.trim();
    this.#client = client;
    this.#codec = codec;
  }

  /** Fills in a job's target and payload, for a batch or a submission. */
  spec(data: Data, spec: Omit<Spec, "payload">): Spec {
    const target = spec.target ?? this.subject;
    if (target !== this.subject && !covers(this.subject, target.trim())) throw invalid("target", `"${target}" is outside the kind's subject "${this.subject}": leave it out`);
    try {
      return Object.assign({}, spec, { target, payload: this.#codec.encode(data) });
    } catch (error) {
      throw invalid("payload", `cannot be encoded (${messageOf(error)}): change the value or the codec`);
    }
  }

  /** Schedules a job with `data` as its payload. */
  async add(data: Data, spec: Omit<Spec, "payload"> = {}, options?: AddOptions): Promise<Added> {
    return this.#client.add(this.spec(data, spec), options);
  }

  /** Starts a worker. A firing whose payload cannot be decoded is dead at once, since no retry would change it. */
  work(handler: (firing: Firing & { data: Data }) => unknown, options?: WorkerOptions): Promise<Worker> {
    return this.#client.work(this.subject, (firing) => handler(Object.assign(firing, { data: this.#decode(firing.payload) })), options);
  }

  #decode(payload: Uint8Array): Data {
    try {
      return this.#codec.decode(payload);
    } catch (cause) {
      throw new PermanentError(`the payload cannot be decoded: ${messageOf(cause)}`, { cause });
    }
  }
}
