import { hasHandshake, inventoryOf } from './applier.js';
import { itemsOf } from './members.js';
import type { ResourceGroup } from './resource.js';

const pause = { least: 1000, perMember: 1 };
const mostPauses = 10;
/** A timer may fire a little early. */
const slack = 20;

/**
 * kpt writes a group's spec and then its status, before and after it applies the members, and fails
 * at any conflict. It has no handshake: it records the generation from before its own write. So
 * while it seems to be at work, the group is written only once nothing has happened for a moment.
 */
export class KptPause {
  /** A write by kpt gives another object, and so starts the wait again. */
  readonly #waits = new WeakMap<ResourceGroup, { readonly due: number; readonly latest: number }>();

  /** The milliseconds to wait before writing. Each call that comes too soon prolongs the wait. */
  before(group: ResourceGroup, now: number): number {
    if (!seemsMidApply(group)) return 0;
    const length = pause.least + pause.perMember * itemsOf(group.spec?.resources).length;
    const { due = Infinity, latest = now + mostPauses * length } = this.#waits.get(group) ?? {};
    if (now >= due - slack) return 0;
    const next = Math.min(now + length, latest);
    this.#waits.set(group, { due: next, latest });
    return next - now;
  }

  /** The group is up to date, so its next change waits afresh. */
  end(group: ResourceGroup): void {
    this.#waits.delete(group);
  }
}

function seemsMidApply(group: ResourceGroup): boolean {
  const { metadata, status } = group;
  if (!inventoryOf(group) || hasHandshake(group)) return false;
  return (
    status?.observedGeneration !== metadata.generation ||
    itemsOf(status?.resourceStatuses).some(({ actuation }) => actuation === 'Pending')
  );
}
