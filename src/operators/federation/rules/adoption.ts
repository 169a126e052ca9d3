import { isDeepStrictEqual } from 'node:util';
import type { KubernetesObject, ObjectMeta } from '../../../index.js';
import { isRecord } from '../../shared.js';
import { kubeloopAnnotations, managedLabel } from '../api/names.js';
import type { Settings } from './config.js';
import { at, pointerOf, type Json } from './json.js';
import { codes } from './status.js';

/** The status codes for an object in a member that may not be taken over. */
export type AdoptionBlocker = typeof codes.exists | typeof codes.optedOut;

export function isManaged(object: Pick<KubernetesObject, 'metadata'> | undefined): boolean {
  return object?.metadata.labels?.[managedLabel] === 'true';
}

/** Whether a policy placed this copy, so that it needs no federated object. */
export function isPolicyCopy(object: Pick<KubernetesObject, 'metadata'> | undefined): boolean {
  return object?.metadata.annotations?.[kubeloopAnnotations.binding] !== undefined;
}

export function isPulledCopy(object: { readonly metadata: ObjectMeta } | undefined): boolean {
  return object?.metadata.annotations?.[kubeloopAnnotations.pulled] !== undefined;
}

/** Why a member's object must be left alone, if it must. The host's own Namespace is always adopted. */
export function adoptionBlockerOf(
  live: KubernetesObject,
  { adopts }: Pick<Settings, 'adopts'>,
  hostNamespaceUid: string | undefined,
): AdoptionBlocker | undefined {
  if (isManaged(live)) return undefined;
  if (!adopts && live.metadata.uid !== hostNamespaceUid) return codes.exists;
  return live.metadata.labels?.[managedLabel] === 'false' ? codes.optedOut : undefined;
}

/**
 * The pointers of the values that an apply changes, as opposed to adds. `applied` is its entry of
 * `managedFields`, which tells a list that may gain items from one that is a single value.
 */
export function overwrittenIn(
  before: unknown,
  after: unknown,
  applied: unknown,
  path: string[] = [],
): string[] {
  const steps = Object.entries(isRecord(applied) ? applied : {});
  if (before === undefined) return [];
  if (steps.length === 0) return isDeepStrictEqual(before, after) ? [] : [pointerOf(path)];
  return steps.flatMap(([step, part]) => {
    if (step.startsWith('k:')) {
      const [from, to] = [before, after].map((list) => positionOfItem(list, step));
      const itemAt = (list: unknown, index = -1): unknown =>
        (list as unknown[] | undefined)?.[index];
      return overwrittenIn(itemAt(before, from), itemAt(after, to), part, [...path, String(from)]);
    }
    if (!step.startsWith('f:')) return [];
    const name = step.slice(2);
    return overwrittenIn(at(before, name), at(after, name), part, [...path, name]);
  });
}

/**
 * The position of the item that a step of `managedFields`, such as `k:{"name":"web"}`, stands for, or
 * -1. A template may leave a key, such as a port's protocol, to its default.
 */
export function positionOfItem(list: unknown, step: string): number {
  const keys = Object.entries(JSON.parse(step.slice(2)) as Json);
  const items: unknown[] = Array.isArray(list) ? list : [];
  return items.findIndex((item) => keys.every(([key, id]) => (at(item, key) ?? id) === id));
}
