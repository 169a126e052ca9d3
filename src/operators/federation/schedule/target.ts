// Where an object should run once any move has ended.

import { rescale, sum, type Shares } from './divide.js';
import type { Facts, Fault } from './facts.js';
import { divideAmong, failsBack, fitGroup, hasFailed, isUsable, type Attempt } from './group.js';
import { refusedReason, type Past } from './past.js';
import type { Candidate } from './standing.js';
import { groupsOf, isInGroup, strategyOf, type Group } from './strategy.js';

export interface Target {
  readonly shares: Shares;
  readonly group: string | undefined;
  /** False if no member fits, so that the shares are those that there were. */
  readonly fits: boolean;
  readonly fault?: Fault;
}

export function chooseTarget(facts: Facts, past: Past, candidates: readonly Candidate[]): Target {
  const holders = candidates.filter(({ share }) => share !== undefined);
  const groups = groupsOf(facts.placement);
  const current =
    groups.find(({ name }) => name === past.schedule.group) ??
    groups.find((group) => holders.some((it) => isInGroup(group, it)));
  const attempt = attemptWith(facts, past, candidates);
  const usesRoom = ['dynamic', 'aggregated'].includes(strategyOf(facts));
  const isSettled = current && !past.hasNewPlacement && !attempt.home && holders.length > 0;
  const grows = (facts.workload.replicas ?? 0) > sum(past.target.values());
  const mustMove = holders.length < past.target.size || !holders.every(isUsable);

  // Replicas that were divided by room stay where they are, however the room has changed since.
  if (isSettled && usesRoom && !mustMove && !grows)
    return { shares: divideAmong(holders, current, attempt), group: current.name, fits: true };

  let order = groups;
  if (current && !past.hasNewPlacement) {
    const isAnchored = holders.some(({ standing }) => standing.isAnchored);
    const others = groups.filter((it) => it !== current);
    // Claims keep replicas in a drained member, which takes no more, so an increase may need another group.
    const outgrows =
      grows &&
      strategyOf(facts) !== 'duplicated' &&
      holders.some(({ standing }) => standing.reason === 'HasClaims' && standing.resistsEviction);
    if (isAnchored && !mustMove && !outgrows) order = [current];
    else if (isAnchored || (isSettled && (usesRoom || !failsBack(facts))))
      order = [current, ...others];
    // The loss of a member that had no replicas is no reason to go on to a later group.
    const missesOne = candidates.some((it) => isInGroup(current, it) && !isUsable(it));
    if (missesOne && holders.length > 0 && !mustMove && !grows)
      order = order.slice(0, order.indexOf(current) + 1);
  }

  let lacks: string[] = [];
  for (const next of attemptsFrom(attempt)) {
    lacks = [];
    // Replicas that run well do not move to a group that misses the spread.
    for (const group of next.isBestEffort && current && !mustMove ? [current] : order) {
      const { shares, lack } = fitGroup(group, next);
      const fault = lack === undefined ? undefined : { reason: 'PartlyScheduled', message: lack };
      if (shares) return { shares, group: group.name, fits: true, fault };
      lacks.push(named(group, lack!));
    }
  }
  const fault = { reason: 'NoMemberFits', message: lacks.join('; ') };
  return {
    shares: whatRuns(facts, past, candidates),
    group: past.schedule.group,
    fits: false,
    fault,
  };
}

function named({ name }: Group, lack: string): string {
  return name === undefined ? lack : `in group ${name}, ${lack}`;
}

function attemptWith(facts: Facts, past: Past, candidates: readonly Candidate[]): Attempt {
  const { displaced = [], home = [] } = past.schedule;
  const isBack = candidates.some(
    ({ name, standing }) => standing.is === 'open' && displaced.some((it) => it.name === name),
  );
  // A member that had no share may still bring an earlier group back into use.
  const shares =
    home.length > 0 ? new Map(home.map((it) => [it.name, it.replicas ?? 0])) : past.target;
  const goesHome = isBack && !past.hasNewPlacement && failsBack(facts);
  return { facts, past, candidates, home: goesHome ? shares : undefined, isBestEffort: false };
}

/** Each attempt asks for less than the one before. */
function* attemptsFrom(first: Attempt): Generator<Attempt> {
  yield first;
  const { facts, past, candidates } = first;
  let attempt = first;
  const isQuiet = ({ standing }: Candidate): boolean => standing.reason === 'QuietPeriod';
  // A member that has just come back is better than none.
  if (candidates.some(isQuiet)) {
    const open = { is: 'open', reason: 'Chosen' } as const;
    const opened = candidates.map((it) => (isQuiet(it) ? { ...it, standing: open } : it));
    yield (attempt = attemptWith(facts, past, opened));
  }
  const isAway = ({ name, isReady, standing }: Candidate): boolean =>
    standing.reason === refusedReason ||
    (!isReady && (past.schedule.home?.some((it) => it.name === name) ?? false));
  if (candidates.some((it) => hasFailed(it) || isAway(it)))
    yield { ...attempt, isBestEffort: true };
}

/** Everything stays, also what was to leave. Only a scaling down is followed. */
function whatRuns(facts: Facts, past: Past, candidates: readonly Candidate[]): Shares {
  const { uid, replicas: total = 0 } = facts.workload;
  const allowed = (shares: Shares): Shares =>
    new Map(
      [...shares].filter(([name]) =>
        candidates.some((it) => it.name === name && it.standing.is !== 'dropped'),
      ),
    );
  const target = allowed(past.target);
  const shares = target.size > 0 ? target : allowed(past.stated);
  if (strategyOf(facts) === 'duplicated')
    return new Map([...shares].map(([name]) => [name, total]));
  return total < sum(shares.values()) ? rescale(shares, total, uid) : shares;
}
