import type { Status } from '../../status.js';
import { idOf, storedEntries, textOf } from './members.js';
import type { Observation } from './observe.js';
import type { ResourceGroup } from './resource.js';

/** How long a kind's list may take before its members are reported as Unknown. */
const maxSyncMs = 2 * 60_000;

const isStatus = (text: string): text is Status =>
  ['Current', 'InProgress', 'Failed', 'Terminating', 'NotFound', 'Unknown'].includes(text);

/**
 * Gives members whose cache is still syncing the status that the group has stored for them. Without
 * this, every restart of the controller would turn the members of slow kinds Unknown for a while.
 */
export function keepStored(
  group: ResourceGroup,
  members: readonly Observation[],
  now: number,
): readonly Observation[] {
  if (members.every(({ syncingFor }) => syncingFor === undefined)) return members;
  const entries = storedEntries(group);
  return members.map((member) => {
    const left = maxSyncMs - (member.syncingFor ?? Infinity);
    const kept = entries.get(idOf(member.ref));
    const status = textOf(kept?.status);
    if (left <= 0 || !isStatus(status)) return member;
    return { ...member, status, kept, unreadable: undefined, changesAt: now + left };
  });
}
