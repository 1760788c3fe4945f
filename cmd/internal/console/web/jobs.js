// The first view: figures, the chart, and the jobs that match a filter.

import { refOf } from "./bytes.js";
import { Chart } from "./chart.js";
import { h, patch } from "./dom.js";
import { filterInputs, filterOf, instant } from "./filters.js";
import { schedule, span } from "./format.js";
import { jobActions } from "./jobactions.js";
import { jobList } from "./list.js";
import { rangeButtons } from "./ranges.js";
import { currentRoute, filled, href, remember } from "./route.js";
import { summary } from "./summary.js";
import { badge, code, empty, jobLink, whenAndHowSoon } from "./widgets.js";

const narrowing = ["search", "target", "tag", "state"];

export function jobsView({ api, tenant, signal, onStats }) {
  const chosen = () => filled({ from: instant(currentRoute().params.from), to: instant(currentRoute().params.to) });
  const query = () => ({ ...chosen(), ...filterOf(narrowing) });
  const chosenSpan = h("div.row");
  const tools = h("div.row");

  function showChoice() {
    const { from, to, search } = query();
    const clear = () => {
      choose({ from: "", to: "" });
      inputs.search.focus();
    };
    patch(chosenSpan, (from || to) && h("button.chip", { title: "List jobs due at any time", onclick: clear }, `Due ${span(from, to)} ✕`),
      from && to && h("button.quiet", { onclick: () => chart.zoomTo(from, to) }, "Zoom to it"),
      // A whole id is found at once among millions, and also if its job is gone.
      search && h("a", { href: href("job", { id: search }) }, "Open the job with just this id"));
    patch(tools, rangeButtons(api, ["pause", "resume", "shift", "remove"], query()));
  }

  function choose(ends, isStep = true) {
    remember({ ...ends, pages: "" }, isStep);
    showChoice();
    chart.mark();
    list.restart();
  }

  function narrow() {
    showChoice();
    chart.refresh();
    list.restart();
  }

  function clearFilter() {
    for (const input of Object.values(inputs)) input.value = "";
    choose({ from: "", to: "", search: "", target: "", tag: "", state: "" });
    chart.refresh();
  }

  const inputs = filterInputs(signal, narrowing, narrow);
  const list = jobList(api, signal, {
    noun: "job",
    query,
    columns: [
      { title: "Job", kind: "lead", cell: (job) => jobLink(job.id, refOf(job)) },
      { title: "Target", kind: "long", cell: (job) => code(job.target) },
      { title: "Schedule", cell: (job) => h("span.muted", job.firing ? "sent again" : schedule(job)) },
      { title: "Next due", kind: "tight", cell: (job) => (job.next ? whenAndHowSoon(job.next) : "Never") },
      { title: "State", kind: "tight", cell: (job) => badge(job.state) },
      { title: "Actions", kind: "actions", cell: (job) => jobActions(api, job, ".quiet") },
    ],
    whenEmpty: () => (Object.keys(query()).length
      ? empty("No job matches", "A recurring job is listed at its next tick alone. A target must match whole: use * for one token and > for the rest.",
        h("button", { onclick: clearFilter }, "Clear the filter"))
      : firstJob(tenant)),
  });
  const chart = new Chart(api, signal, { narrowing: () => filterOf(narrowing), chosen, choose });
  const figures = h("div.stack.figures");
  onStats((stats) => patch(figures, summary(api, stats)));
  showChoice();

  return [
    figures,
    h("div.filters", { role: "search" }, Object.values(inputs)),
    chart.element,
    h("section.card", { "aria-label": "Jobs" }, h("header", h("div.row", h("h2", "Jobs"), chosenSpan), tools), list.elements),
  ];
}

function firstJob(tenant) {
  const target = tenant === "default" ? "orders.timeout" : `${tenant}.reminder`;
  return empty("No jobs are scheduled", "Create one here, or send a request from any NATS client:",
    h("pre", `nats request sched.${tenant}.add -H Sched-Target:${target} -H Sched-Delay:30s 'hello'`),
    h("a.button.primary.writes", { href: href("new") }, "Create a job"));
}
