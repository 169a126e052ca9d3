/*
 * Whether a server still has the history that a watch is resuming in.
 *
 * After a restore of etcd, or when an address starts to lead to another cluster, the server accepts a
 * watch from the old version without complaint, and then stays silent or leaves changes out. One list
 * of at most one object shows that: the server's version is behind the watch's, or the object that the
 * watch saw last is not as the watch left it, though the server has no later change of it. If that
 * object was deleted, its absence proves little, so a second list asks for the newest that exists.
 */
import type { Channel } from '../client/channel.js';
import { listPages } from '../client/reads.js';
import type { Page } from '../client/types.js';
import { isIdentityField } from '../objects/field-selectors.js';
import { compareVersions } from '../objects/lifecycle.js';
import type { KubernetesObject, StoredMeta } from '../objects/types.js';
import { isSameVersion, selectionOf, type WatchSpec } from './feed.js';

/** An object as the watch left it, to compare with the server's. */
export interface Sample {
  readonly metadata: Pick<StoredMeta, 'namespace' | 'name' | 'uid' | 'resourceVersion'>;
  readonly isGone: boolean;
}

/** `unsure`: an object is gone or replaced, which a change since the watch's version would explain too. */
export type Verdict = 'same' | 'other' | 'unsure';

export function newestOf(items: Iterable<KubernetesObject>): Sample | undefined {
  let newest: Sample['metadata'] | undefined;
  for (const { metadata } of items)
    if (!newest || isAfter(metadata.resourceVersion, newest.resourceVersion)) newest = metadata;
  return newest && { metadata: newest, isGone: false };
}

/** Asks the server about each sample, or only for its version if there is none. It throws if a list fails. */
export async function checkHistory(
  channel: Channel,
  spec: WatchSpec,
  { version, samples }: { readonly version: string; readonly samples: readonly Sample[] },
  options: { readonly signal: AbortSignal; throttled?(this: void): void },
): Promise<Verdict> {
  for (const sample of samples.length > 0 ? samples : [undefined]) {
    const selection = selectionOf(narrowed(spec, sample));
    const request = { ...selection, ...options, metadataOnly: true, pageSize: 1 };
    for await (const page of listPages(channel, spec.kind, request)) {
      const verdict = judge(version, sample, page);
      if (verdict !== 'same') return verdict;
      break;
    }
  }
  return 'same';
}

/** With a name the server reads one key. Any other selector could make it scan the whole kind. */
function narrowed(spec: WatchSpec, sample: Sample | undefined): WatchSpec {
  if (!sample) return { ...spec, labels: [], fields: spec.fields.filter(isIdentityField) };
  const { namespace, name: value } = sample.metadata;
  return {
    ...spec,
    namespace,
    fields: [...spec.fields, { path: 'metadata.name', equal: true, value }],
  };
}

function judge(version: string, sample: Sample | undefined, page: Page<KubernetesObject>): Verdict {
  if (isAfter(version, page.resourceVersion)) return 'other';
  const [found] = page.items;
  if (!sample) return 'same';
  if (!found) return sample.isGone ? 'same' : 'unsure';
  const { name, uid, resourceVersion } = found.metadata;
  // Some aggregated APIs ignore selectors.
  if (name !== sample.metadata.name) return 'same';
  if (isAfter(resourceVersion, version)) return uid === sample.metadata.uid ? 'same' : 'unsure';
  return !sample.isGone && isSameVersion(found, sample) ? 'same' : 'other';
}

function isAfter(a: string, b: string): boolean {
  return (compareVersions(a, b) ?? 0) > 0;
}
