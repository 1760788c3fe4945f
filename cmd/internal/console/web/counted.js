// A change to many: counted first, and then held by the server to the count that was shown.

import { act, submitButton, toast } from "./action.js";
import { openDialog } from "./dialog.js";
import { h, patch } from "./dom.js";
import { count, number } from "./format.js";
import { debounce, persist } from "./poll.js";
import { problem } from "./widgets.js";

/**
 * plan resolves to the {request} for op, how many {matches} of what {noun} it has, and the {effect} in words;
 * or else to a {wanting} text. done is the verb in the past. With no fields the choice is fixed.
 */
export function countedChange(api, { title, op, verb, done, look = "", fields, plan }) {
  const verdict = h("div.verdict", { role: "status", tabindex: -1 });
  const growing = h("input", { type: "checkbox", name: "growing" });
  const submit = submitButton(look, verb);
  const closed = new AbortController();
  let counting = new AbortController();
  let shown;

  function offer(message, planned) {
    shown = planned;
    patch(verdict, message);
    submit.disabled = !planned;
    submit.textContent = planned ? `${verb} ${count(planned.matches, planned.noun)}${growing.checked ? " or more" : ""}` : verb;
  }

  function forget(text) {
    counting.abort();
    counting = new AbortController();
    offer(h("p.muted", text));
  }

  function recount() {
    forget("Counting…");
    persist(AbortSignal.any([closed.signal, counting.signal]), {
      load: plan,
      show: (planned) => (planned.matches ? offer(h("p.notice", planned.effect), planned) : offer(h("p.muted", planned.wanting ?? "Nothing matches."))),
      fail: (error) => offer(problem(error)),
    });
  }

  // After a refusal nothing is on offer until the user asks, so that a second click cannot agree to a new count.
  function refused(error, agreed) {
    const message = error.code !== "conflict" ? error.message
      : `Nothing was changed: ${number(error.count)} match now, and you agreed to ${number(agreed.matches)}. If more keep coming, tick the box above.`;
    if (!dialog.open) return toast(message, "bad");
    offer(h("div.notice.bad", { role: "alert" }, message, h("button", { type: "button", onclick: recount }, "Count again")));
    verdict.focus();
  }

  function change() {
    const agreed = shown;
    act(submit, async () => {
      forget("Waiting for the answer…");
      const reply = await api.change(op, { ...agreed.request, at_most: growing.checked ? undefined : agreed.matches });
      dialog.close();
      return `${done} ${count(reply.removed ?? reply.changed ?? reply.replayed, agreed.noun)}`;
    }, (error) => refused(error, agreed));
  }

  const dialog = openDialog(title, fields ? [fields, h("label.check", growing, "Also those that come to match after the count"), verdict] : verdict, submit, change);
  const recountSoon = debounce(closed.signal, recount);
  dialog.addEventListener("close", () => closed.abort());
  // Enter in a field must not change anything.
  dialog.onkeydown = (event) => event.key !== "Enter" || event.target.matches("button");
  dialog.oninput = () => {
    forget("Counting…");
    recountSoon();
  };
  recount();
}
