/*
 * A synced object that several tenants state, such as one ClusterRole for all.
 *
 * It can be the child of none of them, so it is never deleted, and whichever tenant finds it out of
 * step writes it. Canaries leave it alone, since an edit of it would reach everyone.
 *
 * What can go wrong: tenants may state it differently. It records what it was written from, so the
 * second one fails and they do not take turns. A Secret is only created and checked, since anyone who
 * may read that record could crack a hash of its values.
 */
import { createHash } from 'node:crypto';
import {
  isConflict,
  KubeloopError,
  stringifyJson,
  type BaseContext,
  type KubernetesObject,
} from '../../../index.js';
import { checkExisting, createOnce, type Presence } from './create-once.js';
import { differencesOf, patchOf } from './differences.js';
import { confirmed } from './existing.js';
import { describeObject, groupKindOf, type Placement } from './plan.js';
import { isSomeTenants, wasWrittenByController } from './tenant-link.js';

/** `<target>/<revision>/<hash of the stated object>`. */
const sourceAnnotation = 'kubeloop.dev/synced-from';
const fieldManager = 'tenant-init/shared';

const maxAttempts = 5;

/** After a conflict, the object is judged again as the server has it. */
export async function keepShared(
  ctx: BaseContext,
  placement: Placement,
  cached: KubernetesObject | undefined,
): Promise<Presence> {
  for (let seen = cached, attempt = 1; ; attempt++) {
    if (seen?.metadata.deletionTimestamp) return 'terminating';
    try {
      await keepAsSeen(ctx, placement, seen, sourceOf(cached)?.[1]);
      return 'existing';
    } catch (error) {
      if (!isConflict(error) || attempt === maxAttempts) throw error;
      const now = await ctx.live.get(placement.kind, placement.key);
      // Admission can answer with a conflict though nothing has changed.
      if (now?.metadata.resourceVersion === seen?.metadata.resourceVersion) throw error;
      seen = now;
    }
  }
}

function sourceOf(object: KubernetesObject | undefined): string[] | undefined {
  return object?.metadata.annotations?.[sourceAnnotation]?.split('/');
}

/** `firstRevision` is the one that the object had when this run first read it. */
async function keepAsSeen(
  ctx: BaseContext,
  placement: Placement,
  cached: KubernetesObject | undefined,
  firstRevision: string | undefined,
): Promise<void> {
  const { kind, key, step } = placement;
  if (groupKindOf(step) === 'secret.') {
    await (cached ? checkExisting(ctx, placement, cached) : createOnce(ctx, placement, false));
    return;
  }
  const { target, revision, isTrial } = step.synced!;
  const hash = createHash('sha256').update(stringifyJson(step.manifest)).digest('hex').slice(0, 16);
  const stored = sourceOf(cached);
  if (cached && stored?.[0] !== target) {
    // It may be from before `sync` was turned on. Anyone else's, or one tenant's own, is only checked.
    const live = !stored && !isSomeTenants(cached) && (await ctx.live.get(kind, key));
    if (!live || !wasWrittenByController(live)) {
      await checkExisting(ctx, placement, cached);
      return;
    }
  }
  if (cached && isTrial) return;
  const drift = cached ? await confirmed(ctx, placement, cached, differencesOf(step, cached)) : [];
  if (stored?.[2] === hash && drift.length === 0) return;
  if (stored?.[1] === revision && stored[2] !== hash) {
    throw new KubeloopError(
      `${describeObject(step)} is shared, and another namespace states it differently; put .Namespace in its name`,
    );
  }
  // That revision may be newer than this run's.
  if (stored && stored[1] !== firstRevision && stored[1] !== revision)
    throw new KubeloopError(`${describeObject(step)} has just been written from another revision`);
  const annotations = {
    ...step.manifest.metadata.annotations,
    [sourceAnnotation]: `${target}/${revision}/${hash}`,
  };
  let base = cached;
  const extras = drift.filter(({ type }) => type === 'extra');
  if (extras.length > 0)
    base = await ctx.patch(kind, key, patchOf(extras, cached!.metadata.resourceVersion));
  // No stored object has the version 1, so that one allows only a creation.
  const resourceVersion = base?.metadata.resourceVersion ?? '1';
  const metadata = {
    ...step.manifest.metadata,
    namespace: key.namespace,
    annotations,
    resourceVersion,
  };
  await ctx.live.apply(kind, { ...step.manifest, metadata }, { fieldManager, force: true });
}
