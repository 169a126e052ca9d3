// One scheduling decision, in three steps: how each member stands (`standing.ts`), where the object
// should end up (`target.ts`), and what may be given up already (`move.ts`).

import type { DisplacedCluster, Schedule, ScheduledCluster } from '../api/schedule.js';
import { byText } from '../rules/json.js';
import type { Facts, Fault } from './facts.js';
import { hasFailed } from './group.js';
import { moveTo, type Move } from './move.js';
import { neededReason, pastOf, refusedReason, type Past } from './past.js';
import { candidatesOf, type Candidate } from './standing.js';
import { groupsOf, isInGroup, strategyOf } from './strategy.js';
import { chooseTarget, type Target } from './target.js';

export interface Scheduled {
  readonly schedule: Schedule;
  readonly notChosen: readonly { reason: string; clusters: readonly string[] }[];
  /** Why the policy is not met, or a move waits. */
  readonly fault?: Fault;
}

export interface Decision extends Scheduled {
  /** It takes something from a member because that has failed. */
  readonly failsOver: boolean;
  /** When it may change with nothing else changing. */
  readonly until: number;
}

interface Steps {
  readonly facts: Facts;
  readonly past: Past;
  readonly candidates: readonly Candidate[];
  readonly target: Target;
  readonly move: Move;
}

export function decide(facts: Facts): Decision {
  const past = pastOf(facts);
  const candidates = candidatesOf(facts, past).sort((a, b) => byText(a.name, b.name));
  const target = chooseTarget(facts, past, candidates);
  const move = moveTo(target.shares, facts, past, candidates);
  const steps = { facts, past, candidates, target, move };
  const clusters = candidates.flatMap((it) => entryOf(it, steps) ?? []);
  const placementHash = target.fits ? facts.placementHash : past.schedule.placementHash;
  const fault = faultOf(steps);
  return {
    schedule: {
      clusters,
      ...(target.group !== undefined && { group: target.group }),
      ...(placementHash !== undefined && { placementHash }),
      ...failbackOf(steps),
      ...(facts.workload.runsPods && { runsPods: true }),
    },
    notChosen: notChosenOf(clusters, steps),
    ...(fault && { fault }),
    failsOver: candidates.some(
      (it) => hasFailed(it) && (target.shares.get(it.name) ?? -1) < it.share!,
    ),
    until: Math.min(...candidates.map(({ standing }) => standing.until ?? Infinity)),
  };
}

/** A reason here does not follow the member's health, so that a short outage rewrites no schedule. */
function entryOf(member: Candidate, steps: Steps): ScheduledCluster | undefined {
  const { facts, past, target, move } = steps;
  const { name, standing } = member;
  const share = target.shares.get(name);
  const held = move.held.get(name);
  const counted = (replicas: number) => facts.workload.replicas !== undefined && { replicas };
  if (standing.reason === refusedReason)
    return { name, ...counted(share ?? 0), reason: refusedReason };
  if (share !== undefined) {
    const isStuck = standing.is === 'left' && standing.cause !== 'NotReady';
    const reason = isStuck ? 'NoMemberFits' : standing.resistsEviction ? standing.reason : 'Chosen';
    const moving = held !== undefined && { targetReplicas: share };
    return { name, ...counted(held ?? share), reason, ...moving };
  }
  if (held !== undefined) {
    const before = past.schedule.clusters.find((it) => it.name === name && it.leaving);
    const reason = before?.reason ?? (standing.is === 'left' ? standing.reason : 'Rescheduled');
    return { name, ...counted(held), reason, leaving: true };
  }
  const { byPolicy, byNamespace, byVisitors } = facts.needs ?? {};
  const outlasts = standing.cause === 'Tainted' ? byNamespace : byVisitors;
  const isNeeded = byPolicy?.has(name) || (past.stated.has(name) && outlasts?.has(name));
  return isNeeded && standing.is !== 'dropped' ? { name, reason: neededReason } : undefined;
}

