// The REST API, as the page uses it. Every request ends, and a change that got no answer says so.

import { inWords } from "./messages.js";

// The server itself waits 20 s for a scheduler, and speaks on a quiet stream every 15 s.
const longestWait = 25_000;
const longestSilence = 40_000;

/** A refusal by the API, or the code "unreachable" when there was no answer. */
export class Refusal extends Error {
  constructor(code, message, count) {
    super(message);
    this.code = code;
    this.count = count;
  }

  /** Whether asking again later may go better. */
  get passing() {
    return ["unreachable", "unavailable", "overloaded", "outcome_unknown"].includes(this.code);
  }
}

// Kept for this tab only. Unlike a cookie, the browser never sends it unasked.
export const token = {
  get: () => sessionStorage.getItem("token"),
  set: (value) => sessionStorage.setItem("token", value),
  forget: () => sessionStorage.removeItem("token"),
};

export const randomId = () => Array.from(crypto.getRandomValues(new Uint32Array(3)), (n) => n.toString(16).padStart(8, "0")).join("");

const asJSON = (response) => response.json();
const within = (wait, signal) => AbortSignal.any([AbortSignal.timeout(wait), signal].filter(Boolean));

async function send(path, { key, signal = within(longestWait), ...options } = {}, take = asJSON) {
  const headers = { ...(token.get() && { Authorization: `Bearer ${token.get()}` }), ...(key && { "Idempotency-Key": key }) };
  let refusal;
  try {
    const response = await fetch(`v1/${path}`, { ...options, signal, headers });
    if (response.ok) return await take(response);
    const { error } = await response.json();
    refusal = new Refusal(error.code, inWords(error), error.count);
  } catch {
    throw new Refusal("unreachable", "The server does not answer. Check that natsched serve is running.");
  }
  if (refusal.code === "unauthorized") dispatchEvent(new CustomEvent("unauthorized", { detail: refusal }));
  throw refusal;
}

export const listTenants = () => send("tenants", { signal: within(5000) });

// The latest change, if its answer was lost. Sent again under its key, it takes effect once.
let unanswered;

async function change(path, body) {
  const key = unanswered?.path === path && unanswered.body === body ? unanswered.key : randomId();
  unanswered = undefined;
  try {
    return await send(path, { method: "POST", body, key });
  } catch (error) {
    if (error.code !== "unreachable" && error.code !== "outcome_unknown") throw error;
    // Only the key of an add outlasts a change of leader. What only sets a state must be done anew, since that may have been undone meanwhile.
    const sets = /\/(pause|resume|standby|start|set_calendar)$/.test(path);
    if (!sets && (error.code === "unreachable" || path.endsWith("/add"))) unanswered = { path, body, key };
    throw new Refusal("outcome_unknown", "No answer came, so this may have happened. Look before you try again.");
  }
}

/** The operations of one tenant. Reads end with signal, and changes run their course. */
export function tenantAPI(tenant, signal) {
  const base = `tenants/${encodeURIComponent(tenant)}`;
  const read = (op, request = {}, wait = longestWait, take = asJSON) =>
    send(`${base}/${op}`, { method: "POST", body: JSON.stringify(request), signal: within(wait, signal) }, take);
  return {
    read,
    change: (op, request = {}) => change(`${base}/${op}`, JSON.stringify(request)),
    payload: async (ref) => new Uint8Array(await read("payload", ref, longestWait, (response) => response.arrayBuffer())),
    time: async (query) => (await send(`${base}/time?${new URLSearchParams(query)}`)).time,
    events: (query, ended) => readEvents(`${base}/events?${new URLSearchParams(query)}`, ended),
  };
}

// EventSource cannot send a token, so the stream is read by hand. Its first event is of the kind "open".
async function* readEvents(path, ended) {
  const silence = new AbortController();
  let timer;
  const heard = () => {
    clearTimeout(timer);
    timer = setTimeout(() => silence.abort(), longestSilence);
  };
  heard();
  const reader = await send(path, { signal: AbortSignal.any([ended, silence.signal]) }, ({ body }) => body.pipeThrough(new TextDecoderStream()).getReader());
  yield { kind: "open" };
  let rest = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    heard();
    const blocks = (rest + chunk.value).split("\n\n");
    rest = blocks.pop();
    for (const block of blocks) {
      const [, kind, data] = block.match(/^event: (\w+)\ndata: (.*)$/s) ?? [];
      if (kind) yield { ...JSON.parse(data), kind };
    }
  }
}
