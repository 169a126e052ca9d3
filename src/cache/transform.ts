import { deepFreeze, isRecord, jsonEqual, type Fields } from '../objects/json.js';
import type { KubernetesObject } from '../objects/types.js';
import type { CallbackFailure } from './callback-log.js';

export type Transform = (object: KubernetesObject) => Fields;

// Beside the objects rather than in them, so that they stay plain JSON.
const failures = new WeakMap<object, Error>();

/**
 * The fields that the transform keeps, with the object's identity. If it throws, the result is a
 * placeholder with the identity alone, and `transformFailureOf` gives the error.
 */
export function transformed(
  object: KubernetesObject,
  transform: Transform,
  report: (failure: CallbackFailure) => Error,
): KubernetesObject {
  const { apiVersion, kind } = object;
  const { name, namespace, uid, resourceVersion, creationTimestamp, labels } = object.metadata;
  const identity = { name, namespace, uid, resourceVersion, creationTimestamp, labels };
  const known = Object.entries(identity).filter(([, value]) => value !== undefined);
  const withIdentity = (kept: Fields): KubernetesObject => {
    const metadata = {
      ...(isRecord(kept.metadata) && kept.metadata),
      ...Object.fromEntries(known),
    };
    return deepFreeze({ ...kept, apiVersion, kind, metadata: metadata as never });
  };
  try {
    return withIdentity(transform(object));
  } catch (cause) {
    const placeholder = withIdentity({});
    failures.set(
      placeholder,
      report({ name: 'the transform', callback: transform, objects: [object], cause }),
    );
    return placeholder;
  }
}

export function transformFailureOf(object: KubernetesObject): Error | undefined {
  return failures.get(object);
}

export function differsOnlyInVersion(a: KubernetesObject, b: KubernetesObject): boolean {
  const { resourceVersion } = b.metadata;
  if (failures.has(a) || failures.has(b)) return false;
  return jsonEqual({ ...a, metadata: { ...a.metadata, resourceVersion } }, b);
}
