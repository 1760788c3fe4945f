// Firings that were given up on, with why, and a way to send them again.

import { actionButton, jobActions } from "./actions.js";
import { refOf } from "./bytes.js";
import { ask } from "./dialog.js";
import { h } from "./dom.js";
import { count } from "./format.js";
import { jobList } from "./list.js";
import { debounce } from "./poll.js";
import { removeRange } from "./removal.js";
import { filled, remember } from "./route.js";
import { code, empty, heading, jobLink, textInput, when } from "./widgets.js";

export function deadView({ api, params, signal }) {
  const query = () => filled({ state: "dead", target: target.value.trim() });
  const oninput = debounce(signal, () => {
    remember({ target: query().target });
    list.restart();
  });
  const target = textInput({ type: "search", name: "target", value: params.target, placeholder: "Target, such as orders.>", "aria-label": "Target", oninput });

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
    whenEmpty: () => (query().target
      ? empty("No dead firing has this target", "A target must match whole; use * for one token and > for the rest.")
      : empty("No dead firings", "A firing that runs out of attempts waits here, with its payload and last error.")),
  });

  async function retryAll() {
    const chosen = query();
    const { total } = await api.call("list", { ...chosen, limit: 1 });
    if (!total) return "There is nothing to retry";
    if (!(await ask(`Retry ${count(total, "dead firing")}?`, "Each is sent again now, with the message id it had before.", "Retry"))) return "";
    const { changed } = await api.call("retry", { ...chosen, all: true });
    return `Retrying ${count(changed, "firing")}`;
  }

  return [
    heading("Dead firings", "These ran out of attempts. They stay until you retry or remove them."),
    h("section.card",
      h("header", h("div.filters", { role: "search" }, target), h("div.row",
        actionButton("", "Retry all…", "retry all", retryAll),
        h("button.danger", { onclick: () => removeRange(api, query()) }, "Remove a range…"))),
      list.elements),
  ];
}
