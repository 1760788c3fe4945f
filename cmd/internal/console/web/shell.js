// What surrounds every view: navigation, the choice of tenant, and warnings about it.

import { actionButton } from "./actions.js";
import { token } from "./api.js";
import { openDialog } from "./dialog.js";
import { h, patch } from "./dom.js";
import { compact, localZone } from "./format.js";
import { poll } from "./poll.js";
import { go, href } from "./route.js";
import { field, select, textInput } from "./widgets.js";

const [nav, tools, banner, footer] = ["nav", "tools", "banner", "footer"].map((id) => document.getElementById(id));
const tabs = { jobs: "Jobs", dead: "Dead firings", history: "History", events: "Live events" };
const otherTenant = "…";

export function clearShell() {
  for (const part of [nav, tools, banner, footer]) part.replaceChildren();
}

/** Draws the shell for one view, and passes each reading of the tenant's stats to onStats. */
export function drawShell({ api, tenant, view, signal }, server, onStats) {
  const drawNav = (dead) => patch(nav, Object.entries(tabs).map(([name, label]) =>
    h("a", { href: href(name), "aria-current": name === view && "page" }, label, name === "dead" && dead > 0 && h("span.badge.dead", compact(dead)))));
  const sameTenant = tools.dataset.tenant === tenant && tools.hasChildNodes();
  if (!sameTenant) {
    clearShell();
    tools.dataset.tenant = tenant;
    tools.append(tenantChooser(tenant, server.tenants), h("a.button.primary", { href: href("new") }, "New job"));
    patch(footer, about(server));
    drawNav(0);
  }
  [...nav.children].forEach((link, n) => (link.ariaCurrent = Object.keys(tabs)[n] === view ? "page" : null));

  poll(signal, {
    every: 2000,
    load: () => api.call("stats"),
    show: (stats) => {
      drawNav(stats.dead);
      patch(banner, notices(api, stats));
      onStats(stats);
    },
    fail: (error) => patch(banner, h("p.notice.bad", error.message)),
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
    await api.call("start");
    return `${stats.tenant} is started`;
  };
  const release = (target) => async () => {
    await api.call("start", { target });
    return `${target} is started`;
  };
  return [
    (stats.held_targets ?? []).map((target) => h("div.notice", { "data-key": target },
      h("span", h("code", target), " is in standby: its jobs wait."), actionButton("", "Start", `hold ${target}`, release(target)))),
    stats.state === "standby" && h("div.notice", "This tenant is in standby: it accepts jobs and fires none.", actionButton("", "Start", "mode", start)),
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
