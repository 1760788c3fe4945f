// Modal dialogs.

import { act, submitButton, toast } from "./action.js";
import { h, patch } from "./dom.js";
import { problem } from "./widgets.js";

/** Shows a form in a dialog, which Escape, Cancel and leaving the view all close. What comes after stands below the buttons. */
export function openDialog(title, body, submit, onSubmit, after) {
  const onsubmit = (event) => {
    event.preventDefault();
    onSubmit(dialog);
  };
  const cancel = h("button", { type: "button", onclick: () => dialog.close() }, "Cancel");
  const dialog = h("dialog", { "aria-label": title, onclose: () => dialog.remove() },
    h("form.stack", { onsubmit }, h("h2", title), body, h("div.row.end", cancel, submit), after));
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

export const closeDialogs = () => document.querySelectorAll("dialog").forEach((dialog) => dialog.close());

/** A dialog that stays open until work has succeeded, and shows why it has not. */
export function changeDialog(title, body, verb, work) {
  const submit = submitButton("", verb);
  const refusal = h("div");
  const change = (dialog) => act(submit, async () => {
    const outcome = await work();
    dialog.close();
    return outcome;
  }, (error) => {
    if (!dialog.open) return toast(error.message, "bad");
    patch(refusal, problem(error));
    refusal.scrollIntoView({ block: "nearest" });
  });
  return openDialog(title, body, submit, change, refusal);
}

/** Resolves to whether the user agreed. Cancel has the focus, so a stray Enter does no harm. */
export function ask(title, body, verb, look = "") {
  return new Promise((resolve) => {
    const dialog = openDialog(title, h("div.stack", body), submitButton(look, verb), () => dialog.close("yes"));
    dialog.querySelector("[type=button]").focus();
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"));
  });
}
