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
import { checkExisting, createOnce } from './create-once.js';
import { differencesOf, patchOf } from './differences.js';
import { confirmed } from './existing.js';
import { describeObject, groupKindOf, type Placement } from './plan.js';
import { isSomeTenants, wasWrittenByController } from './tenant-link.js';

/** `<target>/<revision>/<hash of the stated object>`. */
const sourceAnnotation = 'kubeloop.dev/synced-from';
const fieldManager = 'tenant-init/shared';

export async function keepShared(
  ctx: BaseContext,
  placement: Placement,
  cached: KubernetesObject | undefined,
): Promise<void> {
  const { kind, key, step } = placement;
  if (groupKindOf(step) === 'secret.') {
    await (cached ? checkExisting(ctx, placement, cached) : createOnce(ctx, placement, false));
    return;
  }
  const { target, revision, isTrial } = step.synced!;
  const hash = createHash('sha256').update(stringifyJson(step.manifest)).digest('hex').slice(0, 16);
  const stored = cached?.metadata.annotations?.[sourceAnnotation]?.split('/');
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
  const annotations = {
    ...step.manifest.metadata.annotations,
    [sourceAnnotation]: `${target}/${revision}/${hash}`,
  };
  let base = cached;
  try {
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
  } catch (error) {
    // If another tenant's run was first, its write wakes this one. Admission can also answer with a conflict.
    const now = isConflict(error) && (await ctx.live.get(kind, key));
    if (!now || now.metadata.resourceVersion === base?.metadata.resourceVersion) throw error;
  }
}
