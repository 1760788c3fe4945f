// Finished firings, newest first.

import { actionButton } from "./action.js";
import { h } from "./dom.js";
import { filterInputs, filterOf } from "./filters.js";
import { count, millis, span } from "./format.js";
import { pagedList } from "./list.js";
import { replayButton, replayRange } from "./ranges.js";
import { filled } from "./route.js";
import { timeIn } from "./times.js";
import { badge, code, empty, heading, jobLink, when } from "./widgets.js";

const pageSize = 25;
// The scheduler cuts a long search short. This many of its pages make one of ours.
const requestsPerPage = 8;
const narrowing = ["id", "target", "tag", "outcome"];

const remarkOn = (firing) => (firing.error ? h("span.muted", " ", firing.error) : !firing.confirmed && h("span.warn", " unconfirmed"));

export function historyView({ api, signal }) {
  const inputs = filterInputs(signal, ["from", "to", ...narrowing], () => list.restart());
  const query = async () => filled({ ...filterOf(narrowing), from: await timeIn(api, inputs.from), to: await timeIn(api, inputs.to) });

  async function load(cursor) {
    const asked = await query();
    const rows = [];
    for (let n = 0; n < requestsPerPage; n++) {
      const page = await api.read("history", { ...asked, newest_first: true, limit: pageSize - rows.length, cursor });
      rows.push(...page.firings);
      cursor = page.cursor;
      if (!cursor || rows.length >= pageSize) break;
    }
    return { rows, cursor, about: [count(rows.length, "firing"), (asked.from || asked.to) && ` due ${span(asked.from, asked.to)}`] };
  }

  const list = pagedList(signal, {
    what: "the history",
    every: 5000,
    load,
    keyOf: (firing) => `${firing.firing} ${firing.sent} ${firing.outcome}`,
    columns: [
      { title: "Job", kind: "lead", cell: (firing) => jobLink(firing.id) },
      { title: "Target", kind: "long", cell: (firing) => code(firing.target) },
      { title: "Due", kind: "tight", cell: (firing) => when(firing.due) },
      { title: "Run", kind: "tight", labelled: true, cell: (firing) => firing.run },
      { title: "Late by", kind: "tight", labelled: true, cell: (firing) => firing.sent && millis(Math.max(Date.parse(firing.sent) - Date.parse(firing.due), 0)) },
      { title: "Attempts", kind: "tight", labelled: true, cell: (firing) => firing.attempts },
      { title: "Outcome", cell: (firing) => [badge(firing.outcome), remarkOn(firing)] },
      { title: "Actions", kind: "actions", cell: (firing) => firing.outcome === "delivered" && replayButton(api, firing.id, firing.due) },
    ],
    whenEmpty: () => empty("No firings", "Those that match appear here once they finish, for as long as history is kept."),
  });

  return [
    heading("History", "Finished firings, newest first.", actionButton("", "Replay a range…", "replay a range", async () => replayRange(api, await query()))),
    h("section.card", h("header", h("div.filters", { role: "search" }, Object.values(inputs))), list.elements),
  ];
}
