import type { Channel } from '../client/channel.js';
import { getObject, listAll } from '../client/reads.js';
import type { Selection } from '../client/types.js';
import { formatKey, type KubernetesObject, type ObjectKey } from '../objects/types.js';
import { selectionOf } from './feed.js';
import type { Informer } from './informer.js';
import type { Query } from './query.js';
import { transformed, transformFailureOf } from './transform.js';
import { trim, wasAppliedByUs } from './trim.js';

/** One reader's access to an informer. */
export interface Read {
  readonly informer: Informer;
  /** For what the cache cannot answer. */
  readonly channel: Channel;
  /** Resolves when the informer is `ready`, and throws if it cannot answer. */
  ready(): Promise<void>;
}

/** Up to this many missing bodies are fetched one by one; more, with a list. */
const maxGets = 8;

/**
 * With `confirmMiss`, a miss in a watch that has selectors is checked with the server, which may
 * have the object outside them.
 */
export async function readObject(
  read: Read,
  key: ObjectKey,
  { confirmMiss = false } = {},
): Promise<KubernetesObject | undefined> {
  const { informer } = read;
  const { labels, fields, transform } = informer.spec;
  const id = formatKey(key);

  if (informer.state.name !== 'ready') await read.ready();
  if (!informer.staleKeys.has(id)) {
    const whole = informer.wholeAt(id);
    if (whole) return transform ? unlessFailed(whole) : whole;
    const mayBeHidden = confirmMiss && labels.length + fields.length > 0;
    if (!informer.store.objects.has(id) && !mayBeHidden) return undefined;
  }
  const live = await refresh(read, key);
  if (!live || !(confirmMiss || informer.selects(live))) return undefined;
  return transform ? unlessFailed(transformed(live, transform, informer.callbackFailed)) : live;
}

/** The selected objects as they are cached: for a metadata watch, without their bodies. */
export async function readCached(
  read: Read,
  query: Query,
  namespace?: string,
): Promise<KubernetesObject[]> {
  const { informer } = read;
  if (informer.state.name !== 'ready') await read.ready();
  const stale = [...informer.staleKeys.values()].filter(
    ({ key }) => !namespace || key.namespace === namespace,
  );
  if (stale.length > 0) {
    await Promise.all(stale.map(({ key }) => refresh(read, key)));
    await read.ready();
  }
  return certain(informer, query, informer.store.select(query));
}

/** `selection` is as much of the query as a server can evaluate. */
export async function readObjects(
  read: Read,
  query: Query,
  selection: Selection,
): Promise<KubernetesObject[]> {
  const { informer } = read;
  const { bodies, keyOf, spec } = informer;
  const cached = await readCached(read, query, selection.namespace);
  if (!bodies) return cached;

  if (cached.filter((it) => !informer.wholeAt(keyOf(it))).length > maxGets) {
    const options = { ...selectionOf(spec), ...selection, wantsManagedFields: wasAppliedByUs };
    const { items } = await listAll(read.channel, spec.kind, options, trim);
    for (const object of items) informer.observe(object);
    return certain(
      informer,
      query,
      items.filter((it) => query.matches(it)),
    );
  }
  const whole = await Promise.all(
    cached.map(async (it) => informer.wholeAt(keyOf(it)) ?? refresh(read, it.metadata)),
  );
  return certain(
    informer,
    query,
    whole.filter((object) => object !== undefined).filter((it) => query.matches(it)),
  );
}

/** The matching objects, unless a user's callback threw for one of them. */
function certain(
  informer: Informer,
  query: Query,
  objects: KubernetesObject[],
): KubernetesObject[] {
  if (!informer.spec.transform && !query.parts.terms?.length) return objects;
  for (const object of objects) {
    const failure = query.failureOf(object);
    if (failure) throw failure instanceof Error ? failure : informer.callbackFailed(failure);
  }
  return objects;
}

function unlessFailed(transformedObject: KubernetesObject): KubernetesObject {
  const failure = transformFailureOf(transformedObject);
  if (failure) throw failure;
  return transformedObject;
}

/** Reads the object live, and lets the cache learn from it. */
async function refresh(
  { informer, channel }: Read,
  key: ObjectKey,
): Promise<KubernetesObject | undefined> {
  const id = formatKey(key);
  const stale = informer.staleKeys.get(id);
  const cachedUid = informer.store.objects.get(id)?.metadata.uid;
  const live = await getObject(channel, informer.spec.kind, key);
  const object = live && trim(live);
  if (object) informer.observe(object);
  else if (cachedUid) informer.observeDeletion(key, cachedUid);
  if (informer.staleKeys.get(id) === stale) informer.staleKeys.delete(id);
  return object;
}
