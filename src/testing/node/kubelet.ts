import { mkdir, readFile, rm } from 'node:fs/promises';
import { join } from 'node:path';
import {
  ConfigMap,
  Namespace,
  PersistentVolumeClaim,
  Pod,
  Secret,
  type Container,
  type ContainerStatus,
} from '../../api/core/v1.js';
import { defineController } from '../../definition/define-controller.js';
import { HUB } from '../../definition/entries.js';
import { SupersededError } from '../../definition/errors.js';
import type { Context, Controller } from '../../definition/types.js';
import { AbortScope, whenAborted } from '../../support/abort.js';
import { runContainer, type Exit, type StandInImage } from './container.js';
import { containerOf, MissingInputError, volumesOf, type PodFolders } from './pod-inputs.js';
import { hasEnded } from './pod-status.js';
import { forget, simulate, type Simulation } from './simulation.js';

type Images = Readonly<Record<string, StandInImage>>;

/** What runs in place of images, in the hub, and the folder of its volumes. */
export interface Programs {
  readonly folder: string;
  readonly images: Images;
}

interface Running {
  readonly namespace: string;
  readonly scope: AbortScope;
  readonly ended: Promise<unknown>;
}

const podTimeoutMs = 3_600_000;

/**
 * Runs each Pod whose images are all listed, once, within a run, so that `settled()` waits for it.
 * Any other Pod is left to the simulation, or stays Pending if there is none.
 */
export function kubelet(programs: Programs | undefined, simulation?: Simulation): Controller[] {
  const { folder = '', images = {} } = programs ?? {};
  const clusters = simulation ? 'all' : 'hub';
  const running = new Map<string, Running>();
  const starter = defineController({
    name: 'kubelet',
    for: { kind: Pod, clusters },
    uses: [PersistentVolumeClaim, Secret, ConfigMap].map((kind) => ({ kind, readOnly: true })),
    timeout: podTimeoutMs,
    triggers: [
      // Ends the programs when the stand-ins stop, since a graceful stop would wait for them.
      async ({ signal }) => {
        await whenAborted(signal);
        for (const { scope } of running.values()) scope.abort();
      },
      ...(simulation ? [simulation.trigger] : []),
    ],
    gone: forget,
    async reconcile(pod, ctx) {
      const isListed = containersOf(pod).every(({ image = '' }) => Object.hasOwn(images, image));
      if (!isListed || ctx.clusterName !== HUB) return simulation && simulate(pod, ctx, simulation);
      if (hasEnded(pod)) return;
      const { uid, namespace } = pod.metadata;
      const scope = new AbortScope(ctx.signal);
      const folders = { folder, scratch: join(folder, `pod-${uid}`) };
      const ended = runPod(pod, images, folders, scope.signal, ctx)
        .catch((error: unknown) => {
          // The missing object was read, so its creation wakes this Pod again.
          if (error instanceof MissingInputError) ctx.log.info(`waiting for ${error.message}`);
          else if (!(error instanceof SupersededError)) throw error;
        })
        .finally(() => rm(folders.scratch, { recursive: true, force: true }));
      running.set(uid, { namespace, scope, ended: ended.catch(() => {}) });
      await ended.finally(() => {
        running.delete(uid);
        scope.release();
      });
    },
  });
  // By namespace, since a Pod's own key is busy for as long as its program runs.
  const stopper = defineController({
    name: 'kubelet-deletions',
    for: { kind: Namespace, readOnly: true, clusters },
    uses: [Pod],
    async reconcile({ metadata: { name } }, ctx) {
      const started = [...running].filter(
        ([, { namespace }]) => namespace === name && ctx.clusterName === HUB,
      );
      const pods = await ctx.list(Pod, { namespace: name });
      for (const [uid, { scope, ended }] of started) {
        if (pods.some(({ metadata }) => metadata.uid === uid && !metadata.deletionTimestamp))
          continue;
        scope.abort();
        await ended;
      }
      for (const pod of pods.filter(({ metadata }) => metadata.deletionGracePeriodSeconds))
        await ctx.delete(Pod, pod, { gracePeriodSeconds: 0 });
    },
  });
  return [starter, stopper];
}

function containersOf({ spec }: Pod): Container[] {
  return [...(spec?.initContainers ?? []), ...(spec?.containers ?? [])];
}

/** The containers run one after another, until one fails. */
async function runPod(
  pod: Pod,
  images: Images,
  folders: PodFolders,
  signal: AbortSignal,
  ctx: Context<Pod>,
): Promise<void> {
  const volumes = await volumesOf(pod, folders, ctx);
  await mkdir(folders.scratch, { recursive: true });
  const statuses: ContainerStatus[] = [];
  let hasFailed = false;
  for (const container of containersOf(pod)) {
    const { name, image = '' } = container;
    const messageFile = join(folders.scratch, `message-${name}`);
    const inputs = await containerOf(container, volumes, messageFile, ctx);
    await ctx.status({ phase: 'Running' });
    const workingFolder = join(folders.scratch, `container-${name}`);
    const exit = await runContainer(images[image]!, { ...inputs, signal }, workingFolder);
    if (signal.aborted) return;
    statuses.push(terminated(container, exit, await readFile(messageFile, 'utf8').catch(() => '')));
    hasFailed = exit.exitCode !== 0;
    if (hasFailed) break;
  }
  const initial = statuses.splice(0, pod.spec?.initContainers?.length ?? 0);
  await ctx.status({
    phase: hasFailed ? 'Failed' : 'Succeeded',
    ...(initial.length > 0 && { initContainerStatuses: initial }),
    ...(statuses.length > 0 && { containerStatuses: statuses }),
  });
}

function terminated(
  { name, image = '', terminationMessagePolicy: policy }: Container,
  { exitCode, log }: Exit,
  written: string,
): ContainerStatus {
  const message = written || (exitCode && policy === 'FallbackToLogsOnError' ? log : '');
  const reason = exitCode ? 'Error' : 'Completed';
  const state = { terminated: { exitCode, reason, ...(message && { message }) } };
  return { name, image, imageID: image, ready: false, restartCount: 0, state };
}
