/*
 * The rules of sharding, with no I/O. A replica's view is the list of members that it divides the
 * work among, and it claims the units that its published view gives to itself.
 *
 * 1. A replica runs only what it claims. A run of a unit that it loses either ends before it publishes,
 *    or is published beside the view as a held key, which is a claim on that key alone.
 * 2. It takes a unit or a key only if, in a list made after it published its claim, no live peer
 *    claims it.
 *
 * Of two replicas that claim one unit, the one that lists later sees the other's claim.
 */
import { jsonEqual } from '../../objects/json.js';
import type { Run } from './coordinator.js';
import { rendezvous } from './rendezvous.js';

export interface Peer {
  readonly identity: string;
  readonly view: readonly string[];
  readonly held: readonly string[];
}

/**
 * What a replica may run: the units that `members` gives it, less those that a conflicting peer
 * claims.
 */
export interface ShardAssignment {
  readonly members: readonly string[];
  /** Those with another view, or with this replica's identity. Their claims may overlap its own. */
  readonly conflictingPeers: readonly Peer[];
  /** The keys that peers are still running. */
  readonly held: readonly string[];
}

export interface ShardState {
  readonly identity: string;
  /**
   * `draining`: runs outside the assignment get time to end. `publishing`: the view may not be stored yet.
   */
  readonly phase: 'draining' | 'publishing' | 'published';
  /** What to write in the Lease. */
  readonly view: readonly string[];
  /** The view to publish once the drain has ended. */
  readonly next: readonly string[];
  /**
   * What may run. The object is replaced only when its content changes, so `===` detects a change.
   */
  readonly assignment?: ShardAssignment;
}

export function joining(identity: string): ShardState {
  return { identity, phase: 'publishing', view: [], next: [] };
}

/**
 * The state after a list of the live peers. That list must have begun after every write that was
 * reported to {@link published}.
 */
export function listed(state: ShardState, peers: readonly Peer[]): ShardState {
  const { identity, phase, view, assignment } = state;
  if (phase === 'draining') return state;
  const next = union(
    [identity],
    peers.map((peer) => peer.identity),
  );
  if (!jsonEqual(next, view)) {
    if (!assignment) return { identity, phase: 'publishing', view: next, next };
    // Keep only the units that this replica owns under both the old and the new view. With
    // rendezvous hashing, those are the units that it owns under the union of the two.
    const kept = { ...assignment, members: union(assignment.members, next) };
    return { ...state, phase: 'draining', next, assignment: kept };
  }
  if (phase === 'publishing') return state;
  const conflictingPeers = peers.filter(
    (peer) => peer.identity === identity || !jsonEqual(peer.view, view),
  );
  const full = {
    members: view,
    conflictingPeers,
    held: union(peers.flatMap(({ held }) => held)),
  };
  return jsonEqual(full, assignment) ? state : { ...state, assignment: full };
}

/** The keys to publish beside the view: those that are running, and that the view gives to others. */
export function heldKeys({ identity, view }: ShardState, running: readonly Run[]): string[] {
  const ownerOf = rendezvous(view);
  const lost = running.filter(({ unit }) => ownerOf(unit) !== identity);
  return union(lost.map(({ key }) => key));
}

/** The state once the wait for runs outside the assignment is over. */
export function drained(state: ShardState): ShardState {
  return { ...state, phase: 'publishing', view: state.next };
}

/** The state once the server has stored `view`. */
export function published(state: ShardState, view: readonly string[]): ShardState {
  const current = state.phase === 'publishing' && jsonEqual(view, state.view);
  return current ? { ...state, phase: 'published' } : state;
}

export function ownership({ identity, assignment }: ShardState): (unit: string) => boolean {
  if (!assignment) return () => false;
  const claims = (peer: Pick<Peer, 'identity' | 'view'>): ((unit: string) => boolean) => {
    const ownerOf = rendezvous(peer.view);
    return (unit) => ownerOf(unit) === peer.identity;
  };
  const ours = claims({ identity, view: assignment.members });
  const theirs = assignment.conflictingPeers.map(claims);
  return (unit) => ours(unit) && !theirs.some((claimed) => claimed(unit));
}

/** When each Lease was first seen at its present version, by the local clock. */
export type LeaseObservations = ReadonlyMap<
  string,
  { readonly version: string; readonly since: number }
>;

/**
 * Sorts Leases into live and expired. One has expired if it stayed the same for its whole duration,
 * counted from the end of the list that first showed that version to the start of this one.
 */
export function classifyLeases<T extends { name: string; version: string; duration: number }>(
  before: LeaseObservations,
  leases: readonly T[],
  list: { readonly startedAt: number; readonly endedAt: number },
): { observations: LeaseObservations; live: T[]; expired: T[] } {
  const observations = new Map(
    leases.map(({ name, version }) => {
      const known = before.get(name);
      return [name, known?.version === version ? known : { version, since: list.endedAt }];
    }),
  );
  const isLive = ({ name, duration }: T): boolean =>
    list.startedAt < observations.get(name)!.since + duration;
  return { observations, live: leases.filter(isLive), expired: leases.filter((l) => !isLive(l)) };
}

function union(...lists: readonly (readonly string[])[]): string[] {
  return [...new Set(lists.flat())].sort();
}
