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

/** Records a view's state in the address without drawing the view again. */
export function remember(params) {
  history.replaceState(null, "", href(currentRoute().view, params));
}

/** The entries that have a value. */
export const filled = (object) => Object.fromEntries(Object.entries(object).filter(([, value]) => value));
