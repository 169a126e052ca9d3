import { deepFreeze, field, isRecord } from '../objects/json.js';
import type { Resource } from '../objects/resource.js';
import { formatFields, formatLabels, parseFields, parseLabels } from '../objects/selectors.js';
import type { KubernetesObject, ObjectKey } from '../objects/types.js';
import { KubeloopError } from '../support/errors.js';
import type { Channel } from './channel.js';
import { describeAction, isExpired, isNotFound, type Action } from './errors.js';
import { pathOf } from './paths.js';
import type { ListOptions, Page, Selection, WatchEvent, WatchOptions } from './types.js';
import { watchEvents } from './watch-events.js';

/** Turns an object fresh from the wire, which nobody else holds, into the one to hand out. */
export type Finish<T> = (fresh: T) => T;

/** Items of a built-in list lack their type, and metadata-only ones carry another. */
export function typed<T extends KubernetesObject>(kind: Resource<T>, fresh: unknown): T {
  const object = fresh as T;
  if (object.kind === kind.kind && object.apiVersion === kind.apiVersion) return object;
  if (object.kind === undefined)
    return { apiVersion: kind.apiVersion, kind: kind.kind, ...(fresh as object) } as T;
  return Object.assign(object, { apiVersion: kind.apiVersion, kind: kind.kind });
}

/** The reply's object. Anything else means that the address is not an API server's. */
export function objectIn(body: unknown, action: Action, channel: Channel): Record<string, unknown> {
  if (isRecord(body) && isRecord(body.metadata)) return body;
  throw new KubeloopError(
    `cannot ${describeAction(action)} in ${channel.label}: the reply is not a Kubernetes object; check the server's address`,
  );
}

export async function getObject<T extends KubernetesObject>(
  channel: Channel,
  kind: Resource<T>,
  key: ObjectKey,
  signal?: AbortSignal,
): Promise<T | undefined> {
  const action = { verb: 'get', kind, key };
  try {
    const { body } = await channel.send({ method: 'GET', path: pathOf(kind, key), action, signal });
    return deepFreeze(typed(kind, objectIn(body, action, channel)));
  } catch (error) {
    if (isNotFound(error)) return undefined;
    throw error;
  }
}

export async function* listPages<T extends KubernetesObject>(
  channel: Channel,
  kind: Resource<T>,
  options: ListOptions,
  finish: Finish<T> = deepFreeze,
): AsyncIterable<Page<T>> {
  const { namespace, signal, pageSize = 500 } = options;
  const action = { verb: 'list', kind, key: { namespace } };
  const path = pathOf(kind, { namespace });
  const headers = acceptFor(options, 'PartialObjectMetadataList');
  const query = { ...selectorQuery(options), limit: pageSize > 0 ? String(pageSize) : undefined };
  let token: string | undefined;
  do {
    const request = { method: 'GET', path, headers, action, signal };
    const { body } = await channel.send({ ...request, query: { ...query, continue: token } });
    const { metadata, items } = objectIn(body, action, channel);
    token = (field(metadata, 'continue') as string | undefined) || undefined;
    yield {
      items: ((items ?? []) as unknown[]).map((item) => finish(typed(kind, item))),
      resourceVersion: field(metadata, 'resourceVersion') as string,
    };
  } while (token);
}

/** All pages as one. If the server forgets a paged list halfway, asks once more without pages. */
export async function listAll<T extends KubernetesObject>(
  channel: Channel,
  kind: Resource<T>,
  options: ListOptions,
  finish?: Finish<T>,
): Promise<{ items: T[]; resourceVersion: string }> {
  const all = { items: [] as T[], resourceVersion: '' };
  try {
    for await (const { items, resourceVersion } of listPages(channel, kind, options, finish)) {
      for (const item of items) all.items.push(item);
      all.resourceVersion ||= resourceVersion;
    }
    return all;
  } catch (error) {
    if (!isExpired(error) || options.pageSize === 0) throw error;
    return listAll(channel, kind, { ...options, pageSize: 0 }, finish);
  }
}

/** Resolves once the server has accepted the watch. */
export async function openWatch<T extends KubernetesObject>(
  channel: Channel,
  kind: Resource<T>,
  options: WatchOptions,
  finish: Finish<T> = deepFreeze,
): Promise<AsyncIterable<WatchEvent<T>>> {
  const { namespace, signal, resourceVersion } = options;
  const action = { verb: 'watch', kind, key: { namespace } };
  const chunks = await channel.watch({
    method: 'GET',
    path: pathOf(kind, { namespace }),
    query: {
      ...selectorQuery(options),
      watch: 'true',
      allowWatchBookmarks: 'true',
      resourceVersion,
    },
    headers: acceptFor(options, 'PartialObjectMetadata'),
    action,
    signal,
  });
  const errorPrefix = `cannot ${describeAction(action)} in ${channel.label}`;
  return (async function* () {
    for await (const { type, object } of watchEvents(chunks, action, errorPrefix)) {
      yield type === 'BOOKMARK'
        ? { type, resourceVersion: object.metadata.resourceVersion }
        : { type, object: finish(typed(kind, object)) };
    }
  })();
}

export function selectorQuery({ labels, fields }: Selection): Record<string, string | undefined> {
  return {
    labelSelector: formatLabels(parseLabels(labels)) || undefined,
    fieldSelector: formatFields(parseFields(fields)) || undefined,
  };
}

function acceptFor(
  { metadataOnly }: { readonly metadataOnly?: boolean },
  form: string,
): Record<string, string> | undefined {
  if (!metadataOnly) return undefined;
  return { accept: `application/json;as=${form};g=meta.k8s.io;v=v1,application/json` };
}
