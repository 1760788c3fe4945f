// Removing a range of jobs, with the count shown first.

import { openDialog, toast } from "./dialog.js";
import { h, patch } from "./dom.js";
import { count, editable } from "./format.js";
import { announceChange, debounce } from "./poll.js";
import { filled } from "./route.js";
import { field, problem, select, stateOptions, textInput } from "./widgets.js";

// A selection needs both ends, where a list may leave one open.
const earliest = "1970-01-01T00:00:00Z";
const latest = "9999-01-01T00:00:00Z";

/** Opens the dialog, filled in from the list's filter. */
export function removeRange(api, filter) {
  const ranged = filter.from || filter.to;
  const example = editable(new Date().setMinutes(0, 0, 0));
  const end = (name, open) => textInput({ name, placeholder: example, value: filter[name] ? editable(filter[name]) : ranged && open });
  const from = end("from", earliest);
  const to = end("to", latest);
  const target = textInput({ name: "target", placeholder: "Any target", value: filter.target });
  const state = select({ name: "state" }, { ...stateOptions, dead: "Dead firings" }, filter.state);
  const anyTime = h("input", { type: "checkbox", name: "all" });
  const verdict = h("div", { role: "status" });
  const submit = h("button.primary.danger", { disabled: true }, "Remove");
  const closed = new AbortController();
  let shown; // the selection on the button, and its count
  let edits = 0;

  function offer(message, counted) {
    shown = counted;
    patch(verdict, message);
    submit.disabled = !counted?.matches;
    submit.textContent = counted?.matches ? `Remove ${count(counted.matches, counted.noun)}` : "Remove";
  }

  async function recount() {
    const range = anyTime.checked ? { all: true } : { from: from.value.trim(), to: to.value.trim() };
    if (!Object.values(range).every(Boolean)) return offer(h("p.muted", "Give both ends of the range to see how many jobs it holds."));
    const selection = filled({ ...range, target: target.value.trim(), state: state.value });
    const noun = state.value === "dead" ? "dead firing" : "job";
    const turn = edits;
    try {
      const { removed: matches } = await api.call("remove", { ...selection, dry_run: true });
      const message = matches ? h("p.notice", `${count(matches, noun)} will be removed. This cannot be undone.`) : h("p.muted", "Nothing matches.");
      if (turn === edits) offer(message, { selection, matches, noun });
    } catch (error) {
      if (turn === edits) offer(problem(error));
    }
  }

  async function remove() {
    const agreed = shown;
    offer(h("p.muted", "Counting again…"));
    await recount();
    // If more match than the user agreed to, the new count is theirs to confirm.
    if (!shown || shown.matches > agreed.matches || closed.signal.aborted) return;
    offer(h("p.muted", "Removing…"));
    try {
      const { removed } = await api.call("remove", agreed.selection);
      toast(`Removed ${count(removed, agreed.noun)}`);
      dialog.close();
    } catch (error) {
      offer(problem(error));
    }
    announceChange();
  }

  const dialog = openDialog("Remove a range of jobs", [
    filter.search && h("p.notice", "The id search does not apply here. Only the fields below choose the jobs."),
    h("div.fields", field("Due from", from), field("Due to, inclusive", to), field("Target", target), field("State", state)),
    h("label.row", anyTime, "Whenever they are due"),
    verdict,
  ], submit, remove);
  const recountSoon = debounce(closed.signal, recount);
  dialog.addEventListener("close", () => closed.abort());
  // Enter in a field, or still held from opening the dialog, must not remove anything.
  dialog.onkeydown = (event) => event.key !== "Enter" || event.target.matches("button");
  dialog.oninput = () => {
    edits++;
    from.disabled = to.disabled = anyTime.checked;
    offer(h("p.muted", "Counting…"));
    recountSoon();
  };
  recount();
}
