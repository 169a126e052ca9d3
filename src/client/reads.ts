import { setImmediate } from 'node:timers/promises';
import { formatFields, parseFields } from '../objects/field-selectors.js';
import { deepFreeze, field, isRecord, merged } from '../objects/json.js';
import type { Resource } from '../objects/resource.js';
import { formatLabels, parseLabels } from '../objects/selectors.js';
import type { KubernetesObject, ObjectKey } from '../objects/types.js';
import { KubeloopError } from '../support/errors.js';
import { ReplyTooLarge } from './body.js';
import type { Channel } from './channel.js';
import { describeAction, isExpired, isNotFound, type Action } from './errors.js';
import { acceptFor, type FormatOptions } from './formats.js';
import { pathOf } from './paths.js';
import type { ListOptions, Page, Selection } from './types.js';

/** The most objects that are decoded in one turn of the event loop. */
const maxObjectsPerTurn = 1000;

const defaultPageSize = 500;
/** A page is parsed whole, so a larger one is asked for again with fewer objects. */
const maxPageBytes = 32 * 2 ** 20;

export interface Listed<T> {
  readonly items: T[];
  readonly resourceVersion: string;
}

export interface ReadOptions extends ListOptions, FormatOptions {
  /**
   * Called as a list or a page begins. The function that it returns is called if the objects
   * decoded since then are discarded, to be requested again.
   */
  checkpoint?(this: void): () => void;
  /** Called when the server answers 429, before the wait for the next try. */
  throttled?(this: void): void;
}

/**
 * Turns a decoded object into the one to return. It may change the parts that are not frozen, since
 * nothing else refers to them.
 */
export type Finish<T> = (fresh: T) => T;

/**
 * The object with the `apiVersion` and `kind` of its descriptor. Items of a built-in list lack
 * them, and metadata-only items have those of PartialObjectMetadata.
 */
export function typed<T extends KubernetesObject>(kind: Resource<T>, fresh: unknown): T {
  const object = fresh as T;
  if (object.kind === kind.kind && object.apiVersion === kind.apiVersion) return object;
  // In the order that servers write them.
  if (object.kind === undefined)
    return { kind: kind.kind, apiVersion: kind.apiVersion, ...(fresh as object) } as T;
  return merged(object, { apiVersion: kind.apiVersion, kind: kind.kind });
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
  options: ReadOptions,
  finish: Finish<T> = deepFreeze,
): AsyncIterable<Page<T>> {
  for await (const { items, resourceVersion } of readPages(channel, kind, options, finish))
    yield { items, resourceVersion };
}

/** With the token that leads to the next page, if there is one. */
type LinkedPage<T> = Listed<T> & { readonly token: string | undefined };

async function* readPages<T extends KubernetesObject>(
  channel: Channel,
  kind: Resource<T>,
  options: ReadOptions,
  finish: Finish<T>,
): AsyncIterable<LinkedPage<T>> {
  let token: string | undefined;
  for (let { pageSize = defaultPageSize } = options; ;) {
    let page: LinkedPage<T>;
    try {
      page = await readPage(channel, kind, { ...options, pageSize, token }, finish);
    } catch (error) {
      if (!(error instanceof ReplyTooLarge) || pageSize <= 1) throw error;
      pageSize = Math.ceil(pageSize / 8);
      continue;
    }
    yield page;
    ({ token } = page);
    if (!token) return;
  }
}

async function readPage<T extends KubernetesObject>(
  channel: Channel,
  kind: Resource<T>,
  options: ReadOptions & { readonly pageSize: number; readonly token: string | undefined },
  finish: Finish<T>,
): Promise<LinkedPage<T>> {
  const { namespace, signal, token, metadataOnly, pageSize, throttled } = options;
  const action = { verb: 'list', kind, key: { namespace } };
  const path = pathOf(kind, { namespace });
  const limit = pageSize > 0 ? String(pageSize) : undefined;
  const query = { ...selectorQuery(options), limit, continue: token };
  const protobuf = await channel.formats?.protobufFor(kind, options);
  const headers = acceptFor(protobuf, metadataOnly ? 'PartialObjectMetadataList' : undefined);
  const maxReplyBytes = pageSize > 1 ? maxPageBytes : undefined;
  const request = { method: 'GET', path, query, headers, action, signal, maxReplyBytes, throttled };
  const { body } = await channel.send({ ...request, readStatus: protobuf?.status });
  const rewind = options.checkpoint?.();
  try {
    const reader = Buffer.isBuffer(body) ? protobuf?.list() : undefined;
    // kcp leaves out the metadata of a list of a kind that a shard does not serve.
    const isBareList = isRecord(body) && Array.isArray(body.items);
    const page = reader ?? (isBareList ? body : objectIn(body, action, channel));
    const listed = reader?.push(body as Buffer, true) ?? field(page, 'items') ?? [];
    const items: T[] = [];
    for (const item of listed as Iterable<unknown>) {
      // Some servers ignore the limit, and a Lease or a probe must not wait for all their objects.
      if (items.push(finish(typed(kind, item))) % maxObjectsPerTurn === 0) await setImmediate();
    }
    const resourceVersion = (field(page.metadata, 'resourceVersion') ?? '') as string;
    return {
      items,
      resourceVersion,
      token: (field(page.metadata, 'continue') as string) || undefined,
    };
  } catch (error) {
    if (!protobuf) throw error;
    protobuf.fallBackToJson(error, `cannot ${describeAction(action)} in ${channel.label}`);
    rewind?.();
    return readPage(channel, kind, options, finish);
  }
}

/**
 * All pages as one list. If the continue token expires halfway, it lists once more without pages.
 * If there is a second page, `shortcut` may supply the whole list in another way.
 */
export async function listAll<T extends KubernetesObject>(
  channel: Channel,
  kind: Resource<T>,
  options: ReadOptions,
  finish: Finish<T> = deepFreeze,
  shortcut?: (firstPage: readonly T[]) => Promise<Listed<T> | undefined>,
): Promise<Listed<T>> {
  const all = { items: [] as T[], resourceVersion: '' };
  const rewind = options.checkpoint?.();
  try {
    let isFirst = true;
    for await (const { items, resourceVersion, token } of readPages(
      channel,
      kind,
      options,
      finish,
    )) {
      const whole = isFirst && token ? await shortcut?.(items) : undefined;
      if (whole) return whole;
      isFirst = false;
      for (const item of items) all.items.push(item);
      all.resourceVersion ||= resourceVersion;
    }
    return all;
  } catch (error) {
    if (!isExpired(error) || options.pageSize === 0) throw error;
    rewind?.();
    return listAll(channel, kind, { ...options, pageSize: 0 }, finish);
  }
}

export function selectorQuery({ labels, fields }: Selection): Record<string, string | undefined> {
  return {
    labelSelector: formatLabels(parseLabels(labels)) || undefined,
    fieldSelector: formatFields(parseFields(fields)) || undefined,
  };
}
