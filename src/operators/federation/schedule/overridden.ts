// What overrides and autoscalers change of a template, as far as scheduling depends on it.

import type { UnknownObject } from '../../../index.js';
import type { OverrideRule } from '../api/policy.js';
import { retainsReplicas } from '../policy/template.js';
import { at, copyOf, putAt, stepsOf, type Json } from '../rules/json.js';
import { applyOverrideRules } from '../rules/overriders.js';
import type { Member } from '../rules/placement.js';
import { replicasOf } from './workload.js';

interface Overridable {
  readonly template: UnknownObject;
  readonly overrideRules: readonly OverrideRule[];
  readonly replicasPath: string | undefined;
}

/** Stands for the scheduled replicas, so that an override of them shows. */
const scheduled = -1;

/** The template after a member's overrides. Absent if there are none, or they cannot be applied. */
export function overriddenFor(
  { template, overrideRules, replicasPath }: Overridable,
  member: Member,
): Json | undefined {
  if (overrideRules.length === 0 || !at(template, 'spec')) return undefined;
  const draft: Json = copyOf({ ...template });
  try {
    if (replicasPath !== undefined) putAt(draft, stepsOf(replicasPath), scheduled);
    return applyOverrideRules(draft, overrideRules, member);
  } catch {
    // The write of the copy fails in the same way, and reports it.
    return undefined;
  }
}

/** The replicas that a copy has whatever its share, since an override or an autoscaler sets them. */
export function fixedReplicasOf(
  { template, replicasPath }: Overridable,
  overridden: Json | undefined,
  copy: UnknownObject,
): number | undefined {
  if (replicasPath === undefined) return undefined;
  const stated = overridden ? at(overridden, ...stepsOf(replicasPath)) : scheduled;
  if (stated === scheduled && !retainsReplicas(template)) return undefined;
  return typeof stated === 'number' && stated >= 0 ? stated : replicasOf(copy, replicasPath);
}
