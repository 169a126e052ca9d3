// Creates one object, or makes sure that the one that exists is as stated.
import { isDeepStrictEqual } from 'node:util';
import {
  defineState,
  isAlreadyExists,
  type BaseContext,
  type KubernetesObject,
} from '../../../index.js';
import { completeExisting } from './existing.js';
import { objectIdOf, type Placement } from './plan.js';
import { isTenantsOwn, linkedManifestOf, relink, removeIfFormer } from './tenant-link.js';

export type Presence = 'created' | 'existing' | 'terminating';

/** The `requeueAfter` for a change that no watch will report. */
export const recheckMs = 1000;

/** Objects that were found to be as stated. A webhook may have rewritten one that this process created. */
const accepted = defineState('object', () => new Map<string, unknown>());

export const forgetAccepted = (ctx: BaseContext): void => ctx.state(accepted).clear();

const versionOf = ({ step }: Placement, { metadata }: KubernetesObject): unknown => [
  metadata.uid,
  metadata.generation ?? metadata.resourceVersion,
  step.manifest,
];

/** A quota is charged even for a create that finds the object there, so a likely one is looked for first. */
export async function createOnce(
  ctx: BaseContext,
  placement: Placement,
  isLikely: boolean,
): Promise<Presence> {
  const { kind, key } = placement;
  const before = isLikely ? await ctx.live.get(kind, key).catch(() => undefined) : undefined;
  const live = before ?? (await create(ctx, placement));
  if (!live) return 'created';
  if (live.metadata.deletionTimestamp) return 'terminating';
  if (!isTenantsOwn(placement)) return checkExisting(ctx, placement, live);
  if (await removeIfFormer(ctx, placement, live))
    return (await create(ctx, placement)) ? 'terminating' : 'created';
  return checkExisting(ctx, placement, await relink(ctx, placement, live));
}

export async function checkExisting(
  ctx: BaseContext,
  placement: Placement,
  live: KubernetesObject,
): Promise<'existing'> {
  const [known, id, version] = [
    ctx.state(accepted),
    objectIdOf(placement.step),
    versionOf(placement, live),
  ];
  if (isDeepStrictEqual(known.get(id), version)) return 'existing';
  await completeExisting(ctx, placement, live);
  known.set(id, version);
  return 'existing';
}

/** Resolves to the object that is in the way, if there is one. */
async function create(
  ctx: BaseContext,
  placement: Placement,
): Promise<KubernetesObject | undefined> {
  const { kind, key, step } = placement;
  const manifest = linkedManifestOf(placement);
  try {
    const metadata = { ...manifest.metadata, namespace: key.namespace };
    const created = await ctx.create(kind, { ...manifest, metadata }, { owner: false });
    ctx.state(accepted).set(objectIdOf(step), versionOf(placement, created));
    return undefined;
  } catch (error) {
    // Quotas and allocators refuse an object before the server notices that it has it already.
    const reading = ctx.live.get(kind, key);
    const live = await (isAlreadyExists(error) ? reading : reading.catch(() => undefined));
    if (!live) throw error;
    return live;
  }
}
