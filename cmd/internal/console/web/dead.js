// Firings that were given up on, with why, and a way to send them again.

import { refOf } from "./bytes.js";
import { h, patch } from "./dom.js";
import { filterInputs, filterOf } from "./filters.js";
import { jobActions } from "./jobactions.js";
import { jobList } from "./list.js";
import { rangeButtons } from "./ranges.js";
import { code, empty, heading, jobLink, when } from "./widgets.js";

const narrowing = ["id", "target", "tag"];

export function deadView({ api, signal }) {
  const query = () => ({ ...filterOf(narrowing), state: "dead" });
  const tools = h("div.row");
  const showTools = () => patch(tools, rangeButtons(api, ["retry", "remove"], query()));
  const inputs = filterInputs(signal, narrowing, () => {
    showTools();
    list.restart();
  });
  const list = jobList(api, signal, {
    noun: "dead firing",
    query,
    columns: [
      { title: "Job", kind: "lead", cell: (job) => jobLink(job.id, refOf(job)) },
      { title: "Target", kind: "long", cell: (job) => code(job.target) },
      { title: "Last error", kind: "long", cell: (job) => h("span.bad", job.last_error) },
      { title: "Due", kind: "tight", labelled: true, cell: (job) => when(job.next) },
      { title: "Attempts", kind: "tight", labelled: true, cell: (job) => job.failures },
      { title: "Actions", kind: "actions", cell: (job) => jobActions(api, job, ".quiet") },
    ],
    whenEmpty: () => (Object.keys(filterOf(narrowing)).length
      ? empty("No dead firing matches", "A target must match whole: use * for one token and > for the rest.")
      : empty("No dead firings", "A firing that runs out of attempts waits here, with its payload and last error.")),
  });
  showTools();

  return [
    heading("Dead firings", "These ran out of attempts. They stay until you retry or remove them."),
    h("section.card", h("header", h("div.filters", { role: "search" }, Object.values(inputs)), tools), list.elements),
  ];
}
