// When a stored job fires next, worked out by the scheduler's own preview.

import { iso } from "./format.js";

export const ticksShown = 6;

export async function nextTicks(api, job) {
  if (!job.next) return [];
  const { cron, zone, dialect, delay, at, period, repeat, until } = job;
  const wanted = Math.min((job.limit ?? Infinity) - job.runs, ticksShown);
  const ticks = [job.next];

  async function extend(timing, most = Infinity) {
    const count = Math.min(wanted - ticks.length, most);
    // Ticks that have passed are merged into the overdue firing, unless each is to be sent.
    const after = job.misfire === "all" ? ticks.at(-1) : iso(Math.max(Date.parse(ticks.at(-1)), Date.now()));
    if (count > 0) ticks.push(...(await api.call("preview", { ...timing, until, after, count })).next);
  }

  // With a cron entry, the period spaces the rest of a burst.
  const repeatsLeft = repeat >= 0 ? repeat - (cron ? job.runs % (repeat + 1) : job.runs) : Infinity;
  if (period) await extend({ at: job.next, period }, repeatsLeft);
  if (cron) await extend({ cron, zone, dialect, delay, at, period, repeat: period && repeat });
  return ticks;
}
