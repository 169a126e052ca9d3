import type { Deployment } from '../../../api/apps/v1.js';
import { Pod } from '../../../api/core/v1.js';
import {
  defineController,
  isConflict,
  TerminalError,
  type BaseContext,
  type ClusterInfo,
  type Controller,
} from '../../../index.js';
import { messageOf } from '../../shared.js';
import { KubeFedCluster } from '../api/core.js';
import type { FederatedObject } from '../api/federated.js';
import { ReplicaSchedulingPreference } from '../api/scheduling.js';
import { copiesUse, limitUses, readCopy, readLimit } from '../reads.js';
import { isReady } from '../rules/cluster.js';
import { selected } from '../rules/placement.js';
import {
  checkPreferences,
  loadOf,
  replicaCounts,
  scheduledReplicas,
  withReplicas,
  type Candidate,
  type Load,
} from '../rules/scheduling.js';
import type { Setup } from '../rules/setup.js';
import type { Installation } from './installation.js';
import { clustersUse } from './members.js';

/** Pods are not watched, so a workload with unready replicas is requeued after this delay. */
const recheckDelayMs = 10_000;
const conflictDelayMs = 100;

/** Writes the placement and the replica overrides that a ReplicaSchedulingPreference asks for. */
export function scheduler(setup: Setup, installation: Installation): Controller {
  const { type, namespaces, revision } = setup;
  return defineController({
    name: `rsp-${type.name}`,
    revision,
    for: { kind: ReplicaSchedulingPreference, namespaces, readOnly: true },
    uses: [
      { kind: type.federated, clusters: 'hub', namespaces, wakeOn: 'generation' },
      { ...copiesUse(setup), readOnly: true },
      clustersUse(installation),
      ...limitUses(setup),
    ],
    backoff: { first: 250, max: 60_000 },
    async reconcile({ metadata: { namespace, name }, spec }, ctx) {
      if (spec?.targetKind !== type.federated.kind) return;
      const object = await ctx.get(type.federated, name);
      if (!object || object.metadata.deletionTimestamp) return;
      const key = `${namespace}/${name}`;
      const limit = spec.intersectWithClusterSelector && (await readLimit(ctx, setup, namespace));
      if (limit === 'nowhere') return;
      let members = await ctx.clusters();
      try {
        checkPreferences(key, spec);
        const selectors = !limit ? [] : limit === 'anywhere' ? [object] : [object, limit];
        for (const it of selectors)
          members = selected({ clusterSelector: it.spec?.placement?.clusterSelector }, members);
      } catch (error) {
        ctx.event('Warning', 'SchedulingFailed', messageOf(error));
        throw new TerminalError(messageOf(error));
      }
      // Wait for a member that is connecting: that takes seconds, and a plan without it would soon
      // be undone.
      if (members.some(({ state }) => state === 'connecting')) return;

      const loads = await readLoads(setup, object, members, ctx);
      if (loads.length === 0) return;
      const next = withReplicas(object.spec ?? {}, replicaCounts(key, spec, loads));
      if (!next) return;
      await ctx.update(type.federated, { ...object, spec: next }).catch((error: unknown) => {
        // A conflict is expected: the sync controller often writes the object's status at the same
        // time.
        if (!isConflict(error)) throw error;
        ctx.requeueAfter(conflictDelayMs);
      });
    },
  });
}

/**
 * The members that may get replicas, with their load. One that cannot be read is assumed to run
 * what it was given.
 */
async function readLoads(
  setup: Setup,
  object: FederatedObject,
  members: readonly ClusterInfo[],
  ctx: BaseContext,
): Promise<Candidate[]> {
  const scheduled = scheduledReplicas(object.spec);
  const loads = members.map(async ({ name, state }) => {
    const presumed = { name, current: scheduled.get(name) };
    if (state === 'unreachable') return [presumed];
    if (state === 'disabled')
      return scheduled.has(name) && (await isInGrace(setup, name, ctx)) ? [presumed] : [];
    const load = await readLoad(setup, object, name, ctx).catch(() => presumed);
    return [{ ...load, name }];
  });
  return (await Promise.all(loads)).flat();
}

/** Replicas leave an unready member only after `unavailableDelay`. */
async function isInGrace(setup: Setup, name: string, ctx: BaseContext): Promise<boolean> {
  const cluster = await ctx.get(KubeFedCluster, { namespace: setup.namespace, name });
  if (!cluster || isReady(cluster)) return cluster !== undefined;
  const since = Date.parse(cluster.status?.conditions?.[0]?.lastTransitionTime ?? '');
  const left = since + setup.settings.unavailableDelay - Date.now();
  if (left > 0) ctx.requeueAfter(left);
  return left > 0;
}

async function readLoad(
  { type }: Setup,
  { metadata }: FederatedObject,
  name: string,
  ctx: BaseContext,
): Promise<Load> {
  const member = ctx.cluster(name);
  const copy = (await readCopy(member, type.target, metadata)) as Deployment | undefined;
  if (!copy) return {};
  const replicas = copy.spec?.replicas ?? 0;
  if (replicas === (copy.status?.readyReplicas ?? 0)) return { current: replicas };
  ctx.requeueAfter(recheckDelayMs);
  const selection = { namespace: metadata.namespace, labels: copy.spec?.selector };
  return loadOf(replicas, await member.live.list(Pod, selection), new Date());
}
