import type { KubernetesObject } from '../../../index.js';
import type { Kept } from '../rules/removal.js';
import type { MemberState } from './host-state.js';

/**
 * What the engine needs to know of the hub, besides the object that it is given. There are two
 * sources: a federated object (`federated-source.ts`), and a policy's binding (`binding/source.ts`).
 */
export interface Source {
  /** The stored object that has the confirmations and the Jobs' records, and owns the revisions. */
  readonly holder: KubernetesObject;
  /** False where a rollout's history must stay in memory. */
  readonly storesHistory: boolean;
  /** Whether the user has asked for something else since the run began, as the caches tell. */
  hasChanged(): Promise<boolean>;
  /**
   * Asks the hub's API server whether a copy is to leave its member. Each cache has its own delay, so
   * together they can show a placement that never existed, and a deletion cannot be undone.
   */
  readLeaving(member: MemberState): Promise<Leaving | undefined>;
}

/** A removal that is due. */
export interface Leaving {
  readonly isConfirmed: boolean;
  /** Why the copy stays for now, even if nothing holds its removal. */
  readonly lastWait?: Kept;
  /** How many copies, of all objects, go by the same change. */
  sizeOfChange(): Promise<number>;
}
