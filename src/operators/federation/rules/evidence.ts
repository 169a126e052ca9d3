import type { KubernetesObject } from '../../../index.js';
import {
  computeStatus,
  findCondition,
  type StatusResult,
  type StatusRule,
} from '../../../status.js';
import type { Holder } from '../api/revision.js';
import { hashOf } from './hashes.js';
import { at, without, type Json } from './json.js';
import { groupKindOf, isCustomKind } from './kinds.js';
import { unknownVersion } from './versions.js';

/** What one member shows about the revision that it was assigned. */
export interface Evidence {
  /**
   * `idle` is healthy, but with no replica that runs the revision. `stale` is healthy by a status that
   * may describe an earlier revision.
   */
  readonly is: 'healthy' | 'idle' | 'stale' | 'pending' | 'failed' | 'unreachable' | 'connecting';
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

export type StatusAge = Pick<Holder, 'contentHash' | 'staleStatus'>;

/**
 * A custom resource's status that names no generation describes the present content only if its
 * verdict has changed since that was written, be it there and back. `before` is what the history last recorded of this member.
 */
export function statusAgeOf(
  copy: KubernetesObject,
  before: Holder | undefined,
  rules?: readonly StatusRule[],
): StatusAge {
  if (isReplicaSet(copy)) return podAgeOf(copy, before);
  if (!isCustomKind(groupKindOf(copy))) return {};
  const contentHash = hashOf(without(copy as unknown as Json, ['metadata', 'status']));
  const { generation } = copy.metadata;
  const status = at(copy, 'status');
  const conditions = at(status, 'conditions');
  const reports: unknown[] = [status, conditions].flat();
  if (generation === 1 || reports.some((it) => Number(at(it, 'observedGeneration')) === generation))
    return { contentHash };
  if (predatesHistory(before)) return { contentHash };
  // A heartbeat, a counter or an unrelated condition says nothing of the revision.
  const transitions = ['Ready', 'Available'].map(
    (it) => findCondition(copy, it)?.lastTransitionTime,
  );
  const hash = hashOf([computeStatus(copy, { ...strictest, rules }).status, transitions]);
  const isStale = before?.contentHash !== contentHash || before.staleStatus === hash;
  return { contentHash, staleStatus: isStale ? hash : undefined };
}

/** Whether the copy had its content before there was a history. */
function predatesHistory(holder: Holder | undefined): boolean {
  return holder?.version === unknownVersion && holder.contentHash === undefined;
}

function isReplicaSet({ apiVersion, kind }: KubernetesObject): boolean {
  return apiVersion === 'apps/v1' && kind === 'ReplicaSet';
}

/** A ReplicaSet keeps its Pods when its template changes, so they run the one that it was made with. */
function podAgeOf(copy: KubernetesObject, before: Holder | undefined): StatusAge {
  const contentHash = hashOf(at(copy, 'spec', 'template'));
  if (copy.metadata.generation === 1 || predatesHistory(before)) return { contentHash };
  const first = before?.staleStatus ?? before?.contentHash ?? 'unknown';
  return { contentHash, staleStatus: first === contentHash ? undefined : first };
}

const oldPodsMessage =
  'a ReplicaSet keeps its old Pods; delete the copy there, and it is made again from this revision';
const staleMessage =
  'its status names no generation, and has been healthy since before this revision was written; if that never changes, give the stage a soak or an approval';

/** The evidence of a copy that is in sync. */
export function evidenceOf(
  copy: KubernetesObject,
  { status, message, decidedBy }: Pick<StatusResult, 'status' | 'message' | 'decidedBy'>,
  { staleStatus }: StatusAge = {},
): Evidence {
  const isStale =
    staleStatus !== undefined && decidedBy !== 'nothing' && at(copy, 'status') !== undefined;
  if (isStale && status === 'Failed')
    return { is: 'pending', message: `its status is still the earlier revision's: ${message}` };
  if (status !== 'Current') return { is: status === 'Failed' ? 'failed' : 'pending', message };
  const field = updatedCounts.get(`${copy.apiVersion.split('/')[0]}/${copy.kind}`);
  const running = field ? (at(copy, 'status', field) ?? 0) : at(copy, 'spec', 'replicas');
  if (running === 0)
    return { is: 'idle', message: 'no replica runs this revision there; give it at least one' };
  if (isStale && isReplicaSet(copy)) return { is: 'idle', message: oldPodsMessage };
  return isStale ? { is: 'stale', message: staleMessage } : { is: 'healthy', message };
}
