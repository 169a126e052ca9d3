/*
 * A claim that is restored from a backup has a new UID, and starts again. What was made for it before
 * is restored too, under names that hold the old UID. So each such object says which claim it is for.
 * Two claims cannot have one name at once, so a claim proves that the others of its name are gone.
 */
import type { PersistentVolumeClaim } from '../../../api/core/v1.js';
import type { BaseContext, KubernetesObject, Resource } from '../../../index.js';
import { keyOf } from '../../shared.js';
import type { Names } from './names.js';

/** The annotation that says which claim an object was made for. */
export function claimMark(
  { metadata }: PersistentVolumeClaim,
  names: Names,
): Record<string, string> {
  return { [names.claim]: `${keyOf(metadata)}/${metadata.uid}` };
}

/** For the `uses` entry of each kind that {@link listFormer} is asked about. */
export function claimIndexes(names: Names) {
  return {
    madeFor({ metadata }: KubernetesObject): string[] {
      const [, claim, uid] = /^(.+)\/(.+)$/.exec(metadata.annotations?.[names.claim] ?? '') ?? [];
      // A copy under another name has the annotation too, and is not ours.
      return [`prime-${uid}`, `populate-${uid}`].includes(metadata.name) && claim ? [claim] : [];
    },
  };
}

interface FormerQuery {
  readonly namespace: string;
  readonly claim: PersistentVolumeClaim;
  readonly labels?: Readonly<Record<string, string>>;
}

/** The objects that were made for earlier claims of this claim's name. */
export async function listFormer<T extends KubernetesObject>(
  ctx: BaseContext,
  kind: Resource<T>,
  { claim, ...scope }: FormerQuery,
): Promise<T[]> {
  const made = await ctx.list(kind, { ...scope, index: { madeFor: keyOf(claim.metadata) } });
  return made.filter(({ metadata }) => !metadata.name.endsWith(claim.metadata.uid));
}
