// Times as people type them. The server reads them, as it does on the command line.

import { Refusal } from "./api.js";
import { localZone } from "./format.js";

const readings = new WeakMap();

/**
 * The instant that an input holds, or "" if it is empty. It is read once for each text, so "now" stays
 * the time that was shown. With upcoming, a bare time of day is the next such, and otherwise today's.
 */
export async function timeIn(api, input, zone = localZone, upcoming = false) {
  const text = input.value.trim();
  const known = readings.get(input);
  if (!text) return "";
  if (known?.text === text && known.zone === zone) return known.time;
  try {
    const time = await api.time({ text, zone, upcoming });
    readings.set(input, { text, zone, time });
    return time;
  } catch (error) {
    if (error.code !== "invalid_text") throw error;
    throw new Refusal(`invalid_${input.name}`, error.message.replace("Text", input.ariaLabel ?? input.labels[0].textContent));
  }
}
