// The fields of a job, as the form asks for them.

import { editable, moment } from "./format.js";
import { field, select, textInput } from "./widgets.js";

// A field with options is a menu, whose first entry is the default.
const fields = {
  cron: { label: "Cron entry", example: "0 9 * * MON-FRI", hint: "Five fields, six with seconds first, Quartz, or @daily." },
  zone: { label: "Time zone", example: "UTC", hint: "An IANA name, such as Europe/Paris.", list: "zones" },
  dialect: { label: "Dialect", hint: "They read this entry differently.", options: { "": "Choose one", unix: "Unix: Monday is 1, and either day field", spring: "Spring: Monday is 1, and both day fields", quartz: "Quartz: Sunday is 1" } },
  every: { label: "Every", example: "2 weeks", hint: "Days, weeks, months or years, at the same local time." },
  delay: { label: "Delay", example: "30m", hint: "Such as 90s, 1h30m or 7d." },
  at: { label: "Start time", example: "tomorrow 09:00", hint: "Such as 2027-01-31 09:00, now or +1d. In the job's time zone, if the form shows one." },
  period: { label: "Period", example: "15m", hint: "The time between firings." },
  repeat: { label: "Repeats", example: "forever", hint: "Firings after the first." },
  back_to_back: { label: "Back to back", options: { "": "No", true: "Yes: repeat with no period" } },
  spacing: { label: "Spacing", options: { "": "Default (rate)", rate: "Rate: on a fixed grid", delay: "Delay: from the end of each delivery" } },
  until: { label: "Until", example: "none", hint: "No firing is due after this." },
  limit: { label: "Limit", example: "none", hint: "The most firings in all." },
  calendar: { label: "Calendar", example: "none", hint: "Its time off drops or moves ticks.", list: "calendars" },
  off_day: { label: "In time off", options: { "": "Default (skip; a one-off moves on)", skip: "Skip the tick", next: "Move to the next open time", previous: "Move to the previous open time" } },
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

const timeOff = ["calendar", "off_day"];

export const timings = {
  once: { label: "Once", main: ["delay", "at"], more: [...timeOff, "zone", "until"] },
  period: { label: "Repeating", main: ["period", "repeat"], more: ["delay", "at", "until", "limit", ...timeOff, "zone", "spacing", "back_to_back"] },
  every: { label: "By date", main: ["every", "at", "zone"], more: ["until", "limit", ...timeOff] },
  cron: { label: "Cron", main: ["cron", "zone", "dialect"], more: ["until", "limit", ...timeOff, "at", "delay", "period", "repeat", "spacing", "back_to_back"] },
};

export const timeFields = ["at", "until"];

export const deliveryFields = ["misfire", "grace", "jitter", "ack", "attempts", "backoff", "method"];

export const orderFields = ["tags", "key", "priority"];

export const timingOf = (job) => (job.cron ? "cron" : job.every ? "every" : job.period || job.back_to_back ? "period" : "once");

/** A field's value as text, or undefined if the job has none. */
export function shownValue(job, name, formatTime = moment) {
  if (name === "repeat" && job.repeat < 0) return "forever";
  return job[name] && timeFields.includes(name) ? formatTime(job[name]) : job[name]?.toString();
}

export function jobField(name, job, hint = fields[name].hint) {
  const { label, example, options, list } = fields[name];
  const value = shownValue(job, name, editable);
  return field(label, options ? select({ name }, options, value) : textInput({ name, value, placeholder: example, list }), hint);
}
