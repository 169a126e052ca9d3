import {
  KubeloopError,
  matchesLabels,
  type KubernetesObject,
  type ObjectMeta,
} from '../../../index.js';
import type { Tenant } from '../engine/plan.js';
import type { TargetBlocker } from '../engine/report.js';
import type { NamespaceInitTarget } from './kinds.js';

const initializedLabel = 'kubeloop.dev/initialized';
/** `<name>/<uid>` of each target that has finished with the namespace, with commas between. */
const appliedAnnotation = 'kubeloop.dev/initialized-by';
/** A line `<target>: <cause>` for each target that fails in the namespace. */
const failuresAnnotation = 'kubeloop.dev/init-failures';
const maxCauseLength = 500;

export function namespaceTenant({
  name = '',
  uid = '',
  creationTimestamp = '',
  labels = {},
  annotations = {},
}: ObjectMeta): Tenant {
  // A template must not see what its own failure wrote.
  const { [failuresAnnotation]: _failures, ...Annotations } = annotations;
  const context = { Namespace: name, Labels: labels, Annotations };
  const created = Date.parse(creationTimestamp);
  return { label: `namespace ${name}`, uid, created, namespace: name, context };
}

const annotation = ({ metadata }: KubernetesObject, name: string) => metadata.annotations?.[name];
const recordOf = ({ metadata }: KubernetesObject): string => `${metadata.name}/${metadata.uid}`;
const recordsOn = (namespace: KubernetesObject): string[] =>
  annotation(namespace, appliedAnnotation)?.split(',') ?? [];

/** A restored target has a new UID, so the name decides. Only a backfill starts again with each UID. */
export function isFinished(target: NamespaceInitTarget, namespace: KubernetesObject): boolean {
  const isTargets = (record: string): boolean =>
    target.spec.backfill
      ? record === recordOf(target)
      : record.startsWith(`${target.metadata.name}/`);
  return isInitialized(namespace) && recordsOn(namespace).some(isTargets);
}

const isInitialized = ({ metadata }: KubernetesObject): boolean =>
  metadata.labels?.[initializedLabel] === 'true';

export function selectorProblemOf({ spec }: NamespaceInitTarget): string | undefined {
  try {
    matchesLabels(spec.namespaceSelector, {});
    return undefined;
  } catch (error) {
    if (!(error instanceof KubeloopError)) throw error;
    return `spec.namespaceSelector: ${error.message}`;
  }
}

/** Whether the target has work left in the namespace. A target with a broken selector holds every new one. */
export function isDue(target: NamespaceInitTarget, namespace: KubernetesObject): boolean {
  const { metadata } = namespace;
  if (metadata.deletionTimestamp || target.metadata.deletionTimestamp) return false;
  // Timestamps are whole seconds in UTC, so they order as text.
  const isNew = metadata.creationTimestamp >= target.metadata.creationTimestamp;
  const isFresh = isNew && !isInitialized(namespace);
  if (!isFresh && (!target.spec.backfill || isFinished(target, namespace))) return false;
  if (selectorProblemOf(target)) return isFresh;
  return matchesLabels(target.spec.namespaceSelector, metadata.labels);
}

export function failureIn(
  namespace: KubernetesObject,
  target: NamespaceInitTarget,
): string | undefined {
  const start = `${target.metadata.name}: `;
  const lines = annotation(namespace, failuresAnnotation)?.split('\n');
  return lines?.find((line) => line.startsWith(start))?.slice(start.length);
}

/** The metadata that records these failures, or `undefined` if the namespace has it already. */
export function failureMetadata(
  namespace: KubernetesObject,
  failures: readonly TargetBlocker[],
): object | undefined {
  const causes = new Map<string, string>();
  for (const { target, message } of failures) {
    const { name } = target.metadata;
    const cause = Array.from(message.slice(0, 2 * maxCauseLength))
      .slice(0, maxCauseLength)
      .join('');
    if (!causes.has(name)) causes.set(name, `${name}: ${cause.replace(/\s+/g, ' ')}`);
  }
  const text = [...causes.values()].join('\n') || undefined;
  if (text === annotation(namespace, failuresAnnotation)) return undefined;
  return { annotations: { [failuresAnnotation]: text ?? null } };
}

/** The metadata that releases the namespace. */
export function releaseMetadata(
  namespace: KubernetesObject,
  targets: readonly NamespaceInitTarget[],
): object {
  const names = new Set(targets.map(({ metadata }) => metadata.name));
  const earlier = recordsOn(namespace).filter((record) => !names.has(record.split('/')[0]!));
  const records = [...earlier, ...targets.map(recordOf)].sort().join();
  return {
    labels: { [initializedLabel]: 'true' },
    annotations: { [appliedAnnotation]: records, [failuresAnnotation]: null },
  };
}
