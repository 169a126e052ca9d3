import { deepFreeze } from '../objects/json.js';
import { formatPlural, type Resource } from '../objects/resource.js';
import type { KubernetesObject } from '../objects/types.js';
import { AbortScope } from '../support/abort.js';
import type { Channel } from './channel.js';
import { apiErrorOf, describeAction } from './errors.js';
import { acceptFor, type FormatOptions } from './formats.js';
import { pathOf } from './paths.js';
import { selectorQuery, typed, type Finish, type Listed } from './reads.js';
import type { WatchEvent, WatchOptions } from './types.js';
import { watchEvents, type RawEvent } from './watch-events.js';

interface Options extends WatchOptions, FormatOptions {
  /** In bytes, where less than the usual limit is wanted. */
  readonly maxEventBytes?: number;
  /** Called when the server answers 429, and the watch waits to be asked for again. */
  throttled?(this: void): void;
}

const endOfList = 'k8s.io/initial-events-end';
/**
 * How long a streaming list may make no progress before it is given up. A server takes up to 3 s to
 * start one, and a proxy may drop the bookmark that ends it.
 */
const silenceTimeoutMs = 5000;
/**
 * Progress means this many more objects. A few are not enough: they may be newly created ones that
 * follow a dropped bookmark.
 */
const minProgressObjects = 100;
/**
 * The status codes of a server that is too old for streaming lists, has them turned off, or has too
 * old an etcd.
 */
const cannotStream = new Set<number | undefined>([400, 405, 422, 500]);

/** Resolves once the server has accepted the watch. */
export async function openWatch<T extends KubernetesObject>(
  channel: Channel,
  kind: Resource<T>,
  options: Options,
  finish: Finish<T> = deepFreeze,
): Promise<AsyncIterable<WatchEvent<T>>> {
  return follow(await open(channel, kind, options), options.resourceVersion, finish);
}

/**
 * A streaming list: a watch that starts with the existing objects, so that the server need not hold
 * a whole page. Resolves to `undefined` if it fails, and an ordinary list is needed.
 */
export async function streamList<T extends KubernetesObject>(
  channel: Channel,
  kind: Resource<T>,
  options: Options,
  finish: { readonly item: Finish<T>; readonly event: Finish<T> },
): Promise<(Listed<T> & { events: AsyncIterable<WatchEvent<T>> }) | undefined> {
  const { formats } = channel;
  const plural = formatPlural(kind);
  if (!formats?.streamsLists || formats.pagesOnly || formats.unstreamed.has(plural))
    return undefined;
  const scope = new AbortScope(options.signal);
  const timeSilence = (): NodeJS.Timeout => setTimeout(() => scope.abort(), silenceTimeoutMs);
  let silence = timeSilence();
  // The wait that a busy server asks for is not a stall.
  const throttled = (): void => clearTimeout(silence);
  const query = { sendInitialEvents: 'true', resourceVersionMatch: 'NotOlderThan' };
  try {
    const stream = await open(
      channel,
      kind,
      { ...options, signal: scope.signal, throttled },
      query,
    );
    clearTimeout(silence);
    silence = timeSilence();
    const items = new Map<string, T>();
    let added = 0;
    // Not `for await`, which would end the stream with the list.
    for (let next = await stream.next(); next; next = await stream.next()) {
      const { type, object } = next;
      const { uid, namespace, name, resourceVersion, annotations } = object.metadata;
      // An aggregated server may repeat a UID, and kcp a name.
      const key = `${uid}/${namespace}/${name}`;
      if (type === 'ADDED' && added++ % minProgressObjects === 0) silence.refresh();
      if (type === 'DELETED') items.delete(key);
      else if (type !== 'BOOKMARK') items.set(key, finish.item(typed(kind, object)));
      else if (annotations?.[endOfList] === 'true') {
        const events = follow(stream, resourceVersion, finish.event);
        return { items: [...items.values()], resourceVersion, events };
      }
    }
  } catch (error) {
    options.signal?.throwIfAborted();
    const { code, message = '' } = apiErrorOf(error) ?? {};
    // An aggregated API is another server, and a 400, a 500 or a stall can be one kind's own.
    const isServerWide =
      kind.builtIn && (code === 422 || (code === 500 && message.includes('RequestWatchProgress')));
    if (isServerWide) formats.streamsLists = false;
    // Any other failure may be temporary. If it is not, the ordinary list will report it.
    else if (scope.aborted || cannotStream.has(code)) formats.unstreamed.add(plural);
  } finally {
    clearTimeout(silence);
  }
  scope.abort();
  return undefined;
}

/** An open watch. */
interface Stream<T extends KubernetesObject> {
  readonly kind: Resource<T>;
  /** `undefined` once the stream has ended, or its kind has fallen back to JSON. */
  next(): Promise<RawEvent | undefined>;
  /** Set after a fall back to JSON. Opens the same watch again from a version. */
  reopen?: (resourceVersion: string) => Promise<Stream<T>>;
  close(): void;
}

async function open<T extends KubernetesObject>(
  channel: Channel,
  kind: Resource<T>,
  options: Options,
  query?: Readonly<Record<string, string>>,
): Promise<Stream<T>> {
  const { namespace, resourceVersion, metadataOnly, maxEventBytes } = options;
  const action = { verb: 'watch', kind, key: { namespace } };
  const path = pathOf(kind, { namespace });
  const watching = { watch: 'true', allowWatchBookmarks: 'true', resourceVersion };
  const selection = selectorQuery(options);
  // A watch from version 0 starts with the existing objects in any order, so it could not resume
  // halfway if protobuf failed. It uses JSON from the start.
  const protobuf =
    resourceVersion === '0' ? undefined : await channel.formats?.protobufFor(kind, options);
  const scope = new AbortScope(options.signal);
  const reply = await channel
    .watch({
      method: 'GET',
      path,
      query: { ...selection, ...watching, ...query },
      headers: acceptFor(protobuf, metadataOnly ? 'PartialObjectMetadata' : undefined),
      readStatus: protobuf?.status,
      action,
      signal: scope,
      throttled: options.throttled,
    })
    .catch((error: unknown) => {
      scope.release();
      throw error;
    });
  const errorPrefix = `cannot ${describeAction(action)} in ${channel.label}`;
  const abort = (reason: Error): void => scope.abort(reason);
  const events = watchEvents({ ...reply, action, errorPrefix, protobuf, maxEventBytes, abort });
  const stream: Stream<T> = {
    kind,
    async next() {
      try {
        return (await events.next()).value ?? undefined;
      } catch (error) {
        if (!protobuf) throw error;
        protobuf.fallBackToJson(error, errorPrefix);
        stream.reopen = (from) => open(channel, kind, { ...options, resourceVersion: from });
        return undefined;
      }
    },
    close: () => scope.abort(),
  };
  return stream;
}

async function* follow<T extends KubernetesObject>(
  first: Stream<T>,
  from: string | undefined,
  finish: Finish<T>,
): AsyncIterable<WatchEvent<T>> {
  let stream: Stream<T> | undefined = first;
  while (stream) {
    try {
      for (let next = await stream.next(); next; next = await stream.next()) {
        const { type, object } = next;
        from = object.metadata.resourceVersion;
        yield type === 'BOOKMARK'
          ? { type, resourceVersion: from }
          : { type, object: finish(typed(stream.kind, object)) };
      }
    } finally {
      stream.close();
    }
    stream = from === undefined ? undefined : await stream.reopen?.(from);
  }
}
