import type { LastApplied } from '../children/apply-plan.js';
import type { Key } from '../../definition/types.js';
import { withReason, type WakeReason, type Timer } from '../../tracking/wake-reason.js';
import type { FieldConflict } from '../../diagnostics/field-conflict.js';
import type { HotLoopState } from '../../diagnostics/hot-loop.js';
import type { Cluster } from '../../cluster/cluster.js';
import { Dependencies } from '../../tracking/dependencies.js';
import type { CallScope } from '../../tracking/call-scope.js';
import type { LastStatusWrite } from './status.js';

/** What is remembered of one object between its runs. */
export interface ObjectState {
  readonly uid?: string;
  receipts?: Map<string, LastApplied>;
  status?: LastStatusWrite;
}

/** One identity of one controller, for as long as it has an object or something left to do. */
export class KeyState {
  readonly key: Key;
  readonly dependencies: Dependencies;
  /** Absent once its cluster has left, or another replica has it. */
  cluster: Cluster | undefined;
  memory: ObjectState = {};
  /** Failed runs since the last success. */
  failures = 0;
  /** Whether its last run failed in a way that is retried. */
  isRetrying = false;
  /** The message of the last failure. */
  error: string | undefined;
  /** Whether the present spell of failures has been logged. */
  reported = false;
  /** The runs whose functions have not settled. */
  runs: CallScope[] = [];
  /** What has woken it since its last run began. */
  causes: readonly WakeReason[] | undefined;
  /** What runs it if nothing wakes it first. */
  timer: Timer | undefined;
  heat: HotLoopState | undefined;
  /** By the UID of the object. */
  fights: Map<string, FieldConflict> | undefined;

  constructor(key: Key, wake: (task: KeyState, cause: WakeReason) => void) {
    this.key = key;
    this.dependencies = new Dependencies((cause) => wake(this, cause));
  }

  note(cause: WakeReason): void {
    this.causes = withReason(this.causes, cause);
  }

  /** Why the run that now begins does. */
  takeCauses(): readonly WakeReason[] {
    const causes = this.causes ?? (this.timer ? [this.timer] : []);
    this.causes = this.timer = undefined;
    return causes;
  }
}
