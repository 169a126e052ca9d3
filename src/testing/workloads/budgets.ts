import { Deployment, StatefulSet } from '../../api/apps/v1.js';
import { Pod } from '../../api/core/v1.js';
import { PodDisruptionBudget } from '../../api/policy/v1.js';
import { defineController } from '../../definition/define-controller.js';
import { defineState } from '../../definition/state.js';
import type { BaseContext } from '../../definition/types.js';
import { isReady } from '../node/pod-status.js';
import { controllerOf } from './pods.js';

/** The UID of each Pod that the last status counted, by name. A Pod's replacement may have its name. */
const counted = defineState('object', () => new Map<string, string>());

/** Keeps the status from which a server decides on evictions. */
export const budgets = defineController({
  name: 'disruption-budgets',
  for: { kind: PodDisruptionBudget, clusters: 'all' },
  uses: [Pod, Deployment, StatefulSet].map((kind) => ({ kind, readOnly: true })),
  async reconcile(
    { metadata, spec: { selector, minAvailable, maxUnavailable } = {}, status },
    ctx,
  ) {
    const { namespace, generation } = metadata;
    const pods = selector ? await ctx.list(Pod, { namespace, labels: selector }) : [];
    const uids = ctx.state(counted);
    // The server notes an eviction here before it deletes the Pod.
    const evicted = pods.filter(
      ({ metadata: { name, uid, deletionTimestamp } }) =>
        status?.disruptedPods?.[name] && uids.get(name) === uid && !deletionTimestamp,
    );
    const currentHealthy = pods.filter((pod) => isReady(pod) && !evicted.includes(pod)).length;
    const expectedPods = typeof minAvailable === 'number' ? pods.length : await scaleOf(pods, ctx);
    const share = (value: number | string = 0): number =>
      typeof value === 'number' ? value : Math.ceil((parseInt(value) * expectedPods) / 100);
    const desiredHealthy =
      maxUnavailable === undefined
        ? share(minAvailable)
        : Math.max(0, expectedPods - share(maxUnavailable));
    const disrupted = evicted.map(({ metadata: { name } }) => [
      name,
      status!.disruptedPods![name]!,
    ]);
    await ctx.status(
      {
        observedGeneration: generation,
        expectedPods,
        currentHealthy,
        desiredHealthy,
        disruptionsAllowed: expectedPods > 0 ? Math.max(0, currentHealthy - desiredHealthy) : 0,
        disruptedPods: disrupted.length > 0 ? Object.fromEntries(disrupted) : null,
      },
      { retryConflicts: false },
    );
    uids.clear();
    for (const pod of pods) uids.set(pod.metadata.name, pod.metadata.uid);
  },
});

/** The replicas that the Pods' controllers want. */
async function scaleOf(pods: readonly Pod[], ctx: BaseContext): Promise<number> {
  let total = 0;
  for (const owner of new Map(pods.map(controllerOf).map((it) => [it?.uid, it])).values()) {
    const kind = [Deployment, StatefulSet].find((it) => it.kind === owner?.kind);
    const workload = kind && (await ctx.get<Deployment | StatefulSet>(kind, owner!.name));
    total += workload?.spec?.replicas ?? 0;
  }
  return total;
}
