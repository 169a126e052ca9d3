import type { DiscoveredResource } from '../../client/types.js';
import type { Key } from '../../definition/entries.js';
import { sameKind, type Resource } from '../../objects/resource.js';

/** The objects that the user asked about. With nothing set, all. */
export interface Scope {
  readonly namespace?: string;
  /** The kinds that KIND names. */
  readonly kinds?: readonly DiscoveredResource[];
  readonly name?: string;
}

export function isInScope({ namespace, kinds, name }: Scope, key: Key, kind: Resource): boolean {
  const isNamespace = sameKind(kind, { group: '', kind: 'Namespace' });
  if (name) {
    const isNamed = key.name === name && kinds!.some((it) => sameKind(it, kind));
    return isNamed && (!key.namespace || key.namespace === namespace);
  }
  return !namespace || (isNamespace ? key.name : key.namespace) === namespace;
}
