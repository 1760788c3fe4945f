import { headers } from "@nats-io/nats-core";
import { NatschedError, refusal } from "./errors.js";
import type { Exported } from "./generated/requests.js";
import type { Request } from "./link.js";

/** This keeps a large import from holding up the tenant's other requests. */
const chunkBytes = 256 << 10;
const envelopeBytes = '{"dry_run":false,"jobs":[]}'.length;

/** Some of an import's jobs, which fit in one message. */
export interface Chunk {
  /** The place of its first job among them all. */
  first: number;
  jobs: Exported[];
  /** It is one job, whose payload must go as bytes and not in base64. */
  large: boolean;
}

export function chunksOf(jobs: readonly Exported[], maxPayload: number): Chunk[] {
  const size = Math.min(maxPayload, chunkBytes) - envelopeBytes;
  const chunks: Chunk[] = [];
  let room = 0;
  jobs.forEach((job, first) => {
    const bytes = Buffer.byteLength(JSON.stringify(job)) + ",".length;
    if (bytes > room) {
      chunks.push({ first, jobs: [], large: bytes > size });
      room = size;
    }
    chunks.at(-1)?.jobs.push(job);
    room -= bytes;
  });
  return chunks;
}

export function importRequest({ jobs, large }: Chunk, dryRun: boolean): Request {
  const encoded = jobs[0]?.payload;
  const payload = large && typeof encoded === "string" ? Buffer.from(encoded, "base64") : undefined;
  // Node skips what is not base64, so such a payload stays in the JSON, to be refused.
  if (!payload || payload.toString("base64") !== encoded) return { op: "import", body: JSON.stringify({ dry_run: dryRun, jobs }) };
  const json = JSON.stringify({ dry_run: dryRun, jobs: [{ ...jobs[0], payload: undefined }] });
  const sized = headers();
  sized.set("Sched-Payload-Bytes", String(payload.length));
  return { op: "import", headers: sized, body: Buffer.concat([Buffer.from(json), payload]) };
}

/** Has a refusal name its job's place among them all, and not within its chunk. */
export function placed(error: unknown, { first, large }: Chunk): unknown {
  if (!(error instanceof NatschedError)) return error;
  const index = error.index ?? (large && error.code === "too_large" ? 0 : undefined);
  return index === undefined ? error : refusal(error.code, `jobs[${first + index}]: ${error.message.replace(/^jobs\[\d+\]: /, "")}`);
}
