// What scheduling needs to know of a template and of its copies.

import type { GroupKind, UnknownObject } from '../../../index.js';
import { computeStatus, type StatusRule } from '../../../status.js';
import { isRecord } from '../../shared.js';
import { isNamespaceKind } from '../api/federated.js';
import { at, stepsOf } from '../rules/json.js';
import { isCustomKind, kindKeyOf } from '../rules/kinds.js';
import { podSpecOf } from '../rules/pod-spec.js';
import { holdsData } from '../rules/removal.js';
import type { Workload } from './facts.js';

const scaledKinds = [
  'apps/Deployment',
  'apps/ReplicaSet',
  'apps/StatefulSet',
  '/ReplicationController',
];

export function isScaledBuiltIn(kind: GroupKind): boolean {
  return scaledKinds.includes(kindKeyOf(kind));
}

/** An object that states no replicas has one. */
export function replicasOf(object: UnknownObject, path: string): number {
  return countAt(object, ...stepsOf(path)) ?? 1;
}

function countAt(object: unknown, ...path: readonly string[]): number | undefined {
  const value = at(object, ...path);
  return typeof value === 'number' && Number.isInteger(value) && value >= 0 ? value : undefined;
}

/** `variants` are the copies, and what overrides make of the template, since one may add a claim. */
export function workloadOf(
  kind: GroupKind,
  template: UnknownObject,
  replicasPath: string | undefined,
  variants: readonly unknown[],
): Workload {
  const isClaim = isCustomKind(kind) ? asksForStorage : isClaimField;
  let pinned: Workload['pinned'];
  if (holdsData(kind) || isNamespaceKind(kind)) pinned = 'HoldsData';
  else if ([template, ...variants].some((it) => hasField(at(it, 'spec'), isClaim)))
    pinned = 'HasClaims';
  else if (kindKeyOf(kind) === 'batch/Job') pinned = 'RunsOnce';
  return {
    uid: template.metadata.uid,
    generation: template.metadata.generation ?? 0,
    createdAt: Date.parse(template.metadata.creationTimestamp),
    replicas: replicasPath === undefined ? undefined : replicasOf(template, replicasPath),
    runsPods:
      replicasPath !== undefined || podSpecOf(template) !== undefined || pinned === 'HasClaims',
    pinned,
  };
}

const claimFields = new Set([
  'persistentVolumeClaim',
  'volumeClaimTemplates',
  'volumeClaimTemplate',
]);

function isClaimField(name: string, value: unknown): boolean {
  return claimFields.has(name) && Object.keys(value ?? {}).length > 0;
}

const storageFields =
  /^(storage|storageClass(Name)?|persistence|persistentVolume|pvc|claimName|existingClaim|dataVolume(Templates)?|volumeClaimSpec)$/;

/** An operator makes the claims of its custom kind, whose spec only says what storage it wants. */
function asksForStorage(name: string, value: unknown): boolean {
  if (name === 'volume') return at(value, 'size') !== undefined;
  if (!storageFields.test(name)) return isClaimField(name, value);
  const isOff = at(value, 'enabled') === false || at(value, 'type') === 'ephemeral';
  return Boolean(value) && !isOff && !at(value, 'emptyDir') && !at(value, 'ephemeral');
}

/** The claim of an ephemeral volume goes with its Pod, and the keys of labels are no fields. */
const skippedFields = new Set([
  'ephemeral',
  'labels',
  'annotations',
  'matchLabels',
  'nodeSelector',
]);

function hasField(value: unknown, matches: (name: string, value: unknown) => boolean): boolean {
  if (Array.isArray(value)) return value.some((it) => hasField(it, matches));
  if (!isRecord(value)) return false;
  for (const name in value) {
    if (skippedFields.has(name)) continue;
    if (matches(name, value[name]) || hasField(value[name], matches)) return true;
  }
  return false;
}

export interface HealthRules {
  readonly kind: GroupKind;
  readonly replicasPath: string | undefined;
  readonly rules: readonly StatusRule[] | undefined;
  readonly now: Date;
}

/** See {@link CopyFacts.healthy}. `changesAt` is when the answer may change by itself. */
export function healthOf(
  copy: UnknownObject,
  { kind, replicasPath, rules, now }: HealthRules,
): { readonly healthy: number; readonly changesAt?: number } {
  if (copy.metadata.deletionTimestamp) return { healthy: 0 };
  const isCustom = isCustomKind(kind);
  if (replicasPath === undefined && !isCustom && !podSpecOf(copy)) return { healthy: 1 };
  const judge = () => computeStatus(copy, { rules, now, checkConditionGeneration: true });
  if (replicasPath === undefined) {
    const { status, changesAt } = judge();
    return { healthy: Number(status === 'Current'), changesAt };
  }
  const observed = countAt(copy, 'status', 'observedGeneration');
  if (observed !== copy.metadata.generation && (observed !== undefined || !isCustom))
    return { healthy: 0 };
  const stated = replicasOf(copy, replicasPath);
  const ready = countAt(copy, 'status', 'readyReplicas');
  const available = countAt(copy, 'status', 'availableReplicas');
  if (!isCustom) return { healthy: Math.min(stated, available ?? 0) };
  const counted = available ?? ready;
  if (counted !== undefined) return { healthy: Math.min(stated, counted) };
  if (!isRecord(at(copy, 'status'))) return { healthy: 0 };
  // A verdict for the whole object must be shown to be about this number of replicas.
  const { status, changesAt } = judge();
  const conditions = at(copy, 'status', 'conditions');
  const isUpToDate =
    observed !== undefined ||
    (Array.isArray(conditions) && conditions.some((it) => countAt(it, 'observedGeneration')));
  const running = countAt(copy, 'status', 'replicas') ?? (isUpToDate ? stated : 0);
  return { healthy: status === 'Current' ? Math.min(stated, running) : 0, changesAt };
}
