// What every control that changes something shares: it acts once, and only if it was aimed at.

import { h } from "./dom.js";
import { announceChange } from "./poll.js";

// The second half of a slow double click comes within this.
const settling = 1000;
const underWay = new Set();

/** A toast that is bad stays until it is clicked or replaced, or has been there for a long while. */
export function toast(text, tone) {
  const message = h("div.toast", { class: tone, onclick: () => message.remove() }, text);
  document.getElementById("toasts").replaceChildren(message);
  setTimeout(() => message.remove(), tone === "bad" ? 30_000 : 4000);
}

/**
 * Runs work for a button, unless the action that its data-action names is under way or has only just succeeded.
 * It reports the text that work returns, or gives failed the error. Nothing returned means that the user drew back.
 */
export async function act(button, work, failed = (error) => toast(error.message, "bad")) {
  const key = button.dataset.action;
  if (underWay.has(key) || button.matches("[aria-disabled=true], .gone *")) return;
  underWay.add(key);
  button.ariaBusy = "true";
  try {
    const outcome = await work();
    if (!outcome) return;
    toast(outcome);
    announceChange();
    await new Promise((resolve) => setTimeout(resolve, settling));
  } catch (error) {
    failed(error);
    announceChange();
  } finally {
    underWay.delete(key);
    for (const each of document.querySelectorAll("[data-action][aria-busy]")) each.ariaBusy = underWay.has(each.dataset.action) ? "true" : null;
  }
}

/** With no work the button is off. It keeps its place, so that no other moves there. */
export function actionButton(look, label, key, work, attributes) {
  const onclick = ({ currentTarget }) => act(currentTarget, work);
  return h(`button${look}`, { type: "button", "data-action": key, "aria-busy": underWay.has(key) && "true", "aria-disabled": !work && "true", onclick, ...attributes }, label);
}

let formsMade = 0;

/** The button of a form whose onsubmit calls act. */
export const submitButton = (look, label) => h(`button.primary${look}`, { "data-action": `form ${++formsMade}` }, label);

/** Swallows the rest of a double click, a held key, and a click on an action that has come under a resting pointer. */
export function guardActions() {
  const actionAt = (event) => event.target.closest?.("[data-action]")?.dataset.action;
  const aimOf = (event) => ({ x: event.clientX, y: event.clientY, action: actionAt(event) });
  const rests = (event, slack) => aim && Math.hypot(event.clientX - aim.x, event.clientY - aim.y) <= slack;
  let aim;
  addEventListener("pointermove", (event) => event.pointerType !== "mouse" || rests(event, 0) || (aim = aimOf(event)));
  addEventListener("scroll", () => (aim = undefined), { capture: true });
  addEventListener("keydown", (event) => event.repeat && event.key === "Enter" && !event.target.matches("textarea") && event.preventDefault(), { capture: true });
  addEventListener("click", (event) => {
    if (!event.detail) return; // It is the keyboard's.
    const action = actionAt(event);
    const moved = rests(event, event.pointerType === "touch" ? 12 : 1) && aim.action !== action;
    if (event.detail === 1) aim = aimOf(event);
    if (!action || (event.detail === 1 && !moved)) return;
    event.preventDefault();
    event.stopPropagation();
    if (event.detail === 1) toast("That button had only just come under the pointer. Click again if you mean it.");
  }, { capture: true });
}
