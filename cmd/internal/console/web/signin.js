// Asking for a token.

import { token } from "./api.js";
import { h } from "./dom.js";
import { field, problem } from "./widgets.js";

/** refusal is the API's answer, which is worth showing unless it only asks for a token. */
export function signInView(refusal, signedIn) {
  const worthShowing = token.get() || !refusal.message.includes("Authorization");
  token.forget();
  const input = h("input", { type: "password", name: "token", required: true, pattern: "[ -~]+", autocomplete: "current-password" });
  function onsubmit(event) {
    event.preventDefault();
    token.set(input.value.trim());
    signedIn();
  }
  return h("form.card.signin.stack", { onsubmit },
    h("h1", "This console needs a token"),
    worthShowing && problem(refusal),
    field("Token", input, "The one that natsched serve was started with. It is kept until you close this tab."),
    h("div", h("button.primary", "Sign in")));
}
