import { refusal } from "./errors.js";

/** The bytes of the two lengths that begin each message. */
const lengthBytes = 8;

/** One message of a frame. Its payload shares the frame's memory. */
export interface Framed {
  /** The header block as NATS sends it, from `NATS/1.0` to the empty line. */
  header: string;
  payload: Uint8Array;
}

/** Unpacks a frame. Each message is two big-endian lengths of 32 bits, a header block and a payload. */
export function readFrame(body: Uint8Array): Framed[] {
  const frame = Buffer.from(body.buffer, body.byteOffset, body.length);
  const messages: Framed[] = [];
  for (let at = 0; at < frame.length; ) {
    const headerStart = at + lengthBytes;
    if (headerStart > frame.length) throw malformed();
    const payloadStart = headerStart + frame.readUInt32BE(at);
    const end = payloadStart + frame.readUInt32BE(at + 4);
    if (end > frame.length) throw malformed();
    messages.push({ header: frame.toString("utf8", headerStart, payloadStart), payload: frame.subarray(payloadStart, end) });
    at = end;
  }
  return messages;
}

const malformed = () => refusal("unavailable", "the reply is not a scheduler's frame: see what else answers on sched.>");

/** Visits each line of a header block, without the cost of a map for each message. */
export function eachHeader(block: string, visit: (name: string, value: string) => void): void {
  let start = block.indexOf("\r\n") + 2;
  for (let end; (end = block.indexOf("\r\n", start)) > start; start = end + 2) {
    const colon = block.indexOf(": ", start);
    if (colon >= 0 && colon < end) visit(block.slice(start, colon), block.slice(colon + 2, end));
  }
}
