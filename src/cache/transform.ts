import { deepFreeze, isRecord, jsonEqual, type Fields } from '../objects/json.js';
import { formatKey, type KubernetesObject } from '../objects/types.js';
import { KubeloopError, messageOf } from '../support/errors.js';

export type Transform = (object: KubernetesObject) => Fields;

const failures = new WeakMap<object, Error>();

/** What a transform keeps, with the object's identity. A throw spoils that object alone. */
export function transformed(object: KubernetesObject, transform: Transform): KubernetesObject {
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
    const spoiled = withIdentity({});
    const message = `the transform of ${kind} ${formatKey(object.metadata)} failed: ${messageOf(cause)}`;
    failures.set(spoiled, new KubeloopError(message, { cause }));
    return spoiled;
  }
}

/** The object, unless its transform failed. */
export function unspoiled(object: KubernetesObject): KubernetesObject {
  const failure = failures.get(object);
  if (failure) throw failure;
  return object;
}

export function differsOnlyInVersion(a: KubernetesObject, b: KubernetesObject): boolean {
  const { resourceVersion } = b.metadata;
  if (failures.has(a) || failures.has(b)) return false;
  return jsonEqual({ ...a, metadata: { ...a.metadata, resourceVersion } }, b);
}
