import { isDeepStrictEqual } from 'node:util';
import type { BaseContext, ClusterContext, KubernetesObject } from '../../../index.js';
import { PolicyBinding } from '../api/binding.js';
import { KubeFedCluster } from '../api/core.js';
import { readConfig } from '../reads.js';
import { confirmedMembers, type Kept } from '../rules/removal.js';
import { codes } from '../rules/status.js';
import type { RegisteredMember } from '../sync/host-state.js';
import type { Source } from '../sync/source.js';
import { pauseOf, storesHistory, type Bound } from './bound-object.js';
import { readFederated, readFederatedNamespace, readPolicy } from './claims.js';
import { templateVersionOf } from './record.js';
import { sizeOfChange } from './removal-count.js';
import type { BindingSetup } from './setup.js';

/** A binding as the engine's source, for one run. */
export function bindingSource(
  setup: BindingSetup,
  bound: Bound,
  members: readonly RegisteredMember[],
  ctx: BaseContext,
): Source {
  const { target } = setup.type;
  const { template, binding } = bound;
  const { namespace } = template.metadata;
  const isAsRead = async (hub: Pick<ClusterContext, 'get'>): Promise<boolean> => {
    const [latest, policy, limit] = await Promise.all([
      hub.get(target, template.metadata),
      bound.policy && readPolicy(hub, namespace, binding.spec.policy),
      readFederatedNamespace(hub, setup, namespace),
    ]);
    return (
      latest !== undefined &&
      templateVersionOf(latest) === templateVersionOf(template) &&
      isSame(policy, bound.policy) &&
      isSame(limit, typeof bound.limit === 'string' ? undefined : bound.limit)
    );
  };
  const readShared = () =>
    Promise.all([
      isAsRead(ctx.live),
      ctx.live.get(PolicyBinding, binding.metadata),
      readFederated(ctx.live, setup, template.metadata),
      readConfig(ctx.live, setup),
    ]);
  let shared: ReturnType<typeof readShared> | undefined;
  return {
    holder: binding,
    storesHistory: storesHistory(target),
    hasChanged: async () => !(await isAsRead(ctx)),
    async readLeaving({ name }) {
      const [[isCurrent, stored, federated, config], cluster] = await Promise.all([
        (shared ??= readShared()),
        ctx.live.get(KubeFedCluster, { namespace: setup.namespace, name }),
      ]);
      const cached = members.find((it) => it.name === name)?.cluster;
      if (!isCurrent || federated || !stored || !isSame(stored, binding, false)) return undefined;
      if (!cluster || !isSame(cluster, cached)) return undefined;
      if (pauseOf({ ...bound, binding: stored }, cluster, config)) return undefined;
      return {
        isConfirmed: confirmedMembers(stored.metadata).includes(name),
        lastWait: binding.spec.neededIn?.includes(name) ? neededIn(name) : undefined,
        sizeOfChange: () => sizeOfChange(setup, bound, cluster, ctx),
      };
    },
  };
}

/** A namespace that is no longer allowed in a member loses its workloads there first. */
function neededIn(member: string): Kept {
  const message = `The copy stays in cluster "${member}" while a workload there needs it`;
  return { code: codes.removing, message };
}

/** Whether two reads of an object show the same wishes. Its status does not count. */
function isSame(
  a: KubernetesObject | undefined,
  b: KubernetesObject | undefined,
  withMetadata = true,
): boolean {
  const wishesOf = (it: KubernetesObject | undefined): unknown[] => {
    const { uid, generation, labels, annotations } = it?.metadata ?? {};
    return [uid, generation, withMetadata && [labels, annotations]];
  };
  return isDeepStrictEqual(wishesOf(a), wishesOf(b));
}
