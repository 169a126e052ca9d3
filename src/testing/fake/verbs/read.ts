import { field } from '../../../objects/json.js';
import { present, presentOne } from '../admission/conversion.js';
import type { Call } from '../kinds/call.js';
import type { Doc } from '../model/document.js';
import { badRequest, notFound, StatusError } from '../model/status.js';
import { storageKey } from '../model/store.js';
import { endpointOf } from './endpoint.js';
import type { Selection } from './selection.js';

export interface ListQuery {
  readonly selection: Selection;
  readonly resourceVersion?: string;
  readonly exact?: boolean;
  readonly limit?: number;
  readonly continue?: string;
}

export interface ListMeta {
  readonly resourceVersion: string;
  readonly continue?: string;
  readonly remainingItemCount?: number;
}

export interface Listing {
  readonly metadata: ListMeta;
  readonly items: readonly Doc[];
}

/** A page token that has expired. The reply offers another, which reads the present state. */
class ExpiredPage extends StatusError {
  readonly #token: string;

  constructor(after: string) {
    super(
      410,
      'Expired',
      'The provided continue parameter is too old to display a consistent list result',
    );
    this.#token = formatToken(-1, after);
  }

  override get status() {
    return { ...super.status, metadata: { continue: this.#token } };
  }
}

export function parseRevision(text = ''): number {
  if (!/^\d*$/.test(text)) throw badRequest(`invalid resource version: "${text}" is not a number`);
  return Number(text);
}

export function refuseFuture({ cluster }: Call, revision: number): void {
  if (revision <= cluster.store.revision) return;
  const message = `Timeout: Too large resource version: ${revision}, current: ${cluster.store.revision}`;
  const causes = [{ reason: 'ResourceVersionTooLarge', message: 'Too large resource version' }];
  throw new StatusError(504, 'Timeout', message, { causes, retryAfterSeconds: 1 });
}

export async function get(call: Call, resourceVersion?: string): Promise<Doc> {
  const { cluster, kind, namespace, name } = call;
  refuseFuture(call, parseRevision(resourceVersion));
  const stored = cluster.store.collection(kind.collection).get(namespace, name);
  if (!stored) throw notFound(kind, name);
  return endpointOf(call).reply(await presentOne(cluster, kind, stored));
}

export async function list(call: Call, query: ListQuery): Promise<Listing> {
  const { cluster, kind, namespace } = call;
  const { selection } = query;
  const collection = cluster.store.collection(kind.collection);
  const { revision, after } = startOf(call, query, collection.compactedRevision);
  // A real server answers version 0 from its cache, in one piece.
  const limit = (query.resourceVersion !== '0' && Math.max(0, query.limit ?? 0)) || Infinity;
  const isLookup =
    selection.name && (namespace || !kind.namespaced) && revision === cluster.store.revision;
  const objects = isLookup
    ? [collection.get(namespace, selection.name)].filter((object) => object !== undefined)
    : collection.snapshot(namespace, revision, limit < Infinity);

  const items: Doc[] = [];
  let next = firstAfter(objects, after);
  while (next < objects.length && items.length < limit) {
    const batch = objects.slice(next, next + limit - items.length);
    next += batch.length;
    const candidates = await present(
      cluster,
      kind,
      batch.filter((object) => selection.mayMatch(object)),
    );
    for (const object of candidates) if (selection.matches(object)) items.push(object);
  }
  const remaining = objects.length - next;
  const metadata = {
    resourceVersion: String(revision),
    continue: remaining > 0 ? formatToken(revision, storageKey(objects[next - 1]!)) : undefined,
    remainingItemCount: remaining > 0 && selection.everything ? remaining : undefined,
  };
  return { metadata, items };
}

function startOf(
  call: Call,
  query: ListQuery,
  compactedRevision: number,
): { revision: number; after: string } {
  const asked = parseRevision(query.resourceVersion);
  const latest = call.cluster.store.revision;
  if (query.continue) {
    if (asked) throw badRequest('specifying resource version is not allowed when using continue');
    const { revision, after } = parseToken(query.continue);
    if (revision < 0) return { revision: latest, after };
    refuseFuture(call, revision);
    if (revision < compactedRevision) throw new ExpiredPage(after);
    return { revision, after };
  }
  refuseFuture(call, asked);
  if (!asked || !query.exact) return { revision: latest, after: '' };
  if (asked >= compactedRevision) return { revision: asked, after: '' };
  throw new StatusError(410, 'Expired', 'The resourceVersion for the provided list is too old.');
}

function firstAfter(objects: readonly Doc[], key: string): number {
  let [low, high] = [0, objects.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (storageKey(objects[middle]!) <= key) low = middle + 1;
    else high = middle;
  }
  return low;
}

function formatToken(revision: number, after: string): string {
  return Buffer.from(JSON.stringify({ revision, after })).toString('base64url');
}

function parseToken(token: string): { revision: number; after: string } {
  let parsed: unknown;
  try {
    parsed = JSON.parse(Buffer.from(token, 'base64url').toString());
  } catch {
    // Refused below.
  }
  const [revision, after] = [field(parsed, 'revision'), field(parsed, 'after')];
  if (typeof revision === 'number' && typeof after === 'string') return { revision, after };
  throw badRequest('invalid continue token');
}
