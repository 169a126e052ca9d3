import { Deployment } from '../../api/apps/v1.js';
import { Pod } from '../../api/core/v1.js';
import { defineController } from '../../definition/define-controller.js';
import { conditionOf, isCrashing, isReady, keepingOthers } from '../node/pod-status.js';
import { writeStatus } from '../node/write-status.js';
import { count, createPod, deletePods, podsOf, range, templateHashOf } from './pods.js';

const hashLabel = 'pod-template-hash';

/** A Deployment owns its Pods, with no ReplicaSet. The old ones stay until all the new ones are ready. */
export const deployments = defineController({
  name: 'deployments',
  for: { kind: Deployment, clusters: 'all' },
  uses: [Pod],
  async reconcile(deployment, ctx) {
    const { metadata, spec } = deployment;
    const { replicas = 1, strategy, paused } = spec!;
    const hash = templateHashOf(deployment);
    const names = range(replicas).map((i) => `${metadata.name}-${hash}-${i}`);
    const pods = await podsOf(Deployment, deployment, ctx);
    const updated = pods.filter((pod) => names.includes(pod.metadata.name));
    const old = pods.filter((pod) => !updated.includes(pod));
    const isRolledOut = updated.filter(isReady).length === replicas;
    const recreates = strategy?.type === 'Recreate';
    if (!paused && (isRolledOut || recreates)) await deletePods(old, ctx);
    if (!paused && !(recreates && old.length > 0)) {
      for (const name of names)
        await createPod(deployment, name, { labels: { [hashLabel]: hash } }, ctx);
    }

    const isAvailable = pods.filter(isReady).length >= replicas;
    const hasFailed = updated.some(isCrashing);
    const progress =
      isRolledOut && old.length === 0 ? 'NewReplicaSetAvailable' : 'ReplicaSetUpdated';
    const status = {
      observedGeneration: metadata.generation,
      replicas: count(pods),
      updatedReplicas: count(updated),
      readyReplicas: count(pods, isReady),
      availableReplicas: count(pods, isReady),
      conditions: keepingOthers(deployment, [
        conditionOf(deployment, 'Available', isAvailable, {
          reason: isAvailable ? 'MinimumReplicasAvailable' : 'MinimumReplicasUnavailable',
        }),
        conditionOf(deployment, 'Progressing', !hasFailed, {
          reason: hasFailed ? 'ProgressDeadlineExceeded' : progress,
        }),
      ]),
    };
    await writeStatus(ctx, status);
  },
});
