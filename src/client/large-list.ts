import { setTimeout as delay } from 'node:timers/promises';
import { field } from '../objects/json.js';
import { compareVersions } from '../objects/lifecycle.js';
import type { Resource } from '../objects/resource.js';
import type { KubernetesObject } from '../objects/types.js';
import { AbortScope } from '../support/abort.js';
import type { Channel } from './channel.js';
import { acceptFor, type FormatOptions } from './formats.js';
import { pathOf } from './paths.js';
import { selectorQuery, typed, type Finish, type Listed } from './reads.js';
import type { ListOptions } from './types.js';

/** As long as a server gives itself for a whole list. */
const silenceTimeoutMs = 60_000;
/**
 * A server sends an HTTP/2 frame or two for each object. Waiting this long between reads joins many
 * of them into one chunk.
 */
const batchDelayMs = 3;

/**
 * Lists from the server's watch cache, in one reply that is decoded as it arrives. That costs the
 * server far less than pages from etcd, but the result may be stale: it is only checked to be no
 * older than the objects in `seen`. Resolves to `undefined` after any failure, so that the caller
 * lists in pages, which reports the error.
 */
export async function listLarge<T extends KubernetesObject>(
  channel: Channel,
  kind: Resource<T>,
  options: ListOptions & FormatOptions & { readonly seen: readonly T[] },
  finish: Finish<T>,
): Promise<Listed<T> | undefined> {
  const { namespace, metadataOnly, seen } = options;
  const protobuf = await channel.formats?.protobufFor(kind, options);
  if (!protobuf || channel.formats?.pagesOnly) return undefined;
  const scope = new AbortScope(options.signal);
  const silence = setTimeout(() => scope.abort(), silenceTimeoutMs);
  try {
    const { chunks } = await channel.watch({
      method: 'GET',
      path: pathOf(kind, { namespace }),
      // The watch cache ignores the limit. It protects a server that has no cache of this kind.
      query: { ...selectorQuery(options), resourceVersion: '0', limit: '500' },
      headers: acceptFor(protobuf, metadataOnly ? 'PartialObjectMetadataList' : undefined),
      readStatus: protobuf.status,
      action: { verb: 'list', kind, key: { namespace } },
      signal: scope,
    });
    const reader = protobuf.list();
    const items: T[] = [];
    const take = (chunk: Buffer, isLast: boolean): void => {
      for (const item of reader.push(chunk, isLast)) items.push(finish(typed(kind, item)));
    };
    for await (const chunk of chunks) {
      silence.refresh();
      take(chunk, false);
      await delay(batchDelayMs);
    }
    take(Buffer.alloc(0), true);
    const resourceVersion = field(reader.metadata, 'resourceVersion') as string;
    const isCovered = ({ metadata }: T): boolean =>
      (compareVersions(metadata.resourceVersion, resourceVersion) ?? 1) <= 0;
    const isWhole = !field(reader.metadata, 'continue');
    return isWhole && seen.every(isCovered) ? { items, resourceVersion } : undefined;
  } catch {
    options.signal?.throwIfAborted();
    return undefined;
  } finally {
    clearTimeout(silence);
    scope.abort();
  }
}
