import { valueAt } from './json.js';
import type { GroupKind, KubernetesObject, ObjectMeta } from './types.js';

export function isTerminating({ metadata }: KubernetesObject): boolean {
  return Boolean(metadata.deletionTimestamp);
}

export const pausedAnnotation = 'kubeloop.dev/paused';

/**
 * Whether the object has the annotation `kubeloop.dev/paused`. Any value but `false` pauses, so that a
 * misspelt `true` does not let a change through.
 *
 * @example
 * ```ts
 * import { isPaused } from 'kubeloop';
 *
 * isPaused({ metadata: { annotations: { 'kubeloop.dev/paused': 'true' } } }); // true
 * ```
 */
export function isPaused(object: { readonly metadata: ObjectMeta } | undefined): boolean {
  return (object?.metadata.annotations?.[pausedAnnotation] ?? 'false') !== 'false';
}

/**
 * Whether a terminating object has no finalizer or grace period left. The server removes such an
 * object at once, so a reply that shows it is its last state.
 */
export function isReleased(object: KubernetesObject): boolean {
  const { finalizers, deletionGracePeriodSeconds } = object.metadata;
  if (!isTerminating(object) || finalizers?.length || deletionGracePeriodSeconds) return false;
  const contents = object.kind === 'Namespace' && valueAt(object, ['spec', 'finalizers']);
  return !Array.isArray(contents) || contents.length === 0;
}

/** Whether deleting an object of the kind destroys data, or other people's objects. */
export function holdsData({ group, kind }: GroupKind): boolean {
  return group === ''
    ? ['Namespace', 'PersistentVolume', 'PersistentVolumeClaim'].includes(kind)
    : group === 'apiextensions.k8s.io' && kind === 'CustomResourceDefinition';
}

export const keepAnnotation = 'helm.sh/resource-policy';

/** Whether Helm would leave the object in place when it leaves its chart. */
export function isMarkedKeep({ annotations }: ObjectMeta): boolean {
  return /^\s*keep\s*$/i.test(annotations?.[keepAnnotation] ?? '');
}

const decimal = /^[1-9]\d*$/;

/** Orders two resource versions of one kind in one cluster; `undefined` where they have no order. */
export function compareVersions(a: string, b: string): number | undefined {
  if (a === b) return 0;
  if (!decimal.test(a) || !decimal.test(b)) return undefined;
  return a.length - b.length || (a < b ? -1 : 1);
}

export function isOrderedVersion(version: string): boolean {
  return decimal.test(version);
}
