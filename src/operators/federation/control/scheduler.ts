import type { Deployment } from '../../../api/apps/v1.js';
import { Pod } from '../../../api/core/v1.js';
import {
  defineController,
  defineState,
  isForbidden,
  isNotInstalled,
  TerminalError,
  type BaseContext,
  type Controller,
  type NamespacedMeta,
} from '../../../index.js';
import { messageOf, reportOutcome, tolerateConflict, type Outcome } from '../../shared.js';
import { KubeFedCluster } from '../api/core.js';
import type { FederatedObject } from '../api/federated.js';
import { ReplicaSchedulingPreference } from '../api/scheduling.js';
import { clustersUse, limitUses, readLimit } from '../reads.js';
import { isReady } from '../rules/cluster.js';
import { allowedBy, selected } from '../rules/placement.js';
import {
  checkPreferences,
  loadOf,
  refusedIn,
  replicaCounts,
  scheduledReplicas,
  takenIn,
  withReplicas,
  type Candidate,
  type Load,
} from '../rules/scheduling.js';
import type { Setup } from '../rules/setup.js';
import { codes } from '../rules/status.js';
import { isPulled } from '../rules/work.js';
import { readMembers, type RegisteredMember } from '../sync/host-state.js';
import { copiesUses, readCopyIn } from '../sync/pulled-members.js';
import type { Installation } from './installation.js';

/** Pods are not watched, so a workload with unready replicas is requeued after this delay. */
const recheckDelayMs = 10_000;
const conflictDelayMs = 100;
/** A create fails for a moment when the member's Namespace is still on its way. */
const refusalGraceMs = 5000;

/** By member, when its refusal of the copy was first seen. */
const refusals = defineState('object', () => new Map<string, number>());

/** Writes the placement and the replica overrides that a ReplicaSchedulingPreference asks for. */
export function scheduler(setup: Setup, installation: Installation): Controller {
  const { type, namespaces, revision } = setup;
  return defineController({
    name: `rsp-${type.name}`,
    revision,
    for: { kind: ReplicaSchedulingPreference, namespaces, wakeOn: 'generation' },
    uses: [
      { kind: type.federated, clusters: 'hub', namespaces, wakeOn: affectsSchedule },
      ...copiesUses(setup).map((it) => ({ ...it, readOnly: true })),
      clustersUse(installation),
      ...limitUses(setup),
    ],
    backoff: { first: 250, max: 60_000 },
    async reconcile({ metadata, spec }, ctx) {
      if (spec?.targetKind !== type.federated.kind) return;
      const outcome = await schedule(setup, metadata, spec, ctx);
      if (outcome) await reportOutcome(ctx, outcome);
      if (outcome?.is !== 'failed') return;
      ctx.event('Warning', outcome.reason, outcome.message);
      throw new TerminalError(outcome.message);
    },
  });
}

function affectsSchedule(before: FederatedObject, after: FederatedObject): boolean {
  return (
    before.metadata.generation !== after.metadata.generation ||
    [takenIn, refusedIn, unansweredIn].some(
      (members) => members(before).join() !== members(after).join(),
    )
  );
}

function unansweredIn({ status }: FederatedObject): string[] {
  return (status?.clusters ?? []).flatMap((it) => (it.status === codes.pulling ? it.name : []));
}

const waiting = (reason: string, message: string): Outcome => ({ is: 'waiting', reason, message });

