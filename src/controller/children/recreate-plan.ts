// The decisions of `recreate.ts`. No I/O.
import { apiErrorOf, isInvalid } from '../../client/errors.js';
import type { DeleteOptions } from '../../client/types.js';
import type { ApplyOptions } from '../../definition/cluster-context.js';
import type { FieldSet } from '../../objects/field-set.js';
import { field, valueAt, type Fields } from '../../objects/json.js';
import { formatGroupKind, isSecret, type Resource } from '../../objects/resource.js';
import { matchesLabels, type LabelSelector } from '../../objects/selectors.js';
import type { KubernetesObject, StringMap } from '../../objects/types.js';
import {
  parseApplied,
  unrecordedInitials,
  type ApplyIntent,
  type DesiredObject,
} from './apply-plan.js';
import { liveValueOf, withValue } from './initial-fields.js';

/** How Kubernetes, and the rules of CRDs, word the refusal of a change to an immutable field. */
const immutability =
  /\bimmutable\b|updates to .{1,200} are forbidden|(may not|cannot|can't|must not) (be )?(change|modif|update)|failed rule: (self == oldSelf|oldSelf == self)$/i;

/** The fields that a refusal names, if all its causes are about immutable fields. */
export function immutableFieldsIn(error: unknown, kind: Resource): string[] | undefined {
  const causes = isInvalid(error) ? apiErrorOf(error)!.causes : [];
  const areAll = causes.every(
    ({ field: name = '', message = '' }) =>
      // A wrong `metadata.uid` shows only that the cache was behind.
      !name.startsWith('metadata.') &&
      // The server's words about a Secret are withheld.
      (immutability.test(message) || (isSecret(kind) && name === 'type')),
  );
  if (causes.length === 0 || !areAll) return undefined;
  return [...new Set(causes.map(({ field: name }) => name ?? 'a field'))];
}

/** The live values of `initial` fields, by digest. `null` stands for one that someone has removed. */
export function carriedValuesOf(
  intent: ApplyIntent,
  live: KubernetesObject,
  owned: FieldSet | undefined,
): Fields {
  const record = parseApplied(live.metadata.annotations?.[intent.annotation]);
  const unrecorded = unrecordedInitials(intent, record);
  const entries = intent.initial.flatMap((it) => {
    const { value, isItemMissing } = liveValueOf(it, intent.whole, live, owned);
    const isUnset = isItemMissing || (value === undefined && unrecorded.includes(it));
    return isUnset ? [] : [[it.digest, value ?? null] as const];
  });
  return Object.fromEntries(entries);
}

/** The intent that creates the object with those values. Its hash is the same. */
export function withCarried(intent: ApplyIntent, values: Fields): ApplyIntent {
  const whole = intent.initial
    .filter(({ digest }) => digest in values)
    .reduce(
      (it, { path, digest }) => withValue(it, path, values[digest] ?? undefined),
      intent.whole,
    );
  return { ...intent, whole };
}

/** The object for the dry run. A Service cannot ask for the address and ports that the old one still holds. */
export function trialOf(
  kind: Resource,
  wanted: DesiredObject,
  live: KubernetesObject,
): DesiredObject {
  if (formatGroupKind(kind) !== 'Service') return wanted;
  const portsOf = (it: unknown): unknown[] => (valueAt(it, ['spec', 'ports']) as unknown[]) ?? [];
  const held = [
    ...portsOf(live).map((it) => field(it, 'nodePort')),
    ...['healthCheckNodePort', 'clusterIP'].map((it) => valueAt(live, ['spec', it])),
  ].filter((it) => it !== 'None');
  return [
    ...portsOf(wanted).map((_port, at) => ['spec', 'ports', String(at), 'nodePort']),
    ['spec', 'healthCheckNodePort'],
    ['spec', 'clusterIP'],
  ]
    .filter((path) => held.includes(valueAt(wanted, path)))
    .reduce((it, path) => withValue(it, path, undefined), wanted);
}

export function hasClaimTemplates(live: KubernetesObject): boolean {
  return valueAt(live, ['spec', 'volumeClaimTemplates', '0']) !== undefined;
}

/**
 * How to delete the old object. A StatefulSet that may own its claims is always orphaned. If the new one
 * could then not take its Pods, whose names it needs, there is no safe way and the result is `undefined`.
 */
export function propagationOf(
  kind: Resource,
  recreate: ApplyOptions['recreate'],
  wanted: DesiredObject,
  live: KubernetesObject,
  ownsClaims: boolean,
): DeleteOptions['propagationPolicy'] {
  const asked = (typeof recreate === 'object' && recreate.propagationPolicy) || 'Background';
  if (formatGroupKind(kind) !== 'StatefulSet.apps' || asked === 'Orphan') return asked;
  const policy = valueAt(live, ['spec', 'persistentVolumeClaimRetentionPolicy', 'whenDeleted']);
  // Its controller may not have acted yet on a change of that policy.
  const observed = valueAt(live, ['status', 'observedGeneration']) ?? live.metadata.generation;
  const mayOwn = ownsClaims || policy === 'Delete' || observed !== live.metadata.generation;
  if (!hasClaimTemplates(live) || !mayOwn) return asked;
  const labels = valueAt(live, ['spec', 'template', 'metadata', 'labels']) as StringMap;
  const selector = valueAt(wanted, ['spec', 'selector']) as LabelSelector;
  return matchesLabels(selector, labels) ? 'Orphan' : undefined;
}

/** Whether a new StatefulSet that takes over the old one's Pods would delete claims in a scale-down that nobody stated. */
export function shedsClaims(
  kind: Resource,
  wanted: DesiredObject,
  live: KubernetesObject,
): boolean {
  return (
    formatGroupKind(kind) === 'StatefulSet.apps' &&
    valueAt(wanted, ['spec', 'persistentVolumeClaimRetentionPolicy', 'whenScaled']) === 'Delete' &&
    typeof valueAt(wanted, ['spec', 'replicas']) !== 'number' &&
    Number(valueAt(live, ['spec', 'replicas'])) > 1
  );
}
