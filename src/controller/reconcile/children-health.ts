import { isConditionTrue } from '../../objects/conditions.js';
import { valueAt } from '../../objects/json.js';
import { computeStatus } from '../../objects/kstatus/compute.js';
import { failedPod } from '../../objects/kstatus/failed-pod.js';
import { onDeleteSet } from '../../objects/kstatus/on-delete-set.js';
import type { ComputeOptions } from '../../objects/kstatus/options.js';
import type { StatusResult } from '../../objects/kstatus/result.js';
import { isTerminating } from '../../objects/lifecycle.js';
import { formatKey, type KubernetesObject } from '../../objects/types.js';
import { messageOf } from '../../support/errors.js';
import { ReadSubscription } from '../../tracking/read-subscription.js';
import { claimsParent } from '../children/child-mark.js';
import type { Reconciliation } from './reconciliation.js';
import type { Progress } from './standard-conditions.js';

export interface ChildrenHealth {
  /** Absent if all are Current. */
  readonly progress: Progress | undefined;
  /** When time alone will change it, in milliseconds since 1970. */
  readonly changesAt: number;
}

/** The health of the children that the run has written or read so far. Each of them wakes the key. */
export function childrenHealthOf(reconciliation: Reconciliation): ChildrenHealth {
  const unhealthy = [...childrenOf(reconciliation)]
    .map(([child, read]) => ({
      child,
      cluster: read.cluster,
      ...healthOf(child, read.informer.spec.kind.subresources?.includes('status')),
    }))
    .filter(({ status }) => status !== 'Current');
  const changesAt = unhealthy.reduce((at, it) => Math.min(at, it.changesAt ?? Infinity), Infinity);
  const worst = unhealthy.find(({ status }) => status === 'Failed') ?? unhealthy[0];
  if (!worst) return { progress: undefined, changesAt };
  const { child, cluster, status } = worst;
  const where = cluster === reconciliation.home.name ? '' : ` in cluster "${cluster}"`;
  const others = unhealthy.length > 1 ? ` (and ${unhealthy.length - 1} more)` : '';
  const message = `${child.kind} ${formatKey(child.metadata)}${where} is ${status}${others}: ${worst.message}`;
  const progress: Progress =
    status === 'Failed'
      ? { state: 'stalled', reason: 'ChildFailed', message }
      : { state: 'progressing', reason: 'Progressing', message };
  return { progress, changesAt };
}

/** Each child, with the read that found it. */
function childrenOf(reconciliation: Reconciliation): Map<KubernetesObject, ReadSubscription> {
  const { parent, ownership } = reconciliation.childSet();
  const children = new Map<KubernetesObject, ReadSubscription>();
  for (const read of reconciliation.keyState.dependencies.list('used')) {
    if (!(read instanceof ReadSubscription) || read.quiet) continue;
    const own = read.wholeObjects.filter((it) => claimsParent(it, parent.object, ownership));
    const counted = typeof read.target === 'string' ? own : withoutHistory(own);
    for (const object of counted) children.set(object, read);
  }
  return children;
}

/**
 * Of a list of children, leaves out those that are going, and failed Jobs and Pods that have a successor,
 * such as last week's backup.
 */
export function withoutHistory(children: readonly KubernetesObject[]): KubernetesObject[] {
  const staying = children.filter((it) => !isTerminating(it));
  const latest = new Map<string, string>();
  for (const { metadata } of staying.filter((it) => !hasFailed(it))) {
    const [series, created] = [seriesOf(metadata), metadata.creationTimestamp];
    if (created > (latest.get(series) ?? '')) latest.set(series, created);
  }
  return staying.filter(
    (it) =>
      !hasFailed(it) || it.metadata.creationTimestamp >= (latest.get(seriesOf(it.metadata)) ?? ''),
  );
}

/** A random suffix as Kubernetes makes one, or a date or a time. An ordinal, as in `worker-0`, is neither. */
const runSuffix = /(?<=-)(?:[bcdfghjklmnpqrstvwxz2456789]{5,10}|\d{4}[\dtz-]*)$/;

/** What the names of successive runs have in common, as `backup-` does in `backup-28731` and `backup-x7k2p`. */
function seriesOf({ generateName, name }: KubernetesObject['metadata']): string {
  return generateName ?? name.replace(runSuffix, '');
}

function hasFailed(child: KubernetesObject): boolean {
  if (child.kind === 'Pod') return valueAt(child, ['status', 'phase']) === 'Failed';
  return child.kind === 'Job' && isConditionTrue(child, 'Failed');
}

export function healthOf(
  child: object,
  kindHasStatus: boolean | undefined,
  { rules = [], waitForFirstStatus }: ComputeOptions = {},
): Pick<StatusResult, 'status' | 'message' | 'changesAt'> {
  try {
    return computeStatus(child, {
      rules: [...rules, failedPod, onDeleteSet],
      waitForFirstStatus,
      waitForJobs: true,
      checkConditionGeneration: true,
      kindHasStatus,
    });
  } catch (error) {
    return { status: 'Unknown', message: messageOf(error) };
  }
}
