// The cluster-scoped objects of a namespace that has been released: after a restore, and after its deletion.
import type { BaseContext, KubernetesObject } from '../../../index.js';
import { describeObject, type Placement } from '../engine/plan.js';
import { currentRevisionOf, loadSources } from '../engine/sources.js';
import { isTenantsOwn, relink } from '../engine/tenant-link.js';
import type { NamespaceInitTarget } from './kinds.js';
import { tenantOf } from './progress.js';
import { nameIn, recordOf } from './record.js';

/** Those that exist, of the objects that the target's templates give for the namespace now. */
async function* ownObjectsOf(
  ctx: BaseContext,
  namespace: KubernetesObject,
  target: NamespaceInitTarget,
): AsyncGenerator<{ placement: Placement; live: KubernetesObject }> {
  if (!recordOf(namespace)?.targets.some((it) => nameIn(it) === target.metadata.name)) return;
  const tenant = tenantOf(namespace);
  const { sources, templates } = await currentRevisionOf(ctx, target);
  const revision = { sources: sources.filter(({ clone }) => !clone), templates };
  const loaded = await loadSources(ctx, [{ target, revision }], tenant);
  for (const step of loaded.flatMap(({ steps }) => steps)) {
    const kind = step.isNamedByTenant ? await ctx.live.kind(step.kind) : undefined;
    const placement = kind && { step, kind, key: { name: step.name }, tenant };
    const live = placement && isTenantsOwn(placement) && (await ctx.live.get(kind, step.name));
    if (live) yield { placement, live };
  }
}

export async function relinkOwnObjects(
  ctx: BaseContext,
  namespace: KubernetesObject,
  target: NamespaceInitTarget,
): Promise<void> {
  for await (const { placement, live } of ownObjectsOf(ctx, namespace, target))
    await relink(ctx, placement, live);
}

/** Names what Kubernetes will not delete along with the namespace. */
export async function reportLeftBehind(
  ctx: BaseContext,
  namespace: KubernetesObject,
  target: NamespaceInitTarget,
): Promise<void> {
  const { name, uid } = namespace.metadata;
  const left: string[] = [];
  for await (const { placement, live } of ownObjectsOf(ctx, namespace, target)) {
    const { ownerReferences = [], deletionTimestamp } = live.metadata;
    if (!deletionTimestamp && !ownerReferences.some((it) => it.uid === uid))
      left.push(describeObject(placement.step));
  }
  if (left.length === 0) return;
  const message = `namespace ${name} is gone, and leaves ${left.join(', ')}; delete what is no longer wanted`;
  ctx.log.warn({ target: target.metadata.name }, message);
  ctx.event({ object: target, type: 'Warning', reason: 'LeftBehind', message });
}
