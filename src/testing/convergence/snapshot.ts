import { isInventory } from '../../controller/children/inventory.js';
import type { Client, DiscoveredResource } from '../../client/types.js';
import type { Resource } from '../../objects/resource.js';
import { formatKey, type GroupKind, type KubernetesObject } from '../../objects/types.js';
import { KubeloopError } from '../../support/errors.js';
import type { ClusterAccess } from '../cluster.js';
import { inCluster, isEvent } from '../faults/requests.js';

export interface Found extends GroupKind {
  readonly cluster: string;
  readonly resource: Resource;
  readonly object: KubernetesObject;
  /** After a restore: it is compared only if the clean run has it too. */
  readonly isLeftover?: boolean;
}

/** The end of one run, as the servers gave it. */
export interface Snapshot {
  readonly objects: readonly Found[];
  /** Plain JSON. */
  readonly outside: unknown;
  /** Each server's host and port, with its cluster's name. */
  readonly hosts: ReadonlyMap<string, string>;
  /** Names that servers generated, with their prefixes; the objects may be gone. */
  readonly generated: ReadonlyMap<string, string>;
  /** After a restore: the present UID for each earlier one. */
  readonly formerUids?: ReadonlyMap<string, string>;
}

export function nameOf({ kind, cluster, object }: Found): string {
  return `${kind} ${formatKey(object.metadata)}${inCluster(cluster)}`;
}

/**
 * As `listObjects`, without what is no result: inventories, which hold history such as the names of
 * earlier children, and the server's own objects, which hold such things as its certificates.
 */
export async function findObjects(...args: Parameters<typeof listObjects>): Promise<Found[]> {
  return (await listObjects(...args)).filter(
    ({ object }) => !isInventory(object) && !isServers(object),
  );
}

export function isServers({ metadata: { managedFields = [] } }: KubernetesObject): boolean {
  return managedFields.length > 0 && managedFields.every((it) => it.manager === 'kube-apiserver');
}

/** The objects of these kinds, or of all but Events, in every cluster. */
export async function listObjects(
  clusters: ReadonlyMap<string, ClusterAccess>,
  kinds: readonly GroupKind[] | undefined,
  signal: AbortSignal | undefined,
): Promise<Found[]> {
  const inClusters = [...clusters].map(async ([cluster, { client }]) => {
    const lists = (await storedKinds(client, kinds, signal)).map(async (resource) => {
      const { group, kind } = resource;
      const objects = await client.list(resource, { signal });
      return objects.map((object) => ({ cluster, group, kind, resource, object }));
    });
    return (await Promise.all(lists)).flat();
  });
  return (await Promise.all(inClusters)).flat();
}

async function storedKinds(
  client: Client,
  kinds: readonly GroupKind[] | undefined,
  signal: AbortSignal | undefined,
): Promise<DiscoveredResource[]> {
  const served = kinds
    ? await Promise.all(kinds.map((kind) => client.kind(kind, { signal })))
    : await client.kinds({ signal });
  // A kind that cannot be watched is computed, not stored.
  return served.flatMap((it) => (it?.verbs.includes('watch') && !isEvent(it) ? it : []));
}

/** A copy as JSON. Anything whose contents would be lost, and so would always be equal, is refused. */
export function plainOf(value: unknown, path = 'outside'): unknown {
  if (typeof value === 'function') return undefined;
  if (typeof value !== 'object' || value === null) return value;
  if (value instanceof Date) return value.toJSON();
  if (value instanceof Uint8Array) return Buffer.from(value).toString('base64');
  if (Array.isArray(value)) return value.map((item, at) => plainOf(item, `${path}[${at}]`));
  const keyOf = (key: unknown): string =>
    typeof key === 'string' ? key : JSON.stringify(plainOf(key, path));
  const record = (entries: Iterable<readonly [unknown, unknown]>): unknown =>
    Object.fromEntries(
      [...entries].map(([key, item]) => [keyOf(key), plainOf(item, `${path}.${keyOf(key)}`)]),
    );
  if (value instanceof Map) return record(value);
  if (value instanceof Set) return record([...value].map((item) => [item, true]));
  const prototype: unknown = Object.getPrototypeOf(value);
  if (prototype === null || Object.getPrototypeOf(prototype) === null)
    return record(Object.entries(value));
  throw new KubeloopError(
    `cannot compare ${path}, which is a ${value.constructor.name}; pass observe() to give JSON, Maps and Sets`,
  );
}
