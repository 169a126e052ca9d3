import { onAbort, type Signal } from '../support/abort.js';

/** The writes under way that all busy lanes share equally, within the next two bounds. */
const sharedWrites = 64;
const minWritesPerLane = 2;
const maxWritesPerLane = 32;

interface Lane {
  active: number;
  /** The functions that start waiting writes, by writer. The writer whose turn is next is first. */
  readonly waiting: Map<object | undefined, Set<() => void>>;
}

/**
 * Limits the writes under way to member clusters. Without a limit, one change that fans out to a large
 * fleet brings so many replies that probes and the Lease's renewal time out.
 *
 * A lane is one kind in one member, so a slow member, or one kind's slow webhook, delays only its own writes.
 */
export class WriteLimiter {
  readonly #lanes = new Map<string, Lane>();

  /**
   * Calls `write` when the lane has room. Writers take turns, so one key's many writes do not all
   * go before another's one. The signal cancels the wait.
   */
  async inTurn<T>(
    name: string,
    signal: Signal,
    write: () => Promise<T>,
    writer?: object,
  ): Promise<T> {
    signal.throwIfAborted();
    const lane = this.#lanes.get(name) ?? { active: 0, waiting: new Map() };
    this.#lanes.set(name, lane);
    if (lane.waiting.size === 0 && this.#hasRoom(lane)) lane.active++;
    else await waitForRoom(lane, writer, signal);
    try {
      return await write();
    } finally {
      lane.active--;
      while (lane.waiting.size > 0 && this.#hasRoom(lane)) startNext(lane);
      if (lane.active === 0) this.#lanes.delete(name);
    }
  }

  #hasRoom({ active }: Lane): boolean {
    const share = sharedWrites / this.#lanes.size;
    return active < Math.min(Math.max(share, minWritesPerLane), maxWritesPerLane);
  }
}

function waitForRoom(lane: Lane, writer: object | undefined, signal: Signal): Promise<void> {
  return new Promise((resolve, reject) => {
    const starts = lane.waiting.get(writer) ?? new Set();
    const start = (): void => {
      stopListening();
      resolve();
    };
    lane.waiting.set(writer, starts.add(start));
    const stopListening = onAbort(signal, () => {
      starts.delete(start);
      if (starts.size === 0) lane.waiting.delete(writer);
      reject(signal.reason);
    });
  });
}

/** Starts the first writer's oldest write, and moves that writer to the back. */
function startNext(lane: Lane): void {
  const [writer, starts] = lane.waiting.entries().next().value!;
  const start = starts.values().next().value!;
  starts.delete(start);
  lane.waiting.delete(writer);
  if (starts.size > 0) lane.waiting.set(writer, starts);
  lane.active++;
  start();
}
