import { invalid } from "./errors.js";
import type { Duration } from "./generated/requests.js";

/** Says which values within a request or a reply are not plain JSON. A list has the shape of its items. */
export type Shape = "time" | "duration" | "durations" | "rate" | "bytes" | "headers" | "exported" | { [field: string]: Shape | undefined };

const utf8 = new TextDecoder();

export const snakeCase = (name: string) => name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
const camelCase = (name: string) => (name.includes("_") ? name.replace(/_(.)/g, (_, letter: string) => letter.toUpperCase()) : name);

/** Takes a number for milliseconds, and rounds it up so that nothing comes early. */
export const durationText = (duration: Duration) => (typeof duration === "number" ? `${Math.ceil(duration)}ms` : duration);

export const parseJSON = (bytes: Uint8Array): unknown => JSON.parse(utf8.decode(bytes));

/** Gives a request's JSON form. It checks nothing: what is wrong goes as it is, for the scheduler to refuse. */
export function toWire(value: unknown, shape?: Shape): unknown {
  if (value === undefined || value === null || shape === "headers" || shape === "exported") return value;
  if (shape === "bytes") return Buffer.from(checkedPayload(value)).toString("base64");
  if (Array.isArray(value)) return value.map((item) => toWire(item, shape));
  // JSON would write an invalid Date or NaN as null, which clears a field or widens a selection.
  if (value instanceof Date) return Number.isNaN(value.getTime()) ? String(value) : value.toISOString();
  if (typeof value === "number") {
    if (shape === "duration" || shape === "durations") return durationText(value);
    return Number.isFinite(value) ? value : String(value);
  }
  if (typeof value !== "object") return value;
  const wire: Record<string, unknown> = {};
  for (const [name, field] of Object.entries(value)) wire[snakeCase(name)] = toWire(field, snakeCase(name) === "payload_json" ? "exported" : fieldShape(shape, name));
  return wire;
}

/** Gives a reply with its fields in camel case, its times as Dates and its payloads as bytes. */
export function fromWire(value: unknown, shape?: Shape): unknown {
  if (value === null || shape === "headers" || shape === "exported") return value;
  if (Array.isArray(value)) return value.map((item) => fromWire(item, shape));
  if (typeof value === "string" && shape === "time") return new Date(value);
  if (typeof value === "string" && shape === "bytes") return Buffer.from(value, "base64");
  if (typeof value !== "object") return value;
  const reply: Record<string, unknown> = {};
  for (const [wireName, field] of Object.entries(value)) {
    const name = camelCase(wireName);
    reply[name] = fromWire(field, fieldShape(shape, name));
  }
  return reply;
}

export function fieldShape(shape: Shape | undefined, name: string): Shape | undefined {
  return typeof shape === "object" ? shape[name] : undefined;
}

export function checkedPayload(payload: unknown): Uint8Array | string {
  if (typeof payload === "string" || payload instanceof Uint8Array) return payload;
  throw invalid("payload", "is neither text nor a Uint8Array: encode it, or add the job through client.kind()");
}
