import { randomInt } from 'node:crypto';
import { trim } from '../../cache/trim.js';
import { namespaceFor, partsOf } from '../../client/paths.js';
import type { PodCalls } from '../../client/pod-types.js';
import type {
  ClusterContext,
  ClusterReads,
  CreateOptions,
  ReadyOptions,
} from '../../definition/cluster-context.js';
import type { Resource } from '../../objects/resource.js';
import { formatKey, type KubernetesObject, type ObjectRef } from '../../objects/types.js';
import type { TrackedClient } from '../../tracking/tracked-client.js';
import { desiredObjectOf, type DesiredObject } from '../children/apply-plan.js';
import { apply } from '../children/apply.js';
import { markFor } from '../children/child-mark.js';
import { withLink } from '../children/ownership.js';
import type { Reconciliation } from './reconciliation.js';

type Writes = Omit<ClusterContext, keyof ClusterReads | keyof PodCalls | 'keep' | 'spare'>;

/** The part of `ctx` that writes, and waits for what it wrote. */
export function writesOf(context: Reconciliation, tracked: TrackedClient): Writes {
  const { declaredKinds } = tracked.options;
  const allowed = <T>(
    kind: Resource,
    ref: ObjectRef,
    write: () => Promise<T>,
    subresource?: string,
  ): Promise<T> =>
    tracked.call((cluster) => {
      declaredKinds.resolve(cluster, {
        kind,
        namespace: tracked.keyOf(kind, ref).namespace,
        write: true,
        subresource,
      });
      return write();
    });
  return {
    ready: (objects: unknown, options?: ReadyOptions) =>
      context.callScope.track(async () =>
        // Loaded at its first use, since it brings the rules of health.
        (await import('./ready.js')).ready(context, tracked, objects, options),
      ) as Promise<never>,
    applyAll: (objects, options) =>
      context.callScope.track(async () =>
        (await import('./apply-all.js')).applyAll(context, tracked, objects, options),
      ) as Promise<never>,
    apply: (kind, object, options = {}) =>
      apply(context, tracked, kind, object, options) as Promise<never>,
    create: (kind, object, options = {}) =>
      create(context, tracked, kind, object, options) as Promise<never>,
    update: (kind, object, options) =>
      allowed(
        kind,
        object as ObjectRef,
        async () => trim(await tracked.client.update(kind, object, options)),
        options?.subresource,
      ),
    patch: (kind, ref, patch, options) =>
      allowed(
        kind,
        ref,
        async () => trim(await tracked.client.patch(kind, ref, patch, options)),
        options?.subresource,
      ),
    delete: (kind, ref, options) =>
      allowed(kind, ref, () => tracked.client.delete(kind, ref, options)),
  };
}

function create(
  context: Reconciliation,
  tracked: TrackedClient,
  kind: Resource,
  draft: DesiredObject,
  { owner, ...options }: CreateOptions,
): Promise<KubernetesObject> {
  const { declaredKinds, namespace: home } = tracked.options;
  return tracked.call(async (cluster) => {
    const { name, namespace: given } = partsOf(draft);
    const key = { namespace: namespaceFor(kind, given || home, name), name };
    const source = declaredKinds.resolve(cluster, { kind, namespace: key.namespace, write: true });
    const { entry } = source;
    let desired = desiredObjectOf(kind, key, draft);
    if (owner !== false) {
      const childSet = context.childSet();
      const { parent, ownership, identity } = childSet;
      const link = childSet.linkFor({ cluster, kind, key });
      // The mark must name the child, or a copy of it would be deleted with the parent too.
      const { generateName } = desired.metadata;
      const chosen =
        name || (link === 'labels' && generateName ? generatedName(generateName) : undefined);
      const target = { cluster, kind, key: { ...key, name: chosen } };
      const linked = withLink(desired.metadata, link, parent, ownership);
      const mark = chosen && { [ownership.mark]: JSON.stringify(markFor(identity, target, false)) };
      const metadata = mark
        ? { ...linked, name: chosen, annotations: { ...linked.annotations, ...mark } }
        : linked;
      desired = { ...desired, metadata };
      // Checked before the location is recorded, since an unreachable cluster on record blocks the parent's deletion.
      cluster.channel.check(`create a ${kind.kind}`);
      if (!options.dryRun) await childSet.prepare(target, entry, link, 'create');
    }
    const created = trim(await tracked.client.create(kind, desired, options));
    // The parent's conditions follow this child's health from now on, though nothing has read it.
    if (owner !== false && context.env.spec.controller.conditions)
      tracked.subscribe(cluster, source, formatKey(created.metadata));
    return created;
  });
}

/** As a server makes one: at most 58 characters of the prefix, and five that spell no word. */
function generatedName(prefix: string): string {
  const alphabet = 'bcdfghjklmnpqrstvwxz2456789';
  return (
    prefix.slice(0, 58) +
    Array.from({ length: 5 }, () => alphabet[randomInt(alphabet.length)]).join('')
  );
}
