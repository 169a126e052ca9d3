import { PersistentVolume, PersistentVolumeClaim, Pod } from '../../../api/core/v1.js';
import { StorageClass } from '../../../api/storage/v1.js';
import { keyOf } from '../../shared.js';
import { listFormer } from './former-claims.js';
import { podLabel } from './names.js';
import { isOverdue, msUntilOverdue, type Population } from './population.js';
import { wasBound, wasMadeForItsClaim } from './rules.js';

/** For a claim that is bound or deleted. It needs no source, grant or class. */
export async function cleanUp(population: Population): Promise<void> {
  const { claim, ctx, options } = population;
  await discardFormer(population);
  const [prime, pod] = await Promise.all([population.prime(), population.pod()]);
  const wait = prime ? await waitForVolume(population, prime) : 0;
  await population.reporting('PopulatorCleanupError', async () => {
    await options.cleanup?.({ claim, prime }, ctx);
    await (wait > 0 ? population.remove(Pod, pod) : discard(population, prime));
  });
  if (wait > 0) return ctx.requeueAfter(wait);

  const remaining = (pod && (await population.pod())) ?? (prime && (await population.prime()));
  if (remaining) {
    const { namespace, name, deletionTimestamp, finalizers = [] } = remaining.metadata;
    // `isOverdue` calls `requeueAfter`, which keeps the finalizer on.
    if (!isOverdue(deletionTimestamp ?? new Date().toISOString(), ctx)) return;
    const holders = finalizers.length > 0 ? `finalizers ${finalizers.join(', ')}` : 'its kubelet';
    return population.warn(
      'PopulatorCleanupPending',
      `${remaining.kind} ${namespace}/${name} is deleted but still there; it waits for ${holders}`,
    );
  }
  if (!wasBound(claim)) return population.record('cancelled');
  const volume = await population.populatedVolume();
  population.record(volume ? 'success' : 'unpopulated');
  if (volume)
    population.inform('PopulatorFinished', `volume ${volume.metadata.name} is filled and bound`);
}

/**
 * How long to keep a prime claim whose volume is still being provisioned. Under the policy `Retain`,
 * a volume that appeared after the prime claim was deleted would stay for ever.
 */
async function waitForVolume(
  population: Population,
  prime: PersistentVolumeClaim,
): Promise<number> {
  const { metadata, spec: { storageClassName, volumeName } = {} } = prime;
  if (metadata.deletionTimestamp || !storageClassName) return 0;
  if (volumeName && (await population.ctx.get(PersistentVolume, volumeName))) return 0;
  const storageClass = await population.ctx.get(StorageClass, storageClassName);
  return storageClass?.reclaimPolicy === 'Retain' ? msUntilOverdue(metadata.creationTimestamp) : 0;
}

/** Deletes the Pod and the prime claim, and with them a volume that the claim has not got. */
export async function discard(
  population: Population,
  prime: PersistentVolumeClaim | undefined,
): Promise<void> {
  await discardVolumes(population, prime);
  const pod = await population.pod();
  await Promise.all([population.remove(Pod, pod), population.remove(PersistentVolumeClaim, prime)]);
}

/** Deletes the Pods, the prime claims and the unfinished volumes of earlier claims of this name. */
export async function discardFormer(population: Population): Promise<void> {
  const { claim, ctx, names, options, primeKey } = population;
  const query = { namespace: primeKey.namespace, claim };
  const labels = { [podLabel]: 'true' };
  for (const pod of options.pod ? await listFormer(ctx, Pod, { ...query, labels }) : [])
    await population.remove(Pod, pod);
  for (const prime of await listFormer(ctx, PersistentVolumeClaim, query)) {
    // If the backup was taken after the handover, this volume is the claim's own.
    const volume = claim.spec?.volumeName;
    if (volume && volume === prime.spec?.volumeName && claim.status?.phase !== 'Bound') continue;
    // A restore may also give a volume that has been in use back to the prime claim.
    const volumes = await population.volumesFor(prime.metadata);
    const used = volumes.find(
      ({ metadata: it }) => it.name === volume || it.annotations?.[names.populatedFrom],
    );
    if (used) {
      population.warn(
        'PopulatorVolumeKept',
        `volume ${used.metadata.name} may hold this claim's earlier data, but is reserved for PersistentVolumeClaim ${keyOf(prime.metadata)}; ` +
          'both are kept, so save what you need and then delete them',
      );
      continue;
    }
    const wait = await waitForVolume(population, prime);
    if (wait > 0) {
      ctx.requeueAfter(wait);
      continue;
    }
    await deleteOnRelease(population, volumes);
    await population.remove(PersistentVolumeClaim, prime);
  }
}

/** Sets the reclaim policy `Delete` on volumes that were provisioned for the prime claim and never bound to the user's. */
export async function discardVolumes(
  population: Population,
  prime?: PersistentVolumeClaim,
): Promise<void> {
  const { claim, ctx, primeKey } = population;
  const foreign = prime ? undefined : await ctx.get(PersistentVolumeClaim, primeKey);
  // Found by the prime claim's name, since that claim may have been deleted with its namespace.
  const unfinished = (await population.volumesFor(primeKey)).filter(
    ({ spec }) => !foreign || spec?.claimRef?.uid !== foreign.metadata.uid,
  );
  const neverBound = (await population.volumesFor(claim.metadata)).filter(
    ({ metadata: { name }, spec }) =>
      spec?.claimRef?.uid === claim.metadata.uid &&
      name === prime?.spec?.volumeName &&
      name !== claim.spec?.volumeName &&
      (claim.metadata.deletionTimestamp ?? claim.spec?.volumeName),
  );
  await deleteOnRelease(population, [...unfinished, ...neverBound]);
}

async function deleteOnRelease(
  { ctx }: Population,
  volumes: readonly PersistentVolume[],
): Promise<void> {
  for (const volume of volumes) {
    if (volume.spec?.persistentVolumeReclaimPolicy === 'Delete' || !wasMadeForItsClaim(volume))
      continue;
    await ctx.patch(PersistentVolume, volume, {
      metadata: { resourceVersion: volume.metadata.resourceVersion },
      spec: { persistentVolumeReclaimPolicy: 'Delete' },
    });
  }
}

export function warnUnpopulated(population: Population): void {
  const { spec, status } = population.claim;
  if (status?.phase === 'Lost') return;
  population.warn(
    'PopulatorVolumeNotPopulated',
    `the claim has volume ${spec?.volumeName}, which was not filled from ${spec?.dataSourceRef?.kind} ${spec?.dataSourceRef?.name}; ` +
      'it names that volume itself, matched an Available one, or has a provisioner that ignores dataSourceRef',
  );
}
