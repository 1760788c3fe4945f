// The chart of what comes due: which stretch of time it shows, and what it says of that.

import { Bars } from "./bars.js";
import { h, patch } from "./dom.js";
import { instant } from "./filters.js";
import { day, iso, moment, number, span } from "./format.js";
import { poll } from "./poll.js";
import { currentRoute, remember } from "./route.js";
import { edgesOf, lengthOf, ranges } from "./scales.js";
import { segments } from "./widgets.js";

const names = Object.keys(ranges);
const lastStart = Date.UTC(9000, 0);

// The address holds the range and its start. With no start the chart follows the clock.
const rangeName = () => names.find((name) => name === currentRoute().params.range) ?? "24h";
const fixedStart = () => Date.parse(instant(currentRoute().params.start));
const start = () => fixedStart() || Date.now();

/** narrowing gives the filter and chosen the span that is chosen, which choose changes. */
export class Chart {
  #chosen;
  #choose;
  #bars;
  #title = h("span.muted");
  #caveats = h("div");
  #outside = h("div.row");
  #rangeChooser = segments("Range", Object.fromEntries(names.map((name) => [name, name])), rangeName(), (name) => this.#zoom(name));

  constructor(api, signal, { narrowing, chosen, choose }) {
    this.#chosen = chosen;
    this.#choose = choose;
    this.#bars = new Bars({ chosen, choose, pan: (share) => this.#pan(share), zoom: (steps, time) => this.#zoomBy(steps, time) });
    this.refresh = poll(signal, {
      every: 3000,
      load: async () => {
        const [range, filter] = [rangeName(), narrowing()];
        const edges = edgesOf(range, start());
        return { ...(await api.read("timeline", { ...filter, edges: edges.map(iso), forecast: true })), range, edges };
      },
      show: (timeline) => this.#draw(timeline),
      fail: (error) => {
        this.element.classList.add("outdated");
        patch(this.#caveats, h("p.muted", error.passing ? "The chart could not be brought up to date." : "The chart waits for a complete filter."));
      },
    });
    const tool = (label, sign, onclick) => h("button.quiet", { "aria-label": label, title: label, onclick }, sign);
    this.element = h("section.card.chart",
      h("header", h("div.row", h("h2", "Coming due"), this.#title), h("div.row",
        h("div", tool("Earlier", "‹", () => this.#pan(-0.5)), tool("Follow the clock", "Now", () => this.#show(rangeName())), tool("Later", "›", () => this.#pan(0.5)),
          tool("Zoom out", "−", () => this.#zoomBy(-1)), tool("Zoom in", "+", () => this.#zoomBy(1))),
        this.#rangeChooser)),
      h("div.body", this.#bars.element, this.#caveats),
      h("div.foot", this.#bars.readout, this.#outside));
  }

  mark() {
    this.#bars.mark();
  }

  /** Shows a span in the shortest range that holds it. */
  zoomTo(from, to) {
    const length = Date.parse(to) - Date.parse(from);
    const name = names.find((each) => lengthOf(each) >= length) ?? names.at(-1);
    this.#show(name, Date.parse(from) - Math.max(lengthOf(name) - length - 1, 0) / 2);
  }

  #show(range, from) {
    remember({ range, start: from !== undefined && iso(Math.min(Math.max(from, 2 * day), lastStart)) });
    this.#rangeChooser.querySelector(`[value="${range}"]`).checked = true;
    this.refresh();
  }

  #pan(share) {
    this.#show(rangeName(), start() + share * lengthOf(rangeName()));
  }

  #zoomBy(steps, time) {
    const name = names[names.indexOf(rangeName()) - steps];
    if (name) this.#zoom(name, time);
  }

  /** Keeps a time that is given in its place. Otherwise it centres a chosen span that is in view, or else keeps the start. */
  #zoom(name, time) {
    const { from, to } = this.#chosen();
    const pivot = time ?? (Date.parse(from) + Date.parse(to)) / 2;
    const share = (pivot - start()) / lengthOf(rangeName());
    if (share >= 0 && share <= 1) this.#show(name, pivot - (time ? share : 0.5) * lengthOf(name));
    else this.#show(name, fixedStart() || undefined);
  }

  #draw(timeline) {
    const { edges, before, after, later, counted_until: countedUntil, forecast_until: forecastUntil } = timeline;
    this.element.classList.remove("outdated");
    this.#bars.draw(timeline);
    patch(this.#title, span(edges[0], edges.at(-1) - 1));
    const partial = (time, what) => time && h("p.warn", `From ${moment(time)} on, ${what} may be too low: there are too many jobs to look at them all.`);
    patch(this.#caveats, partial(countedUntil, "the counts"), partial(forecastUntil, "the forecast"));
    const beyond = (n, words, ends) => n > 0 && h("button.quiet", { onclick: () => this.#choose(ends) }, `${number(n)} ${words}`);
    patch(this.#outside,
      later.some(Boolean) && h("span.legend", h("i"), "next firings", h("b"), "later ticks"),
      beyond(before, "due earlier", { from: "", to: iso(edges[0] - 1) }),
      beyond(after, "due later", { from: iso(edges.at(-1)), to: "" }));
  }
}
