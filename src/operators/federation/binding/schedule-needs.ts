// Which members run workloads that may need an object such as a Service or a ConfigMap.

import { defineState, type BaseContext, type ObjectKey } from '../../../index.js';
import { PolicyBinding, type PolicyReference } from '../api/binding.js';
import type { Schedule } from '../api/schedule.js';
import { decide } from '../schedule/decide.js';
import type { Facts, Needs } from '../schedule/facts.js';
import { neededReason } from '../schedule/past.js';
import type { RegisteredMember } from '../sync/host-state.js';
import { unneededGraceMs } from './needed-in.js';
import { isDecided, staysIn } from './record.js';
import { wakeAt, type ScheduleRequest } from './schedule-request.js';

/** `namespace` is absent for the question of a cluster-scoped object, which any workload may need. */
function needKey(member: string, namespace = '', policy?: PolicyReference): string {
  return [member, namespace, policy?.kind, policy?.name].join('/');
}

function visitorKey(member: string, namespace = ''): string {
  return `${needKey(member, namespace)} visitor`;
}

/** Whether a workload is leaving a member, or will at a failback. */
function isVisitor(schedule: Schedule, member: string): boolean {
  const { home } = schedule;
  return (
    !staysIn(schedule, member) || (home !== undefined && !home.some(({ name }) => name === member))
  );
}

/** The values of the bindings' index `workloadsIn`. */
export function needKeysOf({ metadata, spec }: PolicyBinding): string[] {
  if (!spec.schedule.runsPods) return [];
  // The record names a member until the copy is really gone.
  const members = [...spec.schedule.clusters, ...(spec.placedOn ?? [])].map(({ name }) => name);
  return [...new Set(members)].flatMap((name) =>
    [metadata.namespace, ''].flatMap((namespace) => [
      needKey(name, namespace),
      needKey(name, namespace, spec.policy),
      ...(isVisitor(spec.schedule, name) ? [visitorKey(name, namespace)] : []),
    ]),
  );
}

interface Witness {
  /** The binding of one workload that was last seen to have the key. */
  readonly ref?: ObjectKey;
  /** Since when that binding, or any knowledge of one, has been missing. */
  readonly missingSince?: number;
}

const witnesses = defineState('operator', () => new Map<string, Witness>());

/**
 * Whether any workload has the key. One such workload is followed, and not all, or each that leaves a
 * member would wake every object there. A need that `existed` outlasts a deleted binding for a moment.
 */
async function isNeeded(ctx: BaseContext, key: string, existed: boolean): Promise<boolean> {
  const known = ctx.state(witnesses);
  const ref = known.get(key)?.ref;
  const witness = ref && (await ctx.get(PolicyBinding, ref));
  if (witness && needKeysOf(witness).includes(key)) {
    known.set(key, { ref });
    return true;
  }
  const found = (await ctx.list(PolicyBinding, { index: { workloadsIn: key } })).at(-1)?.metadata;
  if (found) known.set(key, { ref: { namespace: found.namespace, name: found.name } });
  if (found || !existed || isDecided(witness)) return found !== undefined;
  const now = ctx.now().getTime();
  const { missingSince = now } = known.get(key) ?? {};
  known.set(key, { ref, missingSince });
  if (now >= missingSince + unneededGraceMs) return false;
  wakeAt(missingSince + unneededGraceMs, ctx);
  return true;
}

/** After a restore, the workloads' bindings may be made again later than this object's. */
const restoreGraceMs = 10_000;
const restoredUntil = defineState('controller', () => new Map<string, number>());

/** Adds where the workloads are, unless the object goes to all those members anyway. */
export async function withNeeds(
  facts: Facts,
  relevant: readonly RegisteredMember[],
  { template, policy, previous }: ScheduleRequest,
  ctx: BaseContext,
): Promise<Facts> {
  const { namespace, uid } = template.metadata;
  const { schedule } = decide(facts);
  const others = relevant.map(({ name }) => name).filter((name) => !staysIn(schedule, name));
  if (others.length === 0) return facts;

  const holders = facts.members.filter(({ copy }) => typeof copy !== 'string').map((it) => it.name);
  const graces = ctx.state(restoredUntil);
  if (!previous?.clusters.length && holders.length > 0)
    graces.set(uid, facts.timing.now + restoreGraceMs);
  if (facts.timing.now >= (graces.get(uid) ?? Infinity)) graces.delete(uid);
  wakeAt(graces.get(uid), ctx);

  const needs = {
    byPolicy: new Set<string>(),
    byNamespace: new Set<string>(),
    byVisitors: new Set<string>(),
  } satisfies Needs;
  const reference = { kind: policy.kind, name: policy.metadata.name };
  for (const { name } of relevant) {
    const isRestored = graces.has(uid) && holders.includes(name);
    const entry = previous?.clusters.find((it) => it.name === name);
    const has = (key: string) => isNeeded(ctx, key, entry?.reason === neededReason);
    if (isRestored || (await has(needKey(name, namespace, reference)))) needs.byPolicy.add(name);
    else if (others.includes(name) && (await has(needKey(name, namespace)))) {
      needs.byNamespace.add(name);
      if (entry && (await has(visitorKey(name, namespace)))) needs.byVisitors.add(name);
    }
  }
  return { ...facts, needs };
}
