// The first view: figures, the chart, and the jobs that match a filter.

import { jobActions } from "./actions.js";
import { refOf } from "./bytes.js";
import { Chart } from "./chart.js";
import { h, patch } from "./dom.js";
import { iso, schedule, span } from "./format.js";
import { jobList } from "./list.js";
import { debounce } from "./poll.js";
import { removeRange } from "./removal.js";
import { filled, href, remember } from "./route.js";
import { summary } from "./summary.js";
import { badge, code, empty, jobLink, select, stateOptions, textInput, whenAndHowSoon } from "./widgets.js";

const timeIn = (text) => (Date.parse(text) >= 0 ? iso(text) : "");

export function jobsView({ api, tenant, params, signal, onStats }) {
  const filter = { ...params, from: timeIn(params.from), to: timeIn(params.to) };
  const query = () => filled({ from: filter.from, to: filter.to, search: filter.search, target: filter.target, state: filter.state });

  function choose(changes) {
    Object.assign(filter, changes);
    remember(filter);
    showSpan();
    chart.mark();
    list.restart();
  }

  function showSpan() {
    const clear = () => {
      choose({ from: "", to: "" });
      search.focus();
    };
    patch(chosenSpan, (filter.from || filter.to) && h("button.chip", { title: "List jobs due at any time", onclick: clear }, `Due ${span(filter.from, filter.to)} ✕`));
  }

  const typed = () => choose({ search: search.value.trim(), target: target.value.trim(), state: state.value });
  const oninput = debounce(signal, typed);
  const search = textInput({ type: "search", name: "search", value: filter.search, placeholder: "Search ids", "aria-label": "Search ids", oninput });
  const target = textInput({ type: "search", name: "target", value: filter.target, placeholder: "Target, such as orders.>", "aria-label": "Target", oninput });
  const state = select({ name: "state", "aria-label": "State", onchange: typed }, stateOptions, filter.state);
  const chosenSpan = h("div");

  function clearFilter() {
    search.value = target.value = state.value = "";
    choose({ from: "", to: "", search: "", target: "", state: "" });
  }

  const list = jobList(api, signal, {
    noun: "job",
    query,
    columns: [
      { title: "Job", kind: "lead", cell: (job) => jobLink(job.id, refOf(job)) },
      { title: "Target", kind: "long", cell: (job) => code(job.target) },
      { title: "Schedule", cell: (job) => h("span.muted", job.firing ? "sent again" : schedule(job)) },
      { title: "Next due", kind: "tight", cell: (job) => whenAndHowSoon(job.next) },
      { title: "State", kind: "tight", cell: (job) => badge(job.state) },
      { title: "Actions", kind: "actions", cell: (job) => jobActions(api, job, ".quiet") },
    ],
    whenEmpty: () => (Object.keys(query()).length
      ? empty("No job matches", "A target must match whole; use * for one token and > for the rest. Jobs that have finished are under History.",
        h("button", { onclick: clearFilter }, "Clear the filter"))
      : firstJob(tenant)),
  });
  const chart = new Chart(api, signal, filter, choose);
  const figures = h("div.stack");
  onStats((stats) => patch(figures, summary(api, stats)));
  showSpan();

  return [
    figures,
    chart.element,
    h("section.card", { "aria-label": "Jobs" },
      h("header", h("div.filters", { role: "search" }, search, target, state, chosenSpan),
        h("button.danger", { onclick: () => removeRange(api, query()) }, "Remove a range…")),
      list.elements),
  ];
}

function firstJob(tenant) {
  const target = tenant === "default" ? "orders.timeout" : `${tenant}.reminder`;
  return empty("No jobs are scheduled", "Create one here, or send a request from any NATS client:",
    h("pre", `nats request sched.${tenant}.add -H Sched-Target:${target} -H Sched-Delay:30s 'hello'`),
    h("a.button.primary", { href: href("new") }, "Create a job"));
}
