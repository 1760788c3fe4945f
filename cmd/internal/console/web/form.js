// Creating and editing a job, with the server's preview of what that would do.

import { act, submitButton, toast } from "./action.js";
import { randomId } from "./api.js";
import { payloadOf } from "./bytes.js";
import { contentEditor } from "./content.js";
import { h, patch } from "./dom.js";
import { deliveryFields, fieldLabels, jobField, orderFields, shownValue } from "./fields.js";
import { localZone, moment } from "./format.js";
import { debounce, persist, poll } from "./poll.js";
import { go, href } from "./route.js";
import { TimingEditor } from "./timing.js";
import { card, code, difference, facts, failure, field, heading, loading, problem, scheduleOf, textInput, valuesIn } from "./widgets.js";

const ticksShown = 6;

export const newJobView = (context) => jobForm(context, {}, new Uint8Array());

export function editJobView(context) {
  const page = h("div", loading());
  const { api, params, signal } = context;
  persist(signal, {
    load: async () => {
      const job = await api.read("get", { id: params.id });
      return [job, await payloadOf(api, job)];
    },
    show: (loaded) => page.replaceChildren(jobForm(context, ...loaded)),
    fail: (error) => page.replaceChildren(h("div.card", failure("the job", error))),
  });
  return page;
}

/** What the form does for a new job. An id that it makes up is added once, however often an answer is lost. */
function creating(api, timing, rest, content) {
  const madeUp = randomId();
  return {
    preview: async () => (timing.begun ? { schedule: await api.read("preview", { ...(await timing.values()), count: ticksShown }) } : {}),
    async save() {
      const identity = rest().id ? { if_exists: "fail" } : { id: madeUp, if_exists: "once" };
      const { id, status } = await api.change("add", { ...rest(), ...(await timing.values()), ...content.changes(), ...identity });
      return { id, outcome: status === "duplicate" ? `Your first try had created ${id}. Nothing that you changed since is saved.` : `Created ${id}` };
    },
  };
}

/** What the form does for a stored job. The preview is a dry run of the very request that saves. */
function editing(api, timing, rest, content, job) {
  const { id, revision } = job;
  const before = rest();
  async function request() {
    const changes = { ...(await timing.changes()), ...difference(before, rest()), ...content.changes() };
    return Object.keys(changes).length > 0 && { ...changes, id, revision };
  }
  return {
    async preview() {
      const update = await request();
      if (!update) return api.read("why", { id });
      const tried = await api.read("update", { ...update, dry_run: true });
      return { schedule: tried.schedule, changes: changesBetween(job, tried, update) };
    },
    async save() {
      const update = await request();
      if (update) await api.change("update", update);
      return { id, outcome: update ? `Saved ${id}` : "Nothing was changed" };
    },
  };
}

function changesBetween(job, tried, update) {
  const changed = Object.entries({ target: "Target", ...fieldLabels }).filter(([name]) => shownValue(job, name) !== shownValue(tried, name));
  return [
    ["Next due", tried.next !== job.next && [h("del", moment(job.next)), " ", moment(tried.next)]],
    ["Dropped", tried.dropped > 0 && (tried.dropped === 1 ? "the firing that is due and not done" : `the ${tried.dropped} firings that are due and not done`)],
    ["Target", "target" in update && tried.target === job.target && "changed in a part that is hidden"],
    ...changed.map(([name, label]) => [label, [job[name] && [h("del", shownValue(job, name)), " "], shownValue(tried, name) ?? "none"]]),
    ["Headers", "headers" in update && "changed"],
    ["Payload", "payload" in update && "changed"],
  ];
}

function previewOf({ schedule, changes }) {
  if (!schedule) return h("p.muted", "Fill in the timing to see when the job would fire.");
  const passed = Date.parse(schedule.next[0]) < Date.now() - 1000 && "The first time has passed, so it is due at once. ";
  return [scheduleOf(schedule), h("p.muted", passed, `Times are in ${localZone}.`), changes && h("div.changes", h("h3", "Saving changes"), facts(changes))];
}

