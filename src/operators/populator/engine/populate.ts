import { PersistentVolume, PersistentVolumeClaim, Pod } from '../../../api/core/v1.js';
import type { StorageClass } from '../../../api/storage/v1.js';
import { isConflict } from '../../../index.js';
import { discard, discardVolumes, warnUnpopulated } from './clean-up.js';
import { primeDraft, revisionOf } from './drafts.js';
import { fillByPod } from './fill-by-pod.js';
import { fillByProvider } from './fill-by-provider.js';
import { maySeeSource, requireClass, requireSource } from './inputs.js';
import { isOverdue, type Job } from './job.js';
import { populatedAt, selectedNode } from './names.js';
import { isBlock, wasBound } from './rules.js';

/** Takes a claim one step nearer to a filled volume. */
export async function populate(job: Job): Promise<void> {
  const { claim, options } = job;
  const populated = await job.populatedVolume();
  if (populated) return wasBound(claim) ? undefined : awaitBinding(job, populated);
  if (claim.spec?.volumeName) return warnUnpopulated(job);
  if (claim.metadata.namespace === options.namespace) {
    return job.warn(
      'PopulatorNamespaceReserved',
      `claims in ${options.namespace}, the populator's working namespace, are not populated; use another namespace`,
    );
  }
  if (!(await maySeeSource(job))) return;
  const found = await requireClass(job);
  if (!found) return;
  const { storageClass } = found;
  const waitsForNode = storageClass?.volumeBindingMode === 'WaitForFirstConsumer';
  const node = waitsForNode ? claim.metadata.annotations?.[selectedNode] : undefined;

  let prime = await job.prime();
  if (!prime) {
    // A Pod that outlived its prime claim has filled a volume that is gone.
    const leftover = await job.pod();
    await job.remove(Pod, leftover);
    if (leftover && (await job.pod())) return;
    if (waitsForNode && !node) return;
    prime = await createPrime(job, storageClass, node);
    if (!prime) return;
  }
  job.begin();
  if (prime.metadata.deletionTimestamp) return discard(job, prime);
  if (waitsForNode && !prime.spec?.volumeName) {
    const primeNode = prime.metadata.annotations?.[selectedNode];
    if (!node || primeNode !== node) return changeNode(job, prime, !!node && !primeNode);
  }

  const volume = await volumeOf(job, prime);
  const isFilled = options.pod
    ? await fillByPod(job, { prime, storageClass, node, volume })
    : volume && (await fillByProvider(job, { prime, storageClass, volume }));
  if (isFilled && volume) await handOver(job, volume);
}

async function createPrime(
  job: Job,
  storageClass: StorageClass | undefined,
  node: string | undefined,
): Promise<PersistentVolumeClaim | undefined> {
  const { claim, options, primeKey, ctx } = job;
  const source = await requireSource(job);
  if (!source) return undefined;
  await discardVolumes(job);
  const plain = primeDraft(claim, primeKey, node);
  const request = { source, claim, storageClass, block: isBlock(claim) };
  const { metadata, ...draft } = await job.reporting(
    // Spelt as lib-volume-populator records it.
    'reasonPVCPrimeMutatorError',
    () => options.prime?.(plain, request, ctx) ?? plain,
  );
  const annotations = {
    ...metadata.annotations,
    ...plain.metadata.annotations,
    [job.names.sourceRevision]: revisionOf(source),
  };
  return job.reporting('PopulatorPVCPrimeCreationError', () =>
    job.create(PersistentVolumeClaim, {
      ...draft,
      metadata: { ...metadata, ...primeKey, annotations },
    }),
  );
}

/** A provisioner that cannot serve a node takes it off the prime claim. The scheduler looks at the user's. */
async function changeNode(job: Job, prime: PersistentVolumeClaim, refused: boolean): Promise<void> {
  if (refused) {
    const { resourceVersion, annotations } = job.claim.metadata;
    await job.ctx.patch(PersistentVolumeClaim, job.claim, {
      metadata: { resourceVersion, annotations: { [selectedNode]: null } },
    });
    job.warn(
      'PopulatorNodeRefused',
      `no volume could be provisioned for node ${annotations?.[selectedNode]}; the scheduler will choose again`,
    );
  }
  await discard(job, prime);
}

async function volumeOf(
  job: Job,
  { metadata, spec, status }: PersistentVolumeClaim,
): Promise<PersistentVolume | undefined> {
  if (!spec?.volumeName || !status?.phase || status.phase === 'Pending') {
    // The provisioner's own Events are on the prime claim, where the claim's owner may not look.
    if (!isOverdue(metadata.creationTimestamp, job.ctx)) return undefined;
    return job.warn(
      'PopulatorProvisioningPending',
      `PersistentVolumeClaim ${metadata.namespace}/${metadata.name} has no volume yet; see its Events, and check the class's provisioner`,
    );
  }
  const volume = await job.ctx.get(PersistentVolume, spec.volumeName);
  if (volume?.spec?.claimRef?.uid === metadata.uid) return volume;
  // While the prime claim is Bound, the cache of volumes may just be behind.
  if (status.phase === 'Bound') return undefined;
  return job.warn(
    'PopulatorVolumeLost',
    `volume ${spec.volumeName} no longer belongs to the prime claim; delete PersistentVolumeClaim ${metadata.namespace}/${metadata.name} to start again`,
  );
}

async function handOver(job: Job, volume: PersistentVolume): Promise<void> {
  const { metadata, spec } = job.claim;
  const { namespace, name, uid, resourceVersion } = metadata;
  const annotations = {
    [job.names.populatedFrom]: `${namespace}/${spec!.dataSourceRef!.name}`,
    [populatedAt]: new Date().toISOString(),
  };
  try {
    const stored = await job.ctx.patch(PersistentVolume, volume, {
      metadata: { resourceVersion: volume.metadata.resourceVersion, annotations },
      spec: { claimRef: { namespace, name, uid, resourceVersion } },
    });
    awaitBinding(job, stored);
  } catch (error) {
    // The change that got in the way wakes the claim.
    if (!isConflict(error)) throw error;
  }
}

function awaitBinding(job: Job, { metadata }: PersistentVolume): void {
  job.begin();
  if (!isOverdue(metadata.annotations?.[populatedAt] ?? metadata.creationTimestamp, job.ctx))
    return;
  job.warn(
    'PopulatorRebindPending',
    `volume ${metadata.name} is filled and reserved for this claim, but Kubernetes has not bound them; compare their size, class and modes, and check kube-controller-manager`,
  );
}
