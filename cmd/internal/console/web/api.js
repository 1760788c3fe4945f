// The REST API, as the page uses it.

/** A refusal by the API, or the code "unreachable" when there was no answer. */
export class Refusal extends Error {
  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

// Kept for this tab only. Unlike a cookie, the browser never sends it unasked.
export const token = {
  get: () => sessionStorage.getItem("token"),
  set: (value) => sessionStorage.setItem("token", value),
  forget: () => sessionStorage.removeItem("token"),
};

async function send(path, options = {}) {
  const headers = token.get() ? { Authorization: `Bearer ${token.get()}` } : {};
  let response;
  try {
    response = await fetch(`v1/${path}`, { ...options, headers });
  } catch {
    throw new Refusal("unreachable", "The console's server does not answer. Check that natsched serve is running.");
  }
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({}));
  const refusal = new Refusal(error?.code ?? "unreachable", error?.message ?? `The server answered with status ${response.status}.`);
  if (refusal.code === "unauthorized") dispatchEvent(new CustomEvent("unauthorized", { detail: refusal }));
  throw refusal;
}

export const listTenants = async () => (await send("tenants")).json();

/** The operations of one tenant. */
export function tenantAPI(tenant) {
  const base = `tenants/${encodeURIComponent(tenant)}`;
  const post = (op, request) => send(`${base}/${op}`, { method: "POST", body: JSON.stringify(request) });
  return {
    call: async (op, request = {}) => (await post(op, request)).json(),
    payload: async (ref) => new Uint8Array(await (await post("payload", ref)).arrayBuffer()),
    events: async (query, signal) => readEvents((await send(`${base}/events?${new URLSearchParams(query)}`, { signal })).body),
  };
}

// EventSource cannot send a token, so the stream is read by hand.
async function* readEvents(body) {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const blocks = (rest + chunk.value).split("\n\n");
    rest = blocks.pop();
    for (const block of blocks) {
      const [, kind, data] = block.match(/^event: (\w+)\ndata: (.*)$/s) ?? [];
      if (kind) yield { ...JSON.parse(data), kind };
    }
  }
}
