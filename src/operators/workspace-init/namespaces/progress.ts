// Which targets have work in a namespace, and the writes that record their progress.
import {
  KubeloopError,
  matchesLabels,
  type KubernetesObject,
  type ObjectMeta,
  type Patch,
} from '../../../index.js';
import type { Tenant } from '../engine/plan.js';
import type { TargetBlocker } from '../engine/report.js';
import type { NamespaceInitTarget } from './kinds.js';
import {
  annotations,
  entryOf,
  initializedLabel,
  isLabelled,
  nameIn,
  patchFor,
  recordOf,
} from './record.js';

const maxCauseLength = 500;

/** A template must not see what the controller itself writes, or each write would change its output. */
const withoutOurs = (map: Readonly<Record<string, string>> = {}): Record<string, string> =>
  Object.fromEntries(
    Object.entries(map).filter(
      ([key]) => !/^kubeloop\.dev\/(init|applied-|synced-by|children-|uids)/.test(key),
    ),
  );

export function namespaceTenant(metadata: ObjectMeta, firstUid = metadata.uid ?? ''): Tenant {
  const { name = '', uid, creationTimestamp = '' } = metadata;
  const [Labels, Annotations] = [withoutOurs(metadata.labels), withoutOurs(metadata.annotations)];
  const renamed = (Namespace: string): object => ({
    Namespace,
    Labels: { ...Labels, 'kubernetes.io/metadata.name': Namespace },
    Annotations,
  });
  const masked = (map: Record<string, string>): object =>
    Object.fromEntries(
      Object.entries(map).map(([key, it]) => [key, it.replaceAll(name, `x${name}`)]),
    );
  return {
    label: `namespace ${name}`,
    uid: firstUid,
    objectUid: uid,
    created: Date.parse(creationTimestamp),
    namespace: name,
    context: { Namespace: name, Labels, Annotations },
    neighbours: [renamed(`x${name}`), renamed(`${name}x`)],
    relabelled: () => ({
      Namespace: name,
      Labels: { ...masked(Labels), 'kubernetes.io/metadata.name': name },
      Annotations: masked(Annotations),
    }),
  };
}

export const tenantOf = (namespace: KubernetesObject): Tenant =>
  namespaceTenant(namespace.metadata, recordOf(namespace)?.firstUid);

export const isReleased = (namespace: KubernetesObject): boolean =>
  isLabelled(namespace) && recordOf(namespace)?.isReleased === true;

/** A restored target has a new UID, so the name decides. Only a backfill starts again with each UID. */
export function isFinished(target: NamespaceInitTarget, namespace: KubernetesObject): boolean {
  const isTargets = (entry: string): boolean =>
    target.spec.backfill ? entry === entryOf(target) : nameIn(entry) === target.metadata.name;
  return isReleased(namespace) && recordOf(namespace)!.targets.some(isTargets);
}

/** Whether the target has finished with the namespace, and keeps it in step. */
export function isFollowing(target: NamespaceInitTarget, namespace: KubernetesObject): boolean {
  return (
    target.spec.sync === true &&
    !namespace.metadata.deletionTimestamp &&
    !target.metadata.deletionTimestamp &&
    isFinished(target, namespace) &&
    !selectorProblemOf(target) &&
    matchesLabels(target.spec.namespaceSelector, namespace.metadata.labels)
  );
}

export function selectorProblemOf({ spec }: NamespaceInitTarget): string | undefined {
  try {
    matchesLabels(spec.namespaceSelector, {});
    return undefined;
  } catch (error) {
    if (!(error instanceof KubeloopError)) throw error;
    return `spec.namespaceSelector: ${error.message}`;
  }
}

/** Timestamps are whole seconds in UTC, so they order as text. */
export const isNewTo = (target: NamespaceInitTarget, namespace: KubernetesObject): boolean =>
  namespace.metadata.creationTimestamp >= target.metadata.creationTimestamp;

