// The dialogs that pause, resume, shift, retry, remove or replay a range.

import { actionButton } from "./action.js";
import { Refusal } from "./api.js";
import { countedChange } from "./counted.js";
import { h } from "./dom.js";
import { count, editable, moment, number, span } from "./format.js";
import { filled } from "./route.js";
import { timeIn } from "./times.js";
import { code, field, select, stateOptions, textInput } from "./widgets.js";

// A selection needs both ends, where a list may leave one open.
const earliest = "1970-01-01T00:00:00Z";
const latest = "9999-01-01T00:00:00Z";

/** The fields of a range, filled in from a view's filter. read resolves to what they select, and to that in words. */
function rangeFields(api, filter, ...own) {
  const end = (name) => textInput({ name, placeholder: "No limit", value: filter[name] && editable(filter[name]) });
  const [from, to] = [end("from"), end("to")];
  const narrowing = [
    field("Target", textInput({ name: "target", placeholder: "Any target", value: filter.target })),
    field("Tag", textInput({ name: "tag", placeholder: "Any tag", value: filter.tag })),
    ...own,
  ];
  async function read() {
    const [first, last] = await Promise.all([timeIn(api, from), timeIn(api, to)]);
    const given = narrowing.map((part) => part.querySelector("[name]")).map((control) => [control.name, control.value.trim()]);
    return {
      request: { from: first || earliest, to: last || latest, ...filled(Object.fromEntries(given)) },
      due: first || last ? `due ${span(first, last)}` : "due at any time",
    };
  }
  return { read, element: h("div.fields", field("Due from", from, "Such as now, +1d or tomorrow 09:00."), field("Due to, inclusive", to, "A date alone means its first moment."), narrowing) };
}

// A dry run makes other changes to many wait, so it is made only for up to so many jobs. A list counts more.
const mostTried = 50_000;

const total = async (api, request) => (await api.read("list", { ...request, limit: 1 })).total;
const listed = async (api, request) => ({ matches: await total(api, request) });

async function unpaused(api, request) {
  const matches = await total(api, request);
  const already = request.state && request.state !== "paused" ? 0 : await total(api, { ...request, state: "paused" });
  return { matches, remark: [already && ` Of them, ${number(already)} ${already === 1 ? "is" : "are"} paused already.`] };
}

async function shifted(api, { by, ...selection }) {
  const matches = await total(api, selection);
  const remark = [by.startsWith("-") ? " Any that is moved into the past fires at once." : " A recurring job misses the ticks that it is moved past."];
  return { remark, matches: matches > mostTried ? matches : (await api.read("shift", { ...selection, by, dry_run: true })).changed };
}

async function removed(api, request) {
  const takesDead = request.tag && !request.state;
  const ofDead = takesDead && " The count includes the tag's dead firings.";
  const matches = (await total(api, request)) + (takesDead ? await total(api, { ...request, state: "dead" }) : 0);
  if (matches > mostTried) return { matches, remark: [request.state !== "dead" && " Any that recur lose their whole schedule.", ofDead] };
  const { removed: exactly, recurring } = await api.read("remove", { ...request, dry_run: true });
  const ofRecurring = recurring && ` Of them, ${number(recurring)} ${recurring === 1 ? "recurs, and its" : "recur, and their"} whole schedule goes: not only this tick.`;
  return { matches: exactly, remark: [ofRecurring, ofDead] };
}

const changes = {
  pause: { verb: "Pause", done: "Paused", measure: unpaused, effect: "will not fire until resumed." },
  resume: { verb: "Resume", done: "Resumed", state: "paused", measure: listed, effect: "will fire again. What they have missed follows their misfire policy." },
  retry: { verb: "Retry", done: "Retrying", state: "dead", measure: listed, effect: "will be sent again now, each with the message id it had before." },
  shift: { verb: "Shift", done: "Shifted", measure: shifted, effect: "will have their next firing moved. Later ones keep their schedule." },
  remove: { verb: "Remove", done: "Removed", look: ".danger", measure: removed, effect: "will be removed. This cannot be undone." },
};

function changeRange(api, op, filter) {
  const { measure, effect, state = filter.state === "dead" ? "dead" : undefined, ...words } = changes[op];
  const noun = state === "dead" ? "dead firing" : "job";
  const range = rangeFields(api, filter, ...[
    !state && field("State", select({ name: "state" }, stateOptions, filter.state)),
    op === "shift" && field("Move by", textInput({ name: "by", placeholder: "2h, or -30m for earlier", autofocus: true })),
  ].filter(Boolean));
  async function plan() {
    const { request, due } = await range.read();
    if (op === "shift" && !request.by) return { wanting: "Say how far to move them." };
    request.state ??= state;
    const { matches, remark } = await measure(api, request);
    return { request, matches, noun, effect: h("span", `${count(matches, noun)} ${due} ${effect}`, remark?.filter(Boolean)) };
  }
  countedChange(api, { ...words, op, title: `${words.verb} a range of ${noun}s`, fields: range.element, plan });
}

/** A selection cannot search ids, so these are off while the list does: they would take more than it shows. */
export function rangeButtons(api, ops, filter) {
  const searches = filter.search || filter.id;
  return ops.map((op) => {
    const { look = "", verb, state } = changes[op];
    const obstacle = (searches && "A range cannot be chosen by id: clear that filter first") || (state && filter.state && filter.state !== state && `The list shows none that is ${state}`);
    return actionButton(look, `${verb}…`, `${op} a range`, !obstacle && (() => changeRange(api, op, filter)), { title: obstacle || `${verb} what the filter matches, after seeing the count` });
  });
}

const replaying = { op: "replay", verb: "Replay", done: "Replaying" };

async function replayPlan(api, request, which) {
  const { replayed: matches } = await api.read("replay", { ...request, dry_run: true });
  return {
    request, matches, noun: "firing", wanting: "History has no delivered firing that matches.",
    effect: h("span", count(matches, "delivered firing"), which, " will be sent again, with the same message id."),
  };
}

export function replayRange(api, filter) {
  if (filter.outcome === "dead") throw new Refusal("invalid_outcome", "Only delivered firings are replayed. Retry these under Dead firings.");
  if (filter.outcome === "skipped") throw new Refusal("invalid_outcome", "Only delivered firings are replayed, and these were never sent.");
  const unconfirmed = h("input", { type: "checkbox", name: "unconfirmed" });
  const range = rangeFields(api, filter, field("Job id", textInput({ name: "id", placeholder: "Any job", value: filter.id })));
  async function plan() {
    const { request, due } = await range.read();
    return replayPlan(api, { ...request, unconfirmed: unconfirmed.checked }, ` ${due}`);
  }
  countedChange(api, { ...replaying, title: "Replay a range of firings", fields: [range.element, h("label.check", unconfirmed, "Only those that nobody confirmed")], plan });
}

export function replayButton(api, id, due) {
  const plan = () => replayPlan(api, { id, from: due, to: due }, [" of ", code(id), `, due ${moment(due)},`]);
  return actionButton(".quiet", "Replay", `replay ${due} ${id}`, () => countedChange(api, { ...replaying, title: "Replay this firing?", plan }));
}
