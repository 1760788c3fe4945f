// A place in the console is #/tenant/view?params, so every page can be linked to.

export function currentRoute() {
  const [, tenant, view, query] = location.hash.match(/^#\/([^/?]*)\/?([^?]*)\??(.*)$/) ?? [];
  return { tenant, view: view || "jobs", params: Object.fromEntries(new URLSearchParams(query)) };
}

export function href(view, params = {}, tenant = currentRoute().tenant) {
  const query = new URLSearchParams(filled(params)).toString();
  return `#/${tenant}/${view}${query && "?"}${query}`;
}

export function go(view, params, tenant) {
  location.hash = href(view, params, tenant);
}

/** Records changes of a view's state in the address, without drawing the view again. Back undoes a step. */
export function remember(changes, isStep) {
  const { view, params } = currentRoute();
  const address = href(view, { ...params, ...changes });
  if (address !== location.hash) history[isStep ? "pushState" : "replaceState"](null, "", address);
}

/** The entries that have a value. */
export const filled = (object) => Object.fromEntries(Object.entries(object).filter(([, value]) => value));
