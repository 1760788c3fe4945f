// Creating and editing a job, with a preview of when it would fire.

import { payloadOf } from "./bytes.js";
import { contentEditor } from "./content.js";
import { toast } from "./dialog.js";
import { h, patch } from "./dom.js";
import { deliveryFields, jobField, orderFields, timingOf, timings } from "./fields.js";
import { localZone } from "./format.js";
import { debounce, poll } from "./poll.js";
import { filled, go, href } from "./route.js";
import { nextTicks, ticksShown } from "./ticks.js";
import { card, code, failure, field, heading, loading, problem, segments, textInput, tickList } from "./widgets.js";

export const newJobView = (context) => jobForm(context, {}, new Uint8Array());

export function editJobView(context) {
  const page = h("div", loading());
  const { api, params } = context;
  api.call("get", { id: params.id })
    .then(async (job) => page.replaceChildren(jobForm(context, job, await payloadOf(api, job))))
    .catch((error) => page.replaceChildren(h("div.card", failure("the job", error))));
  return page;
}

const valuesIn = (...parts) => filled(Object.fromEntries(
  parts.flatMap((part) => [...part.querySelectorAll("[name]")]).map((control) => [control.name, control.value.trim()])));

/** The fields that differ, with null for those that were emptied. */
function difference(before, now) {
  const names = Object.keys({ ...before, ...now }).filter((name) => before[name] !== now[name]);
  return Object.fromEntries(names.map((name) => [name, now[name] ?? null]));
}

function folded(title, names, job, hints = {}) {
  return h("details", { open: names.some((name) => job[name] !== undefined && name !== "zone") },
    h("summary", title), h("div.fields", names.map((name) => jobField(name, job, hints[name]))));
}

// Each kind of timing has its own inputs, so that one kind's delay never shifts another's ticks.
function timingPanels(job, chosen) {
  return Object.fromEntries(Object.entries(timings).map(([kind, { main, more, hints }]) => {
    const values = job.id && kind === chosen ? job : filled({ zone: kind === "cron" && (job.zone ?? localZone) });
    return [kind, h("div", { hidden: kind !== chosen, "data-timing": kind },
      h("div.fields", main.map((name) => jobField(name, values))), folded("More timing options", more, values, hints))];
  }));
}