function trouble(error) {
  if (error.code !== "conflict") return problem(error);
  return h("div.notice.bad", { role: "alert" }, "This job has changed since you opened it, so the form cannot be saved over it.",
    h("button", { type: "button", onclick: () => location.reload() }, "Start again from the job as it is"));
}

function folded(title, names, job) {
  return h("details", { open: names.some((name) => job[name] !== undefined) }, h("summary", title), h("div.fields", names.map((name) => jobField(name, job))));
}

function suggestions(api, signal) {
  const calendars = h("datalist", { id: "calendars" });
  persist(signal, { load: () => api.read("calendars"), show: (all) => patch(calendars, all.calendars.map(({ name }) => h("option", name))), fail: () => {} });
  return [calendars, h("datalist", { id: "zones" }, Intl.supportedValuesOf("timeZone").map((zone) => h("option", zone)))];
}

function jobForm({ api, tenant, signal }, job, bytes) {
  const stored = Boolean(job.id);
  const identity = h("div.fields",
    field("Target", textInput({ name: "target", value: job.target, required: true, placeholder: tenant === "default" ? "orders.timeout" : `${tenant}.reminder` }), "A NATS subject, or an http(s) URL to call."),
    field("Id", textInput({ name: "id", value: job.id, readonly: stored, placeholder: "Made up for you" }), stored ? "An id cannot be changed." : "Optional. A name of your own makes the job easy to find."));
  const timing = new TimingEditor(api, job);
  const order = folded("Tags, key and priority", orderFields, job);
  const delivery = folded("Retries, misfires and jitter", deliveryFields, job);
  const content = contentEditor(job, bytes);
  const mode = (stored ? editing : creating)(api, timing, () => valuesIn(identity, delivery, order), content, job);

  const preview = h("div", { id: "preview", "aria-live": "polite" });
  const refreshPreview = poll(signal, {
    every: 15_000,
    load: mode.preview,
    show: (previewed) => patch(preview, previewOf(previewed)),
    fail: (error) => {
      timing.learn(error);
      patch(preview, trouble(error));
    },
  });

  function pointAt(error) {
    timing.learn(error);
    patch(refusal, trouble(error));
    const name = error.code === "exists" ? "id" : error.code?.replace("invalid_", "");
    const control = [...form.querySelectorAll("[name]")].find((each) => each.name === name && !each.closest("[hidden]"));
    if (control || signal.aborted) toast(error.message, "bad"); // The notice is out of sight.
    if (!control) return refusal.scrollIntoView({ block: "nearest" });
    control.closest("details")?.setAttribute("open", "");
    control.ariaInvalid = "true";
    control.focus();
  }

  function onsubmit(event) {
    event.preventDefault();
    act(submit, async () => {
      const { id, outcome } = await mode.save();
      if (!signal.aborted) go("job", { id });
      return outcome;
    }, pointAt);
  }

  const refusal = h("div", { id: "refusal" });
  const submit = submitButton("", stored ? "Save changes" : "Create job");
  const form = h("form.stack", { onsubmit, oninput: ({ target }) => void (target.ariaInvalid = null) },
    heading(stored ? ["Edit ", code(job.id)] : "New job", stored && "Only what you change is saved. The next due time moves only if the timing does."),
    h("div.columns.form",
      h("div.stack", card("Job", identity), timing.element),
      card("Preview", preview),
      h("div.stack",
        content.element,
        h("section.card", h("div.body", order)),
        h("section.card", h("div.body", delivery)),
        h("div.row", submit, h("a.button", { href: stored ? href("job", { id: job.id }) : href("jobs") }, "Cancel")),
        refusal)),
    suggestions(api, signal));
  form.addEventListener("input", debounce(signal, refreshPreview));
  return form;
}
