// The chart's ranges, and their bars in calendar days and hours of the browser's zone.

import { clock, clockSeconds, day, hour, minute, monthDay, second, weekday } from "./format.js";

// Each range is so many bars of one step, with a label on the axis every tick. They go from the shortest to the longest.
export const ranges = {
  "1m": { step: second, bars: 60, tick: 10 * second },
  "10m": { step: 10 * second, bars: 60, tick: minute },
  "1h": { step: minute, bars: 60, tick: 10 * minute },
  "6h": { step: 5 * minute, bars: 72, tick: hour },
  "24h": { step: 15 * minute, bars: 96, tick: 3 * hour },
  "7d": { step: hour, bars: 168, tick: day },
  "30d": { step: 6 * hour, bars: 120, tick: 3 * day },
  "90d": { step: day, bars: 90, tick: 10 * day },
};

export const lengthOf = (name) => ranges[name].step * ranges[name].bars;

const wallTime = (time) => time - new Date(time).getTimezoneOffset() * minute;

function barStart(time, step) {
  if (step <= hour) return time - (wallTime(time) % step);
  const date = new Date(time);
  return date.setHours(date.getHours() - (date.getHours() % (step / hour)), 0, 0, 0);
}

/** The ends of a range's bars, from the one that holds a time. A bar over a clock change is longer or shorter than its step. */
export function edgesOf(name, time) {
  const { step, bars } = ranges[name];
  const edges = [barStart(time, step)];
  while (edges.length <= bars) edges.push(barStart(edges.at(-1) + 1.5 * step, step));
  return edges;
}

/** The label on the axis for the bar that starts at an edge, if it has one. A narrow window leaves out the minor ones. */
export function tickAt(name, edge) {
  const { step, tick } = ranges[name];
  const wall = wallTime(edge);
  if (wall % tick >= step) return {};
  const date = tick === day ? `${weekday(edge)} ${new Date(edge).getDate()}` : monthDay(edge);
  return { label: tick >= day || wall % day === 0 ? date : (tick < minute ? clockSeconds : clock)(edge), minor: Math.floor(wall / tick) % 2 === 1 };
}
