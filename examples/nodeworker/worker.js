import { MsgHdrsImpl } from "@nats-io/nats-core";

// Handles the firings of a subject. It resolves once `stop` has been aborted and all is reported.
export function work(nc, subject, handle, { places, timeout, stop }) {
  const worker = crypto.randomUUID();
  const running = new Map(); // Each ticket in hand has the controller that cancels its handler.
  const results = new Set(); // No request that carried these has been answered.
  let [number, received, free, warned, left] = [0, 0, places];

  async function pull() {
    const request = { worker, subject, number: ++number, received, free, leaving: stop.aborted,
      running: [...running.keys()], results: [...results], max_bytes: nc.info?.max_payload };
    const sent = performance.now();
    try {
      const answer = await nc.request("sched.default.pull", JSON.stringify(request), { timeout: 1500 });
      if (answer.headers?.has("Nats-Service-Error")) throw new Error(answer.string());
      if (request.number < received) return;
      if (performance.now() - sent > 1500) throw new Error("the answer is stale");
      received = request.number;
      for (const result of request.results) results.delete(result);
      for (const message of unpack(Buffer.from(answer.data))) {
        running.get(message.headers.get("Sched-Interrupt"))?.abort("interrupted");
        if (message.headers.has("Sched-Fired-Ticket")) run(message);
      }
      if (request.leaving && running.size + results.size === 0) return left();
    } catch (error) {
      if (warned !== error.message) console.warn((warned = error.message));
      await new Promise((resolve) => setTimeout(resolve, 100));
    }
    if (request.number === number && !nc.isClosed()) pull();
  }

  async function run(firing) {
    const [ticket, controller] = [firing.headers.get("Sched-Fired-Ticket"), new AbortController()];
    const report = (result) => {
      if (running.delete(ticket)) results.add({ ...result, ticket });
      pull();
    };
    running.set(ticket, controller);
    free--;
    const timer = setTimeout(() => {
      controller.abort("timed out");
      report({ error: "timed out" });
    }, timeout);
    const result = await Promise.resolve().then(() => handle(firing, controller.signal))
      .catch((error) => ({ error: String(error?.message || "failed").slice(0, 500) }));
    clearTimeout(timer);
    free++;
    report(result);
  }

  stop.addEventListener("abort", pull);
  pull();
  return new Promise((resolve) => (left = resolve));
}

function* unpack(frame) {
  for (let at = 0; at < frame.length; ) {
    const middle = at + 8 + frame.readUInt32BE(at);
    const end = middle + frame.readUInt32BE(at + 4);
    yield { headers: MsgHdrsImpl.decode(frame.subarray(at + 8, middle)), payload: frame.subarray(middle, end) };
    at = end;
  }
}
