import {
  defineState,
  type BaseContext,
  type Client,
  type KubernetesObject,
  type Resource,
} from '../../../index.js';
import { keyOf } from '../../shared.js';
import { KubeFedCluster } from '../api/core.js';
import { isNamespaceKind, type FederatedObject } from '../api/federated.js';
import { ReplicaSchedulingPreference } from '../api/scheduling.js';
import { noneIfNotInstalled, readTypes } from '../reads.js';
import type { Member, NamespaceLimit } from '../rules/placement.js';
import {
  beforeScheduling,
  causesOf,
  countRemovals,
  memberOf,
  type LivePlacement,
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
  { object, limit, cluster, preference }: LivePlacement,
): Promise<number> {
  const member = memberOf(cluster);
  const counts = causesOf(beforeScheduling(object, preference), limit, member).map((cause) => {
    const edited = cause === 'namespace' && typeof limit === 'object' ? limit : undefined;
    const { uid, resourceVersion } = (edited ?? cluster).metadata;
    return shared(ctx, `${uid} ${resourceVersion}`, async () => {
      if (!edited) return countDue(ctx.live, setup, { member });
      const clusters = await ctx.live.list(KubeFedCluster, { namespace: setup.namespace });
      return countDue(ctx.live, setup, { limit: edited, members: clusters.map(memberOf) });
    });
  });
  return Math.max(0, ...(await Promise.all(counts)));
}

function shared(ctx: BaseContext, change: string, work: () => Promise<number>): Promise<number> {
  const counts = ctx.state(recentCounts);
  const now = ctx.now().getTime();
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

/** A member with its present labels, or a FederatedNamespace that takes the place of the stored one. */
type WideChange =
  | { readonly member: Member; readonly limit?: undefined }
  | { readonly limit: FederatedObject; readonly members: readonly Member[] };

/** How many copies, of all types, are due for removal by one change. `host` must not be a cache. */
export async function countDue(
  host: Client,
  setup: Pick<Setup, 'namespace' | 'settings'>,
  change: WideChange,
): Promise<number> {
  const { isLimited, schedules } = setup.settings;
  const namespace = change.limit?.metadata.namespace ?? (isLimited ? setup.namespace : undefined);
  const types = await readTypes(host, setup);
  const limitKind = types.find(({ target }) => isNamespaceKind(target))?.federated;
  const list = async <T extends KubernetesObject>(kind: Resource<T> | undefined) => {
    const found = kind && (await host.list(kind, { namespace }).catch(noneIfNotInstalled));
    return new Map(found?.map((it) => [keyOf(it.metadata), it]));
  };
  const limits = await list(limitKind);
  const preferences = await list(schedules ? ReplicaSchedulingPreference : undefined);
  const limitOf = (name = ''): NamespaceLimit =>
    change.limit ??
    limits.get(keyOf({ namespace: name, name })) ??
    (isLimited ? 'anywhere' : 'nowhere');
  let total = 0;
  for (const { federated, target } of types) {
    if (namespace !== undefined && target.scope === 'Cluster') continue;
    try {
      for await (const { items } of host.pages(federated, { namespace })) {
        const objects = items.map((object) => ({
          object: beforeScheduling(object, preferences.get(keyOf(object.metadata))),
          limit:
            target.scope === 'Cluster' ? ('anywhere' as const) : limitOf(object.metadata.namespace),
        }));
        total += change.limit
          ? countRemovals('namespace', objects, change.members)
          : countRemovals('labels', objects, [change.member]);
      }
    } catch (error) {
      noneIfNotInstalled(error);
    }
  }
  return total;
}
