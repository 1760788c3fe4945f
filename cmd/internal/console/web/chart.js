// The chart of jobs coming due. A click, a drag or the keyboard chooses a span.

import { h, patch } from "./dom.js";
import { clock, compact, count, day, hour, iso, minute, monthDay, number, second, span } from "./format.js";
import { poll } from "./poll.js";
import { segments } from "./widgets.js";

// Each range is so many bars of one step, with a label on the axis every tick.
const ranges = {
  "10m": { label: "10 min", step: 10 * second, bars: 60, tick: minute },
  "1h": { label: "1 h", step: minute, bars: 60, tick: 10 * minute },
  "24h": { label: "24 h", step: 20 * minute, bars: 72, tick: 3 * hour },
  "7d": { label: "7 d", step: 2 * hour, bars: 84, tick: day },
  "90d": { label: "90 d", step: day, bars: 90, tick: 10 * day },
};
const advice = "Click a bar or drag across several to list their jobs.";

const wallTime = (time) => time - new Date(time).getTimezoneOffset() * minute;

/** An even, round number that is at least n. */
function ceiling(n) {
  const power = 10 ** Math.floor(Math.log10(Math.max(n, 1)));
  return [1, 2, 3, 4, 6, 8, 10].map((k) => k * power).find((top) => top >= n && top % 2 === 0);
}

/** The chart reads range, from and to in filter, and changes them through choose. */
export class Chart {
  #filter;
  #choose;
  #timeline = { start: 0, step: 0, counts: [] };
  #cursor = 0;
  #anchor = null; // the bar at which a drag or a Shift selection began
  #dragging = false;
  #bars = h("div.bars", { role: "listbox", tabindex: 0, "aria-multiselectable": "true", "aria-orientation": "horizontal", "aria-label": "Jobs coming due" });
  #scale = h("div.scale", { "aria-hidden": "true" });
  #readout = h("span", advice);
  #outside = h("div.row");

