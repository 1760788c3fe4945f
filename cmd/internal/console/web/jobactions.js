// What can be done to a job or a dead firing.

import { actionButton } from "./action.js";
import { Refusal } from "./api.js";
import { ask } from "./dialog.js";
import { h } from "./dom.js";
import { recurs } from "./format.js";
import { code } from "./widgets.js";

async function restate(api, op, done, { id }, selection) {
  const { changed, in_flight: inFlight } = await api.change(op, selection);
  if (inFlight) return `${done} ${id}; a firing had already been sent`;
  return changed ? `${done} ${id}` : `Nothing changed: ${id} has moved on since it was shown`;
}

export function retryButton(api, dead, look, ended = () => {}) {
  const retry = async () => {
    const outcome = await restate(api, "retry", "Retrying", dead, { firing: dead.firing, state: "dead" });
    ended();
    return outcome;
  };
  return actionButton(look, "Retry", `Retry ${dead.firing}`, !dead.rejected && retry);
}

/** What a manual run takes from a job's schedule, if anything. */
function costOfRun(job) {
  if (!recurs(job)) return " fires only once, so it will not fire again when it is due.";
  if (!job.limit) return "";
  return job.limit - job.runs > 1 ? " has a limit, and this run counts towards it: its last firing is dropped." : " has one run of its limit left, so it will not fire again when it is due.";
}

/** The buttons for a job, each always in its place. ended is called once the job is gone by the user's doing. */
export function jobActions(api, job, look = "", ended = () => {}) {
  const { id, firing, state } = job;
  const selection = firing ? { firing, state: state === "dead" ? state : undefined } : { id };
  const button = (label, work, tone = "") => actionButton(look + tone, label, `${label} ${firing ?? id}`, work);

  async function run() {
    const cost = costOfRun(job);
    if (cost && !(await ask("Run this job now?", h("p", code(id), cost), "Run now"))) return "";
    await api.change("run", { id });
    return `${id} is due now`;
  }

  async function remove() {
    const interrupt = h("input", { type: "checkbox", name: "interrupt" });
    const text = firing ? h("p", "This firing of ", code(id), " and its payload will be gone for good.") : h("p", code(id), " will not fire again. This cannot be undone.");
    const body = [text, state === "running" && h("label.check", interrupt, "Also interrupt its running handler")];
    if (!(await ask(`Remove this ${firing ? "firing" : "job"}?`, body, "Remove", ".danger"))) return "";
    const { removed, unstoppable } = await api.change("remove", { ...selection, interrupt: interrupt.checked, revision: firing ? undefined : job.revision }).catch((error) => {
      throw error.code === "conflict" ? new Refusal("conflict", `Nothing was removed: ${id} has changed since it was shown.`) : error;
    });
    ended();
    if (unstoppable) return `Removed ${id}; its firing went to a subscriber or a stream, and cannot be stopped`;
    return removed ? `Removed ${id}` : `${id} was already gone`;
  }

  return [
    state === "dead" ? retryButton(api, job, look, ended) : [
      button("Run now", !firing && run),
      button("Pause", !firing && state !== "paused" && (() => restate(api, "pause", "Paused", job, selection))),
      button("Resume", !firing && state === "paused" && (() => restate(api, "resume", "Resumed", job, selection))),
    ],
    button("Remove", remove, ".danger"),
  ];
}
