// Keeping a view fresh without wearing out the scheduler.

// A query that takes long, as over a million jobs, is repeated that much less often.
const restPerWork = 20;
const longestRest = 15_000;
const retryAfter = 1000;

/**
 * Loads and shows now, and then every so often until signal ends, resting while
 * the tab is hidden. It returns a function that does so at once, dropping the
 * answer to any earlier load.
 */
export function poll(signal, { every, load, show, fail }) {
  let timer;
  let latest = 0;
  async function refresh() {
    clearTimeout(timer);
    if (signal.aborted) return;
    const turn = ++latest;
    const began = performance.now();
    const { result, error } = await load().then((result) => ({ result }), (error) => ({ error }));
    if (signal.aborted || turn !== latest) return;
    const rest = error ? 0 : Math.min((performance.now() - began) * restPerWork, longestRest);
    timer = setTimeout(() => document.hidden || refresh(), error?.passing ? retryAfter : Math.max(every, rest));
    if (error) fail(error);
    else show(result);
  }
  document.addEventListener("visibilitychange", () => document.hidden || refresh(), { signal });
  addEventListener("changed", refresh, { signal });
  refresh();
  return refresh;
}

/** Loads once, trying again for as long as the trouble may pass. */
export function persist(signal, { load, show, fail }) {
  const settled = new AbortController();
  poll(AbortSignal.any([signal, settled.signal]), {
    every: retryAfter,
    load,
    show: (result) => {
      settled.abort();
      show(result);
    },
    fail: (error) => {
      if (!error.passing) settled.abort();
      fail(error);
    },
  });
}

/** Tells every poll that something has changed. */
export const announceChange = () => dispatchEvent(new Event("changed"));

/** Calls action once the typing has stopped, unless signal has ended by then. */
export function debounce(signal, action) {
  let timer;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(() => signal.aborted || action(), 250);
  };
}
