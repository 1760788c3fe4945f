// One job, or one firing that stands alone.

import { jobActions } from "./actions.js";
import { payloadOf, toText } from "./bytes.js";
import { h, patch } from "./dom.js";
import { fieldLabels } from "./fields.js";
import { number, schedule, size } from "./format.js";
import { jobHistory } from "./history.js";
import { poll } from "./poll.js";
import { go, href } from "./route.js";
import { nextTicks } from "./ticks.js";
import { badge, card, code, empty, facts, failure, heading, jobLink, loading, tickList, whenAndHowSoon } from "./widgets.js";

const shownCharacters = 20_000;
const shownBytes = 1024;

export function jobView({ api, params, signal }) {
  const ref = params.firing ? { firing: params.firing } : { id: params.id };
  const page = h("div.stack", loading());
  let decoded; // a large payload is not decoded or fetched again on every refresh

  async function load() {
    const job = await api.call("get", ref);
    const from = job.payload ?? job.payload_omitted;
    if (!decoded || decoded.from !== from) decoded = { from, bytes: await payloadOf(api, job).catch(nullIfTooLarge) };
    return { job, bytes: decoded.bytes, ticks: job.firing ? [] : await nextTicks(api, job) };
  }

  function show({ job, bytes, ticks }) {
    const back = () => go(job.state === "dead" ? "dead" : "jobs");
    patch(page,
      heading([code(job.id), " ", badge(job.state)], job.firing && ["One firing of ", jobLink(job.id)],
        !job.firing && h("a.button", { href: href("edit", ref) }, "Edit"), jobActions(api, job, "", back)),
      trouble(job),
      h("div.columns",
        h("div.stack", card("Details", details(job)), payloadCard(bytes), headersCard(job.headers)),
        !job.firing && card("Next ticks", [tickList(ticks), caveat(job)])));
  }

  function fail(error) {
    const gone = empty(ref.id ? "This job is not scheduled" : "This firing is gone",
      ref.id ? [code(ref.id), " has finished or was removed, or there never was such a job."] : "It was delivered or removed.",
      h("a.button", { href: href("jobs") }, "Back to the jobs"));
    patch(page, h("div.card", error.code === "not_found" ? gone : failure("the job", error)));
  }

  poll(signal, { every: 2000, load, show, fail });
  return [page, ref.id && jobHistory(api, signal, ref.id)];
}

function trouble(job) {
  if (job.state === "held") return h("p.notice", h("span", "Nobody is subscribed to ", code(job.target), ", or it is in standby. The job goes out when that changes."));
  return job.last_error && h("p.notice", { class: job.state === "dead" && "bad" }, `Attempt ${job.failures} failed: ${job.last_error}`);
}

function caveat(job) {
  if (job.state === "paused") return h("p.muted", "Nothing fires until the job is resumed.");
  return job.spacing === "delay" && h("p.muted", "Later ticks move by however long each delivery takes.");
}

function details(job) {
  const inSummary = job.cron ? ["cron", "zone"] : ["period", "repeat"];
  return facts([
    ["Target", code(job.target)],
    ["Schedule", !job.firing && schedule(job)],
    [job.firing ? "Due" : "Next due", whenAndHowSoon(job.next)],
    ["Next attempt", whenAndHowSoon(job.retry_at)],
    ["Message id", code(job.firing)],
    ["Runs so far", !job.firing && number(job.runs)],
    ["Dead firings", job.dead_firings && h("a", { href: href("dead", { target: job.target }) }, number(job.dead_firings))],
    ...Object.entries(fieldLabels).filter(([name]) => !inSummary.includes(name)).map(([name, label]) => [label, job[name]?.toString()]),
  ]);
}

function nullIfTooLarge(error) {
  if (error.code !== "too_large") throw error;
  return null;
}

function payloadCard(bytes) {
  if (!bytes) return card("Payload", h("p.muted", "Not shown: it is over the NATS server's max_payload."));
  if (!bytes.length) return card("Payload", h("p.muted", "None"));
  const text = toText(bytes);
  const hex = () => Array.from(bytes.subarray(0, shownBytes), (byte) => byte.toString(16).padStart(2, "0")).join(" ");
  const cut = text === null ? bytes.length > shownBytes : text.length > shownCharacters;
  const about = [size(bytes.length), text === null && "binary, shown in hex", cut && "only the start is shown"].filter(Boolean).join(" · ");
  return card("Payload", h("pre", { id: "payload", tabindex: 0 }, text?.slice(0, shownCharacters) ?? hex()),
    h("div.row", h("span.muted", about), h("button.quiet", { onclick: () => download(bytes) }, "Download")));
}

function download(bytes) {
  const url = URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" }));
  h("a", { href: url, download: "payload.bin" }).click();
  URL.revokeObjectURL(url);
}

function headersCard(headers) {
  return headers && card("Headers", facts(Object.entries(headers).flatMap(([name, values]) => values.map((value) => [code(name), h("code", value)]))));
}
