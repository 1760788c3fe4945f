// One page of jobs or dead firings, kept fresh.

import { h, patch } from "./dom.js";
import { count, number } from "./format.js";
import { poll } from "./poll.js";
import { failure, loading, Pager, table } from "./widgets.js";

const pageSize = 50;

/** Returns the list's elements, and restart, to be called when query() has changed. */
export function jobList(api, signal, { noun, query, columns, whenEmpty }) {
  const body = h("div.list", loading());
  const foot = h("div.foot");
  const pager = new Pager();

  function show({ jobs, total, cursor }) {
    if (!jobs.length && pager.page) return restart();
    patch(body, jobs.length ? table(columns, jobs, (job) => job.firing ?? job.id) : whenEmpty());
    const shown = jobs.length < total ? `Page ${number(pager.page + 1)} · ${count(total, noun)} in all` : count(total, noun);
    patch(foot, jobs.length > 0 && [h("span", shown), pager.buttons(cursor, refresh)]);
  }

  function fail(error) {
    patch(body, failure(`the ${noun}s`, error));
    patch(foot);
  }

  function restart() {
    pager.reset();
    refresh();
  }

  const refresh = poll(signal, { every: 2000, load: () => api.call("list", { ...query(), limit: pageSize, cursor: pager.cursor }), show, fail });
  return { elements: [body, foot], restart };
}
