// From the shares that are wanted to those that are stated now: a member gives replicas up only once
// all the wanted ones are healthy, however long that takes.

import { sum, type Shares } from './divide.js';
import type { Facts } from './facts.js';
import { refusedReason, type Past } from './past.js';
import type { Candidate } from './standing.js';
import { strategyOf } from './strategy.js';

export interface Move {
  /** The members that still run more than their share, with all that they run. */
  readonly held: Shares;
  /** What they wait for. */
  readonly awaited: readonly string[];
}

const noMove: Move = { held: new Map(), awaited: [] };

export function moveTo(
  target: Shares,
  facts: Facts,
  past: Past,
  candidates: readonly Candidate[],
): Move {
  const total = facts.workload.replicas ?? 0;
  const isDivided = strategyOf(facts) !== 'duplicated';
  const receivers = candidates.filter(({ name }) => target.has(name));
  // A binding from a backup may understate what runs, if it names a member that has no copy.
  const trustsCopies = receivers.some(({ name, copy }) => copy === 'none' && past.stated.has(name));
  const runningIn = ({ name, copy }: Candidate): number => {
    const seen = trustsCopies && typeof copy !== 'string' ? copy.replicas : 0;
    return isDivided ? Math.min(total, Math.max(past.stated.get(name)!, seen)) : total;
  };
  const givers = candidates.filter(
    (it) =>
      past.stated.has(it.name) &&
      !goesAtOnce(it, facts) &&
      (!target.has(it.name) || (runningIn(it) > target.get(it.name)! && fixedIn(it) === undefined)),
  );
  if (givers.length === 0) return noMove;

  const gains = receivers.some(
    ({ name }) =>
      !past.stated.has(name) || (isDivided && target.get(name)! > past.stated.get(name)!),
  );
  const isEvicted = ({ standing }: Candidate): boolean =>
    standing.is === 'left' && (isDivided || standing.cause !== undefined);
  // Scaling down, and narrowing the placement of duplicates, replace nothing.
  const isReduction = isDivided ? total < sum(past.target.values()) : past.hasNewPlacement;
  const isNarrowed = !isDivided && givers.every(({ standing }) => standing.is === 'left');
  if (
    !past.isUnsettled &&
    !gains &&
    !trustsCopies &&
    !givers.some(isEvicted) &&
    (isReduction || isNarrowed)
  )
    return noMove;

  // A duplicate in a member that is down, or with no replicas, replaces nothing, and is not waited for.
  const live = receivers.filter((it) => it.isReady && fixedIn(it) !== 0);
  const awaited = (isDivided || live.length === 0 ? receivers : live).flatMap(
    (it) => shortfallOf(it, target.get(it.name)!, facts, past) ?? [],
  );
  // Only a copy on record is removed, so a new binding lists a drained member once before it drops it.
  if (
    past.schedule !== facts.previous &&
    givers.some(({ standing }) => standing.cause === 'Tainted')
  )
    awaited.push('the copies are being recorded');
  if (awaited.length === 0) return noMove;
  return { held: new Map(givers.map((it) => [it.name, runningIn(it)])), awaited };
}

function fixedIn({ copy }: Candidate): number | undefined {
  return typeof copy === 'string' ? undefined : copy.fixed;
}

function goesAtOnce({ standing }: Candidate, { failover }: Facts): boolean {
  if (standing.reason === refusedReason) return true;
  if (standing.is !== 'left' || !standing.cause) return standing.is === 'dropped';
  const behavior = standing.cause === 'Unhealthy' ? failover?.application : failover?.cluster;
  return behavior?.purgeMode === 'Directly';
}

function shortfallOf(
  { name, copy, isReady, isSilent }: Candidate,
  share: number,
  facts: Facts,
  past: Past,
): string | undefined {
  if (copy === 'unknown' || !isReady || isSilent) return `${name} has not reported`;
  if (facts.workload.replicas === undefined)
    return typeof copy !== 'string' && copy.healthy() > 0 ? undefined : `${name} is not healthy`;
  if (typeof copy !== 'string' && copy.fixed !== undefined) {
    // A duplicate is whole with its own number. A share of divided replicas is not.
    const wanted = (strategyOf(facts) === 'duplicated' && copy.fixed) || share;
    if (copy.healthy() >= wanted) return undefined;
    const cause =
      copy.fixed < wanted ? `, and an override or an autoscaler keeps it at ${copy.fixed}` : '';
    return `${name} has ${copy.healthy()} of ${wanted} healthy${cause}`;
  }
  // Replicas above what the member was last told to run may be on their way out.
  const healthy =
    typeof copy === 'string' ? 0 : Math.min(copy.healthy(), past.stated.get(name) ?? 0);
  return healthy < share ? `${name} has ${healthy} of ${share} healthy` : undefined;
}
