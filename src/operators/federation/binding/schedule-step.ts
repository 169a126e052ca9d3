// Gathers the facts for one object's schedule, and has `schedule/decide.ts` decide. What is costly to
// learn is read only if a first decision shows that it matters, and the decision is then made again.

import { isPaused, type BaseContext, type UnknownObject } from '../../../index.js';
import type { AnyPropagationPolicy } from '../api/policy.js';
import { retainsReplicas } from '../policy/template.js';
import { decide, type Decision, type Scheduled } from '../schedule/decide.js';
import type { CopyFacts, Facts, Fault, MemberFacts } from '../schedule/facts.js';
import { fixedReplicasOf, overriddenFor } from '../schedule/overridden.js';
import { groupsOf, isInGroup } from '../schedule/strategy.js';
import { failbackAfterOf, failbackAnnotation, failoverAfterOf } from '../schedule/timing.js';
import { healthOf, replicasOf, workloadOf } from '../schedule/workload.js';
import { placementHashOf } from './record.js';
import {
  answers,
  healthOfMember,
  isConnecting,
  startOf,
  taintsOfMember,
} from './schedule-members.js';
import { readCopies, type Seen } from './schedule-copies.js';
import { withFailedCopies, withRefusals } from './schedule-failures.js';
import { wakeAt, type ScheduleRequest } from './schedule-request.js';
import { withNeeds } from './schedule-needs.js';
import { RoomAccount, roomLifetimeMs } from './schedule-room.js';

export { replicasPathOf, replicasUses } from './schedule-replicas.js';
export type { Scheduled, ScheduleRequest };

/** Gives `undefined` while a member that matters is still connecting. The run is woken after that. */
export async function readSchedule(
  request: ScheduleRequest,
  ctx: BaseContext,
): Promise<Scheduled | undefined> {
  const { setup, template, policy, previous, members, barred } = request;
  const groups = groupsOf(policy.spec.placement ?? {});
  const relevant = members.filter(
    (member) =>
      !barred.has(member.name) &&
      (groups.some((it) => isInGroup(it, member)) ||
        (previous?.clusters.length
          ? previous.clusters.some(({ name }) => name === member.name)
          : member.state === 'ready')),
  );
  if (relevant.some((it) => isConnecting(it, setup.settings.health, ctx))) return undefined;
  const seen = await readCopies(relevant, request, ctx);
  if (!seen) return undefined;
  let facts = factsOf(request, seen, ctx);
  if (!facts.workload.runsPods) facts = await withNeeds(facts, relevant, request, ctx);

  const account = new RoomAccount(ctx, template, previous);
  const roomFailures = new Map<string, string | undefined>();
  let hasAsked = false;
  for (;;) {
    const unread = new Set<string>();
    const roomIn = (name: string): number => {
      if (roomFailures.has(name)) return account.countIn(name);
      unread.add(name);
      return 0;
    };
    const decision = decide({ ...facts, roomIn });
    if (unread.size > 0) {
      await Promise.all(
        request.members
          .filter(({ name }) => unread.has(name))
          .map(async ({ name, cluster }) => roomFailures.set(name, await account.refresh(cluster))),
      );
    } else if (decision.failsOver && !hasAsked) {
      hasAsked = true;
      facts = await withAnswers(facts, request, ctx);
    } else {
      if (facts.workload.replicas !== undefined) account.reserve(decision.schedule, seen);
      wakeAt(decision.until, ctx);
      const fault = faultOf(decision, roomFailures, policy);
      // No watch reports that there is room again.
      if (decision.fault && roomFailures.size > 0) ctx.requeueAfter(roomLifetimeMs);
      return {
        schedule: decision.schedule,
        notChosen: decision.notChosen,
        ...(fault && { fault }),
      };
    }
  }
}

function factsOf(
  request: ScheduleRequest,
  seen: ReadonlyMap<string, Seen>,
  ctx: BaseContext,
): Facts {
  const { setup, template, policy, previous, barred, replicasPath } = request;
  const { placement = {}, failover, suspension } = policy.spec;
  const kind = setup.type.target;
  const now = ctx.now();
  const overridden = new Map(
    request.members
      .filter(({ name }) =>
        previous?.clusters.length
          ? previous.clusters.some((it) => it.name === name)
          : seen.has(name),
      )
      .map((member) => [member.name, overriddenFor(request, member)]),
  );
  const copyFactsOf = (copy: UnknownObject, member: string): CopyFacts => ({
    fixed: fixedReplicasOf(request, overridden.get(member), copy),
    replicas: replicasPath === undefined ? 0 : replicasOf(copy, replicasPath),
    healthy() {
      const health = healthOf(copy, { kind, replicasPath, rules: setup.statusRules, now });
      wakeAt(health.changesAt, ctx);
      return health.healthy;
    },
  });
  let members: readonly MemberFacts[] = request.members.map((member): MemberFacts => {
    const { name, cluster } = member;
    const copy = seen.get(name) ?? 'unknown';
    return {
      ...healthOfMember(member),
      isPaused:
        isPaused(cluster) ||
        (suspension?.dispatchingOnClusters?.clusterNames?.includes(name) ?? false),
      taints: taintsOfMember(member, ctx),
      barred: barred.get(name),
      copy: typeof copy === 'string' ? copy : copyFactsOf(copy, name),
    };
  });
  const copies = [...seen.values()].filter((it) => typeof it !== 'string');
  const workload = workloadOf(kind, template, replicasPath, [...copies, ...overridden.values()]);
  // A copy that retains its replicas would keep the none that it was offered with.
  if (placement.replicaScheduling && workload.replicas && !retainsReplicas(template))
    members = withRefusals(members, request, ctx);
  if (failover?.application && workload.runsPods) members = withFailedCopies(members, request, ctx);
  return {
    workload,
    placement,
    placementHash: placementHashOf(policy),
    failover,
    previous,
    members,
    timing: {
      now: now.getTime(),
      startedAt: startOf(ctx),
      failoverAfter: failoverAfterOf(setup.settings),
      failbackAfter: failbackAfterOf(policy.metadata.annotations?.[failbackAnnotation]) ?? Infinity,
    },
    roomIn: () => 0,
  };
}

/** Marks the members as silent that are called ready, and do not answer now. */
async function withAnswers(
  facts: Facts,
  { setup, members }: ScheduleRequest,
  ctx: BaseContext,
): Promise<Facts> {
  const { health } = setup.settings;
  const asked = facts.members.map(async (member, index) => {
    if (!member.isReady || member.isSilent || (await answers(members[index]!, health, ctx)))
      return member;
    ctx.requeueAfter(health.period);
    return { ...member, isSilent: true };
  });
  return { ...facts, members: await Promise.all(asked) };
}

function faultOf(
  { fault }: Decision,
  roomFailures: ReadonlyMap<string, string | undefined>,
  { kind, metadata }: AnyPropagationPolicy,
): Fault | undefined {
  if (!fault) {
    if (failbackAfterOf(metadata.annotations?.[failbackAnnotation]) !== undefined) return undefined;
    const message = `${kind} ${metadata.name} fails nothing back: ${failbackAnnotation} must be a duration such as 5m, or never`;
    return { reason: 'InvalidFailback', message };
  }
  const [member, failure] = [...roomFailures].find(([, cause]) => cause) ?? [];
  if (failure === undefined) return fault;
  return { ...fault, message: `${fault.message}; the room of ${member} is unknown: ${failure}` };
}
