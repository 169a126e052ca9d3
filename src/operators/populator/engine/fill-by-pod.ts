import { PersistentVolumeClaim, Pod, type PersistentVolume } from '../../../api/core/v1.js';
import type { StorageClass } from '../../../api/storage/v1.js';
import { discard } from './clean-up.js';
import { podDraft, revisionOf } from './drafts.js';
import { readSource, requireSource } from './inputs.js';
import { isOverdue, type Job } from './job.js';
import { isBlock, judgePod, retryDelay, wasMadeForItsClaim } from './rules.js';

interface Site {
  readonly prime: PersistentVolumeClaim;
  readonly storageClass: StorageClass | undefined;
  readonly node: string | undefined;
  readonly volume: PersistentVolume | undefined;
}

/** Starts, follows and replaces the Pod. True once it has filled the volume. */
export async function fillByPod(job: Job, site: Site): Promise<boolean> {
  const pod = await job.pod();
  if (!pod) return createPod(job, site).then(() => false);
  const verdict = judgePod(pod, site.prime, job.names);
  switch (verdict.is) {
    case 'done':
      return true;
    case 'leaving':
    case 'working':
      break;
    case 'starting':
      if (site.volume && isOverdue(pod.metadata.creationTimestamp, job.ctx)) {
        job.warn('PopulatorPodBlocked', `${describe(pod)} has not started yet; see its Events`);
      }
      break;
    case 'stale':
      await replacePod(job, pod, site);
      break;
    case 'blocked':
      if (await sourceChanged(job, pod)) await replacePod(job, pod, site);
      else job.warn('PopulatorPodBlocked', `${describe(pod)} cannot start: ${verdict.cause}`);
      break;
    case 'failed': {
      const retryAt = await noteFailure(job, pod, site.prime, verdict.cause);
      const left = job.options.keepFailedPods ? Infinity : retryAt - Date.now();
      if (!(left > 0) || (await sourceChanged(job, pod))) await replacePod(job, pod, site);
      else if (left < Infinity) job.ctx.requeueAfter(left);
    }
  }
  return false;
}

async function createPod(job: Job, { prime, storageClass, node, volume }: Site): Promise<void> {
  const { claim, options, ctx } = job;
  const source = await requireSource(job);
  if (!source) return;
  // What an earlier version of the source has left must not pass for a part of this one.
  const begunWith = prime.metadata.annotations?.[job.names.sourceRevision];
  const isReplaceable = volume ? wasMadeForItsClaim(volume) : !prime.spec?.volumeName;
  if (begunWith && begunWith !== revisionOf(source)) {
    if (isReplaceable) return discard(job, prime);
    if (!volume) return;
  }
  const block = isBlock(claim);
  const path = block ? (options.devicePath ?? '/dev/block') : (options.mountPath ?? '/mnt');
  const request = { source, claim, storageClass, block, prime, path };
  const pod = await job.reporting('PopulatorCreationError', async () =>
    job.create(Pod, podDraft(await options.pod!(request, ctx), request, node, job.names)),
  );
  if (pod) job.inform('PopulatorCreated', `started ${describe(pod)}`);
}

async function replacePod(job: Job, pod: Pod, site: Site): Promise<void> {
  await job.remove(Pod, pod);
  if (!(await job.pod())) await createPod(job, site);
}

async function sourceChanged(job: Job, { metadata }: Pod): Promise<boolean> {
  const [source, used] = [await readSource(job), metadata.annotations?.[job.names.sourceRevision]];
  return source !== undefined && used !== undefined && revisionOf(source) !== used;
}

/** Counts and reports each failed Pod once. Gives the time at which to replace it. */
async function noteFailure(
  job: Job,
  pod: Pod,
  prime: PersistentVolumeClaim,
  cause: string,
): Promise<number> {
  const { names, options } = job;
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
  await job.ctx.patch(PersistentVolumeClaim, prime, { metadata: { uid, annotations: noted } });
  const next = options.keepFailedPods ? 'delete it to try again' : `next try in ${delay / 1000}s`;
  job.warn('PopulatorFailed', `${describe(pod)} failed (${next}): ${cause}`);
  job.record('failed');
  return retryAt;
}

function describe({ metadata }: Pod): string {
  return `Pod ${metadata.namespace}/${metadata.name}`;
}
