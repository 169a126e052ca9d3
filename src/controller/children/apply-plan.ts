import type { ApplyOptions } from '../../definition/cluster-context.js';
import { ownsPath, unconfirmedFields, type FieldSet } from '../../objects/field-set.js';
import {
  canonicalJson,
  isRecord,
  jsonEqual,
  merged,
  parseJson,
  stringifyJson,
  valueAt,
  type Fields,
} from '../../objects/json.js';
import { shortHash } from '../../objects/names.js';
import { checkType, formatGroupKind, isSecret, type Resource } from '../../objects/resource.js';
import {
  formatKey,
  type KubernetesObject,
  type ObjectKey,
  type ObjectMeta,
} from '../../objects/types.js';
import { KubeloopError } from '../../support/errors.js';
import { isCurrentMark, type ChildMark } from './child-mark.js';
import { initialField, liveValueOf, withValue, type InitialField } from './initial-fields.js';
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
  readonly initial: readonly InitialField[];
  /** The name of the annotation that stores the `AppliedRecord`. */
  readonly annotation: string;
  readonly hash: string;
  readonly isBuiltIn: boolean;
  /** A Secret's values are compared directly, and are not part of `hash`. */
  readonly secretData: Fields | undefined;
  /** Absent with `{owner: false}`. */
  readonly mark: { readonly annotation: string; readonly value: ChildMark } | undefined;
}

/** What the applied annotation says of the last apply. It is stored as `2:HASH;initial=A,B;created=C`. */
export interface AppliedRecord {
  readonly hash: string;
  /** The digests of the `initial` fields that have been set. Absent in format 1, which is the hash alone. */
  readonly initial?: readonly string[];
  /** With `{owner: false}`: a hash of the object's name and the parent's UID, if that parent created the object. */
  readonly created?: string;
}

export function parseApplied(text: string | undefined): AppliedRecord | undefined {
  if (text === undefined) return undefined;
  const [, hash, initial, created] =
    /^2:(\w+)(?:;initial=([\w,]+))?(?:;created=(\w+))?$/.exec(text) ?? [];
  return hash ? { hash, initial: initial?.split(',') ?? [], created } : { hash: text };
}

function formatApplied({ hash, initial }: ApplyIntent, created: string | undefined): string {
  const digests = initial
    .map(({ digest }) => digest)
    .sort()
    .join();
  return `2:${hash}${digests && `;initial=${digests}`}${created ? `;created=${created}` : ''}`;
}

/** The user's object as plain JSON, with its type and key, and with nothing that only a server sets. */
export function desiredObjectOf(
  kind: Resource,
  key: Partial<ObjectKey>,
  draft: DesiredObject,
): DesiredObject {
  return desiredObjectIn(kind, key, stringifyJson(draft));
}

/** The same, from the object's JSON. */
export function desiredObjectIn(
  kind: Resource,
  key: Partial<ObjectKey>,
  text: string,
): DesiredObject {
  const object = parseJson(text) as Record<string, unknown>;
  checkType(kind, object);
  if (kind.subresources?.includes('status')) delete object.status;
  // The cluster writes the rules of an aggregated role, and would overwrite ours after each apply.
  if (object.aggregationRule && formatGroupKind(kind) === 'ClusterRole.rbac.authorization.k8s.io')
    delete object.rules;
  const metadata: { namespace?: string } = withoutBookkeeping(object.metadata ?? {});
  if (key.namespace) metadata.namespace = key.namespace;
  else delete metadata.namespace;
  if (isSecret(kind) && isRecord(object.stringData)) {
    object.data = { ...(object.data as Fields), ...encode(object.stringData, key) };
    delete object.stringData;
  }
  return Object.assign(object, { apiVersion: kind.apiVersion, kind: kind.kind, metadata });
}

export function intentOf(
  kind: Resource,
  whole: DesiredObject,
  { annotation, mark }: Pick<ApplyIntent, 'annotation' | 'mark'>,
  options: ApplyOptions,
): ApplyIntent {
  const initial = [...new Set(options.initial)].map((pointer) =>
    initialField(kind, whole, pointer),
  );
  const ongoing = initial.reduce((object, { path }) => withValue(object, path, undefined), whole);
  // A hash of a weak password can be cracked by anyone who may read metadata.
  const secretData = isSecret(kind) && isRecord(ongoing.data) ? ongoing.data : undefined;
  const hashed = secretData ? { ...ongoing, data: Object.keys(secretData).sort() } : ongoing;
  const { takeOver } = options;
  const inheritance = Array.isArray(takeOver) && takeOver.length > 0 ? canonicalJson(takeOver) : '';
  const hash = shortHash(canonicalJson(hashed) + inheritance, 32);
  return {
    whole,
    ongoing,
    initial,
    annotation,
    hash,
    isBuiltIn: kind.builtIn ?? false,
    secretData,
    mark,
  };
}

