// The shares that one group of members would get.

import { matchesAffinity } from '../rules/affinity.js';
import { hashOf } from '../rules/hashes.js';
import { byText } from '../rules/json.js';
import { divide, divideByRoom, rescale, sum, type Shares } from './divide.js';
import type { Facts } from './facts.js';
import { refusedReason, type Past } from './past.js';
import { chooseBySpread, missedMinimum, spreadOf } from './spread.js';
import type { Candidate } from './standing.js';
import { isInGroup, strategyOf, weightOf, type Group } from './strategy.js';

export interface Attempt {
  readonly facts: Facts;
  readonly past: Past;
  readonly candidates: readonly Candidate[];
  /** The shares to go back to, in a failback. */
  readonly home: Shares | undefined;
  /** After a member's failure, a result that misses the spread or lacks room is better than none. */
  readonly isBestEffort: boolean;
}

export interface Fit {
  /** Absent if the group cannot take the object. */
  readonly shares?: Shares;
  /** What the group lacks. */
  readonly lack?: string;
}

export function hasFailed({ standing, share }: Candidate): boolean {
  const isFailure = standing.cause === 'NotReady' || standing.reason === refusedReason;
  return standing.is === 'left' && isFailure && share !== undefined;
}

/** Whether it may have a share after this decision. */
export function isUsable({ standing, share }: Candidate): boolean {
  return standing.is === 'open' || (standing.is === 'kept' && share !== undefined);
}

export function fitGroup(group: Group, attempt: Attempt): Fit {
  const { facts, candidates, isBestEffort } = attempt;
  const strategy = strategyOf(facts);
  const total = facts.workload.replicas ?? 0;
  const inGroup = candidates.filter((it) => isInGroup(group, it));
  let usable = inGroup.filter(isUsable);
  if (usable.length === 0) return { lack: 'no member can take it' };
  if (strategy === 'static' && usable.some((it) => weightOf(facts.placement, it) > 0))
    usable = usable.filter((it) => weightOf(facts.placement, it) > 0 || it.standing.isAnchored);

  const fitTo = (ranked: readonly Candidate[]): Fit => {
    const spread = spreadOf(facts.placement.spreadConstraints);
    // A duplicate stays in a member that has failed, unless another member takes its place.
    const failed = strategy === 'duplicated' ? inGroup.filter(hasFailed) : [];
    const anchored = candidates.filter((it) => it.standing.isAnchored && isUsable(it));
    const held = anchored.filter(({ share }) => share !== undefined);
    const chosen = [...new Set([...chooseBySpread(spread, [...ranked, ...failed]), ...held])];
    const live = chosen.filter(isUsable);
    const lack = missedMinimum(spread, live);
    if (lack && (!isBestEffort || live.length === 0)) return { lack };
    if (strategy === 'duplicated')
      return { shares: new Map(chosen.map(({ name }) => [name, total])), lack };
    return withShortfall(divideAmong(chosen, group, attempt), attempt, lack);
  };

  const fit = fitTo(rank(usable, attempt, () => 0));
  if (!facts.placement.spreadConstraints?.length || strategy === 'static') return fit;
  // Room is read only if the spread has to pick among new members.
  const isNew = ({ name, share }: Candidate): boolean =>
    share === undefined && !!fit.shares?.has(name);
  const hasChoice = usable.some(isNew) && usable.some(({ name }) => !fit.shares?.has(name));
  if (!facts.workload.runsPods || (fit.shares && !hasChoice)) return fit;
  if (!fit.shares && strategy === 'duplicated') return fit;
  const capacityOf = (it: Candidate): number => (it.share ?? 0) + roomOf(it, facts);
  const byRoom = fitTo(rank(usable, attempt, capacityOf));
  return byRoom.shares ? byRoom : fitTo(usable.toSorted((a, b) => capacityOf(b) - capacityOf(a)));
}

/** Members that have the object, or had it before a failover, come first, so that little moves. */
function rank(
  members: readonly Candidate[],
  { facts, home }: Attempt,
  capacityOf: (member: Candidate) => number,
): Candidate[] {
  if (!facts.placement.spreadConstraints?.length) return [...members];
  const scored = members.map((member) => ({
    member,
    // Static weights read no room, so by names alone every object would choose the same members.
    order: strategyOf(facts) === 'static' ? hashOf([facts.workload.uid, member.name]) : member.name,
    scores: [
      Number(member.standing.isAnchored === true),
      Number(facts.needs?.byPolicy.has(member.name) === true),
      Number(home?.has(member.name) === true),
      Number(member.share !== undefined),
      weightOf(facts.placement, member),
      capacityOf(member),
    ],
  }));
  scored.sort((a, b) => {
    const differences = a.scores.map((score, index) => b.scores[index]! - score);
    return differences.find(Boolean) ?? byText(a.order, b.order);
  });
  return scored.map(({ member }) => member);
}

