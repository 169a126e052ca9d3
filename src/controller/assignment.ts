import type { Key } from '../definition/entries.js';

/** The part of the work that is this replica's. Leader election and sharding decide it. */
export interface Assignment {
  /** Whether the replica keeps caches of this cluster. */
  watches(cluster: string): boolean;
  /** Whether it runs this controller's key. Absent on a standby, which runs none. */
  owns?(key: Key, controller: string): boolean;
}

export const fullAssignment: Assignment = { watches: () => true, owns: () => true };
