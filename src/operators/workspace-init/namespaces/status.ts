import type { Condition, KubernetesObject } from '../../../index.js';
import type { NamespaceInitTarget } from './kinds.js';
import { failureIn, isDue, isFinished, isFollowing, selectorProblemOf } from './progress.js';
import { isEnough } from './rollout.js';

const maxNamedNamespaces = 20;

type Status = NonNullable<NamespaceInitTarget['status']>;

/** How far a target with `sync` has got with its present revision. */
export interface SyncProgress {
  readonly rollout: Status['rollout'];
  isBehind(this: void, namespace: KubernetesObject): boolean;
}

export function statusOf(
  target: NamespaceInitTarget,
  namespaces: readonly KubernetesObject[],
  sync?: SyncProgress,
): Required<Omit<Status, 'seenAs' | 'synced' | 'rollout'>> {
  const failing = [];
  let pending = 0;
  for (const namespace of namespaces) {
    const isNew = isDue(target, namespace);
    if (!isNew && !isFollowing(target, namespace)) continue;
    const message = failureIn(namespace, target);
    if (message !== undefined) failing.push({ namespace: namespace.metadata.name, message });
    else if (isNew || sync?.isBehind(namespace)) pending++;
  }
  const canaries = sync?.rollout?.canaries ?? [];
  const against = failing.filter(({ namespace }) => canaries.includes(namespace));
  const halting = isEnough(canaries.length - against.length, canaries) ? undefined : against[0];
  const failed = failing.length;
  return {
    observedGeneration: target.metadata.generation ?? 0,
    pending,
    failed,
    finished: namespaces.filter((namespace) => isFinished(target, namespace)).length,
    failing: failing.slice(0, maxNamedNamespaces),
    conditions: [readiness(selectorProblemOf(target), pending, failed, halting)],
  };
}

function readiness(
  selectorProblem: string | undefined,
  pending: number,
  failed: number,
  halting: { namespace: string; message: string } | undefined,
): Condition {
  const unready = (reason: string, message: string): Condition => ({
    type: 'Ready',
    status: 'False',
    reason,
    message,
  });
  if (selectorProblem) return unready('InvalidSelector', selectorProblem);
  if (halting)
    return unready(
      'RolloutHalted',
      `the edit goes no further, as it fails in namespace ${halting.namespace}: ${halting.message}`,
    );
  if (failed > 0) return unready('Failed', 'see status.failing');
  if (pending > 0) return unready('Pending', 'namespaces are being initialized or updated');
  return { type: 'Ready', status: 'True', reason: 'Finished', message: 'no namespace is waiting' };
}
