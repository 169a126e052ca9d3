import { DaemonSet } from '../../api/apps/v1.js';
import { Pod } from '../../api/core/v1.js';
import { defineController } from '../../definition/define-controller.js';
import { isReady } from '../node/pod-status.js';
import { count, createPod, deletePods, podsOf, templateHashOf } from './pods.js';

const hashLabel = 'controller-revision-hash';

/** There is one node, and so one Pod. */
export const daemonSets = defineController({
  name: 'daemon-sets',
  for: { kind: DaemonSet, clusters: 'all' },
  uses: [Pod],
  async reconcile(set, ctx) {
    const hash = templateHashOf(set);
    const pods = await podsOf(DaemonSet, set, ctx);
    const old = pods.filter(({ metadata }) => metadata.labels?.[hashLabel] !== hash);
    if (set.spec?.updateStrategy?.type !== 'OnDelete') await deletePods(old, ctx);
    if (pods.length === 0)
      await createPod(set, `${set.metadata.name}-${hash}`, { labels: { [hashLabel]: hash } }, ctx);
    await ctx.status({
      observedGeneration: set.metadata.generation,
      desiredNumberScheduled: 1,
      currentNumberScheduled: pods.length,
      numberMisscheduled: 0,
      numberReady: pods.filter(isReady).length,
      numberAvailable: count(pods, isReady),
      updatedNumberScheduled: count(pods, (pod) => !old.includes(pod)),
    });
  },
});
