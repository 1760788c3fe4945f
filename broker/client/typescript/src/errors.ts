/** A refusal. Only after an {@link OutcomeUnknownError} may the request have changed something. */
export class NatschedError extends Error {
  /** The protocol's code, such as `not_found` or `invalid_delay`. */
  readonly code: string;
  /** Which job of a batch or an import was refused. */
  declare index?: number;
  /** How many jobs match, where that is more than `atMost`. */
  declare count?: number;

  constructor(code: string, message: string, options?: ErrorOptions) {
    super(message, options);
    this.name = new.target.name;
    this.code = code;
  }
}

/** A field is wrong. The code is `invalid_` and the field's name. */
export class InvalidError extends NatschedError {}
/** The tenant may not use the target, or NATS permissions forbid the request. */
export class ForbiddenError extends NatschedError {}
/** There is no such job or runner. */
export class NotFoundError extends NatschedError {}
/** The id is taken, and `ifExists` is `fail`. */
export class ExistsError extends NatschedError {}
/** More match than `atMost`, or the job's `revision` has moved on. */
export class ConflictError extends NatschedError {}
/** The request or its reply is over the server's `max_payload`. */
export class TooLargeError extends NatschedError {}
/** The tenant's budget or the store is used up. */
export class FullError extends NatschedError {}
/** Too many requests were waiting, for as long as the call kept trying. */
export class OverloadedError extends NatschedError {}
/** No scheduler took the request in time. */
export class UnavailableError extends NatschedError {}
/** No scheduler serves the tenant. */
export class NotServedError extends UnavailableError {}
/** The request may have taken effect. */
export class OutcomeUnknownError extends NatschedError {}

const classes: Record<string, typeof NatschedError> = {
  forbidden: ForbiddenError,
  not_found: NotFoundError,
  exists: ExistsError,
  conflict: ConflictError,
  too_large: TooLargeError,
  full: FullError,
  overloaded: OverloadedError,
  unavailable: UnavailableError,
  outcome_unknown: OutcomeUnknownError,
};

/** Makes the error of the class that goes with a code. */
export function refusal(code: string, message: string, cause?: unknown): NatschedError {
  const Class = code.startsWith("invalid_") ? InvalidError : (classes[code] ?? NatschedError);
  const error = new Class(code, message, cause === undefined ? undefined : { cause });
  const place = /^jobs\[(\d+)\]: /.exec(message);
  return place ? Object.assign(error, { index: Number(place[1]) }) : error;
}

/** Refuses one field, as the scheduler would. */
export function invalid(field: string, message: string): NatschedError {
  return refusal(`invalid_${field}`, `${field} ${message}`);
}
