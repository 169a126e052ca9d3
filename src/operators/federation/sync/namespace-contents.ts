// Deleting a Namespace deletes all that it holds, so its contents are read from the member first.

import { isPaused, type BaseContext, type Client } from '../../../index.js';
import type { FederatedObject } from '../api/federated.js';
import { noneIfNotInstalled, readTypes } from '../reads.js';
import { isManaged } from '../rules/adoption.js';
import { isOrphanedCopy } from '../rules/deletion.js';
import { held, holdsData, valuablesAmong, type Content, type Kept } from '../rules/removal.js';
import type { Setup } from '../rules/setup.js';
import { codes } from '../rules/status.js';

interface NamespaceRun {
  readonly setup: Setup;
  /** The FederatedNamespace. */
  readonly object: FederatedObject;
  readonly ctx: BaseContext;
}

/**
 * Why a Namespace must outlast a change of placement, if it must. It waits for the copies in it too,
 * since each of those has its own reasons to stay.
 */
export async function whyNamespaceStays(
  live: Client,
  namespace: string,
  member: string,
): Promise<Kept | undefined> {
  const kinds = (await live.kinds()).filter(
    ({ scope, kind, verbs }) =>
      scope === 'Namespaced' &&
      kind !== 'Event' &&
      ['list', 'delete'].every((verb) => verbs.includes(verb)),
  );
  const lists = kinds.map(async (kind): Promise<Content[]> => {
    const objects = await live.list(kind, { namespace, metadataOnly: true });
    return objects.map(({ metadata }) => ({ kind, metadata }));
  });
  const valuables = valuablesAmong((await Promise.all(lists)).flat(), kinds);
  if (valuables.length === 0) return undefined;
  const foreign = valuables.filter((it) => holdsData(it.kind) || !isManaged(it));
  if (foreign.length > 0) return held(codes.held, member, `the Namespace holds ${listOf(foreign)}`);
  return { code: codes.removing };
}

/** Names the copies in a member's Namespace that must not be deleted with it. */
export async function protectedCopiesIn(
  { setup, object, ctx }: NamespaceRun,
  member: string,
): Promise<{ orphaned: string; paused: string }> {
  const namespace = object.metadata.name;
  const options = { namespace, metadataOnly: true };
  const types = (await readTypes(ctx.live, setup)).filter((it) => it.target.scope === 'Namespaced');
  const lists = types.map(async ({ federated, target }) => {
    // The host is read first: an object that is gone by then has had its copies deleted or orphaned.
    const objects = (await ctx.live.list(federated, options).catch(noneIfNotInstalled)) ?? [];
    const sources = new Map(objects.map(({ metadata }) => [metadata.name, metadata]));
    const copies = await ctx.cluster(member).live.list(target, options).catch(noneIfNotInstalled);
    return (copies ?? []).map((copy) => {
      const { metadata } = copy;
      const source = sources.get(metadata.name);
      const isOrphaned = isOrphanedCopy(copy, source);
      return {
        kind: target,
        metadata,
        isOrphaned,
        isPaused: isManaged(copy) && isPaused(source && { metadata: source }),
      };
    });
  });
  const copies = (await Promise.all(lists)).flat();
  return {
    orphaned: listOf(copies.filter((it) => it.isOrphaned)),
    paused: listOf(copies.filter((it) => it.isPaused)),
  };
}

/** Empty if there are none. */
function listOf(contents: readonly Content[]): string {
  const shown = contents
    .toSorted((a, b) => Number(holdsData(b.kind)) - Number(holdsData(a.kind)))
    .slice(0, 3)
    .map(({ kind, metadata }) => `${kind.kind} ${metadata.name}`);
  const more = contents.length - shown.length;
  return shown.join(', ') + (more > 0 ? ` and ${more} more` : '');
}
