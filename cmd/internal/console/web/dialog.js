// Dialogs and passing messages.

import { h } from "./dom.js";

export function toast(text, tone) {
  const message = h("div.toast", { class: tone, onclick: () => message.remove() }, text);
  document.getElementById("toasts").replaceChildren(message);
  setTimeout(() => message.remove(), tone === "bad" ? 12_000 : 4000);
}

/** Shows a form in a modal dialog, which Escape, Cancel and leaving the view all close. */
export function openDialog(title, body, submit, onSubmit) {
  const leave = () => dialog.close();
  const onsubmit = (event) => {
    event.preventDefault();
    onSubmit(dialog);
  };
  const dialog = h("dialog", { "aria-label": title },
    h("form.stack", { onsubmit }, h("h2", title), body, h("div.row", h("button", { type: "button", onclick: leave }, "Cancel"), submit)));
  addEventListener("hashchange", leave);
  dialog.addEventListener("close", () => {
    removeEventListener("hashchange", leave);
    dialog.remove();
  });
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/** Resolves to whether the user agreed. Cancel has the focus, so a stray Enter does no harm. */
export function ask(title, text, verb, tone) {
  return new Promise((resolve) => {
    const dialog = openDialog(title, h("p", text), h("button.primary", { class: tone }, verb), () => dialog.close("yes"));
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"));
  });
}
