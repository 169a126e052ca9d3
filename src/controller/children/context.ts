import type { Indexer } from '../../cache/query.js';
import type { EventOptions } from '../../definition/cluster-context.js';
import type { Fields } from '../../objects/json.js';
import type { KubernetesObject } from '../../objects/types.js';
import type { Logger } from '../../support/log.js';
import type { DeclaredKinds } from '../../tracking/declared-kinds.js';
import type { TrackedClient } from '../../tracking/tracked-client.js';
import type { ChildSet } from './child-set.js';

/** What an earlier apply of one object showed. */
export interface LastApplied {
  /** False for `{owner: false}`. */
  readonly isChild: boolean;
  /** What `doubtsAbout` gave when the object was known to be as an apply leaves it. */
  readonly doubts: readonly unknown[];
}

/** What is remembered of one parent's children between its runs. Losing it costs requests and repeats an Event. */
export interface ChildMemory {
  /** By the UID of the applied object. */
  applied?: Map<string, LastApplied>;
  /** By `ApplyCall.id`: the call that last changed nothing, and in which version (`unchanged.ts`). */
  unchanged?: Map<string, { readonly digest: string; live: KubernetesObject }>;
  /** The values of `initial` fields, for each child that `recreate` has deleted and not yet created (`recreate-values.ts`). */
  carried?: Map<string, Fields>;
  /** Things that need doing or saying only once. */
  done?: Set<string>;
  /** Set once it has taken back a child of an earlier parent of its name. */
  wasRestored?: boolean;
  /** Set once it is known that its deletion orphans its children. */
  isOrphaning?: boolean;
}

/** What the code of this folder needs of a run. */
export interface ChildContext {
  readonly memory: ChildMemory;
  readonly log: Logger;
  /** Throws where the run has no object. */
  childSet(): ChildSet;
  recordEvent(event: EventOptions): void;
}

/** What pruning and finalizing need of a run. */
export interface PruneContext extends Omit<ChildContext, 'childSet'> {
  readonly childSet: ChildSet;
  /** `parentIndexer` of the controller. */
  readonly byParent: Indexer;
  readonly declaredKinds: DeclaredKinds;
  /** Whether the parent's conditions show its children's health. */
  readonly followsHealth: boolean;
  trackedClient(this: void, cluster: string): TrackedClient;
  /** False where the run may have left children out because it could not use the cluster. */
  hasFullView(cluster: string): boolean;
  /**
   * Whether it is certain that the cluster is no longer a member. The key is woken if that changes.
   */
  hasLeft(cluster: string): boolean;
}

export function isDone({ memory }: Pick<ChildContext, 'memory'>, topic: string): boolean {
  return memory.done?.has(topic) ?? false;
}

export function markDone({ memory }: Pick<ChildContext, 'memory'>, topic: string): void {
  (memory.done ??= new Set()).add(topic);
}

/** Logs a problem and records it as a Warning Event on the parent, once for as long as the parent is remembered. */
export function warnOnce(
  context: Omit<ChildContext, 'childSet'>,
  reason: string,
  message: string,
  level: 'warn' | 'error' = 'warn',
): void {
  if (isDone(context, message)) return;
  markDone(context, message);
  context.log[level](message);
  context.recordEvent({ type: 'Warning', reason, message });
}
