// Deleting a Namespace deletes all that it holds, so its contents are read from the member first.

import {
  defineState,
  isPaused,
  type BaseContext,
  type Client,
  type GroupKind,
  type ObjectMeta,
  type Resource,
} from '../../../index.js';
import { isConditionTrue } from '../../../status.js';
import { isSameKind, type FederatedObject } from '../api/federated.js';
import { noneIfNotInstalled, readTypes } from '../reads.js';
import { isManaged, isPolicyCopy } from '../rules/adoption.js';
import { isMarkedOrphaned, isOrphanedCopy } from '../rules/deletion.js';
import { at } from '../rules/json.js';
import { kindKeyOf } from '../rules/kinds.js';
import { held, holdsData, valuablesAmong, type Content, type Kept } from '../rules/removal.js';
import type { Setup } from '../rules/setup.js';
import { codes } from '../rules/status.js';
import { readBindings, wishesOf } from './bound-contents.js';

interface NamespaceRun {
  readonly setup: Setup;
  /** The FederatedNamespace. */
  readonly object: FederatedObject;
  readonly ctx: BaseContext;
}

const recheck = defineState('object', () => ({ delayMs: 0 }));

/** What a copy holds is not watched, so one that stays for it is looked at again, ever more rarely. */
export function recheckContents(ctx: BaseContext, stays: boolean): void {
  const state = ctx.state(recheck);
  state.delayMs = stays ? Math.min(state.delayMs * 2 || 250, 60_000) : 0;
  if (stays) ctx.requeueAfter(state.delayMs);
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
  const served = await live.kinds();
  const kinds = contentKindsAmong(served);
  const lists = kinds.map(async (kind): Promise<Content[]> => {
    const objects = await live.list(kind, { namespace, metadataOnly: true });
    return objects.map(({ metadata }) => ({ kind, metadata }));
  });
  const valuables = valuablesAmong((await Promise.all(lists)).flat(), kinds);
  const foreign = valuables.filter((it) => holdsData(it.kind) || !isManaged(it));
  if (foreign.length > 0) return held(codes.held, member, `the Namespace holds ${listOf(foreign)}`);
  // Discovery leaves out an aggregated API that is down, and its objects would go once it is back.
  const apiService = served.find(({ kind }) => kind === 'APIService');
  const services = apiService ? await live.list(apiService) : [];
  const down = services.find(
    (it) => at(it, 'spec', 'service') && !isConditionTrue(it, 'Available'),
  );
  if (down)
    return held(
      codes.held,
      member,
      `the API ${down.metadata.name} is down, so the Namespace cannot be searched`,
    );
  return valuables.length > 0 ? { code: codes.removing } : undefined;
}

/** The copies that must not be deleted with a member's Namespace: the orphaned by name, and the wait for the paused. */
export async function protectedCopiesIn(
  { setup, object, ctx }: NamespaceRun,
  member: string,
  copy: { contentsOf(kinds: readonly Resource[]): Promise<Content[]> },
): Promise<{ orphaned: string; pause: Kept | undefined }> {
  const options = { namespace: object.metadata.name, metadataOnly: true };
  const types = (await readTypes(ctx.live, setup)).filter((it) => it.target.scope === 'Namespaced');
  // The host is read first: an object that is gone by then has had its copies deleted or orphaned.
  const lists = types.map(async ({ federated, target }) => {
    const objects = (await ctx.live.list(federated, options).catch(noneIfNotInstalled)) ?? [];
    return [target, new Map(objects.map(({ metadata }) => [metadata.name, metadata]))] as const;
  });
  const sources = new Map<GroupKind, Map<string, ObjectMeta>>(await Promise.all(lists));
  const bindings = await readBindings(ctx.live, setup, options.namespace);
  const bound = new Map(bindings.map((it) => [idOf(it.spec.resource, it.spec.resource.name), it]));
  // A policy may have placed an object of any kind.
  const targets = types.map(({ target }) => target);
  const others = (setup.hasPolicies ? contentKindsAmong(await ctx.live.kinds()) : []).filter(
    (kind) => !targets.some((it) => isSameKind(it, kind)),
  );
  const contents = (await copy.contentsOf([...targets, ...others])).filter(
    (it) => sources.has(it.kind) || isPolicyCopy(it) || isMarkedOrphaned(it),
  );
  const copies = contents.map((it) => {
    const binding = bound.get(idOf(it.kind, it.metadata.name));
    const source =
      sources.get(it.kind)?.get(it.metadata.name) ?? (binding && wishesOf(binding, member));
    return {
      ...it,
      isOrphaned: isOrphanedCopy(it, source),
      isPaused: isManaged(it) && isPaused(source && { metadata: source }),
    };
  });
  const paused = listOf(copies.filter((it) => it.isPaused));
  const message = `Deletion waits for cluster "${member}", where the Namespace holds the paused ${paused}`;
  return {
    orphaned: listOf(copies.filter((it) => it.isOrphaned)),
    pause: paused ? { code: codes.paused, message } : undefined,
  };
}

/** The kinds whose objects are deleted with a Namespace. */
function contentKindsAmong<K extends Resource & { readonly verbs: readonly string[] }>(
  served: readonly K[],
): K[] {
  return served.filter(
    ({ scope, kind, verbs }) =>
      scope === 'Namespaced' &&
      kind !== 'Event' &&
      ['list', 'delete'].every((verb) => verbs.includes(verb)),
  );
}

function idOf(kind: GroupKind, name: string): string {
  return `${kindKeyOf(kind)}/${name}`;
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
