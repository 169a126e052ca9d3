// An applier is the tool, such as kpt or Config Sync, that applies a group's members. It records what
// it did in the `strategy` and `actuation` of each entry of the group's status.
import type { Status } from '../../status.js';
import type { MemberStatus, ResourceGroup } from './resource.js';

export function inventoryOf({ metadata }: ResourceGroup): string {
  return metadata.labels?.['cli-utils.sigs.k8s.io/inventory-id'] ?? '';
}

/** Config Sync applies this group, and sets `status.observedGeneration` when it is done writing. */
export function hasHandshake({ metadata }: ResourceGroup): boolean {
  return metadata.labels?.['app.kubernetes.io/managed-by'] === 'configmanagement.gke.io';
}

/** Whether the group's applier has yet to say, through `observedGeneration`, that it is done writing. */
export function awaitsApplier(group: ResourceGroup): boolean {
  return hasHandshake(group) && group.status?.observedGeneration !== group.metadata.generation;
}

export function isStatusDisabled({ metadata }: ResourceGroup): boolean {
  return metadata.annotations?.['configsync.gke.io/status'] === 'disabled';
}

/** If the applier has not applied a member's change, the live object is the old one, and its status is Unknown. */
export function reflectActuation(status: Status, stored: MemberStatus | undefined): Status {
  const unapplied = stored?.actuation && stored.actuation !== 'Succeeded';
  return unapplied && status !== 'NotFound' && status !== 'Terminating' ? 'Unknown' : status;
}

const goals = {
  Apply: { reached: 'Current', nearing: 'InProgress' },
  Delete: { reached: 'NotFound', nearing: 'Terminating' },
} as const;

/** The entry's `reconcile`: whether what the applier did has taken effect. */
export function reconcileOf(status: Status, stored: MemberStatus | undefined): string | undefined {
  const { strategy, actuation, reconcile } = stored ?? {};
  if (strategy !== 'Apply' && strategy !== 'Delete') return reconcile;
  if (actuation === 'Pending') return 'Pending';
  if (actuation === 'Skipped' || actuation === 'Failed') return 'Skipped';
  if (actuation !== 'Succeeded' || status === 'Unknown') return reconcile;
  if (status === goals[strategy].reached) return 'Succeeded';
  return status === goals[strategy].nearing ? 'Pending' : 'Failed';
}