/** Gives no outcome if another run follows in a moment. */
async function schedule(
  setup: Setup,
  { namespace, name }: NamespacedMeta,
  spec: NonNullable<ReplicaSchedulingPreference['spec']>,
  ctx: BaseContext,
): Promise<Outcome | undefined> {
  const { federated } = setup.type;
  const key = `${namespace}/${name}`;
  const object = await ctx.get(federated, name);
  if (!object || object.metadata.deletionTimestamp)
    return waiting('TargetNotFound', `there is no ${federated.kind} ${key}`);
  const limit = await readLimit(ctx, setup, namespace);
  if (limit === 'nowhere')
    return waiting('NamespaceNotFederated', `there is no FederatedNamespace ${namespace}`);
  let members = await readMembers(setup, ctx);
  try {
    checkPreferences(key, spec);
    members = allowedBy(limit, members);
    if (spec.intersectWithClusterSelector)
      members = selected({ clusterSelector: object.spec?.placement?.clusterSelector }, members);
  } catch (error) {
    return { is: 'failed', reason: 'SchedulingFailed', message: messageOf(error) };
  }
  // Wait for a member that is connecting: that takes seconds, and a plan without it would soon
  // be undone.
  if (members.some(({ state }) => state === 'connecting')) return undefined;
  // So would one that forgot a pulled member's refusal while its agent looks at a new order.
  if (unansweredIn(object).length > 0) return undefined;

  const loads = await readLoads(setup, object, members, ctx);
  if (loads.length === 0) return waiting('NoClusters', 'no ready member can take the replicas');
  const counts = replicaCounts(key, spec, loads);
  const next = withReplicas(object.spec ?? {}, counts);
  try {
    if (next) await ctx.update(federated, { ...object, spec: next });
  } catch (error) {
    // A conflict is expected: the sync controller often writes the object's status at the same time.
    tolerateConflict(ctx, error, object, conflictDelayMs);
    return undefined;
  }
  const placed = [...counts.values()].reduce((sum, count) => sum + Number(count), 0);
  return placed < spec.totalReplicas
    ? waiting(
        'TooFewPlaced',
        `the members' limits allow ${placed} of ${spec.totalReplicas} replicas`,
      )
    : { is: 'ready', reason: 'Scheduled', message: 'the replicas are divided among the members' };
}

/**
 * The members that may get replicas, with their load. One that cannot be read is assumed to run
 * what it was given.
 */
async function readLoads(
  setup: Setup,
  object: FederatedObject,
  members: readonly RegisteredMember[],
  ctx: BaseContext,
): Promise<Candidate[]> {
  const scheduled = scheduledReplicas(object.spec);
  const taken = takenIn(object);
  const refused = lastingRefusals(object, ctx);
  const loads = members.map(async (member) => {
    const { name, state } = member;
    const presumed = { name, current: scheduled.get(name) };
    if (state === 'unreachable') return [presumed];
    if (state === 'disabled')
      return scheduled.has(name) && (await isInGrace(setup, name, ctx)) ? [presumed] : [];
    if (taken.includes(name)) return [{ name, isBlocked: true }];
    const load = await readLoad(setup, object, member, ctx).catch((error: unknown) => {
      // A member that refuses everything turns unready, and so gets its `unavailableDelay`.
      const isBlocked = isNotInstalled(error) || (isForbidden(error) && state !== 'forbidden');
      return isBlocked ? { isBlocked } : presumed;
    });
    // A copy that exists keeps running, whatever has become of its template.
    if (refused.includes(name) && !('current' in load)) return [{ name, isBlocked: true }];
    return [{ ...load, name }];
  });
  return (await Promise.all(loads)).flat();
}

/** The members that have refused the copy for the grace period, or have no replicas to lose. */
function lastingRefusals(object: FederatedObject, ctx: BaseContext): string[] {
  const since = ctx.state(refusals);
  const refused = refusedIn(object);
  const scheduled = scheduledReplicas(object.spec);
  for (const name of since.keys()) if (!refused.includes(name)) since.delete(name);
  return refused.filter((name) => {
    if (!since.has(name)) since.set(name, ctx.now().getTime());
    const left =
      scheduled.get(name) === 0 ? 0 : since.get(name)! + refusalGraceMs - ctx.now().getTime();
    if (left > 0) ctx.requeueAfter(left);
    return left <= 0;
  });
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
  setup: Setup,
  { metadata }: FederatedObject,
  member: RegisteredMember,
  ctx: BaseContext,
): Promise<Load> {
  const copy = (await readCopyIn(ctx, setup, member, metadata)) as Deployment | undefined;
  if (!copy) return {};
  const replicas = copy.spec?.replicas ?? 0;
  if (replicas === (copy.status?.readyReplicas ?? 0)) return { current: replicas };
  // The hub cannot see a pulled member's Pods, so none of them counts as unschedulable.
  if (isPulled(member.cluster)) return { current: copy.status?.readyReplicas ?? 0 };
  ctx.requeueAfter(recheckDelayMs);
  const selection = { namespace: metadata.namespace, labels: copy.spec?.selector };
  return loadOf(replicas, await ctx.cluster(member.name).live.list(Pod, selection), new Date());
}
