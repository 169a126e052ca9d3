import { jsonEqual } from '../../objects/json.js';
import { rendezvous } from './rendezvous.js';

/*
 * The rules of sharding, with no I/O. A replica's view is the list of members that it divides the
 * work among, and it claims the units that its published view gives to itself.
 *
 * 1. A replica runs only units that it claims: it drains what it loses before it publishes.
 * 2. It takes a unit only if, in a list made after it published its claim, no live peer claims it.
 *
 * Of two replicas that claim one unit, the one that lists later sees the other's claim.
 */

export interface Peer {
  readonly identity: string;
  readonly view: readonly string[];
}

/** The units that `members` gives to this replica, less those that a rival claims. */
export interface Share {
  readonly members: readonly string[];
  readonly rivals: readonly Peer[];
}

export interface ShardState {
  readonly identity: string;
  /** `draining`: runs outside the share must end. `publishing`: the view may not be stored yet. */
  readonly phase: 'draining' | 'publishing' | 'published';
  /** What to write in the Lease. */
  readonly view: readonly string[];
  /** The view to publish once the drain has ended. */
  readonly next: readonly string[];
  /** What may run. It is the same object for as long as it means the same. */
  readonly share?: Share;
}

export function joining(identity: string): ShardState {
  return { identity, phase: 'publishing', view: [], next: [] };
}

/** Takes in the live peers, from a list that began after every write reported to {@link published}. */
export function listed(state: ShardState, peers: readonly Peer[]): ShardState {
  const { identity, phase, view, share } = state;
  if (phase === 'draining') return state;
  const next = union(
    [identity],
    peers.map((peer) => peer.identity),
  );
  if (!jsonEqual(next, view)) {
    if (!share) return { identity, phase: 'publishing', view: next, next };
    // To win a unit among both sets of members is to win it in each.
    const kept = { ...share, members: union(share.members, next) };
    return { ...state, phase: 'draining', next, share: kept };
  }
  if (phase === 'publishing') return state;
  const rivals = peers.filter((peer) => peer.identity === identity || !jsonEqual(peer.view, view));
  const full = { members: view, rivals };
  return jsonEqual(full, share) ? state : { ...state, share: full };
}

/** Every run outside the share has ended. */
export function drained(state: ShardState): ShardState {
  return { ...state, phase: 'publishing', view: state.next };
}

/** The server has stored `view`. */
export function published(state: ShardState, view: readonly string[]): ShardState {
  const current = state.phase === 'publishing' && jsonEqual(view, state.view);
  return current ? { ...state, phase: 'published' } : state;
}

export function ownership({ identity, share }: ShardState): (unit: string) => boolean {
  if (!share) return () => false;
  const claims = (peer: Peer): ((unit: string) => boolean) => {
    const ownerOf = rendezvous(peer.view);
    return (unit) => ownerOf(unit) === peer.identity;
  };
  const ours = claims({ identity, view: share.members });
  const theirs = share.rivals.map(claims);
  return (unit) => ours(unit) && !theirs.some((claimed) => claimed(unit));
}

/** When each Lease was first seen at its present version, by the local clock. */
export type Sightings = ReadonlyMap<string, { readonly version: string; readonly since: number }>;

/**
 * Sorts Leases into live and dead. One is dead if it stayed the same for its whole duration, counted
 * from the end of the list that first showed it to the start of this one.
 */
export function sight<T extends { name: string; version: string; duration: number }>(
  before: Sightings,
  leases: readonly T[],
  list: { readonly startedAt: number; readonly endedAt: number },
): { sightings: Sightings; live: T[]; dead: T[] } {
  const sightings = new Map(
    leases.map(({ name, version }) => {
      const known = before.get(name);
      return [name, known?.version === version ? known : { version, since: list.endedAt }];
    }),
  );
  const isLive = ({ name, duration }: T): boolean =>
    list.startedAt < sightings.get(name)!.since + duration;
  return { sightings, live: leases.filter(isLive), dead: leases.filter((l) => !isLive(l)) };
}

function union(a: readonly string[], b: readonly string[]): string[] {
  return [...new Set([...a, ...b])].sort();
}
