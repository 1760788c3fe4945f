// What can be done to a job or a dead firing.

import { ask, toast } from "./dialog.js";
import { h } from "./dom.js";
import { announceChange } from "./poll.js";

const underWay = new Set();

/**
 * A button that runs work, one at a time for each key, and reports the text it
 * returns or the error it throws.
 */
export function actionButton(look, label, key, work) {
  async function onclick() {
    if (underWay.has(key)) return;
    underWay.add(key);
    try {
      const outcome = await work();
      if (outcome) toast(outcome);
    } catch (error) {
      toast(error.message, "bad");
    }
    underWay.delete(key);
    announceChange();
  }
  return h(`button${look}`, { type: "button", onclick }, label);
}

/** The buttons for a job. ended is called once the job is gone by the user's doing. */
export function jobActions(api, job, look = "", ended = () => {}) {
  const { id, firing } = job;
  const selection = firing ? { firing, state: job.state === "dead" ? job.state : undefined } : { id };
  const button = (label, work, tone = "") => actionButton(look + tone, label, firing ?? id, work);
  const change = (op, done) => async () => {
    const { changed, in_flight: inFlight } = await api.call(op, selection);
    if (op === "retry") ended();
    if (inFlight) return `${done} ${id}; a firing had already been sent`;
    return changed ? `${done} ${id}` : `Nothing changed: ${id} has moved on since it was shown`;
  };
  const oneShot = !job.cron && !job.period && !job.repeat;

  async function run() {
    if (oneShot && !(await ask("Run this job now?", [h("code", id), " fires only once, so it will not fire again when it is due."], "Run now"))) return "";
    await api.call("run", { id });
    return `${id} is due now`;
  }

  const remove = (interrupt) => async () => {
    const title = `${interrupt ? "Interrupt and remove" : "Remove"} this ${firing ? "firing" : "job"}?`;
    const text = firing ? ["This firing of ", h("code", id), " and its payload will be gone for good."] : [h("code", id), " will not fire again. This cannot be undone."];
    if (interrupt) text.push(" Its running handler is cancelled.");
    if (!(await ask(title, text, "Remove", "danger"))) return "";
    const { removed } = await api.call("remove", { ...selection, interrupt });
    ended();
    return removed ? `Removed ${id}` : `${id} was already gone`;
  };

  return [
    job.state === "dead" && !job.rejected && button("Retry", change("retry", "Retrying")),
    !firing && button("Run now", run),
    !firing && (job.state === "paused" ? button("Resume", change("resume", "Resumed")) : button("Pause", change("pause", "Paused"))),
    button("Remove", remove(false), ".danger"),
    job.state === "running" && button("Interrupt", remove(true), ".danger"),
  ];
}
