import { isConditionTrue } from '../../objects/conditions.js';
import { valueAt } from '../../objects/json.js';
import { computeStatus } from '../../objects/kstatus/compute.js';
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
    .map(([child, read]) => ({ child, cluster: read.cluster, ...healthOf(child, read) }))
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
    const isListed = typeof read.target !== 'string';
    for (const object of read.wholeObjects) {
      if (claimsParent(object, parent.object, ownership) && !(isListed && isHistory(object)))
        children.set(object, read);
    }
  }
  return children;
}

/** A child that is over, such as last week's failed backup, counts only if the run asks for it by name. */
function isHistory(child: KubernetesObject): boolean {
  const phase = child.kind === 'Pod' && valueAt(child, ['status', 'phase']);
  return (
    isTerminating(child) ||
    phase === 'Failed' ||
    (child.kind === 'Job' && isConditionTrue(child, 'Failed'))
  );
}

function healthOf(
  child: KubernetesObject,
  { informer }: ReadSubscription,
): Pick<StatusResult, 'status' | 'message' | 'changesAt'> {
  try {
    const kindHasStatus = informer.spec.kind.subresources?.includes('status');
    return computeStatus(child, {
      waitForJobs: true,
      checkConditionGeneration: true,
      kindHasStatus,
    });
  } catch (error) {
    return { status: 'Unknown', message: messageOf(error) };
  }
}
