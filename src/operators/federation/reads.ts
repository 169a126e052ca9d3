import { isDeepStrictEqual } from 'node:util';
import { Secret } from '../../api/core/v1.js';
import {
  ApiError,
  isNotInstalled,
  type Client,
  type ClusterContext,
  type Connection,
  type KubernetesObject,
  type ManagedFieldsEntry,
  type ObjectMeta,
  type Resource,
  type UnknownObject,
} from '../../index.js';
import { computeStatus, type ComputeOptions, type StatusResult } from '../../status.js';
import type { Manifest } from '../../yaml.js';
import { isRecord } from '../shared.js';
import { FederatedTypeConfig, KubeFedCluster, KubeFedConfig } from './api/core.js';
import { configName, managed } from './api/names.js';
import { revisionLabel, RolloutRevision } from './api/revision.js';
import { overwrittenIn } from './rules/adoption.js';
import { connectionOf, isReady } from './rules/cluster.js';
import type { NamespaceLimit } from './rules/placement.js';
import type { History } from './rules/revisions.js';
import type { Setup } from './rules/setup.js';
import { typeOf, type FederatedType } from './rules/type-config.js';

/** The `uses` or `watches` entry for a type's copies. */
export function copiesUse({ type, namespaces }: Setup) {
  // Secrets too are cached whole, or a restart would fetch each copy by itself.
  return {
    kind: type.target,
    clusters: 'members',
    labels: managed,
    namespaces,
    cache: 'full',
  } as const;
}

/** The `uses` entries that {@link readLimit} needs. */
export function limitUses({ limitKind: kind, namespaces }: Setup) {
  if (!kind) return [];
  const wakeOn = ['generation', 'annotations'] as const;
  return [{ kind, clusters: 'hub', namespaces, readOnly: true, wakeOn } as const];
}

/** The `uses` entry for KubeFedClusters. A probe that does not change readiness wakes nothing. */
export function clustersUse({ namespace }: Pick<Setup, 'namespace'>) {
  return {
    kind: KubeFedCluster,
    namespaces: [namespace],
    clusters: 'hub' as const,
    readOnly: true,
    wakeOn: (before: KubeFedCluster, after: KubeFedCluster) =>
      isReady(before) !== isReady(after) ||
      !isDeepStrictEqual(before.spec, after.spec) ||
      !isDeepStrictEqual(before.metadata.labels, after.metadata.labels) ||
      !isDeepStrictEqual(before.metadata.annotations, after.metadata.annotations),
  };
}

/** A member's managed object of this name, from the cache alone. It throws if the cache cannot tell. */
export async function readCopy<T extends KubernetesObject>(
  member: ClusterContext,
  kind: Resource<T>,
  { namespace, name = '' }: Pick<ObjectMeta, 'namespace' | 'name'>,
): Promise<T | undefined> {
  const fields = { 'metadata.name': name };
  return (await member.list(kind, { namespace, labels: managed, fields }))[0];
}

/** The fields of a member's object that an apply would change, as a dry run shows. */
export async function readOverwritten(
  member: Client,
  kind: Resource<UnknownObject>,
  object: Manifest,
  live: UnknownObject,
): Promise<string[]> {
  const before = live.apiVersion === kind.apiVersion ? live : await member.get(kind, live.metadata);
  const { after, entry } = await tryApply(member, kind, object);
  return overwrittenIn(before ?? live, after, entry?.fieldsV1);
}

/** The entry of `managedFields` that an object's apply gives, unless the member refuses the object. */
export async function readStated(
  member: Client,
  kind: Resource<UnknownObject>,
  object: Manifest,
): Promise<ManagedFieldsEntry | undefined> {
  try {
    return (await tryApply(member, kind, object)).entry;
  } catch (error) {
    // What does not fit the kind's schema is refused with a 500.
    if (error instanceof ApiError && [400, 403, 422, 500].includes(error.code)) return undefined;
    throw error;
  }
}

