import type { ApplyOptions } from '../../definition/cluster-context.js';
import { coversApplied, ownsPath, type FieldSet } from '../../objects/field-set.js';
import {
  canonicalJson,
  field,
  isRecord,
  jsonEqual,
  merged,
  parsePointer,
  setField,
  toPlainJson,
  valueAt,
  type Fields,
} from '../../objects/json.js';
import { shortHash } from '../../objects/names.js';
import { isSecret, type Resource } from '../../objects/resource.js';
import {
  formatKey,
  type KubernetesObject,
  type ObjectKey,
  type ObjectMeta,
} from '../../objects/types.js';
import { KubeloopError } from '../../support/errors.js';
import { withoutBookkeeping } from './ownership.js';

/** An object as it is sent to the server. */
export interface DesiredObject extends Fields {
  readonly metadata: ObjectMeta;
}

/** What one `apply` wants, in the form that is compared and sent. */
export interface ApplyIntent {
  /** The whole object, as it is sent at creation. */
  readonly whole: DesiredObject;
  /** The object without its `initial` fields, as it is sent afterwards. */
  readonly ongoing: DesiredObject;
  /** The paths of the `initial` option. */
  readonly initial: readonly (readonly string[])[];
  /** The name of the annotation that stores `hash`. */
  readonly annotation: string;
  readonly hash: string;
  /** A Secret's values are compared directly, and are not part of `hash`. */
  readonly secretData: Fields | undefined;
}

/**
 * The result of an apply after which `managedFields` did not cover all that was sent, for example
 * because a webhook removed a field. While the object stays so, the same apply is not repeated.
 */
export interface LastApplied {
  readonly resourceVersion: string;
  readonly owned: FieldSet | undefined;
}

/** The user's object as plain JSON, with its type and key, and with nothing that only a server sets. */
export function desiredObjectOf(
  kind: Resource,
  key: Partial<ObjectKey>,
  draft: DesiredObject,
): DesiredObject {
  const object: Record<string, unknown> = toPlainJson(draft);
  if (object.kind !== undefined && object.kind !== kind.kind) {
    throw new KubeloopError(
      `an object of kind ${object.kind as string} was passed as a ${kind.kind}`,
    );
  }
  if (kind.subresources?.includes('status')) delete object.status;
  const { namespace: _namespace, ...metadata } = withoutBookkeeping(object.metadata ?? {});
  if (isSecret(kind) && isRecord(object.stringData)) {
    object.data = { ...(object.data as Fields), ...encode(object.stringData, key) };
    delete object.stringData;
  }
  const placed = key.namespace ? merged(metadata, { namespace: key.namespace }) : metadata;
  return merged(object, { apiVersion: kind.apiVersion, kind: kind.kind, metadata: placed });
}

export function intentOf(
  kind: Resource,
  whole: DesiredObject,
  annotation: string,
  options: ApplyOptions,
): ApplyIntent {
  const initial = (options.initial ?? []).map((pointer) => {
    const stated = isSecret(kind) ? pointer.replace(/^\/stringData(?=\/|$)/, '/data') : pointer;
    if (stated.startsWith('/')) return parsePointer(stated);
    throw new KubeloopError(`initial: "${pointer}" is not a JSON pointer such as /spec/replicas`);
  });
  const ongoing = initial.reduce((object, path) => withValue(object, path, undefined), whole);
  // A hash of a weak password can be cracked by anyone who may read metadata.
  const secretData = isSecret(kind) && isRecord(ongoing.data) ? ongoing.data : undefined;
  const hashed = secretData ? { ...ongoing, data: Object.keys(secretData).sort() } : ongoing;
  const inheritance = options.takeOver?.length ? canonicalJson(options.takeOver) : '';
  const hash = shortHash(canonicalJson(hashed) + inheritance, 32);
  return { whole, ongoing, initial, annotation, hash, secretData };
}

/** Whether sending the intent again would change nothing. */
export function isInEffect(
  intent: ApplyIntent,
  live: KubernetesObject,
  owned: FieldSet | undefined,
  lastApplied: LastApplied | undefined,
): boolean {
  if (live.metadata.annotations?.[intent.annotation] !== intent.hash) return false;
  const data = Object.entries(intent.secretData ?? {});
  // The server ignores line breaks in base64.
  const bare = (text: unknown): unknown =>
    typeof text === 'string' ? text.replace(/[\r\n]/g, '') : (text ?? '');
  if (data.some(([name, value]) => bare(valueAt(live, ['data', name])) !== bare(value)))
    return false;
  if (lastApplied?.resourceVersion === live.metadata.resourceVersion) return true;
  if (!owned) return false;
  const { apiVersion: _version, kind: _kind, metadata, ...content } = intent.ongoing;
  const { name: _name, namespace: _namespace, generateName: _prefix, ...ownership } = metadata;
  return (
    coversApplied(owned, merged(content, { metadata: ownership }), live) ||
    jsonEqual(lastApplied?.owned, owned)
  );
}

/**
 * The body to send. Its preconditions make the server refuse it if the cache was behind:
 * no stored object has the version 1, so that one allows only a creation.
 */
export function bodyOf(
  intent: ApplyIntent,
  live: KubernetesObject | undefined,
  owned: FieldSet | undefined,
  exact: boolean,
): DesiredObject {
  let object = live ? intent.ongoing : intent.whole;
  for (const path of live ? intent.initial : []) {
    if (ownsPath(owned, live, path)) object = withValue(object, path, valueAt(live, path));
  }
  const pinned = exact || intent.initial.length > 0;
  const preconditions = live
    ? {
        uid: live.metadata.uid,
        resourceVersion: pinned ? live.metadata.resourceVersion : undefined,
      }
    : { resourceVersion: '1' };
  const annotations = merged(object.metadata.annotations, { [intent.annotation]: intent.hash });
  return merged(object, { metadata: merged(object.metadata, { annotations, ...preconditions }) });
}

function encode(texts: Fields, { namespace, name = '' }: Partial<ObjectKey>): Fields {
  const entries = Object.entries(texts).map(([item, text]) => {
    if (typeof text === 'string') return [item, Buffer.from(text).toString('base64')];
    throw new KubeloopError(
      `stringData.${item} of Secret ${formatKey({ namespace, name })} is not a string`,
    );
  });
  return Object.fromEntries(entries) as Fields;
}

/** A copy with the value at a path set, or removed if it is `undefined`. */
function withValue<T>(node: T, [step, ...rest]: readonly string[], value: unknown): T {
  if (step === undefined) return value as T;
  if (Array.isArray(node)) {
    const change = (item: unknown, at: number): unknown =>
      String(at) === step && rest.length > 0 ? withValue(item, rest, value) : item;
    return node.map(change) as T;
  }
  if (value === undefined && field(node, step) === undefined) return node;
  const copy: Record<string, unknown> = { ...(node as Fields) };
  const part = withValue(field(node, step), rest, value);
  if (part === undefined) delete copy[step];
  else setField(copy, step, part);
  return copy as T;
}
