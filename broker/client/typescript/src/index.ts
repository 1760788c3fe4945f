export type { AddMiddleware, AddOptions, Submitted } from "./add.js";
export { Client, type ClientOptions, type Connection } from "./client.js";
export {
  ConflictError, ExistsError, ForbiddenError, FullError, InvalidError, NatschedError, NotFoundError, NotServedError,
  OutcomeUnknownError, OverloadedError, TooLargeError, UnavailableError,
} from "./errors.js";
export type { Firing } from "./firing.js";
export type * from "./generated/types.js";
export type { Codec, Kind } from "./kind.js";
export type { CallOptions } from "./requester.js";
export { InterruptedError, PermanentError, RetryAfterError, Snooze, Throttle } from "./result.js";
export type { Handler, Logger, Middleware, WorkerOptions } from "./settings.js";
export type { Worker } from "./worker.js";
