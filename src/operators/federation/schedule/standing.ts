// How each member stands towards one object: whether it may get more, keeps what it has, or must go.

import type { DisplacedCluster } from '../api/schedule.js';
import type { Facts, MemberFacts } from './facts.js';
import { judgeOutage, outageWindowMs } from './outage.js';
import { refusedReason, type Past } from './past.js';
import { groupsOf, isInGroup, strategyOf } from './strategy.js';
import { toleratedFor } from './taints.js';

export interface Standing {
  /**
   * - `open`: its share may change.
   * - `kept`: it gets nothing new, and keeps what it has.
   * - `left`: what it has moves, if there is somewhere to go.
   * - `dropped`: it leaves the schedule at once.
   */
  readonly is: 'open' | 'kept' | 'left' | 'dropped';
  readonly reason: string;
  /** What it has stays even if another group or spread would be preferred. */
  readonly isAnchored?: boolean;
  /** Set if it is to get its share back later. */
  readonly cause?: DisplacedCluster['cause'];
  /** It has an eviction that is not carried out, for the `reason`. */
  readonly resistsEviction?: boolean;
  readonly until?: number;
}

export interface Candidate extends MemberFacts {
  readonly standing: Standing;
  /** Its share by the last decision. Absent if it had none. */
  readonly share: number | undefined;
}

const notReadyKeys = ['cluster.karmada.io/not-ready', 'cluster.karmada.io/unreachable'];

export function candidatesOf(facts: Facts, past: Past): Candidate[] {
  return facts.members.map((member) => {
    const share = past.target.get(member.name);
    const standing = standingOf(member, share !== undefined, facts, past);
    return { ...member, standing, share };
  });
}

function standingOf(member: MemberFacts, holds: boolean, facts: Facts, past: Past): Standing {
  const { workload, failover, placement } = facts;
  if (member.barred !== undefined) return { is: 'dropped', reason: member.barred };
  if (member.isPaused && holds)
    return { is: 'kept', reason: 'Paused', isAnchored: true, resistsEviction: isEvicted(member) };

  const pinned = holds && !failover?.cluster ? workload.pinned : undefined;
  // An edit of the policy asks for a move. A change in a member's labels does not.
  const isAnchored = pinned !== undefined && !past.hasNewPlacement;
  if (!groupsOf(placement).some((group) => isInGroup(group, member))) {
    return isAnchored && workload.runsPods
      ? { is: 'kept', reason: pinned, isAnchored, resistsEviction: true }
      : { is: 'left', reason: 'NotInAffinity' };
  }
  if (member.copy === 'unserved') return { is: 'dropped', reason: 'KindNotServed' };

  const taint = byTaints(member, facts);
  if (taint?.is === 'left')
    return pinned ? { is: 'kept', reason: pinned, isAnchored, resistsEviction: true } : taint;
  if (!member.isReady) {
    if (!holds) return { is: 'kept', reason: 'NotReady', cause: 'NotReady' };
    if (pinned) return { is: 'kept', reason: pinned, isAnchored };
    return byOutage(member, facts, past);
  }
  if (member.isSilent)
    return { is: 'kept', reason: 'NotAnswering', isAnchored: !past.hasNewPlacement };
  if (member.copy === 'forbidden' && strategyOf(facts) !== 'duplicated')
    return { is: 'kept', reason: 'KindForbidden', isAnchored };
  if (member.refuses && !pinned && strategyOf(facts) !== 'duplicated')
    return { is: 'left', reason: refusedReason };
  const standing = byHistory(member, facts, past) ?? taint ?? { is: 'open', reason: 'Chosen' };
  // Replicas that move to a paused member would not start.
  const isMove = past.target.size > 0 && strategyOf(facts) !== 'duplicated';
  if (standing.is === 'left') return standing;
  return member.isPaused && isMove
    ? { is: 'kept', reason: 'Paused', cause: standing.cause }
    : { ...standing, isAnchored };
}

function isEvicted({ taints }: MemberFacts): boolean {
  return taints.some(({ effect }) => effect === 'NoExecute');
}

function byTaints(member: MemberFacts, { placement, timing }: Facts): Standing | undefined {
  let until = Infinity;
  let refusal: string | undefined;
  for (const taint of member.taints) {
    const ms = toleratedFor(taint, placement.clusterTolerations);
    if (taint.effect === 'NoExecute') until = Math.min(until, taint.since + (ms ?? -Infinity));
    else if (ms === undefined) refusal = taint.isMalformed ? 'MalformedTaint' : 'Tainted';
  }
  if (until <= timing.now) return { is: 'left', reason: 'Tainted', cause: 'Tainted' };
  if (until < Infinity)
    return { is: 'kept', reason: 'ToleratedForNow', resistsEviction: true, until };
  const resistsEviction = isEvicted(member);
  if (refusal)
    return { is: 'kept', reason: resistsEviction ? 'Tolerated' : refusal, resistsEviction };
  return resistsEviction ? { is: 'open', reason: 'Tolerated', resistsEviction } : undefined;
}

function byOutage(member: MemberFacts, facts: Facts, past: Past): Standing {
  const { placement, timing, members } = facts;
  const tolerated = notReadyKeys.flatMap(
    (key) => toleratedFor({ key, effect: 'NoExecute' }, placement.clusterTolerations) ?? [],
  );
  const failoverAfter = tolerated.length > 0 ? Math.min(...tolerated) : timing.failoverAfter;
  const { is, until } = judgeOutage(member, members, { ...timing, failoverAfter });
  if (is === 'Failed') return { is: 'left', reason: 'NotReady', cause: 'NotReady' };
  return { is: 'kept', reason: is, until, isAnchored: !past.hasNewPlacement };
}

/** A member that failed before is not used again at once. */
function byHistory(member: MemberFacts, facts: Facts, past: Past): Standing | undefined {
  const { timing, workload, failover } = facts;
  const displaced = past.schedule.displaced?.find(({ name }) => name === member.name);
  const failedBefore =
    displaced?.cause === 'Unhealthy' &&
    displaced.generation === workload.generation &&
    !past.hasNewPlacement;
  if (failover?.application && (member.hasFailedCopy || failedBefore))
    return { is: 'left', reason: 'Unhealthy', cause: 'Unhealthy' };
  if (displaced?.cause !== 'NotReady' || timing.failbackAfter === Infinity) return undefined;
  // A new member that was slow to turn ready has not failed.
  const hadShare = past.schedule.home?.some(({ name }) => name === member.name);
  if (!hadShare && member.since - member.joinedAt < outageWindowMs) return undefined;
  const until = Math.max(member.since, timing.startedAt) + timing.failbackAfter;
  return timing.now < until
    ? { is: 'kept', reason: 'QuietPeriod', cause: 'NotReady', until }
    : undefined;
}
