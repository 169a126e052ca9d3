import type { Receipt } from '../children/apply-plan.js';
import type { Key } from '../definition.js';
import type { Cluster } from '../fleet/cluster.js';
import { Dependencies } from '../tracking/dependencies.js';
import type { Run } from '../tracking/run.js';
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

  constructor(key: Key, wake: (task: Task) => void) {
    this.key = key;
    this.dependencies = new Dependencies(() => wake(this));
  }
}
