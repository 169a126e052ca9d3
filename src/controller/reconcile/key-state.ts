import type { Receipt } from '../children/apply-plan.js';
import type { Key } from '../../definition/types.js';
import { withCause, type Cause, type Timer } from '../../tracking/wake-reason.js';
import type { Fight } from '../../diagnostics/field-conflict.js';
import type { Heat } from '../../diagnostics/hot-loop.js';
import type { Cluster } from '../../cluster/cluster.js';
import { Dependencies } from '../../tracking/dependencies.js';
import type { Run } from '../../tracking/call-scope.js';
import type { StatusReceipt } from './status.js';

/** What is remembered of one object between its runs. */
export interface Memory {
  readonly uid?: string;
  receipts?: Map<string, Receipt>;
  status?: StatusReceipt;
}

/** One identity of one controller, for as long as it has an object or something left to do. */
export class Task {
  readonly key: Key;
  readonly dependencies: Dependencies;
  /** Absent once its cluster has left, or another replica has it. */
  cluster: Cluster | undefined;
  memory: Memory = {};
  /** Failed runs since the last success. */
  failures = 0;
  /** Whether its last run failed in a way that is retried. */
  isRetrying = false;
  /** The message of the last failure. */
  error: string | undefined;
  /** Whether the present spell of failures has been logged. */
  reported = false;
  /** The runs whose functions have not settled. */
  runs: Run[] = [];
  /** What has woken it since its last run began. */
  causes: readonly Cause[] | undefined;
  /** What runs it if nothing wakes it first. */
  timer: Timer | undefined;
  heat: Heat | undefined;
  /** By the UID of the object. */
  fights: Map<string, Fight> | undefined;

  constructor(key: Key, wake: (task: Task, cause: Cause) => void) {
    this.key = key;
    this.dependencies = new Dependencies((cause) => wake(this, cause));
  }

  note(cause: Cause): void {
    this.causes = withCause(this.causes, cause);
  }

  /** Why the run that now begins does. */
  takeCauses(): readonly Cause[] {
    const causes = this.causes ?? (this.timer ? [this.timer] : []);
    this.causes = this.timer = undefined;
    return causes;
  }
}
