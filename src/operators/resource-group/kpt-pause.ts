import { defineState } from '../../index.js';
import { hasHandshake, inventoryOf } from './applier.js';
import { itemsOf } from './members.js';
import type { ResourceGroup } from './resource.js';

const minPauseMs = 1000;
const pauseMsPerMember = 1;
/** A group whose members keep changing is written after this many pauses all the same. */
const maxPauses = 10;
/** A timer may fire a little early. */
const timerSlackMs = 20;

/**
 * Keeps the controller's writes out of the way of `kpt live apply`.
 *
 * kpt writes a group's spec and then its status, before and after it applies the members, and fails
 * at any conflict. Unlike Config Sync it never says that it is done: the `observedGeneration` that
 * it writes is from before its own write. So while kpt seems to be at work, the group is written
 * only once nothing has happened for a moment.
 */
class KptPause {
  #wait: { readonly version: string; readonly due: number; readonly latest: number } | undefined;

  /** The milliseconds to wait before writing. Each call that comes too soon prolongs the wait. */
  before(group: ResourceGroup, now: number): number {
    if (!seemsMidApply(group)) return 0;
    const length = minPauseMs + pauseMsPerMember * itemsOf(group.spec?.resources).length;
    const version = group.metadata.resourceVersion;
    // A write by kpt changes the resourceVersion, and so starts the wait again.
    const wait = this.#wait?.version === version ? this.#wait : undefined;
    const { due = Infinity, latest = now + maxPauses * length } = wait ?? {};
    if (now >= due - timerSlackMs) return 0;
    this.#wait = { version, due: Math.min(now + length, latest), latest };
    return this.#wait.due - now;
  }

  /** The group is up to date, so its next change waits afresh. */
  end(): void {
    this.#wait = undefined;
  }
}

export const kptPause = defineState('object', () => new KptPause());

function seemsMidApply(group: ResourceGroup): boolean {
  const { metadata, status } = group;
  if (!inventoryOf(group) || hasHandshake(group)) return false;
  return (
    status?.observedGeneration !== metadata.generation ||
    itemsOf(status?.resourceStatuses).some(({ actuation }) => actuation === 'Pending')
  );
}
