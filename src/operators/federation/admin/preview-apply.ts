import { isInvalid, type Client, type Resource, type UnknownObject } from '../../../index.js';
import type { Manifest } from '../../../yaml.js';
import { isRecord } from '../../shared.js';
import { readStated, withEncodedData } from '../reads.js';
import { positionOfItem } from '../rules/adoption.js';
import { handedOver, holdsLabel, isOwnUpdate } from '../rules/earlier-writers.js';
import { at, copyOf, type Json } from '../rules/json.js';
import type { BuiltCopy } from '../rules/object-builder.js';

/**
 * The member's object as the controller's apply would leave it, by dry runs. For an inherited copy,
 * `earlier` is what the stored federated object gives.
 */
export async function previewApply(
  member: Client,
  kind: Resource<UnknownObject>,
  { object }: BuiltCopy,
  live: UnknownObject,
  earlier: Manifest | undefined,
): Promise<UnknownObject> {
  const { managedFields = [], resourceVersion } = live.metadata;
  const fieldManager = managedFields.find(
    (it) => it.operation === 'Apply' && holdsLabel(it),
  )?.manager;
  const replace = (next: Manifest): Promise<UnknownObject> =>
    member.update(kind, next, { dryRun: true });
  let applied;
  try {
    applied = await member.apply(kind, object, { dryRun: true, fieldManager });
  } catch (error) {
    // The controller removes a field that excludes a stated one, which a replacement does too.
    if (!isInvalid(error)) throw error;
    const metadata = { ...live.metadata, ...object.metadata, resourceVersion };
    return replace({ ...object, metadata }).catch(() => Promise.reject(error));
  }
  if (!earlier) return applied;
  const stated = await readStated(member, kind, earlier);
  // A dry run cannot inherit fields. The member puts back those of them that are defaults.
  const next = copyOf(applied);
  for (const { fieldsV1 } of handedOver(live, stated).filter(isOwnUpdate))
    removeUnstated(next, fieldsV1, withEncodedData(object));
  return replace(next);
}

/** Removes from `value` what a set of `managedFields` holds and `stated` lacks. */
function removeUnstated(value: unknown, set: unknown, stated: unknown): void {
  for (const [step, part] of Object.entries(isRecord(set) ? set : {})) {
    const name = step.slice(2);
    if (step.startsWith('f:') && isRecord(value)) {
      const isLeaf = Object.keys(part as Json).length === 0;
      if (isLeaf && at(stated, name) === undefined) delete value[name];
      else removeUnstated(at(value, name), part, at(stated, name));
    } else if (step.startsWith('k:') && Array.isArray(value)) {
      const [index, wanted] = [value, stated].map((list) => positionOfItem(list, step)) as [
        number,
        number,
      ];
      if (wanted >= 0) removeUnstated(value[index], part, (stated as unknown[])[wanted]);
      else if (index >= 0) value.splice(index, 1);
    }
  }
}
