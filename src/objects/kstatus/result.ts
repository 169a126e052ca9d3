import type { Condition } from '../conditions.js';

export type Status = 'Current' | 'InProgress' | 'Failed' | 'Terminating' | 'NotFound' | 'Unknown';

export interface StatusResult {
  readonly status: Status;
  readonly message: string;
  /** `Reconciling` for InProgress, `Stalled` for Failed, otherwise none. */
  readonly conditions: readonly Condition[];
  /** Set when time alone will change the result: the moment, in milliseconds since 1970. */
  readonly changesAt?: number;
  /**
   * `rule` is one of yours, and `builtInRule` one of kubeloop's. `nothing` means that the object
   * shows no sign of health: it is Current only because it exists.
   */
  readonly decidedBy: 'rule' | 'builtInRule' | 'kstatus' | 'convention' | 'nothing';
}

/** What one check says, which need not know its own source. */
export type Verdict = Omit<StatusResult, 'decidedBy'> & Partial<Pick<StatusResult, 'decidedBy'>>;

/** Marks a verdict that a convention shares with kstatus, message included. */
export const asKstatus = (verdict: Verdict): Verdict => ({ ...verdict, decidedBy: 'kstatus' });

export function current(message: string): Verdict {
  return { status: 'Current', message, conditions: [] };
}

export function inProgress(reason: string, message: string): Verdict {
  const conditions = [{ type: 'Reconciling', status: 'True', reason, message }];
  return { status: 'InProgress', message, conditions };
}

export function failed(reason: string, message: string, detail = message): Verdict {
  const conditions = [{ type: 'Stalled', status: 'True', reason, message: detail }];
  return { status: 'Failed', message, conditions };
}