/**
 * What might differ if the intent were sent again. An empty list means that nothing would, for certain.
 * `undefined` means that it must be sent.
 */
export function doubtsAbout(
  intent: ApplyIntent,
  live: KubernetesObject,
  owned: FieldSet | undefined,
): unknown[] | undefined {
  const { annotations = {} } = live.metadata;
  const { annotation, mark } = intent;
  const stored = annotations[annotation];
  if (!owned || stored !== formatApplied(intent, mark ? undefined : parseApplied(stored)?.created))
    return undefined;
  if (mark && !isCurrentMark(annotations[mark.annotation], mark.value)) return undefined;
  const data = Object.entries(intent.secretData ?? {});
  // The server ignores line breaks in base64.
  const bare = (text: unknown): unknown =>
    typeof text === 'string' ? text.replace(/[\r\n]/g, '') : (text ?? '');
  if (data.some(([name, value]) => bare(valueAt(live, ['data', name])) !== bare(value)))
    return undefined;
  const { apiVersion: _version, kind: _kind, metadata, ...content } = intent.ongoing;
  const { name: _name, namespace: _namespace, generateName: _prefix, ...stated } = metadata;
  return unconfirmedFields(owned, merged(content, { metadata: stated }), live, intent.isBuiltIn);
}

/** The `initial` fields that no apply is known to have set. Format 1 does not tell, so there they all count as set. */
export function unrecordedInitials(
  { initial }: ApplyIntent,
  record: AppliedRecord | undefined,
): InitialField[] {
  return initial.filter(({ digest }) => !record || record.initial?.includes(digest) === false);
}

/**
 * Of those, the ones to set now: the absent, and those with only a server's default. `live` must have
 * its `managedFields`, and they tell a default only if they have been kept since our last apply.
 */
export function unsetInitials(
  intent: ApplyIntent,
  record: AppliedRecord | undefined,
  live: KubernetesObject,
  owned: FieldSet | undefined,
): InitialField[] {
  const { managedFields = [] } = live.metadata;
  const isDefault = (path: readonly string[]): boolean =>
    Boolean(record && owned) &&
    !managedFields.some(({ fieldsV1 }) => ownsPath(fieldsV1, live, path));
  return unrecordedInitials(intent, record).filter((it) => {
    const { path, value } = liveValueOf(it, intent.whole, live, owned);
    return value === undefined || isDefault(path);
  });
}

/** What an apply is sent over. */
export interface ApplyBase {
  readonly live: KubernetesObject | undefined;
  /** Our manager's fields in `live`. */
  readonly owned?: FieldSet | undefined;
  readonly unset?: readonly InitialField[];
  /** The apply depends on this very version of `live`. */
  readonly isExact?: boolean;
  readonly created?: string;
}

/**
 * The body to send. Its preconditions make the server refuse it if the cache was behind:
 * no stored object has the version 1, so that one allows only a creation.
 */
export function bodyOf(
  intent: ApplyIntent,
  { live, owned, unset = [], isExact, created }: ApplyBase,
): DesiredObject {
  const { whole, initial, mark } = intent;
  let object = live ? intent.ongoing : whole;
  for (const field of live ? initial : []) {
    const { value, isItemMissing, mustResend } = liveValueOf(field, whole, live, owned);
    if (isItemMissing || unset.includes(field))
      object = withValue(object, field.path, valueAt(whole, field.path));
    else if (mustResend) object = withValue(object, field.path, value);
  }
  const preconditions = live
    ? {
        uid: live.metadata.uid,
        resourceVersion: isExact || initial.length > 0 ? live.metadata.resourceVersion : undefined,
      }
    : { resourceVersion: '1' };
  const annotations: Record<string, string> = merged(object.metadata.annotations, {
    [intent.annotation]: formatApplied(intent, created),
  });
  if (mark) annotations[mark.annotation] = JSON.stringify(mark.value);
  return merged(object, { metadata: merged(object.metadata, { annotations, ...preconditions }) });
}

/** Whether two versions of an object differ in nothing but what every write moves. */
export function hasSameContent(a: KubernetesObject, b: KubernetesObject): boolean {
  const content = (object: KubernetesObject): unknown => {
    const {
      resourceVersion: _version,
      generation: _generation,
      managedFields: _fields,
      ...metadata
    } = object.metadata;
    return { ...object, metadata };
  };
  return jsonEqual(content(a), content(b));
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
