// Who receives firings: each runner and each other target, with its load, its failures and its hold.

import { actionButton } from "./action.js";
import { Refusal } from "./api.js";
import { ask, changeDialog } from "./dialog.js";
import { h, patch } from "./dom.js";
import { count, moment, number, rate, relative } from "./format.js";
import { SteadyTable } from "./list.js";
import { poll } from "./poll.js";
import { href } from "./route.js";
import { badge, code, empty, field, heading, textInput, when } from "./widgets.js";

const mostRows = 300;
const holdEffect = "Its jobs wait until it is released, also those added later. Firings under way are not stopped.";

/** One row for each target that is a runner, has had firings, or is held. Those that need a look come first. */
function rowsOf(runners, activity, holds) {
  const rows = new Map();
  const merge = (part) => rows.set(part.target, { ...rows.get(part.target), ...part });
  runners.forEach((runner) => merge({ ...runner, isRunner: true }));
  activity.forEach(merge);
  holds.forEach((target) => merge({ target, held: true, heldItself: true }));
  const trouble = (row) => Number(Boolean(row.unconfirmed || row.failed || row.held || (row.announced && !row.workers)));
  return [...rows.values()].sort((a, b) => trouble(b) - trouble(a) || a.target.localeCompare(b.target));
}

function receivers(row) {
  if (row.workers) return [count(row.workers, "worker"), h("small", `${number(row.in_flight ?? 0)} running, ${number(row.free ?? 0)} free`)];
  if (row.announced) return h("span.bad", "no worker");
  if (row.stream) return ["stream ", code(row.stream)];
  return h("span.muted", row.isRunner ? "none that pulls" : "no runner", row.in_flight > 0 && h("small", `${number(row.in_flight)} running`));
}

function keyLimits({ max_per_key: atOnce = 1, rate_per_key: perKey, strict_order: strict }) {
  const order = strict ? "strict order" : "a retry can be passed";
  return [`${number(atOnce)} at once`, atOnce === 1 && h("small", order), perKey && h("small", `limit ${rate(perKey)}`)];
}

async function hold(api, target) {
  await api.change("standby", { target });
  return `${target} is held`;
}

function holdSwitch(api, { target, held, heldItself }) {
  async function flip() {
    if (held && !heldItself) throw new Refusal("invalid_target", `${target} is held as a part of a wider target: release that.`);
    if (!held) return (await ask("Hold this target?", [h("p", code(target)), h("p", holdEffect)], "Hold")) && hold(api, target);
    if (!(await ask("Release this target?", h("p", "The jobs that are due for ", code(target), " go out at once."), "Release"))) return "";
    await api.change("start", { target });
    return `${target} is released`;
  }
  return actionButton(".switch", "Hold", `hold ${target}`, flip, { role: "switch", "aria-checked": String(Boolean(held)), "aria-label": `Hold ${target}` });
}

function holdAny(api) {
  const target = textInput({ name: "target", required: true, placeholder: "billing.>" });
  changeDialog("Hold a target", field("Target", target, `A subject, wildcards allowed, or a callback's URL or host. ${holdEffect}`), "Hold", () => hold(api, target.value.trim()));
}

export function workersView({ api, signal }) {
  // History and the list select a callback by its whole URL, and a row has only the host.
  const link = (row, view, params, text) => (row.target.includes("://") ? text : h("a", { href: href(view, { ...params, target: row.target }) }, text));
  const rowsTable = new SteadyTable([
    { title: "Target", kind: "lead", cell: (row) => [link(row, "jobs", {}, code(row.target)), " ", row.held && badge("held")] },
    { title: "Workers", kind: "tight", cell: receivers },
    { title: "Backlog", kind: "tight", labelled: true, cell: (row) => row.isRunner && [number(row.backlog ?? 0), row.oldest_due && h("small", "oldest due ", when(row.oldest_due, relative))] },
    { title: "Rate", kind: "tight", labelled: true, cell: (row) => [`${number(Number((row.per_second ?? 0).toPrecision(2)))}/s`, row.rate && h("small", `limit ${rate(row.rate)}`)] },
    { title: "Each key", kind: "tight", labelled: true, cell: (row) => row.isRunner && !row.learned && keyLimits(row) },
    { title: "Delivered", kind: "tight", labelled: true, cell: (row) => [number(row.delivered ?? 0), row.unconfirmed > 0 && h("small", link(row, "history", { outcome: "delivered" }, h("span.badge.unconfirmed", `${number(row.unconfirmed)} unconfirmed`)))] },
    { title: "Failures", kind: "long", labelled: true, cell: (row) => (row.failed ? [h("span.bad", number(row.failed)), h("small", when(row.last_failed, relative), ": ", row.last_error)] : "0") },
    { title: "Hold", kind: "actions", cell: (row) => holdSwitch(api, row) },
  ], (row) => row.target);
  const foot = h("div.foot");

  poll(signal, {
    every: 2000,
    load: () => Promise.all(["runners", "activity", "stats"].map((op) => api.read(op))),
    show: ([{ runners }, activity, stats]) => {
      const rows = rowsOf(runners, activity.targets, stats.held_targets ?? []);
      rowsTable.show(rows.slice(0, mostRows), () => empty("No workers yet", "A runner appears when a worker starts, and any other target once a firing has gone to it."));
      patch(foot, h("span", `Counted since ${moment(activity.since)}, when the leader took over.`),
        (activity.partial || rows.length > mostRows) && h("span.warn", "There are too many targets to count and show them all, so a zero may be too low."),
        rows.some((row) => row.unconfirmed) && h("span", "Unconfirmed: sent, and nobody answered that it arrived."));
    },
    fail: (error) => rowsTable.fail("the workers", error),
  });

  return [
    heading("Workers", "Runners, and the other targets that firings have gone to.", actionButton("", "Hold a target…", "hold a target", () => void holdAny(api))),
    h("section.card.bare", rowsTable.element, foot),
  ];
}
