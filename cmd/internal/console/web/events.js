// Live events. Under a flood the server sends a sample, and the page keeps the newest.

import { h, patch } from "./dom.js";
import { clockMillis, count, iso, millis, moment, number } from "./format.js";
import { remember } from "./route.js";
import { badge, code, empty, heading, jobLink, select, table, when } from "./widgets.js";

const kept = 200;
const perSecondOfEachKind = 50;
const drawEvery = 250;
const reconnectAfter = 2000;

const kinds = ["scheduled", "updated", "fired", "removed", "skipped", "failed", "dead", "rejected"];

function detail(event) {
  if (event.kind === "gap") return h("span.warn", "The stream broke off here, so events may be missing. History has the firings.");
  if (event.error) return h("span.bad", event.attempt > 0 && `attempt ${event.attempt}: `, event.error);
  if (event.kind === "fired") return `run ${event.run}, ${millis(Math.max(Date.parse(event.time) - Date.parse(event.due), 0))} late`;
  if (event.count) return count(event.count, event.kind === "skipped" ? "firing" : "job");
  return event.due && `due ${moment(event.due)}`;
}

const columns = [
  { title: "Time", kind: "tight", cell: (event) => when(event.time, clockMillis) },
  { title: "Event", kind: "tight", cell: (event) => badge(event.kind) },
  { title: "Job", kind: "lead", cell: (event) => jobLink(event.id) },
  { title: "Target", cell: (event) => code(event.target) },
  { title: "Detail", kind: "long", cell: (event) => h("span.muted", detail(event)) },
];

export function eventsView({ api, params, signal }) {
  const body = h("div.list");
  const status = h("span.muted", { id: "stream" });
  let events = [];
  let received = 0;
  let passedOver = 0;
  let state = "Connecting…";
  let frozen = false;
  let stale = true;
  let stream;

  function draw() {
    patch(status, frozen ? "Frozen" : state, passedOver > 0 && ` · ${number(passedOver)} too quick to show`);
    if (frozen || !stale) return;
    stale = false;
    patch(body, events.length
      ? table(columns, events.toReversed(), (event) => event.key)
      : empty("Waiting for events", "They appear here as jobs are added, fire or fail. For what happened earlier, see History."));
  }

  function take(event) {
    if (event.kind === "open") state = "Live";
    else if (event.kind === "dropped") passedOver += event.count;
    else if (!Number.isNaN(Date.parse(event.time))) events.push({ ...event, key: ++received });
    if (events.length > kept) events.shift();
    stale = true;
  }

  function markGap() {
    if (state === "Live") take({ kind: "gap", time: iso(Date.now()) });
    state = "Reconnecting…";
  }

  function reconnect() {
    markGap();
    connect();
  }

  // A hidden tab gives up its stream, since a browser allows a site few connections.
  async function connect() {
    stream?.abort();
    stream = new AbortController();
    const ended = AbortSignal.any([signal, stream.signal]);
    while (!ended.aborted && !document.hidden) {
      try {
        for await (const event of api.events({ kind: kind.value, rate: perSecondOfEachKind }, ended)) take(event);
      } catch {
        // The alarm says why, if the trouble lasts.
      }
      if (ended.aborted) return;
      markGap();
      await new Promise((resolve) => setTimeout(resolve, reconnectAfter));
    }
  }

  function chooseKind() {
    remember({ kind: kind.value });
    [events, passedOver, stale, state] = [[], 0, true, "Connecting…"];
    connect();
  }

  function toggleFreeze() {
    frozen = !frozen;
    freeze.textContent = frozen ? "Follow" : "Freeze";
    draw();
  }

  const kind = select({ name: "kind", "aria-label": "Kind of event", onchange: chooseKind },
    { "": "Every kind", ...Object.fromEntries(kinds.map((name) => [name, name])) }, params.kind);
  const freeze = h("button", { onclick: toggleFreeze }, "Freeze");
  const timer = setInterval(draw, drawEvery);
  signal.addEventListener("abort", () => clearInterval(timer));
  document.addEventListener("visibilitychange", reconnect, { signal });
  addEventListener("trouble", reconnect, { signal });
  connect();
  draw();

  return [
    heading("Live events", `The latest ${kept} since you opened this view.`),
    h("section.card", h("header", h("div.row", kind, freeze), status), body),
  ];
}
