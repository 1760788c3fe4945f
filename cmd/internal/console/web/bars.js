// The chart's bars. A click, a drag or the keyboard chooses a span of them.

import { h, patch } from "./dom.js";
import { compact, count, iso, span, weekday } from "./format.js";
import { tickAt } from "./scales.js";

const advice = "Click or drag to choose a span. Double-click to zoom in.";
const keyAdvice = "Arrows move, Enter chooses, Shift widens, Escape clears. + and − zoom, Page Up and Down pan.";
const wheelRest = 250;

/** An even, round number that is at least n. */
function ceiling(n) {
  const power = 10 ** Math.floor(Math.log10(Math.max(n, 1)));
  return [1, 2, 3, 4, 6, 8, 10].map((k) => k * power).find((top) => top >= n && top % 2 === 0);
}

const sum = (numbers) => numbers.reduce((total, n) => total + n, 0);

/** Its owner says what is chosen, and can choose a span, pan by a share of the width, and zoom by steps about a time. */
export class Bars {
  #owner;
  #timeline = { edges: [], counts: [], later: [] };
  #cursor = 0;
  #anchor = null; // the bar at which a drag or a Shift selection began
  #dragging = false;
  #wheeled = 0;
  #bars = h("div.bars", { role: "listbox", tabindex: 0, "aria-multiselectable": "true", "aria-orientation": "horizontal", "aria-label": "Jobs coming due" });
  #scale = h("div.scale", { "aria-hidden": "true" });
  element = h("div.plot", this.#scale, this.#bars);
  readout = h("span.readout", advice);

  constructor(owner) {
    this.#owner = owner;
    this.#listen();
  }

  draw(timeline) {
    if (this.#dragging) return;
    this.#timeline = timeline;
    const { range, edges, counts, later } = timeline;
    const top = ceiling(Math.max(...counts.map((n, i) => n + later[i])));
    this.#cursor = Math.min(this.#cursor, counts.length - 1);
    patch(this.#scale, [top, top / 2, 0].map((n) => h("div", h("span", compact(n)))));
    patch(this.#bars, counts.map((_, n) => {
      const { label, minor } = n < counts.length * 0.93 ? tickAt(range, edges[n]) : {};
      return h("div.span", { id: `span-${n}`, role: "option", "aria-label": this.#describe(n, n), "data-tick": label, class: [minor && "minor", this.#isPartial(n) && "partial"] }, h("b"), h("i"));
    }));
    const height = (part, n) => part.style.setProperty("--height", n ? `max(2px, ${(100 * n) / top}%)` : "0");
    [...this.#bars.children].forEach((bar, n) => {
      height(bar.firstChild, later[n]);
      height(bar.lastChild, counts[n]);
    });
    if (!this.#bars.matches(":hover, :focus-visible")) patch(this.readout, advice);
    this.mark();
  }

  /** Highlights the chosen span. */
  mark() {
    const { edges } = this.#timeline;
    const chosen = this.#dragging ? this.#pending() : this.#owner.chosen();
    const from = chosen.from ? Date.parse(chosen.from) : -Infinity;
    const to = chosen.to ? Date.parse(chosen.to) : Infinity;
    [...this.#bars.children].forEach((bar, n) => {
      bar.ariaSelected = Boolean(chosen.from || chosen.to) && edges[n + 1] > from && edges[n] <= to;
      bar.classList.toggle("cursor", n === this.#cursor);
    });
    this.#bars.setAttribute("aria-activedescendant", `span-${this.#cursor}`);
  }

  #isPartial(n) {
    const { edges, counted_until: counted, forecast_until: forecast } = this.#timeline;
    return [counted, forecast].some((until) => Date.parse(until) < edges[n + 1]);
  }

  #spanOf(first, last) {
    return { from: iso(this.#timeline.edges[first]), to: iso(this.#timeline.edges[last + 1] - 1) };
  }

  #pendingBars() {
    return [this.#anchor ?? this.#cursor, this.#cursor].sort((a, b) => a - b);
  }

  #pending() {
    return this.#spanOf(...this.#pendingBars());
  }

  #describe(first, last) {
    const { from, to } = this.#spanOf(first, last);
    const [jobs, ticks] = [this.#timeline.counts, this.#timeline.later].map((numbers) => sum(numbers.slice(first, last + 1)));
    return `${weekday(from)} ${span(from, to)}: ${this.#isPartial(last) ? "at least " : ""}${count(jobs, "job")}${ticks ? ` and ${count(ticks, "later tick")}` : ""}`;
  }

  #moveTo(n) {
    this.#cursor = Math.max(0, Math.min(n, this.#timeline.counts.length - 1));
    patch(this.readout, this.#describe(...this.#pendingBars()));
    this.mark();
  }

  #zoom(steps) {
    const { edges } = this.#timeline;
    this.#owner.zoom(steps, (edges[this.#cursor] + edges[this.#cursor + 1]) / 2);
  }

  #listen() {
    const bars = this.#bars;
    const whenDrawn = (handle) => (event) => void (this.#timeline.counts.length && handle(event));
    const barAt = ({ clientX }) => {
      const { left, width } = bars.getBoundingClientRect();
      const n = this.#timeline.counts.length;
      return Math.max(0, Math.min(Math.floor(((clientX - left) / width) * n), n - 1));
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
      if (this.#dragging) this.#owner.choose(this.#pending());
      endDrag();
    };
    bars.onpointercancel = endDrag;
    bars.ondblclick = whenDrawn(() => this.#zoom(1));
    bars.onpointerleave = bars.onblur = () => patch(this.readout, advice);
    bars.onfocus = () => bars.matches(":focus-visible") && patch(this.readout, keyAdvice);
    bars.onkeydown = whenDrawn((event) => this.#press(event));
    bars.addEventListener("wheel", whenDrawn((event) => this.#wheel(event)), { passive: false });
  }

  // A pinch comes as the wheel with Ctrl. The plain wheel is left to scroll the page.
  #wheel(event) {
    if (!event.ctrlKey && Math.abs(event.deltaX) <= Math.abs(event.deltaY)) return;
    event.preventDefault();
    if (event.timeStamp - this.#wheeled < wheelRest) return;
    this.#wheeled = event.timeStamp;
    if (event.ctrlKey) this.#zoom(-Math.sign(event.deltaY));
    else this.#owner.pan(Math.sign(event.deltaX) / 8);
  }

  #press(event) {
    const move = (to) => () => {
      const widening = event.shiftKey && this.#anchor !== null;
      this.#anchor = event.shiftKey ? this.#anchor ?? this.#cursor : null;
      this.#moveTo(to);
      if (event.shiftKey) this.#owner.choose(this.#pending(), !widening);
    };
    const choose = () => this.#owner.choose(this.#pending());
    const action = {
      ArrowLeft: move(this.#cursor - 1), ArrowRight: move(this.#cursor + 1), Home: move(0), End: move(Infinity),
      Enter: choose, " ": choose, Escape: () => this.#owner.choose({ from: "", to: "" }),
      "+": () => this.#zoom(1), "=": () => this.#zoom(1), "-": () => this.#zoom(-1), PageUp: () => this.#owner.pan(-0.5), PageDown: () => this.#owner.pan(0.5),
    }[event.key];
    if (!action || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    action();
  }
}
