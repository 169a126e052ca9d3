import type { Condition } from '../../status.js';
import { inventoryOf, reconcileOf, reflectActuation } from './applier.js';
import { withTransitionTimes } from './conditions.js';
import { groupRef, idOf, itemsOf, storedEntries } from './members.js';
import type { Observation } from './observe.js';
import type { MemberStatus, ResourceGroup, SubgroupStatus } from './resource.js';
import type { Survey } from './tree.js';

export function memberEntries({ group, members }: Survey, now: Date): MemberStatus[] {
  const entries = storedEntries(group);
  return members.map((member) => {
    if (member.kept) return member.kept;
    const stored = entries.get(idOf(member.ref));
    // Not `...member.ref`: a spread with further fields is many times slower, and groups can be large.
    const { group: apiGroup, kind, namespace, name } = member.ref;
    return {
      group: apiGroup,
      kind,
      namespace,
      name,
      status: reflectActuation(member.status, stored),
      sourceHash: member.sourceHash,
      conditions: conditionsOf(member, group, stored, now),
      strategy: stored?.strategy || undefined,
      actuation: stored?.actuation || undefined,
      reconcile: reconcileOf(member.status, stored) || undefined,
    };
  });
}

export function subgroupEntries({ group, subgroups }: Survey, now: Date): SubgroupStatus[] {
  const entries = new Map(
    itemsOf(group.status?.subgroupStatuses).map((entry) => [idOf(groupRef(entry)), entry]),
  );
  return subgroups.map((subgroup) => ({
    namespace: subgroup.ref.namespace,
    name: subgroup.ref.name,
    status: subgroup.status,
    conditions: conditionsOf(subgroup, group, entries.get(idOf(subgroup.ref)), now),
  }));
}

function conditionsOf(
  member: Observation,
  group: ResourceGroup,
  stored: SubgroupStatus | undefined,
  now: Date,
): Condition[] | undefined {
  const conditions = [...explanation(member), ...overlap(member, group)];
  return conditions.length > 0
    ? withTransitionTimes(conditions, stored?.conditions, now)
    : undefined;
}

function explanation(member: Observation): readonly Condition[] {
  const { status, message, conditions, copied = [], unreadable } = member;
  if (unreadable) return [{ type: 'Unreadable', status: 'True', reason: unreadable, message }];
  return status === 'Failed' ? conditions : copied;
}

// Config Sync's own messages, which its users match on.
function overlap({ owner }: Observation, group: ResourceGroup): Condition[] {
  if (owner === undefined || owner === inventoryOf(group)) return [];
  const type = 'OwnershipOverlap';
  if (owner === '') {
    const message =
      'This object is not owned by any inventory object. The status for the current object may not reflect the specification for it in current ResourceGroup.';
    return [{ type, status: 'Unknown', reason: 'Unknown', message }];
  }
  const message = `This resource is owned by another ResourceGroup ${owner}. The status only reflects the specification for the current object in ResourceGroup ${owner}.`;
  return [{ type, status: 'True', reason: 'Overlap', message }];
}
