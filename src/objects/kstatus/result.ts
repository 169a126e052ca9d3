import type { Condition } from '../conditions.js';

export type Status = 'Current' | 'InProgress' | 'Failed' | 'Terminating' | 'NotFound' | 'Unknown';

export interface StatusResult {
  readonly status: Status;
  readonly message: string;
  /** `Reconciling` for InProgress, `Stalled` for Failed, otherwise none. */
  readonly conditions: readonly Condition[];
  /** Set when time alone will change the result: the moment, in milliseconds since 1970. */
  readonly changesAt?: number;
}

export function current(message: string): StatusResult {
  return { status: 'Current', message, conditions: [] };
}

export function inProgress(reason: string, message: string): StatusResult {
  const conditions = [{ type: 'Reconciling', status: 'True', reason, message }];
  return { status: 'InProgress', message, conditions };
}

export function failed(reason: string, message: string, detail = message): StatusResult {
  const conditions = [{ type: 'Stalled', status: 'True', reason, message: detail }];
  return { status: 'Failed', message, conditions };
}
