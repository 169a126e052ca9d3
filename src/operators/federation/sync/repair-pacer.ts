const interval = 10_000;
const burst = 5;

/**
 * Something in a member may undo each repair at once. Then a copy gets a few repairs without
 * delay, and after that one in ten seconds.
 */
export class RepairPacer {
  /** When each copy has its whole allowance again, the least recently repaired first. */
  readonly #restedAt = new Map<string, number>();

  /** Takes a turn and gives 0, or gives the milliseconds until there is one. */
  delay(copy: string, now = performance.now()): number {
    for (const [other, time] of this.#restedAt) {
      if (time > now) break;
      this.#restedAt.delete(other);
    }
    const restedAt = Math.max(this.#restedAt.get(copy) ?? now, now) + interval;
    const wait = restedAt - now - burst * interval;
    if (wait > 0) return wait;
    this.#restedAt.delete(copy);
    this.#restedAt.set(copy, restedAt);
    return 0;
  }
}
