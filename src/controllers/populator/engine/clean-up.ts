import { PersistentVolume, PersistentVolumeClaim, Pod } from '../../../api/core/v1.js';
import { isOverdue, type Job } from './job.js';
import { wasBound, wasMadeForItsClaim } from './rules.js';

/** For a claim that is bound or deleted. It needs no source, grant or class. */
export async function cleanUp(job: Job): Promise<void> {
  const { claim, ctx, options } = job;
  const [prime, pod] = await Promise.all([job.prime(), job.pod()]);
  await job.reporting('PopulatorCleanupError', async () => {
    await options.cleanup?.({ claim, prime }, ctx);
    await discardVolumes(job);
    await Promise.all([job.remove(Pod, pod), job.remove(PersistentVolumeClaim, prime)]);
  });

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

/** Has a volume that is still the prime claim's deleted with it, even if its class would retain it. */
export async function discardVolumes(job: Job): Promise<void> {
  for (const volume of await job.volumesFor(job.primeKey)) {
    if (volume.spec?.persistentVolumeReclaimPolicy === 'Delete' || !wasMadeForItsClaim(volume))
      continue;
    await job.ctx.patch(PersistentVolume, volume, {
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
