/*
 * `kubeloop migrate`. A server stores an object in the storage version whenever it writes it, so each
 * object gets an empty patch. That cannot overwrite anyone's edit, and is not even a write for an
 * object that is in that version already, so an interrupted run can simply be repeated.
 *
 * `storedVersions` is trimmed only if every object was rewritten, and the CRD's spec stayed the same.
 */
import { createHash } from 'node:crypto';
import { CustomResourceDefinition } from '../../api/apiextensions/v1.js';
import { isConflict, isNotFound } from '../../client/errors.js';
import type { Client } from '../../client/types.js';
import {
  hasConversion,
  schemaChange,
  storageOf,
  storedVersionsOf,
  versionIn,
  type Crd,
} from '../../deploy/crd-changes.js';
import type { CrdManifest } from '../../deploy/crds.js';
import type { Resource } from '../../objects/resource.js';
import {
  formatKey,
  type ManagedFieldsEntry,
  type ObjectKey,
  type StoredMeta,
} from '../../objects/types.js';
import { mayLoseData } from '../../deploy/narrowing.js';
import { pause } from '../../support/abort.js';
import { KubeloopError, messageOf } from '../../support/errors.js';
import { printable } from '../../support/log.js';
import { isOutage } from '../../tracking/failures.js';
import { countOf, kindAt, sampleFor, withCluster, type ClusterFlags } from './cluster.js';
import { judge } from './object-faults.js';

export interface MigrateFlags extends ClusterFlags {
  readonly all?: boolean;
}

interface Migration {
  readonly client: Client;
  readonly crd: CustomResourceDefinition;
  readonly kind: Resource;
  readonly signal: AbortSignal;
}

const workers = 8;
const maxConflicts = 5;
/** So many outages in a row show that the server or its conversion webhook is down. */
const maxOutages = 16;
const progressMs = 1000;

export function migrateCrds(
  crds: readonly CrdManifest[],
  flags: MigrateFlags,
  signal: AbortSignal,
): Promise<void> {
  return withCluster(flags, async (client, label) => {
    const failed: string[] = [];
    for (const wanted of crds) {
      const { name } = wanted.metadata;
      try {
        process.stdout.write(`${name}: ${await migrate(client, wanted, flags, signal)}\n`);
      } catch (error) {
        if (signal.aborted)
          throw new KubeloopError(
            `interrupted at ${name} in ${label}; run the command again to finish`,
          );
        failed.push(name);
        const lines = messageOf(error).split('\n').map(printable);
        process.stdout.write(`${name}: not migrated: ${lines.join('\n  ')}\n`);
      }
    }
    if (failed.length > 0)
      throw new KubeloopError(`not migrated in ${label}: ${failed.join(', ')}`);
  });
}

async function migrate(
  client: Client,
  wanted: CrdManifest,
  flags: MigrateFlags,
  signal: AbortSignal,
): Promise<string> {
  const crd = await client.get(CustomResourceDefinition, wanted.metadata.name, { signal });
  const install = 'apply the output of kubeloop crds first';
  if (!crd) throw new KubeloopError(`it is not installed; ${install}`);
  const storage = storageOf(crd);
  const { name: version } = storageOf(wanted as unknown as Crd);
  if (storage.name !== version)
    throw new KubeloopError(
      `the cluster stores it as ${storage.name}, and this code as ${version}; ${install}`,
    );
  if (!storage.served)
    throw new KubeloopError(`its storage version ${version} is not served; set served: true`);

  const migration = { client, crd, kind: kindAt(crd, storage), signal };
  const older = storedVersionsOf(crd).filter((it) => it !== version);
  if (older.length > 0) {
    await refuseLosses(migration, older);
    await untilInEffect(migration);
  }
  const due: StoredKey[] = [];
  for await (const { items } of client.pages(migration.kind, { metadataOnly: true, signal })) {
    for (const { metadata } of items) {
      const isOutdated = withoutUnserved(metadata, crd) !== undefined;
      if (older.length > 0 || isOutdated)
        due.push({ namespace: metadata.namespace, name: metadata.name, isOutdated });
    }
  }
  await rewriteAll(migration, due, flags);
  if (older.length > 0) await trimStoredVersions(migration);
  if (due.length === 0 && older.length === 0) return `is stored as ${version} already`;
  return `${countOf(due.length, 'object')} migrated; it is stored as ${version} alone`;
}

interface StoredKey extends ObjectKey {
  /** Its `managedFields` name a version that is no longer served. */
  readonly isOutdated: boolean;
}

/** Without a conversion webhook, a rewrite drops the fields that the storage version lacks. */
async function refuseLosses(
  { client, crd, signal }: Migration,
  older: readonly string[],
): Promise<void> {
  if (hasConversion(crd)) return;
  for (const from of older.flatMap((it) => versionIn(crd, it) ?? [])) {
    const change = schemaChange(from, storageOf(crd));
    if (!change.narrowings.some(mayLoseData)) continue;
    const cause = `${change.to.name} lacks fields of ${from.name}, and the CRD has no conversion webhook`;
    // Only a read in the old version shows those fields.
    if (!from.served)
      throw new KubeloopError(
        `${cause}; serve ${from.name} again, so that its objects can be checked`,
      );
    for await (const { items } of client.pages(kindAt(crd, from), { signal })) {
      for (const object of items) {
        const { lost } = judge(object, change);
        if (lost.length > 0)
          throw new KubeloopError(
            `${formatKey(object.metadata)} would lose ${lost.join(', ')}, since ${cause}; add the webhook, or remove these fields from the objects`,
          );
      }
    }
  }
}

