// The scheduler's sentences in the page's terms: labels for headers, and local times for UTC.

import { fieldLabels } from "./fields.js";
import { moment } from "./format.js";

const labels = { ...fieldLabels, id: "Id", target: "Target", headers: "Headers", by: "Move by", dates: "Dates", windows: "Hours off", holidays: "Public holidays", name: "Name" };
const adviceForPrograms = / \(Sched-[\w-]+\)| \(in JSON:[^)]*\)|; name one with Sched-.*|, or let Sched-If-Exists.*/g;

/** Rewrites all but what is quoted, which is the user's own. */
const outsideQuotes = (text, rewrite) => text.split(/("(?:[^"\\]|\\.)*")/).map((part, n) => (n % 2 ? part : rewrite(part))).join("");

export const withLocalTimes = (text) => outsideQuotes(text, (part) => part.replaceAll(/\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d+Z/g, (time) => (Date.parse(time) ? moment(time) : time)));

export function inWords({ code, message }) {
  const labelled = outsideQuotes(message, (part) => part.replaceAll(adviceForPrograms, "")
    .replaceAll(/Sched-([\w-]+)/g, (header, name) => labels[name.toLowerCase().replaceAll("-", "_")] ?? header));
  return withLocalTimes(labelled).replace(/^\w+/, (word) => (code === `invalid_${word}` && labels[word]) || word[0].toUpperCase() + word.slice(1));
}
