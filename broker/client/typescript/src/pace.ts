/** How soon, in milliseconds, a worker expects to start what it takes beyond its concurrency. */
const prefetchHorizon = 20;
/** How long a firing waits for a handler before it goes back. */
export const longestQueueWait = 50;
const maxPrefetch = 1024;
/** Roughly how many of the latest handlers make up the average. */
const smoothing = 8;

/** Turns the time that handlers take into the number of firings to ask for. */
export class Pace {
  readonly #concurrency: number;
  /** A handler is taken for slow until several calls have shown otherwise. */
  #average = longestQueueWait;

  constructor(concurrency: number) {
    this.#concurrency = concurrency;
  }

  observe(took: number): void {
    // One very long call must not take hundreds of short ones to forget.
    this.#average += (Math.min(took, 1000) - this.#average) / smoothing;
  }

  /** Records that the queue has stopped moving, which the handlers' times would show only when they return. */
  stall(): void {
    this.#average = Math.max(this.#average, longestQueueWait);
  }

  /** Counts whole rounds of handlers, since those that start together also end together. */
  get prefetch(): number {
    return Math.min(Math.floor(prefetchHorizon / this.#average) * this.#concurrency, maxPrefetch);
  }
}
