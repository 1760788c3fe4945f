// One job, or one firing that stands alone.

import { payloadOf, toText } from "./bytes.js";
import { h, patch } from "./dom.js";
import { fieldLabels, shownValue } from "./fields.js";
import { number, recurs, size } from "./format.js";
import { jobActions } from "./jobactions.js";
import { poll } from "./poll.js";
import { go, href } from "./route.js";
import { answer, storyCard } from "./story.js";
import { badge, card, code, empty, facts, failure, heading, jobLink, loading, scheduleOf, whenAndHowSoon } from "./widgets.js";

const shownCharacters = 20_000;
const shownBytes = 1024;

export function jobView({ api, params, signal }) {
  const ref = params.firing ? { firing: params.firing } : { id: params.id };
  const [top, side, story] = [h("div.stack", loading()), h("div.stack"), storyCard(api)];
  let decoded; // A large payload is not decoded or fetched again on every refresh.

  // A job that is gone still has its story.
  async function load() {
    const [job, why] = await Promise.all([api.read("get", ref).catch(nullIf("not_found")), api.read("why", ref)]);
    const from = job && `${job.revision} ${job.payload}`;
    if (job && decoded?.from !== from) decoded = { from, bytes: await payloadOf(api, job).catch(nullIf("too_large")) };
    return { job, why, dead: await api.read("list", { state: "dead", id: why.id, quick: true }) };
  }

  function show({ job, why, dead }) {
    const back = () => signal.aborted || go(job.state === "dead" ? "dead" : "jobs");
    patch(top,
      heading([code(why.id), " ", badge(job?.state ?? why.reason)], job?.firing && ["One firing of ", jobLink(job.id)],
        job && !job.firing && h("a.button.writes", { href: href("edit", ref) }, "Edit"), job && jobActions(api, job, "", back)),
      ref.firing ? job?.last_error && h("p.notice.bad", `Attempt ${job.failures} failed: ${job.last_error}`) : answer(api, why, dead));
    patch(side, job && [
      !job.firing && recurs(job) && why.schedule && card("Next ticks", [scheduleOf(why.schedule), caveat(job)]),
      card("Details", details(job)), payloadCard(decoded.bytes), headersCard(job.headers),
    ]);
    story.show(why, dead);
    story.element.hidden = false;
  }

  function fail(error) {
    const gone = empty(ref.id ? "Nothing is known of this job" : "This firing is gone",
      ref.id ? [code(ref.id), " was never added to this tenant, or it ended longer ago than history is kept."] : "It was delivered or removed.",
      h("a.button", { href: href("jobs") }, "Back to the jobs"));
    patch(top, h("div.card", error.code === "not_found" ? gone : failure("the job", error)));
    patch(side);
    story.element.hidden = true;
  }

  poll(signal, { every: 2000, load, show, fail });
  return [top, h("div.columns.job", story.element, side)];
}

function caveat(job) {
  if (job.state === "paused") return h("p.muted", "Nothing fires until the job is resumed.");
  return job.spacing === "delay" && h("p.muted", "Later ticks move by however long each delivery takes.");
}

function details(job) {
  return facts([
    ["Target", code(job.target)],
    [job.firing ? "Due" : "Next due", job.next ? whenAndHowSoon(job.next) : "Never: its calendar leaves it no firing"],
    ["Paused until", job.paused_until && whenAndHowSoon(job.paused_until)],
    ["Next attempt", whenAndHowSoon(job.retry_at)],
    ["Message id", code(job.firing)],
    ["Runs so far", !job.firing && number(job.runs)],
    ...Object.entries(fieldLabels).map(([name, label]) => [label, shownValue(job, name)]),
  ]);
}

const nullIf = (refusal) => (error) => (error.code === refusal ? null : Promise.reject(error));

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
