import { PersistentVolumeClaim, Pod, type PersistentVolume } from '../../../api/core/v1.js';
import type { StorageClass } from '../../../api/storage/v1.js';
import { discard } from './clean-up.js';
import { podDraft, revisionOf } from './drafts.js';
import { readSource, requireSource } from './inputs.js';
import { isOverdue, type Population } from './population.js';
import { isBlock, judgePod, retryDelay, wasMadeForItsClaim } from './rules.js';

interface FillTarget {
  readonly prime: PersistentVolumeClaim;
  readonly storageClass: StorageClass | undefined;
  readonly node: string | undefined;
  readonly volume: PersistentVolume | undefined;
}

/** Starts, follows and replaces the Pod. True once it has filled the volume. */
export async function fillByPod(population: Population, target: FillTarget): Promise<boolean> {
  const pod = await population.pod();
  if (!pod) return createPod(population, target).then(() => false);
  const verdict = judgePod(pod, target.prime, population.names);
  switch (verdict.is) {
    case 'done':
      return true;
    case 'terminating':
    case 'working':
      break;
    case 'starting':
      if (target.volume && isOverdue(pod.metadata.creationTimestamp, population.ctx)) {
        population.warn(
          'PopulatorPodBlocked',
          `${describe(pod)} has not started yet; see its Events`,
        );
      }
      break;
    case 'stale':
      await replacePod(population, pod, target);
      break;
    case 'blocked':
      if (await sourceChanged(population, pod)) await replacePod(population, pod, target);
      else
        population.warn('PopulatorPodBlocked', `${describe(pod)} cannot start: ${verdict.cause}`);
      break;
    case 'failed': {
      const retryAt = await noteFailure(population, pod, target.prime, verdict.cause);
      const left = population.options.keepFailedPods ? Infinity : retryAt - Date.now();
      if (!(left > 0) || (await sourceChanged(population, pod)))
        await replacePod(population, pod, target);
      else if (left < Infinity) population.ctx.requeueAfter(left);
    }
  }
  return false;
}

async function createPod(
  population: Population,
  { prime, storageClass, node, volume }: FillTarget,
): Promise<void> {
  const { claim, options, ctx } = population;
  const source = await requireSource(population);
  if (!source) return;
  // If the source has changed, start with a new volume, so that no files of the old version remain.
  const begunWith = prime.metadata.annotations?.[population.names.sourceRevision];
  const isReplaceable = volume ? wasMadeForItsClaim(volume) : !prime.spec?.volumeName;
  if (begunWith && begunWith !== revisionOf(source)) {
    if (isReplaceable) return discard(population, prime);
    if (!volume) return;
  }
  const block = isBlock(claim);
  const path = block ? (options.devicePath ?? '/dev/block') : (options.mountPath ?? '/mnt');
  const request = { source, claim, storageClass, block, prime, path };
  const pod = await population.reporting('PopulatorCreationError', async () =>
    population.create(
      Pod,
      podDraft(await options.pod!(request, ctx), request, node, population.names),
    ),
  );
  if (pod) population.inform('PopulatorCreated', `started ${describe(pod)}`);
}

async function replacePod(population: Population, pod: Pod, target: FillTarget): Promise<void> {
  await population.remove(Pod, pod);
  if (!(await population.pod())) await createPod(population, target);
}

async function sourceChanged(population: Population, { metadata }: Pod): Promise<boolean> {
  const [source, used] = [
    await readSource(population),
    metadata.annotations?.[population.names.sourceRevision],
  ];
  return source !== undefined && used !== undefined && revisionOf(source) !== used;
}

/** Counts and reports each failed Pod once. Gives the time at which to replace it. */
async function noteFailure(
  population: Population,
  pod: Pod,
  prime: PersistentVolumeClaim,
  cause: string,
): Promise<number> {
  const { names, options } = population;
  const { annotations = {}, uid } = prime.metadata;
  if (annotations[names.failedPod] === pod.metadata.uid)
    return Date.parse(annotations[names.retryAt] ?? '');
  const failures = (Number(annotations[names.failures]) || 0) + 1;
  const delay = retryDelay(failures, options.retry);
  const retryAt = Date.now() + delay;
  const noted = {
    [names.failures]: String(failures),
    [names.failedPod]: pod.metadata.uid,
    [names.retryAt]: new Date(retryAt).toISOString(),
  };
  await population.ctx.patch(PersistentVolumeClaim, prime, {
    metadata: { uid, annotations: noted },
  });
  const next = options.keepFailedPods ? 'delete it to try again' : `next try in ${delay / 1000}s`;
  population.warn('PopulatorFailed', `${describe(pod)} failed (${next}): ${cause}`);
  population.record('failed');
  return retryAt;
}

function describe({ metadata }: Pod): string {
  return `Pod ${metadata.namespace}/${metadata.name}`;
}
