// Where an object is needed by the workloads that name it. Their bindings can be lost or come from a
// backup, so a need ends only when it is certain that no such workload is in the member.

import { defineState, type BaseContext } from '../../../index.js';
import type { PolicyBinding } from '../api/binding.js';
import type { AnyPropagationPolicy } from '../api/policy.js';
import { codes } from '../rules/status.js';
import type { RegisteredMember } from '../sync/host-state.js';
import type { Dependent } from './bound-object.js';
import { isDecided, keptIn, sortedOnce } from './record.js';

interface Needs {
  readonly stored: PolicyBinding | undefined;
  /** Whether this hub wrote the stored binding's record. */
  readonly isOwn: boolean;
  readonly policy: AnyPropagationPolicy | undefined;
  readonly dependents: readonly Dependent[];
  readonly members: readonly RegisteredMember[];
}

/** A workload's binding may be missing for a moment, as when someone has deleted it. */
export const unneededGraceMs = 3000;

const unneeded = defineState('object', (): { since?: number } => ({}));

/** The members in which a dependent has a copy, may have one, or had one a moment ago. */
export function readNeededIn(needs: Needs, isSticky: boolean, ctx: BaseContext): string[] {
  const { stored, isOwn, policy, members } = needs;
  const dependents = needs.dependents.map((it) => it.binding);
  const placed = dependents.flatMap(({ spec }) => spec.placedOn?.map((it) => it.name) ?? []);
  if (isSticky) return sortedOnce([...placed, ...(stored?.spec.neededIn ?? [])]);
  // To keep a need from a backup would put its copy on record, and so allow its removal.
  const before = (isOwn && stored?.spec.neededIn) || [];
  const mayBeNeeded = (name: string): boolean =>
    members.some((it) => it.name === name && !['ready', 'slow'].includes(it.state)) ||
    dependents.some((it) => (it.spec.policy && !isDecided(it)) || unrecordedIn(it).includes(name));
  // Once nothing else asks for the object, those copies are released with the others.
  const kept = policy || dependents.length > 0 ? keptIn(stored) : [];
  const now = new Set([...placed, ...kept, ...before.filter(mayBeNeeded)]);
  const state = ctx.state(unneeded);
  const time = ctx.now().getTime();
  state.since = before.every((it) => now.has(it)) ? undefined : (state.since ?? time);
  const left = state.since === undefined ? 0 : state.since + unneededGraceMs - time;
  if (left > 0) ctx.requeueAfter(left);
  return sortedOnce(left > 0 ? [...now, ...before] : now);
}

/** The members with a copy that stays, since the binding has no record of it. */
export function unrecordedIn({ status }: PolicyBinding): string[] {
  return (status?.clusters ?? []).flatMap((it) => (it.status === codes.unrecorded ? it.name : []));
}
