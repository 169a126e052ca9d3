import type { DiscoveredResource } from '../client/types.js';

/** Whether TYPE is the kind's plural, singular, kind or short name, with or without its group. */
export function isNamed(kind: DiscoveredResource, type: string): boolean {
  const [name = '', ...group] = type.toLowerCase().split('.');
  const names = [kind.plural, kind.singular, kind.kind.toLowerCase(), ...kind.shortNames];
  return names.includes(name) && (group.length === 0 || group.join('.') === kind.group);
}
