/*
 * Whether a server still has the history that a watch is resuming in.
 *
 * After a restore of etcd, or when an address starts to lead to another cluster, the server accepts a
 * watch from the old version without complaint, and then stays silent or leaves changes out. One list
 * of at most one object shows that: the server's version is behind the watch's, or the object that the
 * watch saw last is not as the watch left it, though the server has no later change of it.
 */
import type { Channel } from '../client/channel.js';
import { listPages } from '../client/reads.js';
import type { Page } from '../client/types.js';
import { isIdentityField } from '../objects/field-selectors.js';
import { compareVersions } from '../objects/lifecycle.js';
import type { KubernetesObject, StoredMeta } from '../objects/types.js';
import { isSameVersion, selectionOf, type WatchSpec } from './feed.js';

/** How far a watch has come. */
export interface Position {
  /** The last `resourceVersion` that the server sent. */
  readonly version: string;
  /** The object that changed last, if there is one and it can be asked for by name. */
  readonly last?: { readonly metadata: Identity; readonly isGone: boolean };
}

type Identity = Pick<StoredMeta, 'namespace' | 'name' | 'uid' | 'resourceVersion'>;

export function newestOf(items: readonly KubernetesObject[]): Position['last'] {
  let newest = items[0]?.metadata;
  for (const { metadata } of items)
    if (isAfter(metadata.resourceVersion, newest!.resourceVersion)) newest = metadata;
  return newest && { metadata: newest, isGone: false };
}

/** Asks the server. It throws if the list fails. */
export async function checkHistory(
  channel: Channel,
  spec: WatchSpec,
  position: Position,
  options: { readonly signal: AbortSignal; throttled?(this: void): void },
): Promise<Verdict> {
  const { namespace, name } = position.last?.metadata ?? {};
  // With a name the server reads one key. Any other selector could make it scan the whole kind.
  const narrowed: WatchSpec = name
    ? {
        ...spec,
        namespace,
        fields: [...spec.fields, { path: 'metadata.name', equal: true, value: name }],
      }
    : { ...spec, labels: [], fields: spec.fields.filter(isIdentityField) };
  const request = { ...selectionOf(narrowed), ...options, metadataOnly: true, pageSize: 1 };
  for await (const page of listPages(channel, spec.kind, request)) return judge(position, page);
  return 'same';
}

/** `unsure`: the object is gone, and a deletion since the watch's version would explain that too. */
export type Verdict = 'same' | 'other' | 'unsure';

function judge({ version, last }: Position, page: Page<KubernetesObject>): Verdict {
  if (isAfter(version, page.resourceVersion)) return 'other';
  const [found] = page.items;
  if (!last) return 'same';
  if (!found) return last.isGone ? 'same' : 'unsure';
  const { name, resourceVersion } = found.metadata;
  // Some aggregated APIs ignore selectors.
  if (name !== last.metadata.name || isAfter(resourceVersion, version)) return 'same';
  return !last.isGone && isSameVersion(found, last) ? 'same' : 'other';
}

function isAfter(a: string, b: string): boolean {
  return (compareVersions(a, b) ?? 0) > 0;
}
