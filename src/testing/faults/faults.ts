import type { RequestMatch, RequestPattern } from './requests.js';

/** A fault that is in force. */
export interface Fault {
  /** How many requests it has met; for a stall or a lag, how many watch events. */
  readonly hits: number;
  /** Ends it, and lets go of what it holds back. */
  remove(this: void): void;
}

export interface FaultOptions {
  /** How many matching requests it meets. Default 1. `Infinity` lasts until it is removed. */
  readonly times?: number;
}

export type WatchPattern = Pick<RequestPattern, 'kind' | 'cluster'>;

/** What can go wrong between one operator and its servers. A request meets the oldest fault that matches. */
export interface Faults {
  /** Refuses a request without sending it. `code` is the HTTP status, 500 by default. */
  fail(match: RequestMatch, options?: FaultOptions & { readonly code?: number }): Fault;
  /** Refuses a write with 409 Conflict. */
  conflict(match: RequestMatch, options?: FaultOptions): Fault;
  /** Holds a request back for real milliseconds, or with `Infinity` until the fault is removed. */
  delay(match: RequestMatch, ms: number, options?: FaultOptions): Fault;
  /** Sends a write, and fails the call as a lost connection would. */
  loseReply(match: RequestMatch, options?: FaultOptions): Fault;
  /** Sends a write, kills the operator before it hears the reply, and starts it again. */
  crashAfter(match: RequestMatch, options?: FaultOptions): Fault;
  /** Makes a member, or with `HUB` the hub, unreachable. */
  disconnect(cluster: string): Fault;
  /** Keeps watch events back until it is removed. `settled` lets those caches be stale. */
  stallWatches(match?: WatchPattern): Fault;
  /** Delivers each watch event this many real milliseconds late. */
  lagWatches(match: WatchPattern, ms: number): Fault;
  /** Breaks open watches, which then resume. Returns how many. */
  dropWatches(match?: WatchPattern): number;
  /** Ends open watches with 410: what was kept back is lost, and a list follows. Returns how many. */
  expireWatches(match?: WatchPattern): number;
  /** Removes every fault. */
  clear(): void;
}
