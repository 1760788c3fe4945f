// Starts the page, and draws the view that the address names.

import { guardActions } from "./action.js";
import { listTenants, tenantAPI, token } from "./api.js";
import { calendarsView } from "./calendars.js";
import { deadView } from "./dead.js";
import { closeDialogs } from "./dialog.js";
import { h } from "./dom.js";
import { eventsView } from "./events.js";
import { editJobView, newJobView } from "./form.js";
import { historyView } from "./history.js";
import { jobView } from "./job.js";
import { jobsView } from "./jobs.js";
import { persist } from "./poll.js";
import { currentRoute, go, href } from "./route.js";
import { clearShell, drawShell } from "./shell.js";
import { signInView } from "./signin.js";
import { empty, failure, loading } from "./widgets.js";
import { workersView } from "./workers.js";

const views = {
  jobs: jobsView, job: jobView, new: newJobView, edit: editJobView, workers: workersView, dead: deadView, history: historyView, calendars: calendarsView, events: eventsView,
};
const missingView = () => h("div.card", empty("There is no such page", "The link may be incomplete.", h("a.button", { href: href("jobs") }, "Go to the jobs")));

const main = document.getElementById("view");
let server; // its tenants and version, once we are let in
let current = new AbortController(); // ends all that the view on screen has started

function replaceView(build) {
  current.abort();
  closeDialogs();
  current = new AbortController();
  main.replaceChildren(...[build(current.signal)].flat().filter(Boolean));
  scrollTo(0, 0);
  (main.querySelector("input[required]") ?? main).focus({ preventScroll: true });
}

function render() {
  if (!server) return;
  if (!currentRoute().tenant) history.replaceState(null, "", href("jobs", {}, server.tenants.includes("default") ? "default" : server.tenants[0]));
  const route = currentRoute();
  document.title = `${route.params.id ?? route.view} · ${route.tenant} · natsched`;
  replaceView((signal) => {
    let showStats = () => {};
    const context = { ...route, signal, api: tenantAPI(route.tenant, signal), onStats: (show) => (showStats = show) };
    drawShell(context, server, (stats) => showStats(stats));
    return (Object.hasOwn(views, route.view) ? views[route.view] : missingView)(context);
  });
}

function start() {
  replaceView((signal) => {
    const page = h("div.card", loading());
    persist(signal, {
      load: listTenants,
      show: (found) => {
        server = found;
        render();
      },
      fail: (error) => page.replaceChildren(failure("the console", error)),
    });
    return page;
  });
}

function askForToken({ detail: refusal }) {
  const alreadyAsking = main.querySelector(".signin") && !token.get();
  if (alreadyAsking) return;
  server = undefined;
  clearShell();
  replaceView(() => signInView(refusal, start));
}

function shortcut(event) {
  if (!server || event.ctrlKey || event.metaKey || event.altKey || event.target.closest("input, textarea, select, dialog") || main.querySelector("form")) return;
  if (event.key === "/") main.querySelector("[type=search]")?.focus();
  else if (event.key === "n" && !server.read_only) go("new");
  else return;
  event.preventDefault();
}

addEventListener("hashchange", render);
addEventListener("unauthorized", askForToken);
addEventListener("keydown", shortcut);
guardActions();
start();
