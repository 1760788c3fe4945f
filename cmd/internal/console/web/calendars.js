// The tenant's calendars of time off.

import { actionButton } from "./action.js";
import { Refusal } from "./api.js";
import { ask, changeDialog } from "./dialog.js";
import { h } from "./dom.js";
import { count, number } from "./format.js";
import { SteadyTable } from "./list.js";
import { poll } from "./poll.js";
import { code, empty, field, heading, textInput } from "./widgets.js";

const weekdays = ["MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN"];
const dayName = (day) => day[0] + day.slice(1).toLowerCase();
const itemsIn = (text, separator) => text.split(separator).map((item) => item.trim()).filter(Boolean);
const content = (calendar) => JSON.stringify({ ...calendar, jobs: undefined });

function edit(api, old) {
  const name = textInput({ name: "name", required: true, value: old?.name, readonly: Boolean(old), placeholder: "business" });
  const holidays = textInput({ name: "holidays", value: old?.holidays, placeholder: "none" });
  const days = weekdays.map((day) => h("input", { type: "checkbox", value: day, checked: old?.weekdays?.includes(day) }));
  const dates = h("textarea", { name: "dates", rows: 4, placeholder: "2027-12-24" }, old?.dates?.join("\n"));
  const windows = h("textarea", { name: "windows", rows: 4, placeholder: "22:00-07:00" }, old?.windows?.join("\n"));

  async function save() {
    const calendar = {
      name: name.value.trim(), holidays: holidays.value.trim(), weekdays: days.filter((day) => day.checked).map((day) => day.value),
      dates: itemsIn(dates.value, /\n|[,;]\s*(?=\d{4}-)/), windows: itemsIn(windows.value, /[\n,;]/),
    };
    // Setting a calendar replaces it whole.
    const stored = (await api.read("calendars")).calendars.find((each) => each.name === calendar.name);
    if (content(stored) !== content(old)) {
      throw new Refusal("conflict", old ? "This calendar has changed since you opened it. Cancel, and edit it again." : "A calendar has this name already: edit that one, or choose another name.");
    }
    await api.change("set_calendar", calendar);
    return `Saved ${calendar.name}`;
  }

  changeDialog(old ? "Edit the calendar" : "New calendar", [
    h("div.fields",
      field("Name", name), field("Public holidays", holidays, "A country or region, such as US or DE-BY."),
      h("fieldset.field.wide", h("legend", "Days off"), h("div.row", days.map((day) => h("label.check", day, dayName(day.value))))),
      field("Dates", dates, "One on each line."), field("Hours off", windows, "Each day. One on each line.")),
    old?.jobs > 0 && h("p.notice", `The change applies to the ${count(old.jobs, "job")} that ${old.jobs === 1 ? "uses" : "use"} it.`),
  ], "Save", save);
}

function timeOff({ weekdays: days = [], dates = [], windows = [], holidays }) {
  const folded = dates.length > 3 && h("details", h("summary", count(dates.length, "date")), dates.join(", "));
  const parts = [weekdays.filter((day) => days.includes(day)).map(dayName).join(", "), windows.join(", "), holidays && `holidays of ${holidays}`, !folded && dates.join(", ")];
  return [parts.filter(Boolean).join(" · ") || (!folded && "none"), folded];
}

export function calendarsView({ api, signal }) {
  const remove = (name) => async () => {
    if (!(await ask("Remove this calendar?", h("p", code(name), " will be gone for good."), "Remove", ".danger"))) return "";
    await api.change("remove_calendar", { name });
    return `Removed ${name}`;
  };
  const rowsTable = new SteadyTable([
    { title: "Calendar", kind: "lead", cell: (calendar) => code(calendar.name) },
    { title: "Time off", kind: "long", cell: timeOff },
    { title: "Jobs", kind: "tight", labelled: true, cell: (calendar) => number(calendar.jobs ?? 0) },
    { title: "Actions", kind: "actions", cell: (calendar) => [
      actionButton(".quiet", "Edit", `edit calendar ${calendar.name}`, () => edit(api, calendar)),
      actionButton(".quiet.danger", "Remove", `remove calendar ${calendar.name}`, !calendar.jobs && remove(calendar.name), { title: calendar.jobs > 0 && "Jobs use it" }),
    ] },
  ], (calendar) => calendar.name);
  poll(signal, {
    every: 5000,
    load: () => api.read("calendars"),
    show: ({ calendars }) => rowsTable.show(calendars, () => empty("No calendars", "A calendar names time off, such as weekends, nights and holidays.")),
    fail: (error) => rowsTable.fail("the calendars", error),
  });
  return [
    heading("Calendars", "A job with a calendar drops or moves the ticks that fall in its time off, read in the job's zone.", actionButton("", "New calendar…", "new calendar", () => edit(api))),
    h("section.card.bare", rowsTable.element),
  ];
}