/** The result of an apply in a dry run, and the entry of `managedFields` with what it states. */
async function tryApply(
  member: Client,
  kind: Resource<UnknownObject>,
  object: Manifest,
): Promise<{ after: UnknownObject; entry: ManagedFieldsEntry | undefined }> {
  const fieldManager = 'federation/dry-run';
  const after = await member.apply(kind, withEncodedData(object), { dryRun: true, fieldManager });
  return { after, entry: after.metadata.managedFields?.find((it) => it.manager === fieldManager) };
}

/** A Secret's `stringData` is stored, and managed, as `data`. */
export function withEncodedData(object: Manifest): Manifest {
  const { stringData, ...rest } = object;
  if (object.kind !== 'Secret' || !isRecord(stringData)) return object;
  const encoded = Object.entries(stringData).map(([name, text]) => [
    name,
    Buffer.from(String(text)).toString('base64'),
  ]);
  return {
    ...rest,
    data: { ...(rest.data as object), ...Object.fromEntries(encoded) },
  } as Manifest;
}

/** The health of a member's copy. A new one waits for its first status only if its kind has one. */
export async function judgeCopy(
  member: Pick<Client, 'kind'>,
  { group, kind }: Resource,
  copy: KubernetesObject,
  options: ComputeOptions = {},
): Promise<StatusResult> {
  const result = computeStatus(copy, options);
  if (result.conditions[0]?.reason !== 'AwaitingFirstStatus') return result;
  const served = await member.kind({ group, kind }).catch(() => undefined);
  return computeStatus(copy, {
    ...options,
    kindHasStatus: served?.subresources.includes('status'),
  });
}

/** For a `catch`: a member that lacks the kind holds no copy. */
export function noneIfNotInstalled(error: unknown): undefined {
  if (isNotInstalled(error)) return undefined;
  throw error;
}

/**
 * Where a namespace's objects may be placed. Without a FederatedNamespace that is nowhere, except
 * in Namespaced scope.
 */
export async function readLimit(
  host: Pick<ClusterContext, 'get'>,
  { limitKind, settings }: Pick<Setup, 'limitKind' | 'settings'>,
  namespace = '',
): Promise<NamespaceLimit> {
  if (!limitKind) return 'anywhere';
  const found = await host.get(limitKind, { namespace, name: namespace });
  return found ?? (settings.isLimited ? 'anywhere' : 'nowhere');
}

export function readConfig(
  host: Pick<ClusterContext, 'get'>,
  { namespace }: Pick<Setup, 'namespace'>,
): Promise<KubeFedConfig | undefined> {
  return host.get(KubeFedConfig, { namespace, name: configName });
}

/** The valid types. The types' own controller reports the others. */
export async function readTypes(
  host: Pick<ClusterContext, 'list'>,
  { namespace }: Pick<Setup, 'namespace'>,
): Promise<FederatedType[]> {
  return (await host.list(FederatedTypeConfig, { namespace })).flatMap((config) => {
    try {
      return [typeOf(config)];
    } catch {
      return [];
    }
  });
}

/**
 * A member's address and token. Throws a MalformedError if its KubeFedCluster or Secret is
 * unusable.
 */
export async function readConnection(
  cluster: KubeFedCluster,
  reader: Pick<ClusterContext, 'get'>,
): Promise<Connection> {
  const { name } = cluster.spec.secretRef;
  const { namespace } = cluster.metadata;
  return connectionOf(cluster, name ? await reader.get(Secret, { namespace, name }) : undefined);
}

/** The revisions of a cluster-scoped object are in the system namespace. */
export async function readRevisions(
  host: Client,
  system: string,
  { metadata }: KubernetesObject,
): Promise<History> {
  const selection = {
    namespace: metadata.namespace ?? system,
    labels: { [revisionLabel]: metadata.uid },
  };
  const found = await host.list(RolloutRevision, selection);
  return found
    .filter(({ content, progress }) => content && progress)
    .map(({ content, progress }) => ({ ...progress, content }))
    .sort((a, b) => a.number - b.number);
}
