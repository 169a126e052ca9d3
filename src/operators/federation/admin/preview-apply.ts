import { Namespace } from '../../../api/core/v1.js';
import {
  isConflict,
  isInvalid,
  isNotFound,
  type Client,
  type ObjectKey,
  type Resource,
  type UnknownObject,
} from '../../../index.js';
import type { Manifest } from '../../../yaml.js';
import { isRecord } from '../../shared.js';
import { readStated, withEncodedData } from '../reads.js';
import { positionOfItem } from '../rules/adoption.js';
import { handedOver, holdsLabel, isOwnUpdate } from '../rules/earlier-writers.js';
import { at, copyOf, type Json } from '../rules/json.js';
import { versionFor, type BuiltCopy } from '../rules/object-builder.js';
import type { Host } from './host.js';

/** A manifest as the host would store it in place of the object of its name, by dry runs. */
export async function previewInHost(
  { client, namespace: system }: Host,
  served: Resource,
  manifest: Manifest & { readonly metadata: ObjectKey },
): Promise<UnknownObject> {
  const kind = versionFor(served, manifest) as Resource<UnknownObject>;
  const options = { dryRun: true, fieldValidation: 'Strict' } as const;
  const { namespace, name, labels, annotations, ownerReferences } = manifest.metadata;
  // A file that was exported from a cluster has that cluster's metadata.
  const metadata = { namespace, name, labels, annotations, ownerReferences };
  const draft = { ...manifest, metadata };
  const stored = await client.get(kind, metadata);
  if (!stored) {
    const created = await client.create(kind, draft, options).catch(async (error: unknown) => {
      if (!namespace || !isNotFound(error)) throw error;
      // The same manifests may create its namespace, if that is a valid name.
      await client.apply(Namespace, { metadata: { name: namespace } }, options);
      const elsewhere = { ...metadata, namespace: system };
      return client.apply(kind, { ...draft, metadata: elsewhere }, options);
    });
    return { ...created, metadata: { ...created.metadata, namespace } };
  }
  const { managedFields = [], resourceVersion } = stored.metadata;
  const applier = managedFields.find((it) => it.operation === 'Apply' && !it.subresource)?.manager;
  const apply = () => client.apply(kind, draft, { ...options, fieldManager: applier });
  if (applier) return apply();
  const replacement = { ...draft, metadata: { ...metadata, resourceVersion } };
  return client.update(kind, replacement, options).catch((error: unknown) => {
    // A manifest lacks what the host has assigned and lets no one change, such as a claim's volume.
    if (isInvalid(error) || isConflict(error)) return apply();
    throw error;
  });
}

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
