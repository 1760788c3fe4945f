// What surrounds every view: navigation, the choice of tenant, and warnings about it.

import { actionButton } from "./action.js";
import { Refusal, token } from "./api.js";
import { openDialog } from "./dialog.js";
import { h, patch } from "./dom.js";
import { compact, count, localZone } from "./format.js";
import { announceChange, poll } from "./poll.js";
import { go, href } from "./route.js";
import { code, field, select, textInput } from "./widgets.js";

const [nav, tools, banner, alarm, footer] = ["nav", "tools", "banner", "alarm", "footer"].map((id) => document.getElementById(id));
const tabs = { jobs: "Jobs", workers: "Workers", dead: "Dead firings", history: "History", calendars: "Calendars", events: "Live events" };
// Stats take no time, so a server that has not given them by now is hung or has no leader.
const statsWait = 3000;
const otherTenant = "…";

export function clearShell() {
  for (const part of [nav, tools, banner, alarm, footer]) part.replaceChildren();
}

/** Draws the shell for one view, and passes each reading of the tenant's stats to onStats. */
export function drawShell({ api, tenant, view, signal }, server, onStats) {
  const drawNav = (dead) => patch(nav, Object.entries(tabs).map(([name, label]) =>
    h("a", { href: href(name), "aria-current": name === view && "page" }, label, name === "dead" && dead > 0 && h("span.badge.dead", compact(dead)))));
  const sameTenant = tools.dataset.tenant === tenant && tools.hasChildNodes();
  if (!sameTenant) {
    clearShell();
    tools.dataset.tenant = tenant;
    tools.append(tenantChooser(tenant, server.tenants), server.read_only ? h("span.badge", "read-only") : h("a.button.primary", { href: href("new") }, "New job"));
    document.body.classList.toggle("read-only", Boolean(server.read_only));
    patch(footer, about(server));
    drawNav(0);
  }
  [...nav.children].forEach((link, n) => (link.ariaCurrent = Object.keys(tabs)[n] === view ? "page" : null));

  poll(signal, {
    every: 2000,
    load: () => api.read("stats", {}, statsWait),
    show: (stats) => {
      drawNav(stats.dead);
      patch(banner, notices(api, stats));
      onStats(stats);
      if (!alarm.hasChildNodes()) return;
      patch(alarm);
      announceChange();
    },
    fail: (error) => {
      if (!alarm.hasChildNodes()) dispatchEvent(new Event("trouble"));
      patch(alarm, h("p", error.message, error.passing && " What you see may be out of date, until the page has recovered by itself."));
    },
  });
}

function tenantChooser(tenant, known) {
  function onchange() {
    if (menu.value !== otherTenant) return go("jobs", {}, menu.value);
    menu.value = tenant;
    const name = textInput({ name: "tenant", required: true, pattern: "\\s*[A-Za-z0-9][\\w\\-]*\\s*" });
    openDialog("Open another tenant", field("Tenant", name, "One that another instance serves on the same NATS."), h("button.primary", "Open"), (dialog) => {
      dialog.close();
      go("jobs", {}, name.value.trim());
    });
  }
  const names = Object.fromEntries([...known, tenant].map((name) => [name, name]));
  const menu = select({ id: "tenant", "aria-label": "Tenant", onchange }, { ...names, [otherTenant]: "Another…" }, tenant);
  return h("label", h("span", "Tenant"), menu);
}

function notices(api, stats) {
  const start = async () => {
    const { state } = await api.change("start");
    if (state === "standby") throw new Refusal("invalid_state", `${stats.tenant} stays in standby, because its leader ${stats.leader} runs with --standby. Restart that without the flag.`);
    return `${stats.tenant} is started`;
  };
  const held = stats.held_targets ?? [];
  return [
    stats.state === "standby" && h("div.notice", "This tenant is in standby: it accepts jobs and fires none.", actionButton("", "Start", "start", start)),
    held.length > 0 && h("p.notice", h("span", "Jobs wait for ", held.length === 1 ? [code(held[0]), ", which is held."] : `${count(held.length, "target")} that are held.`), h("a", { href: href("workers") }, "See the workers")),
    stats.fault && h("p.notice.bad", `The journal cannot be used just now: ${stats.fault}`),
    stats.full && h("p.notice.bad", "This tenant is full and refuses new jobs. Remove some, or raise --max-bytes or --max-jobs."),
  ];
}

function about(server) {
  const signOut = () => {
    token.forget();
    location.reload();
  };
  return [
    h("span", `natsched ${server.version} · Times are in ${localZone}`),
    h("span.keys", h("kbd", "/"), " search · ", h("kbd", "n"), " new job"),
    token.get() && h("button.quiet", { onclick: signOut }, "Sign out"),
  ];
}
