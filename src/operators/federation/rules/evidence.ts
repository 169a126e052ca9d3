import type { KubernetesObject } from '../../../index.js';
import type { StatusResult } from '../../../status.js';
import { at } from './json.js';

/** What one member shows about the revision that it was assigned. */
export interface Evidence {
  /** `idle` is healthy, but with no replica that runs the revision. */
  readonly is: 'healthy' | 'idle' | 'pending' | 'failed' | 'unreachable' | 'connecting';
  readonly message: string;
}

/** The options of `computeStatus` that leave no benefit of the doubt. */
export const strictest = {
  waitForJobs: true,
  waitForFirstStatus: true,
  checkConditionGeneration: true,
} as const;

/** With the strategy OnDelete or a partition, these are Current while only old Pods run. */
const updatedCounts = new Map([
  ['apps/StatefulSet', 'updatedReplicas'],
  ['apps/DaemonSet', 'updatedNumberScheduled'],
]);

/** The evidence of a copy that is in sync. */
export function evidenceOf(
  copy: KubernetesObject,
  { status, message }: Pick<StatusResult, 'status' | 'message'>,
): Evidence {
  if (status !== 'Current') return { is: status === 'Failed' ? 'failed' : 'pending', message };
  const field = updatedCounts.get(`${copy.apiVersion.split('/')[0]}/${copy.kind}`);
  const running = field ? (at(copy, 'status', field) ?? 0) : at(copy, 'spec', 'replicas');
  return running === 0
    ? { is: 'idle', message: 'no replica runs this revision there; give it at least one' }
    : { is: 'healthy', message };
}
