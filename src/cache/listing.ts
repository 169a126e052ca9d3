import type { Channel } from '../client/channel.js';
import { listLarge } from '../client/large-list.js';
import { listAll, type Finish, type Listed, type ReadOptions } from '../client/reads.js';
import type { WatchEvent } from '../client/types.js';
import { streamList } from '../client/watches.js';
import type { Resource } from '../objects/resource.js';
import type { KubernetesObject } from '../objects/types.js';

export type Events = AsyncIterable<WatchEvent<KubernetesObject>>;

/**
 * Lists in the way that costs the server least: streamed, else from its own cache if the list is
 * large and may lag, else in pages. A streamed list comes with the events that follow it.
 */
export async function listForCache(
  channel: Channel,
  kind: Resource,
  options: ReadOptions & { readonly mayLag: boolean },
  finish: { readonly item: Finish<KubernetesObject>; readonly event: Finish<KubernetesObject> },
): Promise<Listed<KubernetesObject> & { readonly events?: Events }> {
  const rewind = options.checkpoint?.();
  const streamed = await streamList(channel, kind, options, finish);
  if (streamed) return streamed;
  rewind?.();
  const fromServerCache = (seen: readonly KubernetesObject[]) =>
    listLarge(channel, kind, { ...options, seen }, finish.item);
  return listAll(channel, kind, options, finish.item, options.mayLag ? fromServerCache : undefined);
}
