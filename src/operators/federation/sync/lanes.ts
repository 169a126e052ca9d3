/** The writes under way, which the busy members share. Each gets between the other two. */
const [total, narrowest, widest] = [64, 2, 32];

interface Lane {
  busy: number;
  readonly waiting: Set<() => void>;
}

/**
 * Lets a limited number of writes through to each member. A slow one then holds up only its own,
 * and a large fleet is never sent so much that the replies crowd out probes and the Lease's renewal.
 */
export class Lanes {
  readonly #lanes = new Map<string, Lane>();

  /** The signal gives up the wait for a turn. */
  async through<T>(cluster: string, work: () => Promise<T>, signal?: AbortSignal): Promise<T> {
    signal?.throwIfAborted();
    const lane = this.#lanes.get(cluster) ?? { busy: 0, waiting: new Set() };
    this.#lanes.set(cluster, lane);
    if (lane.waiting.size === 0 && this.#hasRoom(lane)) lane.busy++;
    else await turn(lane, signal);
    try {
      return await work();
    } finally {
      lane.busy--;
      for (const admit of lane.waiting) {
        if (!this.#hasRoom(lane)) break;
        admit();
      }
      if (lane.busy === 0) this.#lanes.delete(cluster);
    }
  }

  #hasRoom({ busy }: Lane): boolean {
    return busy < Math.min(Math.max(total / this.#lanes.size, narrowest), widest);
  }
}

function turn(lane: Lane, signal: AbortSignal | undefined): Promise<void> {
  return new Promise((resolve, reject) => {
    const leave = (): void => {
      lane.waiting.delete(leave);
      signal?.removeEventListener('abort', leave);
      if (signal?.aborted) return reject(signal.reason);
      lane.busy++;
      resolve();
    };
    lane.waiting.add(leave);
    signal?.addEventListener('abort', leave);
  });
}