/** A server takes a moment to follow a CRD's change, and stores objects in the old version until then. */
async function untilInEffect({ client, kind, signal }: Migration): Promise<void> {
  const digest = createHash('sha256').update(`${kind.group}/${kind.version}/${kind.kind}`).digest();
  const expected = digest.subarray(0, 8).toString('base64');
  for (let attempt = 0; attempt < 60; attempt++) {
    const discovery = await client
      .request<{ resources: { name: string; storageVersionHash?: string }[] }>(
        `/apis/${kind.apiVersion}`,
        { signal },
      )
      .catch((error: unknown) => (isNotFound(error) ? undefined : Promise.reject(error)));
    const served = discovery?.resources.find(({ name }) => name === kind.plural);
    if (served && (served.storageVersionHash ?? expected) === expected) return;
    await pause(500, signal);
  }
  throw new KubeloopError(
    `after 30 s the server still does not store it as ${kind.version}; see kubectl describe crd`,
  );
}

async function rewriteAll(
  migration: Migration,
  due: readonly StoredKey[],
  flags: MigrateFlags,
): Promise<void> {
  const { crd, signal } = migration;
  const failures = sampleFor(flags);
  let [next, done, outages] = [0, 0, 0];
  const report = (): void =>
    void process.stderr.write(`${crd.metadata.name}: ${done} of ${due.length}\n`);
  const timer = setInterval(report, progressMs);
  if (due.length > 0) report();
  const work = async (): Promise<void> => {
    while (next < due.length && outages < maxOutages && !signal.aborted) {
      const key = due[next++]!;
      try {
        await rewrite(migration, key);
        outages = 0;
        done++;
      } catch (error) {
        if (isOutage(error)) outages++;
        failures.add(`${formatKey(key)}: ${messageOf(error)}`);
      }
    }
  };
  await Promise.all(Array.from({ length: workers }, work));
  clearInterval(timer);
  signal.throwIfAborted();
  if (done < due.length) {
    const summary = `${due.length - done} of ${countOf(due.length, 'object')} were not rewritten; mend the cause, and run the command again`;
    throw new KubeloopError([summary, ...failures.lines].join('\n'));
  }
}

async function rewrite({ client, crd, kind, signal }: Migration, key: StoredKey): Promise<void> {
  for (let attempt = 1; ; attempt++) {
    try {
      const stored = key.isOutdated ? await client.get(kind, key, { signal }) : undefined;
      const managedFields = stored && withoutUnserved(stored.metadata, crd);
      const metadata = managedFields && {
        resourceVersion: stored.metadata.resourceVersion,
        managedFields,
      };
      await client.patch(kind, key, { metadata }, { signal });
      return;
    } catch (error) {
      // A write is refused in the same way for an object that has outlived its namespace.
      if (isNotFound(error) && !(await client.get(kind, key, { signal }))) return;
      if (isNotFound(error))
        throw new KubeloopError(`${messageOf(error)}; create that namespace again`);
      if (!isConflict(error) || attempt === maxConflicts) throw error;
    }
  }
}

/**
 * The `managedFields` with no entry of a version that is not served, if there is such an entry. Once
 * that version is removed, it would fail every server-side apply of the object.
 */
function withoutUnserved(
  { managedFields = [] }: StoredMeta,
  crd: Crd,
): ManagedFieldsEntry[] | undefined {
  const isServed = ({ apiVersion = '' }: ManagedFieldsEntry): boolean =>
    versionIn(crd, apiVersion.split('/')[1] ?? '')?.served === true;
  if (managedFields.every(isServed)) return undefined;
  const apiVersion = `${crd.spec.group}/${storageOf(crd).name}`;
  // Relabelled, a manager keeps the fields that both versions have in the same place.
  const taken = new Set<string>();
  const isFirst = ({
    manager,
    operation,
    subresource,
    apiVersion: version,
  }: ManagedFieldsEntry): boolean => {
    const id = JSON.stringify([manager, operation, subresource, version]);
    return !taken.has(id) && Boolean(taken.add(id));
  };
  const relabelled = managedFields
    .filter((it) => !isServed(it))
    .map((it) => ({ ...it, apiVersion }));
  return [...managedFields.filter(isServed), ...relabelled].filter(isFirst);
}

async function trimStoredVersions({ client, crd, kind, signal }: Migration): Promise<void> {
  const { name, uid, generation } = crd.metadata;
  const { metadata } = (await client.get(CustomResourceDefinition, name, { signal })) ?? {};
  if (metadata?.uid !== uid || metadata.generation !== generation)
    throw new KubeloopError('the CRD was changed meanwhile; run the command again');
  const patch = {
    metadata: { resourceVersion: metadata.resourceVersion },
    status: { storedVersions: [kind.version] },
  };
  await client.patch(CustomResourceDefinition, name, patch, { subresource: 'status', signal });
}
