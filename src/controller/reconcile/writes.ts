import { trim } from '../../cache/trim.js';
import { namespaceFor, partsOf } from '../../client/paths.js';
import type { Resource } from '../../objects/resource.js';
import type { KubernetesObject, ObjectRef } from '../../objects/types.js';
import { desiredObjectOf, type DesiredObject } from '../children/apply-plan.js';
import { apply, type ApplyContext } from '../children/apply.js';
import type { ClusterContext, ClusterReads, CreateOptions } from '../../definition/context.js';
import type { TrackedClient } from '../../tracking/tracked-client.js';

type Writes = Omit<ClusterContext, keyof ClusterReads | 'keep'>;

/** The part of `ctx` that writes. */
export function writesOf(applicant: ApplyContext, access: TrackedClient): Writes {
  const { catalog } = access.options;
  const allowed = <T>(kind: Resource, ref: ObjectRef, write: () => Promise<T>): Promise<T> =>
    access.call((cluster) => {
      catalog.resolve(cluster, { kind, namespace: access.keyOf(kind, ref).namespace, write: true });
      return write();
    });
  return {
    apply: (kind, object, options = {}) =>
      apply(applicant, access, kind, object, options) as Promise<never>,
    create: (kind, object, options = {}) =>
      create(applicant, access, kind, object, options) as Promise<never>,
    update: (kind, object, options) =>
      allowed(kind, object as ObjectRef, async () =>
        trim(await access.client.update(kind, object, options)),
      ),
    patch: (kind, ref, patch, options) =>
      allowed(kind, ref, async () => trim(await access.client.patch(kind, ref, patch, options))),
    delete: (kind, ref, options) =>
      allowed(kind, ref, () => access.client.delete(kind, ref, options)),
  };
}

function create(
  applicant: ApplyContext,
  access: TrackedClient,
  kind: Resource,
  draft: DesiredObject,
  { owner, ...options }: CreateOptions,
): Promise<KubernetesObject> {
  const { catalog, namespace: home, name: clusterName } = access.options;
  return access.call(async (cluster) => {
    const { name, namespace: given } = partsOf(draft);
    const key = { namespace: namespaceFor(kind, given || home, name), name };
    const { usage } = catalog.resolve(cluster, { kind, namespace: key.namespace, write: true });
    let statement = desiredObjectOf(kind, key, draft);
    if (owner !== false) {
      const family = applicant.family();
      const address = { cluster: clusterName, kind, key };
      statement = family.own(statement, address);
      // A cluster that is on record blocks the parent's deletion, so a dead one is not put there.
      cluster.channel.check(`create a ${kind.kind}`);
      if (!options.dryRun) await family.record(address, usage);
    }
    return trim(await access.client.create(kind, statement, options));
  });
}
