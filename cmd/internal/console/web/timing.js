// The part of the form that says when a job fires.

import { h } from "./dom.js";
import { jobField, timeFields, timingOf, timings } from "./fields.js";
import { editable, localZone } from "./format.js";
import { timeIn } from "./times.js";
import { card, difference, segments, valuesIn } from "./widgets.js";

// These mean something else beside a cron entry, so there they have inputs of their own. All others keep their values from one kind to the next.
const cronHints = { delay: "Shifts every tick.", period: "With repeats, each tick starts a burst.", repeat: "Firings in a burst after its first." };
const slotOf = (kind, name) => (kind === "cron" && name in cronHints ? `cron ${name}` : name);

export class TimingEditor {
  #api;
  #job;
  #kind;
  #before;
  #fields = new Map();
  #dialectMatters;
  #main = h("div.fields");
  #more = h("div.fields");
  #fold = h("details", h("summary", "End, calendar and more"), this.#more);

  constructor(api, job) {
    [this.#api, this.#job] = [api, job];
    this.#dialectMatters = job.cron?.split(" ").length === 6;
    this.#choose(timingOf(job));
    this.#before = this.#typed();
    const labels = Object.fromEntries(Object.entries(timings).map(([kind, { label }]) => [kind, label]));
    this.element = card("When", [this.#main, this.#fold], segments("Timing", labels, this.#kind, (kind) => this.#choose(kind)));
    this.element.addEventListener("input", ({ target }) => this.#edited(target));
  }

  /** Whether enough is filled in for a preview. */
  get begun() {
    return timings[this.#kind].main.some((name) => name !== "zone" && name in this.#typed());
  }

  /** Resolves to all of its fields, as a new job takes them. */
  values() {
    return this.#withInstants(this.#typed());
  }

  /** Resolves to the fields that differ from the job's, as an update takes them. */
  changes() {
    const now = this.#typed();
    const changes = difference(this.#before, now);
    // An update that gives a cron entry or a start drops the old start, and a new entry may drop its dialect.
    const together = now.cron && (changes.at || changes.delay || !this.#before.cron) ? ["at", "delay"] : [];
    for (const name of changes.cron ? [...together, "dialect"] : together) {
      if (now[name]) changes[name] = now[name];
    }
    return this.#withInstants(changes);
  }

  /** Shows the choice of dialect once a refusal has asked for one. */
  learn(refusal) {
    this.#dialectMatters ||= refusal.message.includes("Dialect");
    this.#hideIdle();
  }

  #typed() {
    return valuesIn(this.#main, this.#more);
  }

  #input(name) {
    return this.#fields.get(slotOf(this.#kind, name))?.querySelector("[name]");
  }

  async #withInstants(values) {
    const zone = this.#typed().zone ?? (this.#field("zone").hidden ? localZone : "UTC");
    for (const name of timeFields.filter((each) => values[each])) values[name] = await timeIn(this.#api, this.#input(name), zone, true);
    return values;
  }

  #field(name) {
    const [job, slot] = [this.#job, slotOf(this.#kind, name)];
    // A job that reads a zone and names none is in UTC, and stays so.
    const values = { zone: job.cron || job.every || job.calendar ? "" : localZone, ...(slot === slotOf(timingOf(job), name) && job) };
    if (!this.#fields.has(slot)) this.#fields.set(slot, jobField(name, values, slot === name ? undefined : cronHints[name]));
    return this.#fields.get(slot);
  }

  #choose(kind) {
    this.#kind = kind;
    this.#main.replaceChildren(...timings[kind].main.map((name) => this.#field(name)));
    this.#more.replaceChildren(...timings[kind].more.map((name) => this.#field(name)));
    if (kind === "every" && this.#job.next) this.#input("at").value ||= editable(this.#job.next);
    this.#hideIdle();
    this.#fold.open ||= Object.keys(valuesIn(this.#more)).length > 0;
  }

  #hideIdle() {
    const hasCalendar = this.#input("calendar").value.trim() !== "";
    this.#field("off_day").hidden = !hasCalendar;
    this.#field("zone").hidden = !(hasCalendar || this.#job.zone || timings[this.#kind].main.includes("zone"));
    this.#field("dialect").hidden = !this.#dialectMatters || (this.#input("cron")?.value.trim().split(/\s+/).length ?? 0) < 6;
  }

  #edited(control) {
    // A delay and a start time take each other's place.
    const rival = this.#kind !== "cron" && control.value && this.#input({ at: "delay", delay: "at" }[control.name]);
    if (rival) rival.value = "";
    this.#hideIdle();
  }
}