function roomOf({ name, standing }: Candidate, facts: Facts): number {
  return standing.is === 'open' ? facts.roomIn(name) : 0;
}

/** The result is short if the members cannot take all the replicas. */
export function divideAmong(members: readonly Candidate[], group: Group, attempt: Attempt): Shares {
  const { facts, past, home } = attempt;
  const { uid, pinned, replicas: total = 0 } = facts.workload;
  if (total === 0) {
    const holders = members.filter(({ share }) => share !== undefined);
    return new Map((holders.length > 0 ? holders : members).map(({ name }) => [name, 0]));
  }
  const withData = members.filter(({ standing }) => standing.isAnchored);
  // What was scaled to nothing starts again where its claims are.
  if (pinned === 'HasClaims' && sum(past.target.values()) === 0 && withData.length > 0)
    members = withData;
  const shrinks = total < sum(past.target.values());
  const fixed = members.filter(({ standing }) => standing.is === 'kept' && !shrinks);
  const others = members.filter((it) => !fixed.includes(it));
  const rest = total - sum(fixed.map(({ share = 0 }) => share));
  const present = sum(others.map(({ share = 0 }) => share));

  let shares: Shares;
  if (strategyOf(facts) === 'static') {
    const weights = others.map((it) => weightOf(facts.placement, it));
    const movesNothing = (!failsBack(facts) || isProvisional(attempt)) && !past.hasNewPlacement;
    const weighted = others.map(({ name, share = 0, standing }, index) => ({
      name,
      // A member that no weight names gets replicas only if those that have one are full.
      weight: weights.some(Boolean) ? weights[index]! || Number.EPSILON : 1,
      min: movesNothing && rest >= present ? share : 0,
      max: standing.is === 'kept' || (movesNothing && rest < present) ? share : Infinity,
    }));
    shares = divide(rest, weighted, uid);
  } else {
    const wanted = home && rescale(home, total, uid);
    const roomy = others.map((member) => {
      const { name, share = 0 } = member;
      const capacity = share + (wanted || rest > present ? roomOf(member, facts) : 0);
      const base = wanted ? Math.min(wanted.get(name) ?? 0, capacity) : share;
      const tier = group.tiers.findIndex((it) => matchesAffinity(it, member));
      return { name, present: base, room: capacity - base, tier: Math.max(tier, 0) };
    });
    const tiers = group.tiers.map((_, index) => roomy.filter(({ tier }) => tier === index));
    shares = divideByRoom(rest, tiers, { uid, aggregates: strategyOf(facts) === 'aggregated' });
  }
  const all = [...shares, ...fixed.map(({ name, share = 0 }) => [name, share] as const)];
  return new Map(all.filter(([, count]) => count > 0));
}

/** A spread may have taken a stand-in for a member without replicas that is away. That must move nothing. */
function isProvisional({ facts, past, candidates, home }: Attempt): boolean {
  const isAway = ({ standing, share }: Candidate): boolean =>
    standing.is === 'kept' && share === undefined;
  const goesHome = home !== undefined && past.schedule.home !== undefined;
  return Boolean(facts.placement.spreadConstraints?.length) && !goesHome && candidates.some(isAway);
}

/** What has moved with its data, or must never run twice, is not moved again just to go back. */
export function failsBack({ workload, failover, timing }: Facts): boolean {
  const isDirect = [failover?.cluster, failover?.application].some(
    (it) => it?.purgeMode === 'Directly',
  );
  return !workload.pinned && !isDirect && timing.failbackAfter < Infinity;
}

/** At best effort, the replicas that fit nowhere remain with the members that have failed. */
function withShortfall(shares: Shares, attempt: Attempt, lack: string | undefined): Fit {
  const { uid, replicas: total = 0 } = attempt.facts.workload;
  const missing = total - sum(shares.values());
  if (missing === 0) return { shares, lack };
  const tooFew = `the members can take ${total - missing} of ${total} replicas`;
  const failed = new Map(attempt.candidates.filter(hasFailed).map((it) => [it.name, it.share!]));
  if (!attempt.isBestEffort || missing > sum(failed.values())) return { lack: tooFew };
  const remaining = [...rescale(failed, missing, uid)].filter(([, count]) => count > 0);
  return { shares: new Map([...shares, ...remaining]), lack: tooFew };
}
