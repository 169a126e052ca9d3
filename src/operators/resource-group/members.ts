import type { GroupKind } from '../../index.js';
import { ResourceGroup, type MemberRef, type MemberStatus, type SubgroupRef } from './resource.js';

/** The items of a list that are objects. Under a CRD with a lax schema, a field can hold anything. */
export function itemsOf<T>(list: readonly T[] | undefined): T[] {
  if (!Array.isArray(list)) return [];
  return (list as T[]).filter((item) => typeof item === 'object' && item !== null);
}

export const textOf = (value: unknown): string => (typeof value === 'string' ? value : '');

export function membersOf({ spec }: ResourceGroup): MemberRef[] {
  return itemsOf(spec?.resources).map(identityOf);
}

export function subgroupsOf({ spec }: ResourceGroup): MemberRef[] {
  return itemsOf(spec?.subgroups).map(groupRef);
}

export function groupRef({ namespace, name }: SubgroupRef): MemberRef {
  return identityOf({ group: ResourceGroup.group, kind: ResourceGroup.kind, namespace, name });
}

function identityOf({ group, kind, namespace, name }: MemberRef): MemberRef {
  return {
    group: textOf(group),
    kind: textOf(kind),
    namespace: textOf(namespace),
    name: textOf(name),
  };
}

/** `group/kind/namespace/name`, which is also how the group's conditions name a member. */
export function idOf({ group, kind, namespace, name }: MemberRef): string {
  return `${textOf(group)}/${textOf(kind)}/${textOf(namespace)}/${textOf(name)}`;
}

export function isGroupKind({ group, kind }: GroupKind): boolean {
  return group === ResourceGroup.group && kind === ResourceGroup.kind;
}

export function isConfigConnector({ group }: Pick<GroupKind, 'group'>): boolean {
  return group.endsWith('cnrm.cloud.google.com');
}

export function storedEntries({ status }: ResourceGroup): Map<string, MemberStatus> {
  return new Map(itemsOf(status?.resourceStatuses).map((entry) => [idOf(entry), entry]));
}
