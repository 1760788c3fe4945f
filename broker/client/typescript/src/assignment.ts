import { ReceivedFiring, type Firing } from "./firing.js";

/** A firing in a worker's hands. Its times are those of `performance.now`. */
export class Assignment {
  readonly controller = new AbortController();
  readonly firing: Firing;
  /** This is empty if the firing was published. */
  ticket = "";
  /** From then on the firing may be another worker's, or removed, so it must not start. */
  staleAt = Infinity;
  arrived = 0;
  /** When it got one of the handlers. */
  taken: number | undefined;
  /** A handler that has timed out may still be running. */
  reported = false;

  constructor(subject: string, payload: Uint8Array) {
    this.firing = new ReceivedFiring(subject, payload, this.controller);
  }
}

export const isPulled = (a: Assignment) => a.ticket !== "";
