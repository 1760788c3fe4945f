// The fields of a job, as the form asks for them.

import { day, editable } from "./format.js";
import { field, select, textInput } from "./widgets.js";

const someTime = editable(new Date(Date.now() + day).setHours(9, 0, 0, 0));

// A field with options is a menu, whose first entry is the default.
const fields = {
  cron: { label: "Cron entry", example: "0 9 * * MON-FRI", hint: "Five fields, six with seconds first, Quartz, or @daily." },
  zone: { label: "Time zone", example: "UTC", hint: "An IANA name, such as Europe/Paris.", list: "zones" },
  dialect: { label: "Dialect", options: { "": "Told from the entry", unix: "Unix", spring: "Spring", quartz: "Quartz" } },
  delay: { label: "Delay", example: "30m", hint: "Such as 90s, 1h30m or 7d." },
  at: { label: "Start time", example: someTime, hint: "In place of a delay." },
  period: { label: "Period", example: "15m", hint: "The time between firings." },
  repeat: { label: "Repeats", example: "forever", hint: "Firings after the first." },
  back_to_back: { label: "Back to back", options: { "": "No", true: "Yes: repeat with no period" } },
  spacing: { label: "Spacing", options: { "": "Default (rate)", rate: "Rate: on a fixed grid", delay: "Delay: from the end of each delivery" } },
  until: { label: "Until", example: someTime, hint: "No firing is due after this." },
  limit: { label: "Limit", example: "none", hint: "The most firings in all." },
  misfire: { label: "Misfire", options: { "": "Default (once)", once: "Once: merge overdue firings", all: "All: send each of them", skip: "Skip: drop those past the grace" } },
  grace: { label: "Grace", example: "1m", hint: "How late is too late, when skipping." },
  jitter: { label: "Jitter", example: "0", hint: "Each firing is put off by up to this long." },
  ack: { label: "Ack wait", example: "none", hint: "How long the receiver has to confirm." },
  attempts: { label: "Attempts", example: "20", hint: "Tries before a firing is dead." },
  backoff: { label: "Backoff", example: "1s", hint: "The first wait before a retry; it doubles. A list such as 1d,3d,7d gives each wait." },
  key: { label: "Key", example: "none", hint: "Firings with one key go one at a time and in order." },
  priority: { label: "Priority", example: "0", hint: "From -9 to 9. Of due firings, the higher goes first." },
  tags: { label: "Tags", example: "none", hint: "Up to 8, separated by commas." },
  method: { label: "HTTP method", options: { "": "POST, or GET with no payload", GET: "GET", POST: "POST", PUT: "PUT", PATCH: "PATCH", DELETE: "DELETE", HEAD: "HEAD" } },
};

export const fieldLabels = Object.fromEntries(Object.entries(fields).map(([name, { label }]) => [name, label]));

export const timings = {
  once: { label: "Once", main: ["delay", "at"], more: ["zone", "until"] },
  period: { label: "Repeating", main: ["period", "repeat"], more: ["delay", "at", "until", "limit", "spacing", "zone", "back_to_back"] },
  cron: {
    label: "Cron", main: ["cron", "zone"], more: ["dialect", "until", "limit", "at", "delay", "period", "repeat", "spacing", "back_to_back"],
    hints: { at: "No tick comes before this.", delay: "Shifts every tick.", period: "With repeats, each tick starts a burst.", repeat: "Firings in a burst after its first." },
  },
};

export const deliveryFields = ["misfire", "grace", "jitter", "ack", "attempts", "backoff", "method"];

export const orderFields = ["key", "priority", "tags"];

export const timingOf = (job) => (job.cron ? "cron" : job.period || job.back_to_back ? "period" : "once");

export function jobField(name, job, hint = fields[name].hint) {
  const { label, example, options, list } = fields[name];
  const stored = job[name]?.toString();
  const value = name === "repeat" && job.repeat < 0 ? "forever" : stored;
  return field(label, options ? select({ name }, options, value) : textInput({ name, value, placeholder: example, list }), hint);
}
