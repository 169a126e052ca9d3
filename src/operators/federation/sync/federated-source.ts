import { isDeepStrictEqual } from 'node:util';
import type { BaseContext } from '../../../index.js';
import { KubeFedCluster } from '../api/core.js';
import type { FederatedObject } from '../api/federated.js';
import { ReplicaSchedulingPreference, schedulableKinds } from '../api/scheduling.js';
import { noneIfNotInstalled, readConfig, readLimit } from '../reads.js';
import type { NamespaceLimit } from '../rules/placement.js';
import { confirmedMembers, isLeaving, isOwnEdit } from '../rules/removal.js';
import type { Setup } from '../rules/setup.js';
import { sizeOfChange } from './removal-count.js';
import type { Source } from './source.js';

/** A federated object as the engine's source, for one run. */
export function federatedSource(
  setup: Setup,
  object: FederatedObject,
  limit: NamespaceLimit,
  ctx: BaseContext,
): Source {
  const { metadata } = object;
  const { federated } = setup.type;
  const readShared = () =>
    Promise.all([
      ctx.live.get(federated, metadata),
      readLimit(ctx.live, setup, metadata.namespace),
      readConfig(ctx.live, setup),
      setup.schedules && schedulableKinds.includes(federated.kind)
        ? ctx.live.get(ReplicaSchedulingPreference, metadata).catch(noneIfNotInstalled)
        : undefined,
    ]);
  let shared: ReturnType<typeof readShared> | undefined;
  return {
    holder: object,
    storesHistory: true,
    async hasChanged() {
      const latest = await ctx.get(federated, metadata.name);
      const latestLimit = await readLimit(ctx, setup, metadata.namespace);
      return !isDeepStrictEqual(intentOf(latest, latestLimit), intentOf(object, limit));
    },
    async readLeaving(member) {
      const [[stored, storedLimit, config, preference], cluster] = await Promise.all([
        (shared ??= readShared()),
        ctx.live.get(KubeFedCluster, { namespace: setup.namespace, name: member.name }),
      ]);
      if (stored?.metadata.uid !== metadata.uid || !cluster) return undefined;
      const live = { object: stored, limit: storedLimit, cluster, config, preference };
      if (!isLeaving(live, member.registration)) return undefined;
      // The member's version is that of the cached object, and says nothing of a later one.
      const isOwn = stored.metadata.generation === metadata.generation && isOwnEdit(stored, member);
      return {
        isConfirmed: confirmedMembers(stored.metadata).includes(member.name),
        sizeOfChange: async () => (isOwn ? 0 : sizeOfChange({ setup, ctx }, live)),
      };
    },
  };
}

/** What the user has asked for. Annotations count, because an edit of them moves no generation. */
function intentOf(object: FederatedObject | undefined, limit: NamespaceLimit): unknown {
  const { generation, annotations } = object?.metadata ?? {};
  return [generation, annotations, typeof limit === 'string' ? limit : limit.spec?.placement];
}
