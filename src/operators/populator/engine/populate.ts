/*
 * How a claim with a `dataSourceRef` gets a filled volume. The names are lib-volume-populator's.
 *
 * Steps, of which each run takes the next:
 *   1. Create the prime claim: a copy of the claim with no data source, for which a volume is provisioned.
 *   2. Fill that volume, by a Pod (`fill-by-pod.ts`) or through the storage system (`fill-by-provider.ts`).
 *   3. Point the volume's `claimRef` at the user's claim. Kubernetes then binds the two.
 *   4. Delete the Pod and the prime claim, and remove the finalizer (`clean-up.ts`).
 *
 * Guarantees: the populator hands a volume over only once it is complete. Progress is stored in the
 * cluster alone, so any step can be repeated after a restart.
 *
 * What can go wrong: a missing source, class or grant is named in an Event, and the claim waits for
 * it. A failed Pod is replaced after a delay. A prime claim that is deleted, or is for the wrong
 * node, is discarded with its volume, and the work starts again at step 1. So it
 * does for a claim that is restored from a backup (`former-claims.ts`).
 */
import { PersistentVolume, PersistentVolumeClaim, Pod } from '../../../api/core/v1.js';
import type { StorageClass } from '../../../api/storage/v1.js';
import { tolerateConflict } from '../../shared.js';
import { discard, discardFormer, discardVolumes, warnUnpopulated } from './clean-up.js';
import { primeDraft, revisionOf } from './drafts.js';
import { fillByPod } from './fill-by-pod.js';
import { fillByProvider } from './fill-by-provider.js';
import { claimMark } from './former-claims.js';
import { maySeeSource, requireClass, requireSource } from './inputs.js';
import { isOverdue, type Population } from './population.js';
import { foundVolume, populatedAt, selectedNode } from './names.js';
import { isBlock, needsFoundMark, wasBound } from './rules.js';

/** Takes a claim one step nearer to a filled volume. */
export async function populate(population: Population): Promise<void> {
  const { claim, options } = population;
  await discardFormer(population);
  const populated = await population.populatedVolume();
  if (populated) return wasBound(claim) ? undefined : awaitBinding(population, populated);
  if (claim.spec?.volumeName) return warnUnpopulated(population);
  if (claim.metadata.namespace === options.namespace) {
    return population.warn(
      'PopulatorNamespaceReserved',
      `claims in ${options.namespace}, the populator's working namespace, are not populated; use another namespace`,
    );
  }
  if (!(await maySeeSource(population))) return;
  const found = await requireClass(population);
  if (!found) return;
  const { storageClass } = found;
  const waitsForNode = storageClass?.volumeBindingMode === 'WaitForFirstConsumer';
  const node = waitsForNode ? claim.metadata.annotations?.[selectedNode] : undefined;

  let prime = await population.prime();
  if (!prime) {
    // A Pod that outlived its prime claim has filled a volume that is gone.
    const leftover = await population.pod();
    await population.remove(Pod, leftover);
    if (leftover && (await population.pod())) return;
    if (waitsForNode && !node) return;
    prime = await createPrime(population, storageClass, node);
    if (!prime) return;
  }
  population.begin();
  if (prime.metadata.deletionTimestamp) return discard(population, prime);
  if (waitsForNode && !prime.spec?.volumeName) {
    const primeNode = prime.metadata.annotations?.[selectedNode];
    if (!node || primeNode !== node) return changeNode(population, prime, !!node && !primeNode);
  }

  const bound = await volumeOf(population, prime);
  const volume = bound && (await markIfFound(population, bound));
  const isFilled = options.pod
    ? await fillByPod(population, { prime, storageClass, node, volume })
    : volume && (await fillByProvider(population, { prime, storageClass, volume }));
  if (isFilled && volume) await handOver(population, volume);
}

