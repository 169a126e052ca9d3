import type { Cluster } from '../../cluster/cluster.js';
import type { Key } from '../../definition/entries.js';
import type { StateValues } from '../../definition/state.js';
import type { CallScope } from '../../tracking/call-scope.js';
import { Dependencies } from '../../tracking/dependencies.js';
import { withReason, type Timer, type WakeReason } from '../../tracking/wake-reason.js';
import type { ChildMemory } from '../children/context.js';
import type { ReconcileResult } from './result.js';
import type { LastStatusWrite } from './status.js';

/** What is remembered of one object between its runs. An object with a new UID starts afresh. */
export interface ObjectState extends ChildMemory {
  /** Absent while the key has no object. */
  readonly uid?: string;
  /** The values of `defineState('object')`. */
  values?: StateValues;
  /** Set while its last run found it paused: what its Event and its conditions say of that. */
  pause?: string;
  status?: LastStatusWrite;
}

/** A Warning Event that is being renewed. */
export interface FailureEvent {
  readonly uid: string;
  readonly message: string;
  stop(): void;
}

/** What a controller keeps for one key, for as long as that has an object or a run to come. */
export class KeyState {
  readonly key: Key;
  readonly dependencies: Dependencies;
  /** Absent once its cluster has left, or another replica has it. */
  cluster: Cluster | undefined;
  object: ObjectState = {};
  /** Failed runs since the last success. */
  failures = 0;
  /** Whether its last run failed in a way that is retried. */
  isRetrying = false;
  /** The message of the last failure. */
  error: string | undefined;
  /** What tells that failure from another: `causeOf` its message and its causes. */
  cause: string | undefined;
  /** Whether the present series of failures has been logged. */
  reported = false;
  failureEvent: FailureEvent | undefined;
  /** What its last run ended to wait for. */
  waiting: string | undefined;
  /** For the deadlines of `ctx.ready`: since when it has waited for each object, and for which version. */
  waitingSince: Map<string, { readonly version: string; readonly at: number }> | undefined;
  /** The controllers that it asks for with `ctx.start`, if any. */
  starts: ReconcileResult['starts'];
  /** Of the functions that have not settled: the run's own, and its `onError`. */
  callScopes: CallScope[] = [];
  /** What has woken it since its last run began. */
  reasons: readonly WakeReason[] | undefined;
  /** The retry, `requeueAfter` or resync that runs it if nothing wakes it first. */
  timer: Timer | undefined;
  /** Whether this run was woken only by the last run's own write. Its writes then cause no further run. */
  #isRepeat = false;
  #repeatReason: WakeReason | undefined;

  constructor(key: Key, wake: (keyState: KeyState, reason: WakeReason) => void) {
    this.key = key;
    this.dependencies = new Dependencies((reason) => wake(this, reason));
  }

  /** Notes why the key is being queued, and tells a run that is under way. */
  woken(reason: WakeReason): void {
    this.reasons = withReason(this.reasons, reason);
    for (const callScope of this.callScopes) callScope.woken();
  }

  endFailureEvent(): void {
    this.failureEvent?.stop();
    this.failureEvent = undefined;
  }

  /** The reasons for the run that now begins. */
  takeReasons(): readonly WakeReason[] {
    const reasons = this.reasons ?? (this.timer ? [this.timer] : []);
    this.#isRepeat = reasons.length === 1 && reasons[0] === this.#repeatReason;
    this.reasons = this.timer = this.#repeatReason = undefined;
    return reasons;
  }

  /** After a run that returned: the write of its own for which it must run once more, if any. */
  takeRepeat(): WakeReason | undefined {
    this.#repeatReason = this.#isRepeat ? undefined : this.dependencies.outdatedBy;
    this.dependencies.outdatedBy = undefined;
    return this.#repeatReason;
  }
}
