import type { Condition, KubernetesObject } from '../../../index.js';
import type { NamespaceInitTarget } from './kinds.js';
import { failureIn, isDue, isFinished, selectorProblemOf } from './progress.js';

const maxNamedNamespaces = 20;

export function statusOf(
  target: NamespaceInitTarget,
  namespaces: readonly KubernetesObject[],
): Required<NonNullable<NamespaceInitTarget['status']>> {
  const due = namespaces.filter((namespace) => isDue(target, namespace));
  const failing = due.flatMap((namespace) => {
    const message = failureIn(namespace, target);
    return message === undefined ? [] : { namespace: namespace.metadata.name, message };
  });
  const [pending, failed] = [due.length - failing.length, failing.length];
  return {
    observedGeneration: target.metadata.generation ?? 0,
    pending,
    failed,
    finished: namespaces.filter((namespace) => isFinished(target, namespace)).length,
    failing: failing.slice(0, maxNamedNamespaces),
    conditions: [readiness(selectorProblemOf(target), pending, failed)],
  };
}

function readiness(
  selectorProblem: string | undefined,
  pending: number,
  failed: number,
): Condition {
  const unready = (reason: string, message: string): Condition => ({
    type: 'Ready',
    status: 'False',
    reason,
    message,
  });
  if (selectorProblem) return unready('InvalidSelector', selectorProblem);
  if (failed > 0) return unready('Failed', 'see status.failing');
  if (pending > 0) return unready('Pending', 'namespaces are being initialized');
  return { type: 'Ready', status: 'True', reason: 'Finished', message: 'no namespace is waiting' };
}
