import type { Key } from '../../definition/entries.js';
import type { StringMap } from '../../objects/types.js';
import type { Operator } from '../../runtime/operator.js';
import type { RunOptions } from '../../runtime/options.js';
import type { LogLevel } from '../../support/log.js';
import type { ClusterAccess } from '../cluster.js';
import type { Faults } from '../faults/faults.js';
import type { OperatorRequest } from '../faults/requests.js';

/** A function is called for each start, so that what the operator keeps in memory is lost in a restart. */
export type OperatorSource<Flags = object> = Operator<Flags> | (() => Operator<Flags>);

/** A test cluster, or a copy of one with labels: `{ ...east, labels }`. */
export interface TestMember extends Pick<ClusterAccess, 'connection'> {
  readonly labels?: StringMap;
}

export interface TestOperatorOptions<Flags = object> extends Pick<
  RunOptions<Flags>,
  'flags' | 'watchNamespaces'
> {
  /** Member clusters by name, in place of the operator's own providers. */
  readonly members?: Readonly<Record<string, TestMember>>;
  /** Operators that play other parts, such as a kubelet. They are waited for, and meet no faults. */
  readonly standIns?: readonly Operator[];
  /** The operator's access to the hub, such as a user with its RBAC. Default: the administrator's. */
  readonly as?: Pick<ClusterAccess, 'connection'>;
  /** False leaves out the operator's CRDs that the hub lacks. Default true. */
  readonly installCrds?: boolean;
  /** `real` lets backoff, `requeueAfter` and resync pass by themselves. Default `fake`. */
  readonly clock?: 'fake' | 'real';
  /** Sets faults before the first request. */
  faults?(this: void, faults: Faults): void;
  /** The lowest level that `logs` keeps. Default `info`. */
  readonly logLevel?: LogLevel;
  /** Also prints the log to standard error. */
  readonly printLogs?: boolean;
  /** Milliseconds that the start and each wait may take. Default 30 s. */
  readonly timeout?: number;
  /** Gives up starting. It has no effect on an operator that has started. */
  readonly signal?: AbortSignal;
}

export interface WaitOptions {
  /** Milliseconds. Default: the `timeout` of `startOperator`. */
  readonly timeout?: number;
  readonly signal?: AbortSignal;
}

export interface SettleOptions extends WaitOptions {
  /** False leaves keys in backoff or under a `rateLimit`, and resolves in spite of them. Default true. */
  readonly retry?: boolean;
}

export interface LogLine {
  readonly level: LogLevel;
  readonly msg: string;
  readonly [field: string]: unknown;
}

/** A key whose last run failed. */
export interface FailingKey extends Key {
  readonly controller: string;
  /** The message of the last failure. */
  readonly error: string;
  /** Failed runs since the last success. */
  readonly count: number;
  /** It threw a `TerminalError`, so it waits for a change and not for a retry. */
  readonly terminal: boolean;
}

/** An operator that runs in the test's process. What it records spans its restarts. */
export interface TestOperator {
  /** The writes that servers accepted, oldest first, without Events, inventories and dry runs. */
  readonly writes: readonly OperatorRequest[];
  /** Every request about objects, whatever came of it. */
  readonly requests: readonly OperatorRequest[];
  readonly logs: readonly LogLine[];
  /** The keys whose last run failed. */
  readonly failures: readonly FailingKey[];
  readonly faults: Faults;
  /** The writes since the last call of this. */
  takeWrites(this: void): OperatorRequest[];
  /**
   * Resolves when nothing runs or is due, Events are written and every cache agrees with its server.
   * No `rateLimit` holds a run. Failed keys are retried at once, and it rejects if they keep failing. The clock does not move.
   */
  settled(this: void, options?: SettleOptions): Promise<void>;
  /** Moves the fake clock, and lets the runs of each timer end before the next one fires. */
  advance(this: void, ms: number, options?: WaitOptions): Promise<void>;
  /** Stops it, or with `crash` kills it in the middle of its runs, and starts it again. */
  restart(this: void, options?: WaitOptions & { readonly crash?: boolean }): Promise<void>;
  /** Removes the faults and stops it gracefully. Calling it again does nothing. */
  stop(this: void): Promise<void>;
}
