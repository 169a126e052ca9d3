// Members that are ready, and yet do not run an object: they refuse its copy, or the copy is unhealthy.

import { defineState, isPaused, type BaseContext } from '../../../index.js';
import type { PolicyBinding } from '../api/binding.js';
import { codes } from '../rules/status.js';
import type { MemberFacts } from '../schedule/facts.js';
import { refusedReason } from '../schedule/past.js';
import { failoverAfterOf } from '../schedule/timing.js';
import { wakeAt, type ScheduleRequest } from './schedule-request.js';

const refusalCodes: readonly string[] = [
  'CreationFailed',
  'ApplyOverridesFailed',
  codes.confirmationLeft,
  codes.exists,
  codes.optedOut,
];

/** The members in which the last run could not make a copy. */
export function refusersOf(status: PolicyBinding['status']): string[] {
  return (status?.clusters ?? []).flatMap((it) =>
    refusalCodes.includes(it.status ?? '') ? it.name : [],
  );
}

const refusingSince = defineState('object', () => new Map<string, number>());

/** Marks the members that have refused the copy for as long as a failover waits. */
export function withRefusals(
  members: readonly MemberFacts[],
  { setup, previous, refusers, startsOverwriting }: ScheduleRequest,
  ctx: BaseContext,
): readonly MemberFacts[] {
  const known = previous?.clusters.filter(({ reason }) => reason === refusedReason) ?? [];
  const since = ctx.state(refusingSince);
  // A workload that is taken over must get its share, and not be scaled to nothing first.
  if (startsOverwriting) {
    since.clear();
    return members;
  }
  const now = ctx.now().getTime();
  return members.map((member) => {
    const { name, copy } = member;
    const hasNoCopy = typeof copy === 'string';
    // Only a copy ends a refusal, so that a restart or an agent's pending answer moves nothing.
    if (hasNoCopy && known.some((it) => it.name === name)) return { ...member, refuses: true };
    if (!hasNoCopy || !refusers.includes(name)) {
      since.delete(name);
      return member;
    }
    if (!since.has(name)) since.set(name, now);
    const dueAt = since.get(name)! + failoverAfterOf(setup.settings);
    if (now < dueAt) wakeAt(dueAt, ctx);
    return { ...member, refuses: now >= dueAt && copy === 'none' };
  });
}

/** By member, since when the copy of this generation of the template has been unhealthy. */
const unhealthy = defineState(
  'object',
  (): { generation?: number; readonly since: Map<string, number> } => ({ since: new Map() }),
);

/** Marks the members whose copy has been unhealthy for longer than `failover.application` tolerates. */
export function withFailedCopies(
  members: readonly MemberFacts[],
  { template, policy, previous }: ScheduleRequest,
  ctx: BaseContext,
): MemberFacts[] {
  const { failover, suspension } = policy.spec;
  const toleratedMs = (failover?.application?.decisionConditions.tolerationSeconds ?? 300) * 1000;
  const isHeld = suspension?.dispatching === true || isPaused(policy) || isPaused(template);
  const state = ctx.state(unhealthy);
  const { since } = state;
  if (state.generation !== template.metadata.generation) since.clear();
  state.generation = template.metadata.generation;
  const now = ctx.now().getTime();
  return members.map((member) => {
    const { name } = member;
    const copy = typeof member.copy === 'string' ? undefined : member.copy;
    const entry = previous?.clusters.find((it) => it.name === name && !it.leaving);
    const isJudged =
      entry && member.isReady && !member.isPaused && !isHeld && member.copy !== 'unknown';
    const wanted = copy?.fixed ?? entry?.targetReplicas ?? entry?.replicas ?? 1;
    if (!isJudged || (copy?.healthy() ?? 0) >= wanted) {
      since.delete(name);
      return member;
    }
    if (!since.has(name)) since.set(name, now);
    // A new copy gets a moment to report, even if nothing is tolerated.
    const dueAt = since.get(name)! + Math.max(toleratedMs, 1000);
    if (now < dueAt) wakeAt(dueAt, ctx);
    return { ...member, hasFailedCopy: now >= dueAt };
  });
}
