// A tenant at a glance: its mode, its leader and its figures.

import { actionButton } from "./action.js";
import { ask } from "./dialog.js";
import { h } from "./dom.js";
import { millis, number, relative, size } from "./format.js";
import { href } from "./route.js";
import { badge, code, heading } from "./widgets.js";

export function summary(api, stats) {
  async function standBy() {
    if (!(await ask(`Put ${stats.tenant} in standby?`, h("p", "It will accept jobs and fire none until it is started again."), "Stand by"))) return "";
    await api.change("standby");
    return `${stats.tenant} is in standby`;
  }
  return [
    heading([stats.tenant, " ", badge(stats.state)], null,
      h("span.muted", { id: "leader" }, "Led by ", code(stats.leader), ` · journal ${size(stats.journal_bytes)}`),
      stats.state === "started" && actionButton(".quiet", "Stand by…", "stand by", standBy)),
    h("div.tiles", tiles(stats)),
  ];
}

function tile(name, value, note, link, tone) {
  return h(link ? "a.card.tile" : "div.card.tile", { href: link, "data-key": name }, h("span", name), h("strong", { class: tone }, value), h("small", note));
}

function tiles(stats) {
  const inState = (name, state, note, tone) => tile(name, number(stats[state]), note, href("jobs", { state }), stats[state] > 0 && tone);
  const measured = stats.lateness_p99_ms > 0;
  return [
    tile("Jobs", number(stats.jobs), stats.next ? `earliest due ${relative(stats.next)}` : "none coming due", href("jobs")),
    inState("Held", "held", "no subscriber", "warn"),
    inState("Retrying", "retrying", "last attempt failed", "warn"),
    inState("Paused", "paused", "until resumed"),
    tile("Dead", number(stats.dead), "out of attempts", href("dead"), stats.dead > 0 && "bad"),
    tile("Lateness p99", measured ? millis(stats.lateness_p99_ms) : "–", measured ? `median ${millis(stats.lateness_p50_ms)}` : "nothing measured yet"),
  ];
}
