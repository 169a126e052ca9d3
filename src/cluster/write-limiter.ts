import { onAbort, type Signal } from '../support/abort.js';

/** The writes under way that all busy lanes share equally, within the next two bounds. */
const sharedWrites = 64;
const minWritesPerLane = 2;
const maxWritesPerLane = 32;

interface Lane {
  active: number;
  /** Each starts a waiting write. The oldest is first. */
  readonly waiting: Set<() => void>;
}

/**
 * Limits the writes under way to member clusters. Without a limit, one change that fans out to a large
 * fleet brings so many replies that probes and the Lease's renewal time out.
 *
 * A lane is one kind in one member, so a slow member, or one kind's slow webhook, delays only its own writes.
 */
export class WriteLimiter {
  readonly #lanes = new Map<string, Lane>();

  /** Calls `write` when the lane has room. The signal cancels the wait. */
  async inTurn<T>(name: string, signal: Signal, write: () => Promise<T>): Promise<T> {
    signal.throwIfAborted();
    const lane = this.#lanes.get(name) ?? { active: 0, waiting: new Set() };
    this.#lanes.set(name, lane);
    if (lane.waiting.size === 0 && this.#hasRoom(lane)) lane.active++;
    else await waitForRoom(lane, signal);
    try {
      return await write();
    } finally {
      lane.active--;
      for (const start of lane.waiting) {
        if (!this.#hasRoom(lane)) break;
        start();
      }
      if (lane.active === 0) this.#lanes.delete(name);
    }
  }

  #hasRoom({ active }: Lane): boolean {
    const share = sharedWrites / this.#lanes.size;
    return active < Math.min(Math.max(share, minWritesPerLane), maxWritesPerLane);
  }
}

function waitForRoom(lane: Lane, signal: Signal): Promise<void> {
  return new Promise((resolve, reject) => {
    const start = (): void => {
      stopListening();
      lane.waiting.delete(start);
      lane.active++;
      resolve();
    };
    lane.waiting.add(start);
    const stopListening = onAbort(signal, () => {
      lane.waiting.delete(start);
      reject(signal.reason);
    });
  });
}