/** What a failback needs: who is away, and the shares from before the first of them left. */
function failbackOf(steps: Steps): Pick<Schedule, 'displaced' | 'home'> {
  const { facts, past, candidates, target } = steps;
  const group = groupsOf(facts.placement).find(({ name }) => name === target.group);
  // Where every member of the group gets a duplicate, one more takes nothing from the others.
  const isAdded = (member: Candidate): boolean =>
    strategyOf(facts) === 'duplicated' &&
    !facts.placement.spreadConstraints?.length &&
    isInGroup(group, member);
  // A failback is not over while a member keeps a share that it may have to give back.
  const isOverdue =
    !target.fits ||
    (past.schedule.home !== undefined &&
      candidates.some(({ name, standing }) => standing.is === 'kept' && target.shares.has(name)));
  const displaced = candidates.flatMap((member): DisplacedCluster[] => {
    const { name, standing, share } = member;
    const before = past.schedule.displaced?.find((it) => it.name === name);
    if (standing.is === 'dropped' || standing.reason === 'NotInAffinity') return [];
    const isAway = before !== undefined && (standing.is !== 'open' || isOverdue);
    const next = target.shares.get(name);
    const hasLost =
      next === undefined || (share !== undefined && next < share && hasFailed(member));
    if (!hasLost) return isAway && (isOverdue || !member.isReady) ? [before] : [];
    if (standing.cause === 'Unhealthy')
      return [{ name, cause: 'Unhealthy', generation: facts.workload.generation }];
    if (isAdded(member)) return [];
    if (standing.cause) return [{ name, cause: standing.cause }];
    return isAway ? [before] : [];
  });
  if (displaced.length === 0) return {};
  const before = past.hasNewPlacement && target.fits ? undefined : past.schedule.home;
  const home =
    before ??
    [...past.target].map(([name, replicas]) => ({
      name,
      ...(facts.workload.replicas !== undefined && { replicas }),
    }));
  const isHomeless = home.some(({ name }) => displaced.some((it) => it.name === name));
  return { displaced, ...(isHomeless && { home }) };
}

function notChosenOf(clusters: readonly ScheduledCluster[], steps: Steps): Scheduled['notChosen'] {
  const { facts, candidates, target } = steps;
  const group = groupsOf(facts.placement).find(({ name }) => name === target.group);
  const byReason = new Map<string, string[]>();
  for (const member of candidates) {
    if (clusters.some(({ name }) => name === member.name)) continue;
    let { reason } = member.standing;
    if (member.standing.is === 'open') {
      if (!target.fits) reason = 'NoMemberFits';
      else if (!isInGroup(group, member)) reason = 'InAnotherGroup';
      else reason = facts.placement.spreadConstraints?.length ? 'NotInSpread' : 'NoReplicas';
    }
    if (!byReason.get(reason)?.push(member.name)) byReason.set(reason, [member.name]);
  }
  return [...byReason].map(([reason, names]) => ({ reason, clusters: names }));
}

const whyItStays: Readonly<Record<string, string>> = {
  MostMembersFailed: 'most members failed together, so the hub may be the one that is cut off',
  NotReady: 'the failover is not due yet, or the policy tolerates the failure',
  HasClaims: 'it has claims; set failover.cluster in the policy to move it without its data',
  Paused: 'the member is paused',
};

function faultOf({ facts, candidates, target, move }: Steps): Fault | undefined {
  if (target.fault) {
    const unusable = candidates.filter(
      ({ standing }) => standing.is !== 'open' && standing.reason !== 'NotInAffinity',
    );
    const causes = unusable.slice(0, 10).map((it) => `${it.name}: ${it.standing.reason}`);
    const details = causes.length > 0 ? ` (${causes.join(', ')})` : '';
    return { ...target.fault, message: target.fault.message + details };
  }
  if (move.held.size > 0) {
    const message = `what runs in ${[...move.held.keys()].join(', ')} stays until the rest is healthy: ${move.awaited.join(', ')}`;
    return { reason: 'Moving', message };
  }
  if (strategyOf(facts) === 'duplicated') return undefined;
  const down = candidates.find(({ name, isReady }) => !isReady && target.shares.get(name));
  if (!down) return undefined;
  const { reason } = down.standing;
  const message = `${down.name} is not ready, and keeps its replicas: ${whyItStays[reason] ?? reason}`;
  return { reason: reason === 'NotReady' ? 'MemberNotReady' : reason, message };
}