function jobForm({ api, tenant, signal }, job, bytes) {
  const editing = Boolean(job.id);
  let kind = timingOf(job);
  // Up to five fields read one way only, so their dialect should not bind the next entry.
  const panels = timingPanels({ ...job, dialect: job.cron?.split(" ").length > 5 ? job.dialect : undefined }, kind);
  const identity = h("div.fields",
    field("Target", textInput({ name: "target", value: job.target, required: true, placeholder: tenant === "default" ? "orders.timeout" : `${tenant}.reminder` }), "A NATS subject, or an http(s) URL to call."),
    field("Id", textInput({ name: "id", value: job.id, readonly: editing, placeholder: "Made up for you" }), editing ? "An id cannot be changed." : "Optional. A name of your own makes the job easy to find."));
  const delivery = folded("Retries, misfires and jitter", deliveryFields, job);
  const order = folded("Key, priority and tags", orderFields, job);
  const content = contentEditor(job, bytes);
  const before = { timing: valuesIn(panels[kind]), rest: valuesIn(identity, delivery, order) };

  function timingChanges() {
    const now = valuesIn(panels[kind]);
    const changes = { ...difference(before.timing, now), ...(kind !== timingOf(job) && now) };
    // A time with no offset is read in the zone that comes with it.
    if ((changes.at || changes.until) && now.zone) changes.zone = now.zone;
    // The entry is saved in the dialect in which it was previewed.
    if (changes.cron && now.dialect) changes.dialect = now.dialect;
    return changes;
  }

  const preview = h("div", { id: "preview", "aria-live": "polite" });
  const refreshPreview = poll(signal, {
    every: 30_000,
    load: async () => {
      if (editing && !Object.keys(timingChanges()).length) return { next: await nextTicks(api, job) };
      const timing = valuesIn(panels[kind]);
      const begun = timings[kind].main.some((name) => name !== "zone" && name in timing);
      return begun ? api.call("preview", { ...timing, count: ticksShown }) : {};
    },
    show: ({ next, dialect }) => patch(preview, previewOf(next, dialect)),
    fail: (error) => patch(preview, problem(error)),
  });

  function chooseTiming(chosen) {
    kind = chosen;
    for (const [name, panel] of Object.entries(panels)) panel.hidden = name !== kind;
  }

  async function save() {
    if (!editing) {
      const added = await api.call("add", { ...valuesIn(identity, panels[kind], delivery, order), ...content.changes(), if_exists: "fail" });
      toast(`Created ${added.id}`);
      return added.id;
    }
    const changes = { ...timingChanges(), ...difference(before.rest, valuesIn(identity, delivery, order)), ...content.changes() };
    const changed = Object.keys(changes).length > 0;
    if (changed) await api.call("update", { id: job.id, ...changes });
    toast(changed ? `Saved ${job.id}` : "Nothing was changed");
    return job.id;
  }

  function pointAt(error) {
    const name = error.code === "exists" ? "id" : error.code?.replace("invalid_", "");
    const control = [...form.querySelectorAll("[name]")].find((control) => control.name === name && !control.closest("[hidden]"));
    patch(refusal, problem(error));
    (control ?? submit).focus();
    if (!control) return;
    control.closest("details")?.setAttribute("open", "");
    control.ariaInvalid = "true";
    control.focus();
    toast(error.message, "bad"); // the notice may have scrolled out of sight
  }

  async function onsubmit(event) {
    event.preventDefault();
    if (submit.ariaBusy) return;
    submit.ariaBusy = "true";
    try {
      const id = await save();
      if (!signal.aborted) go("job", { id });
    } catch (error) {
      pointAt(error);
    }
    submit.ariaBusy = null;
  }

  function oninput({ target: control }) {
    control.ariaInvalid = null;
    // A delay and a start time take each other's place.
    const rival = { at: "delay", delay: "at" }[control.name];
    if (rival && control.value) panels[kind].querySelector(`[name=${rival}]`).value = "";
  }

  const refusal = h("div", { id: "refusal" });
  const submit = h("button.primary", editing ? "Save changes" : "Create job");
  const timingLabels = Object.fromEntries(Object.entries(timings).map(([name, { label }]) => [name, label]));
  const form = h("form.stack", { onsubmit, oninput },
    heading(editing ? ["Edit ", code(job.id)] : "New job", editing && "Only what you change is saved. The next due time moves only if the timing does."),
    h("div.columns",
      h("div.stack",
        card("Job", identity),
        card("When", Object.values(panels), segments("Timing", timingLabels, kind, chooseTiming))),
      card("Preview", preview)),
    h("div.columns", h("div.stack",
      content.element,
      h("section.card", h("div.body", delivery)),
      h("section.card", h("div.body", order)),
      refusal,
      h("div.row", submit, h("a.button", { href: editing ? href("job", { id: job.id }) : href("jobs") }, "Cancel")))),
    h("datalist", { id: "zones" }, Intl.supportedValuesOf("timeZone").map((zone) => h("option", zone))));
  form.addEventListener("input", debounce(signal, refreshPreview));
  return form;
}

function previewOf(next, dialect) {
  if (!next) return h("p.muted", "Fill in the timing to see when the job would fire.");
  if (!next.length) return h("p.notice", "This schedule never fires.");
  const passed = Date.parse(next[0]) < Date.now() - 1000 && "The first time has passed, so it is due at once. ";
  return [tickList(next), h("p.muted", passed, dialect && `Read as a ${dialect === "quartz" ? "Quartz" : "Unix"} entry. `, `Shown in ${localZone}.`)];
}