  constructor(api, signal, filter, choose) {
    this.#filter = filter;
    this.#choose = choose;
    const rangeName = () => (Object.hasOwn(ranges, filter.range) ? filter.range : "24h");
    const refresh = poll(signal, {
      every: 3 * second,
      load: async () => {
        const { step, bars, tick } = ranges[rangeName()];
        const now = Date.now();
        const start = now - (wallTime(now) % step);
        return { ...(await api.call("timeline", { from: iso(start), step: `${step}ms`, count: bars })), start, step, tick };
      },
      show: (timeline) => this.#dragging || this.#draw(timeline),
      fail: () => patch(this.#readout, h("span.bad", "The chart could not be brought up to date.")),
    });
    const labels = Object.fromEntries(Object.entries(ranges).map(([name, { label }]) => [name, label]));
    const rangeChooser = segments("Range", labels, rangeName(), (range) => {
      choose({ range });
      refresh();
    });
    this.element = h("section.card",
      h("header", h("h2", "Coming due"), rangeChooser),
      h("div.body", h("div.plot", this.#scale, this.#bars)),
      h("div.foot", this.#readout, this.#outside));
    this.#listen();
  }

  /** Highlights the chosen span. */
  mark() {
    const chosen = this.#dragging ? this.#pending() : this.#filter;
    const from = chosen.from ? Date.parse(chosen.from) : -Infinity;
    const to = chosen.to ? Date.parse(chosen.to) : Infinity;
    [...this.#bars.children].forEach((bar, n) => {
      bar.ariaSelected = Boolean(chosen.from || chosen.to) && this.#startOf(n + 1) > from && this.#startOf(n) <= to;
      bar.classList.toggle("cursor", n === this.#cursor);
    });
    this.#bars.setAttribute("aria-activedescendant", `span-${this.#cursor}`);
  }

  #startOf(n) {
    return this.#timeline.start + n * this.#timeline.step;
  }

  #spanOf(first, last) {
    return { from: iso(this.#startOf(first)), to: iso(this.#startOf(last + 1) - 1) };
  }

  #pendingBars() {
    return [this.#anchor ?? this.#cursor, this.#cursor].sort((a, b) => a - b);
  }

  #pending() {
    return this.#spanOf(...this.#pendingBars());
  }

  #describe(first, last) {
    const { from, to } = this.#spanOf(first, last);
    return `${span(from, to)}: ${count(this.#timeline.counts.slice(first, last + 1).reduce((sum, n) => sum + n, 0), "job")}`;
  }

  #draw(timeline) {
    this.#timeline = timeline;
    const { counts, before, after, step, tick } = timeline;
    const top = ceiling(Math.max(...counts));
    this.#cursor = Math.min(this.#cursor, counts.length - 1);
    patch(this.#scale, [top, top / 2, 0].map((n) => h("div", h("span", compact(n)))));
    patch(this.#bars, counts.map((_, n) => {
      const wall = wallTime(this.#startOf(n));
      const ticked = wall % tick < step && n < counts.length * 0.93;
      const label = tick >= day || wall % day === 0 ? monthDay : clock;
      return h("div.span", {
        id: `span-${n}`, role: "option", "aria-label": this.#describe(n, n),
        "data-tick": ticked && label(this.#startOf(n)), class: Math.floor(wall / tick) % 2 === 1 && "minor",
      }, h("i"));
    }));
    counts.forEach((n, i) => this.#bars.children[i].firstChild.style.setProperty("--height", n ? `max(2px, ${(100 * n) / top}%)` : "0"));
    const beyond = (n, words, chosen) => n > 0 && h("button.quiet", { onclick: () => this.#choose(chosen) }, `${number(n)} ${words}`);
    patch(this.#outside,
      beyond(before, "due earlier", { from: "", to: iso(this.#startOf(0) - 1) }),
      beyond(after, "due later", { from: iso(this.#startOf(counts.length)), to: "" }));
    if (!this.#bars.matches(":hover, :focus-visible")) patch(this.#readout, advice);
    this.mark();
  }

  #moveTo(n) {
    this.#cursor = Math.max(0, Math.min(n, this.#timeline.counts.length - 1));
    patch(this.#readout, this.#describe(...this.#pendingBars()));
    this.mark();
  }

  #listen() {
    const bars = this.#bars;
    const whenDrawn = (handle) => (event) => void (this.#timeline.counts.length && handle(event));
    const barAt = ({ clientX }) => {
      const { left, width } = bars.getBoundingClientRect();
      return Math.floor(((clientX - left) / width) * this.#timeline.counts.length);
    };
    const endDrag = () => {
      this.#dragging = false;
      this.#anchor = null;
      this.mark();
    };
    bars.onpointerdown = whenDrawn((event) => {
      if (event.button !== 0) return;
      bars.setPointerCapture(event.pointerId);
      this.#dragging = true;
      this.#anchor = barAt(event);
      this.#moveTo(this.#anchor);
    });
    bars.onpointermove = whenDrawn((event) => {
      if (!this.#dragging) this.#anchor = null;
      this.#moveTo(barAt(event));
    });
    bars.onpointerup = () => {
      if (this.#dragging) this.#choose(this.#pending());
      endDrag();
    };
    bars.onpointercancel = endDrag;
    bars.onpointerleave = bars.onblur = () => patch(this.#readout, advice);
    bars.onfocus = () => bars.matches(":focus-visible") && patch(this.#readout, "Arrows move, Enter lists a span, Shift and arrows widen it, Escape clears it.");
    bars.onkeydown = whenDrawn((event) => this.#press(event));
  }

  #press(event) {
    const to = { ArrowLeft: this.#cursor - 1, ArrowRight: this.#cursor + 1, Home: 0, End: Infinity }[event.key];
    if (to !== undefined && !event.altKey) {
      this.#anchor = event.shiftKey ? this.#anchor ?? this.#cursor : null;
      this.#moveTo(to);
      if (event.shiftKey) this.#choose(this.#pending());
    } else if (event.key === "Enter" || event.key === " ") {
      this.#choose(this.#pending());
    } else if (event.key === "Escape") {
      this.#choose({ from: "", to: "" });
    } else {
      return;
    }
    event.preventDefault();
  }
}
