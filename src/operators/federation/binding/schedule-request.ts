import type { BaseContext, UnknownObject } from '../../../index.js';
import type { AnyPropagationPolicy, OverrideRule } from '../api/policy.js';
import type { Schedule } from '../api/schedule.js';
import type { RegisteredMember } from '../sync/host-state.js';
import type { BindingSetup } from './setup.js';

export interface ScheduleRequest {
  readonly setup: BindingSetup;
  /** As it is stored in the hub. */
  readonly template: UnknownObject;
  readonly policy: AnyPropagationPolicy;
  readonly overrideRules: readonly OverrideRule[];
  readonly previous: Schedule | undefined;
  /** The members in which the last run could not make a copy. */
  readonly refusers: readonly string[];
  /** The object may now take over the members' own objects of its name, and could not before. */
  readonly startsOverwriting: boolean;
  readonly members: readonly RegisteredMember[];
  /** Members that may not be chosen whatever the policy says, with the reason. */
  readonly barred: ReadonlyMap<string, string>;
  /** A JSON pointer. Absent for a kind without replicas. */
  readonly replicasPath: string | undefined;
  /** The member's copy, by a tracked read. Throws if it cannot be told. */
  copyIn(member: string): Promise<UnknownObject | undefined>;
}

/** Asks for another run at a time, unless there is none or it is infinite. */
export function wakeAt(time: number | undefined, ctx: BaseContext): void {
  if (time !== undefined && time < Infinity)
    ctx.requeueAfter(Math.max(time - ctx.now().getTime(), 0));
}
