// The answer to why a job has not run, and what has happened to it.

import { h, patch } from "./dom.js";
import { count } from "./format.js";
import { retryButton } from "./jobactions.js";
import { SteadyTable } from "./list.js";
import { withLocalTimes } from "./messages.js";
import { replayButton } from "./ranges.js";
import { href } from "./route.js";
import { badge, empty, when } from "./widgets.js";

const verdicts = {
  time: ["Not due yet", "info"], running: ["Running", "good"], turn: ["About to be sent", "good"], done: ["Finished", "good"],
  paused: ["Paused"], standby: ["In standby"], subscriber: ["Nobody is listening"], retry: ["Failing"], snoozed: ["Snoozed"], removed: ["Removed"],
  quiet: ["Kept back by its calendar", "info"],
  key: ["Waiting for its key"], rate: ["Held back by a rate"], window: ["Waiting for a free worker"], dead: ["Dead", "bad"], rejected: ["Rejected", "bad"],
};
const workersCanHelp = ["standby", "subscriber", "key", "rate", "window"];

/** dead is the page of the job's dead firings. */
export function answer(api, why, dead) {
  const [title, tone] = verdicts[why.reason] ?? [why.reason];
  return h("section.notice.answer", { id: "why", class: tone },
    h("div", h("h2", title), h("p", withLocalTimes(why.summary))),
    h("div.row",
      workersCanHelp.includes(why.reason) && h("a.button", { href: href("workers") }, "See the workers"),
      dead.total > 0 && h("a.button", { href: href("dead", { id: why.id }) }, count(dead.total, "dead firing")),
      why.reason === "dead" && dead.total === 1 && retryButton(api, dead.jobs[0], "")));
}

/** Returns the card, and show, which takes the answer of why and the job's dead firings. */
export function storyCard(api) {
  const action = (step) => (step.dead ? retryButton(api, step.dead, ".quiet") : step.kind === "delivered" && replayButton(api, step.id, step.due));
  const steps = new SteadyTable([
    { title: "When", kind: "tight", cell: (step) => when(step.time) },
    { title: "What", kind: "tight", cell: (step) => badge(step.kind) },
    { title: "Detail", kind: "long", cell: (step) => withLocalTimes(step.text) },
    { title: "Actions", kind: "actions", cell: action },
  ], (step) => `${step.time} ${step.kind} ${step.firing} ${step.attempt}`);
  const tools = h("div.row");

  function show({ id, story, longer }, dead) {
    const stillDead = (step) => step.kind === "dead" && dead.jobs.find(({ firing }) => firing === step.firing);
    steps.show(story.map((step) => ({ ...step, id, dead: stillDead(step) })).toReversed(), () => empty("Nothing lately", "The story reaches back as far as history is kept."));
    patch(tools, longer && h("span.muted", "Only the latest are shown."), h("a", { href: href("history", { id }) }, "Its firings in History"));
  }

  return { show, element: h("section.card", { id: "story", hidden: true }, h("header", h("h2", "Story"), tools), steps.element) };
}