async function createPrime(
  population: Population,
  storageClass: StorageClass | undefined,
  node: string | undefined,
): Promise<PersistentVolumeClaim | undefined> {
  const { claim, options, primeKey, ctx } = population;
  const source = await requireSource(population);
  if (!source) return undefined;
  await discardVolumes(population);
  const plain = primeDraft(claim, primeKey, node);
  const request = { source, claim, storageClass, block: isBlock(claim) };
  const { metadata, ...draft } = await population.reporting(
    // Spelt as lib-volume-populator records it.
    'reasonPVCPrimeMutatorError',
    () => options.prime?.(plain, request, ctx) ?? plain,
  );
  const annotations = {
    ...metadata.annotations,
    ...plain.metadata.annotations,
    ...claimMark(claim, population.names),
    [population.names.sourceRevision]: revisionOf(source),
  };
  return population.reporting('PopulatorPVCPrimeCreationError', () =>
    population.create(PersistentVolumeClaim, {
      ...draft,
      metadata: { ...metadata, ...primeKey, annotations },
    }),
  );
}

/**
 * A provisioner that cannot serve a node removes the selected-node annotation from the prime claim.
 * The scheduler watches the user's claim, so the annotation must go there too for it to choose again.
 */
async function changeNode(
  population: Population,
  prime: PersistentVolumeClaim,
  refused: boolean,
): Promise<void> {
  if (refused) {
    const { resourceVersion, annotations } = population.claim.metadata;
    await population.ctx.patch(PersistentVolumeClaim, population.claim, {
      metadata: { resourceVersion, annotations: { [selectedNode]: null } },
    });
    population.warn(
      'PopulatorNodeRefused',
      `no volume could be provisioned for node ${annotations?.[selectedNode]}; the scheduler will choose again`,
    );
  }
  await discard(population, prime);
}

async function volumeOf(
  population: Population,
  { metadata, spec, status }: PersistentVolumeClaim,
): Promise<PersistentVolume | undefined> {
  if (!spec?.volumeName || !status?.phase || status.phase === 'Pending') {
    // The provisioner's own Events are on the prime claim, where the claim's owner may not look.
    if (!isOverdue(metadata.creationTimestamp, population.ctx)) return undefined;
    return population.warn(
      'PopulatorProvisioningPending',
      `PersistentVolumeClaim ${metadata.namespace}/${metadata.name} has no volume yet; see its Events, and check the class's provisioner`,
    );
  }
  const volume = await population.ctx.get(PersistentVolume, spec.volumeName);
  if (volume?.spec?.claimRef?.uid === metadata.uid) return volume;
  // While the prime claim is Bound, the cache of volumes may just be behind.
  if (status.phase === 'Bound') return undefined;
  return population.warn(
    'PopulatorVolumeLost',
    `volume ${spec.volumeName} no longer belongs to the prime claim; delete PersistentVolumeClaim ${metadata.namespace}/${metadata.name} to start again`,
  );
}

async function markIfFound(
  { ctx }: Population,
  volume: PersistentVolume,
): Promise<PersistentVolume> {
  if (!needsFoundMark(volume)) return volume;
  return ctx.patch(PersistentVolume, volume, {
    metadata: { uid: volume.metadata.uid, annotations: { [foundVolume]: 'true' } },
  });
}

async function handOver(population: Population, volume: PersistentVolume): Promise<void> {
  const { metadata, spec } = population.claim;
  const { namespace, name, uid, resourceVersion } = metadata;
  const annotations = {
    [population.names.populatedFrom]: `${namespace}/${spec!.dataSourceRef!.name}`,
    [populatedAt]: new Date().toISOString(),
  };
  try {
    const stored = await population.ctx.patch(PersistentVolume, volume, {
      metadata: { resourceVersion: volume.metadata.resourceVersion, annotations },
      spec: { claimRef: { namespace, name, uid, resourceVersion } },
    });
    awaitBinding(population, stored);
  } catch (error) {
    tolerateConflict(population.ctx, error, volume);
  }
}

function awaitBinding(population: Population, { metadata }: PersistentVolume): void {
  population.begin();
  if (!isOverdue(metadata.annotations?.[populatedAt] ?? metadata.creationTimestamp, population.ctx))
    return;
  population.warn(
    'PopulatorRebindPending',
    `volume ${metadata.name} is filled and reserved for this claim, but Kubernetes has not bound them; compare their size, class and modes, and check kube-controller-manager`,
  );
}
