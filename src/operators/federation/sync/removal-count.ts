import { defineState, type BaseContext } from '../../../index.js';
import { KubeFedCluster } from '../api/core.js';
import { isNamespaceKind } from '../api/federated.js';
import { noneIfNotInstalled, readTypes } from '../reads.js';
import type { Member, NamespaceLimit } from '../rules/placement.js';
import {
  causesOf,
  countRemovals,
  isOwnEdit,
  memberOf,
  type LivePlacement,
  type WideCause,
} from '../rules/removal.js';
import type { Setup } from '../rules/setup.js';

const countLifetimeMs = 10_000;

/** One change wakes many objects of many types. They share one count, the oldest first here. */
const recentCounts = defineState(
  'operator',
  () => new Map<string, { readonly expires: number; readonly count: Promise<number> }>(),
);

/**
 * How many copies, of all types, go by the same change of the member's labels or of the
 * FederatedNamespace as this one. Every removal asks first, so none is made before the count.
 */
export async function sizeOfChange(
  { setup, ctx }: { readonly setup: Setup; readonly ctx: BaseContext },
  { object, limit, cluster }: LivePlacement,
): Promise<number> {
  const member = memberOf(cluster);
  if (isOwnEdit(object, member)) return 0;
  const counts = causesOf(object, limit, member).map((cause) => {
    const { uid, resourceVersion } = (
      cause === 'namespace' && typeof limit === 'object' ? limit : cluster
    ).metadata;
    return shared(ctx, `${uid} ${resourceVersion}`, async () => {
      if (cause === 'labels') return count(setup, ctx, cause, [member], setup.namespaces?.[0]);
      const clusters = await ctx.live.list(KubeFedCluster, { namespace: setup.namespace });
      return count(setup, ctx, cause, clusters.map(memberOf), object.metadata.namespace);
    });
  });
  return Math.max(0, ...(await Promise.all(counts)));
}

function shared(ctx: BaseContext, change: string, work: () => Promise<number>): Promise<number> {
  const counts = ctx.state(recentCounts);
  const now = performance.now();
  for (const [key, { expires }] of counts) {
    if (expires > now) break;
    counts.delete(key);
  }
  const known = counts.get(change);
  if (known) return known.count;
  const count = work();
  counts.set(change, { expires: now + countLifetimeMs, count });
  count.catch(() => counts.delete(change));
  return count;
}

async function count(
  setup: Setup,
  { live }: BaseContext,
  cause: WideCause,
  members: readonly Member[],
  namespace: string | undefined,
): Promise<number> {
  const types = await readTypes(live, setup);
  const limitKind = types.find(({ target }) => isNamespaceKind(target))?.federated;
  const namespaces = limitKind ? await live.list(limitKind, { namespace }) : [];
  const limits = new Map(
    namespaces
      .filter(({ metadata }) => metadata.name === metadata.namespace)
      .map((it) => [it.metadata.namespace, it]),
  );
  const limitOf = (name: string | undefined): NamespaceLimit =>
    limits.get(name) ?? (setup.settings.isLimited ? 'anywhere' : 'nowhere');
  let total = 0;
  for (const { federated, target } of types) {
    if (namespace !== undefined && target.scope === 'Cluster') continue;
    try {
      for await (const { items } of live.pages(federated, { namespace })) {
        const objects = items.map((object) => ({
          object,
          limit:
            target.scope === 'Cluster' ? ('anywhere' as const) : limitOf(object.metadata.namespace),
        }));
        total += countRemovals(cause, objects, members);
      }
    } catch (error) {
      noneIfNotInstalled(error);
    }
  }
  return total;
}
