// The inputs that narrow a list. The address holds their values.

import { iso } from "./format.js";
import { debounce } from "./poll.js";
import { currentRoute, filled, remember } from "./route.js";
import { select, stateOptions, textInput } from "./widgets.js";

const kinds = {
  search: { label: "Search ids" },
  id: { label: "Job id", example: "Whole job id" },
  target: { label: "Target", example: "Target: orders.>" },
  tag: { label: "Tag" },
  from: { label: "Due from", example: "Due from: -2h" },
  to: { label: "Due to", example: "Due to: now" },
  state: { label: "State", options: stateOptions },
  outcome: { label: "Outcome", options: { "": "Any outcome", delivered: "Delivered", replayed: "Replayed", skipped: "Skipped", dead: "Dead" } },
};

/** Makes the inputs of some names, by name. */
export function filterInputs(signal, names, changed) {
  const oninput = debounce(signal, () => {
    remember(Object.fromEntries(names.map((name) => [name, inputs[name].value.trim()])));
    changed();
  });
  const inputs = Object.fromEntries(names.map((name) => {
    const { label, example = label, options } = kinds[name];
    const [attributes, value] = [{ name, "aria-label": label, oninput }, currentRoute().params[name]];
    return [name, options ? select(attributes, options, value) : textInput({ ...attributes, type: "search", placeholder: example, value })];
  }));
  return inputs;
}

/** Those of the address's values, as a request takes them. A subject typed as far as a dot stands for all below it. */
export function filterOf(names) {
  const { params } = currentRoute();
  const target = params.target?.replace(/^([^:]+\.)$/, "$1>");
  return filled(Object.fromEntries(names.map((name) => [name, name === "target" ? target : params[name]])));
}

/** An instant in the address, or "" if it holds none. */
export const instant = (text) => (Date.parse(text) >= 0 ? iso(text) : "");
