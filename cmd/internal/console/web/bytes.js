// A payload between base64, bytes and text.

export const fromBase64 = (text) => Uint8Array.from(atob(text), (char) => char.charCodeAt(0));
export const toBase64 = (bytes) => btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));
export const fromText = (text) => new TextEncoder().encode(text);

/** The bytes as text, or null if they are not text. */
export function toText(bytes) {
  try {
    const text = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(bytes);
    return /[\0-\x08\x0e-\x1f]/.test(text) ? null : text;
  } catch {
    return null;
  }
}

/** A job's payload, fetched apart if it was too large for the job's JSON. */
export async function payloadOf(api, job) {
  return job.payload_omitted ? api.payload(refOf(job)) : fromBase64(job.payload ?? "");
}

/** What names a job, or a firing that stands alone, in a request or a link. */
export const refOf = (job) => (job.firing ? { firing: job.firing } : { id: job.id });
