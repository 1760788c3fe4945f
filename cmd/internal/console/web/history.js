// Finished firings, newest first: of the tenant, or of one job.

import { h, patch } from "./dom.js";
import { count, millis } from "./format.js";
import { debounce, poll } from "./poll.js";
import { filled, remember } from "./route.js";
import { badge, code, empty, failure, heading, jobLink, loading, Pager, table, textInput, when } from "./widgets.js";

const pageSize = 25;
// The scheduler cuts a long search short. This many of its pages make one of ours.
const requestsPerPage = 8;

const jobColumns = [
  { title: "Job", kind: "lead", cell: (firing) => jobLink(firing.id) },
  { title: "Target", kind: "long", cell: (firing) => code(firing.target) },
];
const firingColumns = [
  { title: "Due", kind: "tight", cell: (firing) => when(firing.due) },
  { title: "Run", kind: "tight", labelled: true, cell: (firing) => firing.run },
  { title: "Late by", kind: "tight", labelled: true, cell: (firing) => firing.sent && millis(Math.max(Date.parse(firing.sent) - Date.parse(firing.due), 0)) },
  { title: "Attempts", kind: "tight", labelled: true, cell: (firing) => firing.attempts },
  { title: "Outcome", cell: (firing) => [badge(firing.outcome), remarkOn(firing) && h("span.muted", " ", remarkOn(firing))] },
];

const remarkOn = (firing) => firing.error ?? (!firing.confirmed && "unconfirmed");

function firingList(api, signal, query, columns) {
  const body = h("div.list", loading());
  const foot = h("div.foot");
  const pager = new Pager();

  async function load() {
    const asked = query();
    const firings = [];
    let { cursor } = pager;
    for (let n = 0; n < requestsPerPage && !signal.aborted; n++) {
      const page = await api.call("history", { ...asked, newest_first: true, limit: pageSize - firings.length, cursor });
      firings.push(...page.firings);
      cursor = page.cursor;
      if (!cursor || firings.length >= pageSize) break;
    }
    return { firings, cursor };
  }

  function show({ firings, cursor }) {
    const nothing = cursor
      ? empty("Nothing in this stretch of history", "Choose Next to search further back.")
      : empty(pager.page ? "No older firings" : "No firings", "Firings appear here once they finish, for as long as history is kept.");
    patch(body, firings.length ? table(columns, firings, (firing) => `${firing.firing} ${firing.sent}`) : nothing);
    const buttons = pager.buttons(cursor, refresh);
    patch(foot, buttons && [h("span", `Page ${pager.page + 1} · ${count(firings.length, "firing")}`), buttons]);
  }

  function restart() {
    pager.reset();
    refresh();
  }

  const refresh = poll(signal, { every: 5000, load, show, fail: (error) => patch(body, failure("the history", error)) });
  return { elements: [body, foot], restart };
}

export function jobHistory(api, signal, id) {
  return h("section.card", { id: "history" }, h("header", h("h2", "History")), firingList(api, signal, () => ({ id }), firingColumns).elements);
}

export function historyView({ api, params, signal }) {
  const query = () => filled({ id: id.value.trim(), target: target.value.trim() });
  const oninput = debounce(signal, () => {
    remember(query());
    list.restart();
  });
  const id = textInput({ type: "search", name: "id", value: params.id, placeholder: "Whole job id", "aria-label": "Job id", oninput });
  const target = textInput({ type: "search", name: "target", value: params.target, placeholder: "Target, such as orders.>", "aria-label": "Target", oninput });
  const list = firingList(api, signal, query, [...jobColumns, ...firingColumns]);
  return [
    heading("History", "Finished firings, newest first."),
    h("section.card", h("header", h("div.filters", { role: "search" }, id, target)), list.elements),
  ];
}
