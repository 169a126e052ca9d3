import { defineState, type BaseContext } from '../../../index.js';
import type { Tenant } from './plan.js';

/** Events expire, so a message that still holds is recorded again after this long. */
const repeatEventMs = 600_000;

/** When each message of the tenant's last pass was last recorded. Absent before its first pass. */
const history = defineState<{ reportedAt?: Map<string, number> }>('object', () => ({}));
/** A tenant that is older than this may have been begun by another process. */
const firstPassAt = defineState('controller', () => Date.now());

/** What one pass over a tenant knows of earlier ones. It only saves requests and Events. */
export interface PassHistory {
  /** Whether an earlier pass, of this process or another, may have created objects. */
  readonly isRepeat: boolean;
  /** False for a message that the last pass had too, and that was recorded a short while ago. */
  shouldReport(text: string): boolean;
}

export function beginPass(ctx: BaseContext, { created = 0 }: Tenant, now: number): PassHistory {
  const since = ctx.state(firstPassAt);
  const state = ctx.state(history);
  const before = state.reportedAt;
  const reportedAt = (state.reportedAt = new Map<string, number>());
  return {
    isRepeat: before !== undefined || created <= since,
    shouldReport(text) {
      const last = before?.get(text) ?? -Infinity;
      const isDue = now - last >= repeatEventMs;
      reportedAt.set(text, isDue ? now : last);
      return isDue;
    },
  };
}

/** For a tenant that is released, or that no target applies to any more. */
export function forgetPasses(ctx: BaseContext): void {
  ctx.state(history).reportedAt = undefined;
}
