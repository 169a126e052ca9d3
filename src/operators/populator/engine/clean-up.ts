import { PersistentVolume, PersistentVolumeClaim, Pod } from '../../../api/core/v1.js';
import { StorageClass } from '../../../api/storage/v1.js';
import { isOverdue, patienceLeft, type Job } from './job.js';
import { wasBound, wasMadeForItsClaim } from './rules.js';

/** For a claim that is bound or deleted. It needs no source, grant or class. */
export async function cleanUp(job: Job): Promise<void> {
  const { claim, ctx, options } = job;
  const [prime, pod] = await Promise.all([job.prime(), job.pod()]);
  const wait = prime ? await waitForVolume(job, prime) : 0;
  await job.reporting('PopulatorCleanupError', async () => {
    await options.cleanup?.({ claim, prime }, ctx);
    await (wait > 0 ? job.remove(Pod, pod) : discard(job, prime));
  });
  if (wait > 0) return ctx.requeueAfter(wait);

  const remaining = (pod && (await job.pod())) ?? (prime && (await job.prime()));
  if (remaining) {
    const { namespace, name, deletionTimestamp, finalizers = [] } = remaining.metadata;
    // Asking to be run again is what keeps the finalizer on.
    if (!isOverdue(deletionTimestamp ?? new Date().toISOString(), ctx)) return;
    const holders = finalizers.length > 0 ? `finalizers ${finalizers.join(', ')}` : 'its kubelet';
    return job.warn(
      'PopulatorCleanupPending',
      `${remaining.kind} ${namespace}/${name} is deleted but still there; it waits for ${holders}`,
    );
  }
  if (!wasBound(claim)) return job.record('cancelled');
  const volume = await job.populatedVolume();
  job.record(volume ? 'success' : 'unpopulated');
  if (volume) job.inform('PopulatorFinished', `volume ${volume.metadata.name} is filled and bound`);
}

/** How long to keep a prime claim whose volume is on its way, and would be retained if it came late. */
async function waitForVolume(job: Job, prime: PersistentVolumeClaim): Promise<number> {
  const { metadata, spec: { storageClassName, volumeName } = {} } = prime;
  if (metadata.deletionTimestamp || !storageClassName) return 0;
  if (volumeName && (await job.ctx.get(PersistentVolume, volumeName))) return 0;
  const storageClass = await job.ctx.get(StorageClass, storageClassName);
  return storageClass?.reclaimPolicy === 'Retain' ? patienceLeft(metadata.creationTimestamp) : 0;
}

/** Deletes the Pod and the prime claim, and with them a volume that the claim has not got. */
export async function discard(job: Job, prime: PersistentVolumeClaim | undefined): Promise<void> {
  await discardVolumes(job, prime);
  const pod = await job.pod();
  await Promise.all([job.remove(Pod, pod), job.remove(PersistentVolumeClaim, prime)]);
}

/** Has such volumes deleted once they are released, even if their class would retain them. */
export async function discardVolumes(job: Job, prime?: PersistentVolumeClaim): Promise<void> {
  const { claim, ctx, primeKey } = job;
  const foreign = prime ? undefined : await ctx.get(PersistentVolumeClaim, primeKey);
  // By name, since a prime claim that went with its namespace is not there to ask.
  const unfinished = (await job.volumesFor(primeKey)).filter(
    ({ spec }) => !foreign || spec?.claimRef?.uid !== foreign.metadata.uid,
  );
  const neverBound = (await job.volumesFor(claim.metadata)).filter(
    ({ metadata: { name }, spec }) =>
      spec?.claimRef?.uid === claim.metadata.uid &&
      name === prime?.spec?.volumeName &&
      name !== claim.spec?.volumeName &&
      (claim.metadata.deletionTimestamp ?? claim.spec?.volumeName),
  );
  for (const volume of [...unfinished, ...neverBound]) {
    if (volume.spec?.persistentVolumeReclaimPolicy === 'Delete' || !wasMadeForItsClaim(volume))
      continue;
    await ctx.patch(PersistentVolume, volume, {
      metadata: { resourceVersion: volume.metadata.resourceVersion },
      spec: { persistentVolumeReclaimPolicy: 'Delete' },
    });
  }
}

export function warnUnpopulated(job: Job): void {
  const { spec, status } = job.claim;
  if (status?.phase === 'Lost') return;
  job.warn(
    'PopulatorVolumeNotPopulated',
    `the claim has volume ${spec?.volumeName}, which was not filled from ${spec?.dataSourceRef?.kind} ${spec?.dataSourceRef?.name}; ` +
      'it names that volume itself, matched an Available one, or has a provisioner that ignores dataSourceRef',
  );
}
