// Numbers, times and schedules in words. Times are in the browser's zone.

export const second = 1000;
export const minute = 60 * second;
export const hour = 60 * minute;
export const day = 24 * hour;

export const localZone = Intl.DateTimeFormat().resolvedOptions().timeZone;

const dates = (options) => {
  const format = new Intl.DateTimeFormat("en", { hourCycle: "h23", ...options });
  return (time) => format.format(new Date(time));
};
export const clock = dates({ hour: "2-digit", minute: "2-digit" });
export const clockSeconds = dates({ hour: "2-digit", minute: "2-digit", second: "2-digit" });
export const clockMillis = dates({ hour: "2-digit", minute: "2-digit", second: "2-digit", fractionalSecondDigits: 3 });
export const monthDay = dates({ month: "short", day: "numeric" });
export const weekday = dates({ weekday: "short" });
const fullDate = dates({ year: "numeric", month: "short", day: "numeric" });

export function moment(time) {
  const near = Math.abs(new Date(time) - Date.now()) < 150 * day;
  return `${near ? monthDay(time) : fullDate(time)}, ${clockSeconds(time)}`;
}

/** A span with both ends included, as the API takes it. Either end may be open. */
export function span(from, to) {
  if (!to) return `from ${moment(from)}`;
  // The last millisecond of a bar reads better as the start of the next.
  const end = new Date(to).getTime() + Number(new Date(to).getMilliseconds() === 999);
  if (!from) return `until ${moment(end)}`;
  const text = `${moment(from)} – ${fullDate(from) === fullDate(end) ? clockSeconds(end) : moment(end)}`;
  return text.replaceAll(/(\d\d:\d\d):00/g, "$1");
}

export function relative(time) {
  const ahead = new Date(time) - Date.now();
  const size = Math.abs(ahead);
  if (size < second) return "now";
  const [unit, name] = [[365 * day, "y"], [day, "d"], [hour, "h"], [minute, "min"]].find(([unit]) => size >= 1.5 * unit) ?? [second, "s"];
  const amount = `${Math.round(size / unit)} ${name}`;
  return ahead > 0 ? `in ${amount}` : `${amount} ago`;
}

/** RFC 3339 with the browser's offset, for a person to edit. */
export function editable(time) {
  const date = new Date(time);
  const offset = -date.getTimezoneOffset() * minute;
  const wall = new Date(date.getTime() + offset).toISOString().replace("T", " ").replace(/(\.000)?Z/, "");
  return `${wall}${offset < 0 ? "-" : "+"}${new Date(Math.abs(offset)).toISOString().slice(11, 16)}`;
}

export const iso = (time) => new Date(time).toISOString();
export const number = (n) => n.toLocaleString("en");
export const compact = (n) => n.toLocaleString("en", { notation: "compact" });
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;

export function millis(ms) {
  if (ms >= 2 * hour) return `${number(Math.round(ms / hour))} h`;
  if (ms >= 2 * minute) return `${Math.round(ms / minute)} min`;
  if (ms >= second) return `${(ms / second).toFixed(1)} s`;
  return `${Number(ms.toFixed(ms < 10 ? 1 : 0))} ms`;
}

/** Firings a second, in the shortest unit that makes them a round number, as the command line shows them. */
export function rate(perSecond) {
  const isRound = (n) => n >= 1 && Math.abs(n - Math.round(n)) < 1e-9;
  const units = perSecond >= 1 && isRound(perSecond * 100) ? [] : [[minute, "m"], [hour, "h"], [day, "d"], [7 * day, "w"]];
  const [unit, name] = units.find(([unit]) => isRound((perSecond * unit) / second)) ?? [second, "s"];
  return `${((perSecond * unit) / second).toLocaleString("en", { maximumSignificantDigits: 9 })}/${name}`;
}

export function size(bytes) {
  const power = Math.min(Math.floor(Math.log2(bytes || 1) / 10), 4);
  return power ? `${(bytes / 1024 ** power).toFixed(1)} ${"KMGT"[power - 1]}iB` : count(bytes, "byte");
}

export const recurs = (job) => Boolean(job.cron || job.every || (job.period && job.repeat !== 0) || job.repeat);

export function schedule(job) {
  const times = job.repeat >= 0 ? count(job.repeat + 1, "time") : "";
  if (job.cron) return [job.cron, job.zone, job.period && `bursts of ${job.repeat + 1}`].filter(Boolean).join(" · ");
  if (job.every) return `every ${job.every}`;
  if (job.period) return [`every ${job.period}`, times].filter(Boolean).join(", ");
  return job.repeat > 0 ? times : "once";
}
