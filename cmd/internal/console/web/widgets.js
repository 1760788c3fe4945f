// The small parts that views are made of.

import { h } from "./dom.js";
import { moment, relative, weekday } from "./format.js";
import { filled, href } from "./route.js";

export const badge = (word) => h("span.badge", { class: word }, word);
// A mark of direction could make one id read as another.
const escaped = (text) => text.replaceAll(/\p{Bidi_Control}/gu, (mark) => `\\u${mark.codePointAt(0).toString(16).padStart(4, "0")}`);

export const code = (text) => text && h("code", escaped(text));
export const jobLink = (id, ref = { id }) => id && h("a", { href: href("job", ref) }, code(id));
export const when = (time, format = moment) => time && h("time", { datetime: time, title: time }, format(time));
export const whenAndHowSoon = (time) => time && [when(time), " ", h("span.muted", relative(time))];

export const heading = (title, about, ...tools) => h("div.heading", h("div", h("h1", title), about && h("p", about)), h("div.row", tools));
export const card = (title, body, ...tools) => h("section.card", { "data-key": title }, h("header", h("h2", title), tools), h("div.body", body));
export const empty = (title, text, ...more) => h("div.empty", { "data-key": "empty" }, h("h2", title), h("p", text), more);
export const loading = () => h("div.empty", h("p", "Loading…"));
export const problem = (error) => h("p.notice.bad", { role: "alert" }, error.message);
export const failure = (what, error) => h("div.empty", { role: "alert" }, h("h2.bad", `Cannot show ${what}`), h("p", error.message));

export function facts(pairs) {
  return h("dl.facts", pairs.filter(([, value]) => value || value === 0).map(([name, value]) => [h("dt", name), h("dd", value)]));
}

/** A preview: the schedule in words, and its next ticks. */
export function scheduleOf({ description, next }) {
  const tick = (time) => h("li", when(time, () => `${weekday(time)} ${moment(time)}`), h("span.muted", relative(time)));
  return [h("p.description", description), next.length ? h("ol.ticks", next.map(tick)) : h("p.notice", "This schedule never fires.")];
}

/**
 * A column is {title, cell, kind, labelled}. Its kind sets the width: lead, long,
 * tight or actions. A labelled cell repeats its title in a narrow window.
 */
export function table(columns, rows, keyOf) {
  const title = (column) => h("th", { scope: "col" }, column.kind === "actions" ? h("span.unseen", column.title) : column.title);
  const cell = (column, row) => h("td", { class: column.kind, "data-label": column.labelled && column.title }, column.cell(row));
  return h("table",
    h("thead", h("tr", columns.map(title))),
    h("tbody", rows.map((row) => h("tr", { "data-key": keyOf(row), class: row.gone && "gone" }, columns.map((column) => cell(column, row))))));
}

/** Radio buttons that look like tabs. Options maps each value to its label. */
export function segments(name, options, chosen, choose) {
  return h("div.segments", { role: "radiogroup", "aria-label": name },
    Object.entries(options).map(([value, label]) =>
      h("label", h("input", { type: "radio", name, value, checked: value === chosen, onchange: () => choose(value) }), label)));
}

/** Options maps each value to its label. */
export function select(attributes, options, chosen = "") {
  return h("select", attributes, Object.entries(options).map(([value, label]) => {
    const option = h("option", { selected: value === chosen }, label);
    option.value = value;
    return option;
  }));
}

export const textInput = (attributes) => h("input", { autocomplete: "off", autocapitalize: "off", spellcheck: "false", ...attributes });

let fieldsMade = 0;

export function field(label, control, hint, wide) {
  control.id = `field-${++fieldsMade}`;
  if (hint) control.setAttribute("aria-describedby", `${control.id}-hint`);
  return h("div.field", { class: wide && "wide" }, h("label", { for: control.id }, label), control, hint && h("small", { id: `${control.id}-hint` }, hint));
}

/** What is filled in among some parts of a form, by name. Hidden fields do not count. */
export function valuesIn(...parts) {
  const controls = parts.flatMap((part) => [...part.querySelectorAll(".field:not([hidden]) [name]")]);
  return filled(Object.fromEntries(controls.map((control) => [control.name, control.value.trim()])));
}

/** The values that differ, with null for those that were emptied. */
export function difference(before, now) {
  const names = Object.keys({ ...before, ...now }).filter((name) => before[name] !== now[name]);
  return Object.fromEntries(names.map((name) => [name, now[name] ?? null]));
}

export const stateOptions = { "": "Any state", pending: "Pending", running: "Running", held: "Held", retrying: "Retrying", paused: "Paused" };
