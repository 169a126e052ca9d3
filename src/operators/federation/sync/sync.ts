import type { BaseContext, ObjectKey } from '../../../index.js';
import type { Setup } from '../rules/setup.js';
import type { Lanes } from './lanes.js';
import type { RepairPacer } from './repair-pacer.js';

/** What all the runs of one type's sync controller share. */
export interface Sync extends Setup {
  readonly pacer: RepairPacer;
  readonly lanes: Lanes;
  /** The causes last reported for each object that has any. A status can hold only their codes. */
  readonly causes: Map<string, readonly (string | undefined)[]>;
}

/** Whether a write that undoes what a member did comes too soon. Then the key runs again in time. */
export function mustWait({ pacer }: Sync, ctx: BaseContext, copy: string): boolean {
  const delay = pacer.delay(copy);
  if (delay > 0) ctx.requeueAfter(delay);
  return delay > 0;
}

export function keyOf({ namespace = '', name }: ObjectKey): string {
  return `${namespace}/${name}`;
}
