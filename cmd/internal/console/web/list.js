// Tables that are kept fresh, a page at a time.

import { h, patch } from "./dom.js";
import { count, number } from "./format.js";
import { poll } from "./poll.js";
import { currentRoute, remember } from "./route.js";
import { empty, failure, loading, table } from "./widgets.js";

/** While the pointer is on a row's buttons, no row comes or moves. One that has gone is struck out in its place. */
export class SteadyTable {
  element = h("div.list", { onpointerleave: () => this.#draw?.() }, loading());
  #columns;
  #keyOf;
  #shown = [];
  #draw;

  constructor(columns, keyOf) {
    this.#columns = columns;
    this.#keyOf = keyOf;
  }

  show(rows, whenEmpty) {
    this.#draw = () => {
      const fresh = new Map(rows.map((row) => [this.#keyOf(row), row]));
      const aimedAt = this.#shown.length && this.element.querySelector("td.actions:hover");
      this.#shown = aimedAt ? this.#shown.map((row) => fresh.get(this.#keyOf(row)) ?? { ...row, gone: true }) : rows;
      patch(this.element, this.#shown.length ? table(this.#columns, this.#shown, this.#keyOf) : whenEmpty());
    };
    this.#draw();
  }

  /** A filter that is refused may only be half typed, so that is no alarm. */
  fail(what, error) {
    this.forget();
    patch(this.element, error.code?.startsWith("invalid_") ? empty("The filter is not complete", error.message) : failure(what, error));
  }

  forget() {
    [this.#shown, this.#draw] = [[], undefined];
  }
}

// The address holds the cursors of the pages so far, so that Back finds the same one.
const cursors = () => currentRoute().params.pages?.split("~") ?? [];

/** load takes a cursor and resolves to {rows, cursor, about}. Call restart when it would load something else. */
export function pagedList(signal, { what, every, columns, keyOf, load, whenEmpty }) {
  const rowsTable = new SteadyTable(columns, keyOf);
  const foot = h("div.foot");

  function turnTo(pages, isStep) {
    remember({ pages: pages.join("~") }, isStep);
    rowsTable.forget();
    refresh();
  }

  function show({ rows, cursor, about }) {
    const pages = cursors();
    if (!rows.length && !cursor && pages.length) return turnTo(pages.slice(0, -1));
    rowsTable.show(rows, () => (cursor ? empty("Nothing so far", "A long search goes a stretch at a time. Choose Next to go on.") : whenEmpty()));
    const paged = cursor || pages.length > 0;
    patch(foot, (rows.length > 0 || paged) && h("span", paged && `Page ${number(pages.length + 1)} · `, about), paged && h("div.row",
      h("button.quiet", { disabled: !pages.length, onclick: () => turnTo(pages.slice(0, -1), true) }, "Previous"),
      h("button.quiet", { disabled: !cursor, onclick: () => turnTo([...pages, cursor], true) }, "Next")));
  }

  function fail(error) {
    if (error.code === "invalid_cursor") return turnTo([]);
    rowsTable.fail(what, error);
    patch(foot);
  }

  const refresh = poll(signal, { every, load: () => load(cursors().at(-1)), show, fail });
  return { elements: [rowsTable.element, foot], restart: () => turnTo([]) };
}

export function jobList(api, signal, { noun, query, columns, whenEmpty }) {
  async function load(cursor) {
    const page = await api.read("list", { ...query(), quick: true, limit: 50, cursor });
    const about = page.partial ? `at least ${count(page.total, noun)}; there are too many to search them all at once` : count(page.total, noun);
    return { rows: page.jobs, cursor: page.cursor, about };
  }
  return pagedList(signal, { what: `the ${noun}s`, every: 2000, columns, keyOf: (job) => job.firing ?? job.id, load, whenEmpty });
}
