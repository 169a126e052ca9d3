/*
 * One object of a target with `spec.sync`.
 *
 * What the controller made becomes a child of the namespace, so `ctx.apply` repairs it and `prune`
 * removes it. An object that was there first must not conflict. It then has the stated fields kept in
 * step, and is never deleted. `shared-object.ts` has those that tenants share.
 */
import {
  defineState,
  type ApplyOptions,
  type BaseContext,
  type KubernetesObject,
} from '../../../index.js';
import { checkExisting, type Presence } from './create-once.js';
import { differencesOf, isPolicy, patchOf } from './differences.js';
import { additionsManager, confirmed, missingFieldsOf } from './existing.js';
import { isInside, objectIdOf, type Placement } from './plan.js';
import { keepShared } from './shared-object.js';
import {
  hasMarkOf,
  holdsData,
  isTenantsOwn,
  namespaceManager,
  removeIfFormer,
  syncedAnnotation,
  wasWrittenByController,
  withMark,
} from './tenant-link.js';

const childMark = 'kubeloop.dev/child-of-namespace-init.namespace-init';

export const syncingTargetOf = ({ metadata }: KubernetesObject): string | undefined =>
  metadata.annotations?.[syncedAnnotation];

type Role = 'child' | 'borrowed';

/** What this process has applied, so that it still knows an object that someone has replaced. */
const roles = defineState('object', () => new Map<string, Role>());
/** The versions of policies whose unstated fields were found to be defaults. */
const onlyDefaults = defineState('object', () => new Map<string, string>());

export async function keepInStep(ctx: BaseContext, placement: Placement): Promise<Presence> {
  const { kind, key, step, tenant } = placement;
  const cached = await ctx.get(kind, key);
  if (cached?.metadata.deletionTimestamp) return 'terminating';
  if (!isInside(placement) && !step.isExclusive()) return keepShared(ctx, placement, cached);

  const role = cached ? await roleOf(ctx, placement, cached) : 'child';
  if (!role) return checkExisting(ctx, placement, cached!);
  const isMarked = role === 'child' && isTenantsOwn(placement);
  const manifest = isMarked ? withMark(step.manifest, tenant) : step.manifest;
  const annotations = { ...manifest.metadata.annotations, [syncedAnnotation]: step.synced!.target };
  const metadata = { ...manifest.metadata, namespace: key.namespace, annotations };
  // Fields that were set before `sync` was turned on are inherited, so that an edit can remove them.
  const options: ApplyOptions =
    role === 'child'
      ? {
          adopt: Boolean(cached),
          onDelete: holdsData(step) ? 'keep' : 'delete',
          takeOver: [namespaceManager],
        }
      : { owner: false, takeOver: [additionsManager] };
  const stored = await ctx.apply(kind, { ...manifest, metadata }, options);
  ctx.state(roles).set(objectIdOf(step), role);
  if (isPolicy(step)) await removeExtras(ctx, placement, stored);
  return 'existing';
}

/** `undefined` for someone else's object outside the tenant, which is never written. */
async function roleOf(
  ctx: BaseContext,
  placement: Placement,
  cached: KubernetesObject,
): Promise<Role | undefined> {
  const { kind, key, step, tenant } = placement;
  const isOwn = isTenantsOwn(placement);
  if (isOwn ? hasMarkOf(tenant, cached) : cached.metadata.annotations?.[childMark]) return 'child';
  const remembered = ctx.state(roles).get(objectIdOf(step));
  if (remembered) return remembered;
  if (!isOwn && syncingTargetOf(cached)) return 'borrowed';
  const live = await ctx.live.get(kind, key);
  if (!live || (isOwn && (await removeIfFormer(ctx, placement, live)))) return 'child';
  // A cluster-scoped object with no mark is from release 0.1.0, and is never deleted.
  if (wasWrittenByController(live)) return kind.scope === 'Cluster' ? 'borrowed' : 'child';
  if (isOwn && syncingTargetOf(live)) return 'borrowed';
  if (!isInside(placement)) return undefined;
  await missingFieldsOf(ctx, placement, live);
  return 'borrowed';
}

/** An apply leaves alone a field that it does not state, such as an `ingress` that opens a NetworkPolicy. */
async function removeExtras(
  ctx: BaseContext,
  placement: Placement,
  stored: KubernetesObject,
): Promise<void> {
  const { uid, generation, resourceVersion } = stored.metadata;
  const [known, id] = [ctx.state(onlyDefaults), objectIdOf(placement.step)];
  const version = `${uid}/${generation ?? resourceVersion}`;
  if (known.get(id) === version) return;
  const found = differencesOf(placement.step, stored).filter(({ type }) => type === 'extra');
  const extras = await confirmed(ctx, placement, stored, found);
  if (extras.length > 0) await ctx.patch(placement.kind, stored, patchOf(extras, resourceVersion));
  else if (found.length > 0) known.set(id, version);
}
