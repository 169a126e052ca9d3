import { defineState, type BaseContext } from '../../../index.js';

const intervalMs = 10_000;
const burst = 5;

/**
 * A token bucket for each copy. Something in a member may undo each repair at once, so a copy gets
 * five repairs without delay, and after that one in ten seconds.
 */
export class RepairPacer {
  /** When each copy's bucket is full again. The least recently repaired copy is first. */
  readonly #fullAt = new Map<string, number>();

  /** The milliseconds until the copy has a token, or 0. */
  wait(copy: string, now = performance.now()): number {
    return Math.max((this.#fullAt.get(copy) ?? now) - now - (burst - 1) * intervalMs, 0);
  }

  take(copy: string, now = performance.now()): void {
    for (const [other, time] of this.#fullAt) {
      if (time > now) break;
      this.#fullAt.delete(other);
    }
    const fullAt = Math.max(this.#fullAt.get(copy) ?? now, now) + intervalMs;
    this.#fullAt.delete(copy);
    this.#fullAt.set(copy, fullAt);
  }
}

// Object state would not do: it is dropped after each `gone`, and copies with no object are paced too.
const repairPacer = defineState('controller', () => new RepairPacer());

/**
 * Whether a write that undoes a member's change comes too soon. If so, the key is requeued for
 * later.
 */
export function mustDelayRepair(ctx: BaseContext, copy: string): boolean {
  const delay = ctx.state(repairPacer).wait(copy);
  if (delay > 0) ctx.requeueAfter(delay);
  return delay > 0;
}

export function countRepair(ctx: BaseContext, copy: string): void {
  ctx.state(repairPacer).take(copy);
}
