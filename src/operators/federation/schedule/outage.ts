import type { MemberHealth, Timing } from './facts.js';

/** Members that fail, or come back, within this time of each other may have one cause. */
export const outageWindowMs = 5 * 60_000;

export interface Verdict {
  readonly is: 'Failed' | 'NotReady' | 'MostMembersFailed';
  /** When the verdict may change with nothing else changing. */
  readonly until?: number;
}

/**
 * Whether an unready member's replicas should leave it. They do not if more than half of the fleet
 * failed with it, since the hub's own network is then the likelier fault.
 */
export function judgeOutage(
  member: MemberHealth,
  fleet: readonly MemberHealth[],
  { now, startedAt, failoverAfter }: Timing,
): Verdict {
  // A member that joined later, or has been down since another occasion, tells nothing of this one.
  const peers = fleet.filter(
    ({ isReady, since, joinedAt }) =>
      joinedAt <= member.since && (isReady || Math.abs(since - member.since) <= outageWindowMs),
  );
  const down = peers.filter((it) => !it.isReady || it.isSilent);
  // Those that came back first still count for a while, so that the others have time to follow.
  const recoveries = peers
    .filter((it) => !down.includes(it) && it.since > member.since)
    .map((it) => it.since + outageWindowMs)
    .filter((end) => end > now);
  if (peers.length > 1 && down.length + recoveries.length > peers.length / 2)
    return { is: 'MostMembersFailed', until: Math.min(...recoveries) };
  const until = Math.max(member.since, startedAt) + failoverAfter;
  return now < until ? { is: 'NotReady', until } : { is: 'Failed' };
}