/** Whether the target has work left in the namespace. A target with a broken selector holds every new one. */
export function isDue(target: NamespaceInitTarget, namespace: KubernetesObject): boolean {
  const { metadata } = namespace;
  if (metadata.deletionTimestamp || target.metadata.deletionTimestamp) return false;
  const { name } = target.metadata;
  const record = recordOf(namespace);
  // After a restore from backup, a target is younger than the namespaces that it had begun.
  const wasBegun = record?.targets.some((it) => nameIn(it) === name) ?? false;
  const isAwaited = record?.awaited.includes(name) ?? false;
  const isFresh = isReleased(namespace)
    ? isAwaited && !isFinished(target, namespace)
    : isNewTo(target, namespace) || isAwaited || wasBegun;
  if (!isFresh && (!target.spec.backfill || isFinished(target, namespace))) return false;
  if (selectorProblemOf(target)) return isFresh;
  return matchesLabels(target.spec.namespaceSelector, metadata.labels);
}

export function failureIn(
  namespace: KubernetesObject,
  target: NamespaceInitTarget,
): string | undefined {
  const start = `${target.metadata.name}: `;
  const lines = namespace.metadata.annotations?.[annotations.failures]?.split('\n');
  return lines?.find((line) => line.startsWith(start))?.slice(start.length);
}

function failureLines(failures: readonly TargetBlocker[]): string | undefined {
  const causes = new Map<string, string>();
  for (const { target, message } of failures) {
    const { name } = target.metadata;
    const cause = Array.from(message.slice(0, 2 * maxCauseLength))
      .slice(0, maxCauseLength)
      .join('');
    if (!causes.has(name)) causes.set(name, `${name}: ${cause.replace(/\s+/g, ' ')}`);
  }
  return [...causes.values()].join('\n') || undefined;
}

interface Progress {
  /** The targets that were due in this pass. */
  readonly targets: readonly NamespaceInitTarget[];
  readonly failures: readonly TargetBlocker[];
}

/** Targets that a namespace from a backup was waiting for, and that have not been seen since. */
function unseenTargets(namespace: KubernetesObject, { targets }: Progress): string[] {
  const seen = targets.map(({ metadata }) => metadata.name);
  return recordOf(namespace)?.awaited.filter((name) => !seen.includes(name)) ?? [];
}

/** The patch after a pass that does not release, or `undefined` if the namespace says all that already. */
export function progressPatch(namespace: KubernetesObject, progress: Progress): Patch | undefined {
  const { targets } = progress;
  const failures = { [annotations.failures]: failureLines(progress.failures) };
  if (targets.length === 0 || isReleased(namespace))
    return patchFor(namespace, { annotations: failures });
  const { uid: firstUid } = tenantOf(namespace);
  const awaited = unseenTargets(namespace, progress);
  const pending = [...awaited, ...targets.map((it) => it.metadata.name)];
  return patchFor(namespace, {
    record: { isReleased: false, targets: targets.map(entryOf), awaited, firstUid },
    labels: { [initializedLabel]: undefined },
    annotations: {
      ...failures,
      [annotations.finished]: undefined,
      [annotations.pending]: pending.sort().join(),
      [annotations.firstUid]: firstUid,
    },
  });
}

/** The patch that releases the namespace. `keepsUid` is for one with objects that are named or marked after it. */
export function releasePatch(
  namespace: KubernetesObject,
  progress: Progress,
  keepsUid: boolean,
): Patch | undefined {
  const names = new Set(progress.targets.map(({ metadata }) => metadata.name));
  const wasReleased = isReleased(namespace);
  const earlier = wasReleased
    ? recordOf(namespace)!.targets.filter((it) => !names.has(nameIn(it)))
    : [];
  const targets = [...earlier, ...progress.targets.map(entryOf)].sort();
  const { uid: firstUid } = tenantOf(namespace);
  const hadUid = wasReleased && namespace.metadata.annotations?.[annotations.firstUid];
  const awaited = unseenTargets(namespace, progress);
  return patchFor(namespace, {
    record: { isReleased: true, targets, awaited, firstUid },
    labels: { [initializedLabel]: 'true' },
    annotations: {
      [annotations.finished]: targets.join(),
      [annotations.failures]: failureLines(progress.failures),
      [annotations.pending]: awaited.join() || undefined,
      [annotations.firstUid]: keepsUid || hadUid ? firstUid : undefined,
    },
  });
}
