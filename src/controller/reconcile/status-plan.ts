import { mergeConditions, type Condition } from '../../objects/conditions.js';
import { field, isRecord, jsonEqual, merged, type Fields } from '../../objects/json.js';
import { formatGroupKind } from '../../objects/resource.js';
import type { GroupKind, KubernetesObject } from '../../objects/types.js';

export interface StatusRules {
  readonly now: Date;
  /** Of the object that the run was given. */
  readonly generation: number | undefined;
  readonly mergesConditions: boolean;
}

/**
 * The built-in kinds whose conditions have no `observedGeneration`, or have it only in servers after
 * 1.34. A server warns of each one that it gets.
 */
const lacksConditionGeneration = new Set([
  'APIService.apiregistration.k8s.io',
  'CertificateSigningRequest.certificates.k8s.io',
  'CustomResourceDefinition.apiextensions.k8s.io',
  'DaemonSet.apps',
  'Deployment.apps',
  'FlowSchema.flowcontrol.apiserver.k8s.io',
  'HorizontalPodAutoscaler.autoscaling',
  'Job.batch',
  'Namespace',
  'Node',
  'PersistentVolumeClaim',
  'PriorityLevelConfiguration.flowcontrol.apiserver.k8s.io',
  'ReplicaSet.apps',
  'ReplicationController',
  'StatefulSet.apps',
]);

export function hasConditionGeneration(kind: GroupKind): boolean {
  return !lacksConditionGeneration.has(formatGroupKind(kind));
}

export function statusOf(object: KubernetesObject): Fields {
  const status = field(object, 'status');
  return isRecord(status) ? status : {};
}

/** The status with the given top-level fields replaced, removed or, for conditions, merged. */
export function nextStatus(current: Fields, given: Fields, rules: StatusRules): Fields {
  const next: Record<string, unknown> = merged(current, given);
  if (rules.mergesConditions && Array.isArray(given.conditions)) {
    const existing = Array.isArray(current.conditions) ? (current.conditions as Condition[]) : [];
    next.conditions = mergeConditions(existing, given.conditions as Condition[], rules);
  }
  for (const name in given) if (given[name] === null) delete next[name];
  return next;
}

/** Equality for built-in kinds, whose servers leave out most zeros, empty texts and empty lists. */
export function equalButForZeros(stored: unknown, wanted: unknown): boolean {
  if (stored === undefined || stored === null) return isZero(wanted);
  if (Array.isArray(stored) && Array.isArray(wanted)) {
    return (
      stored.length === wanted.length && stored.every((it, at) => equalButForZeros(it, wanted[at]))
    );
  }
  if (!isRecord(stored) || !isRecord(wanted)) return jsonEqual(stored, wanted);
  return Object.keys(merged(stored, wanted)).every((name) =>
    equalButForZeros(field(stored, name), field(wanted, name)),
  );
}

/** The paths of what was given and is not in the stored status. */
export function droppedPaths(given: Fields, stored: unknown, ignoresZeros: boolean): string[] {
  const paths: string[] = [];
  const visit = (sent: unknown, kept: unknown, path: string): void => {
    if (sent === null || (ignoresZeros && isZero(sent))) return;
    if (kept === undefined) paths.push(path);
    else if (isRecord(sent)) {
      for (const [name, part] of Object.entries(sent))
        visit(part, field(kept, name), `${path}.${name}`);
    } else if (Array.isArray(sent) && Array.isArray(kept)) {
      // Conditions are merged, so they are paired by type and not by position.
      const twin = (item: unknown, at: number): unknown =>
        path === 'status.conditions'
          ? kept.find((it) => field(it, 'type') === field(item, 'type'))
          : kept[at];
      for (const [at, item] of sent.entries()) visit(item, twin(item, at), `${path}[${at}]`);
    }
  };
  visit(given, stored ?? {}, 'status');
  return paths;
}

function isZero(value: unknown): boolean {
  if (Array.isArray(value)) return value.length === 0;
  return isRecord(value) ? Object.values(value).every(isZero) : !value;
}
