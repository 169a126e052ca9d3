import { PersistentVolumeClaim, Pod } from '../../api/core/v1.js';
import { StorageClass } from '../../api/storage/v1.js';
import { isConflict, isNotFound } from '../../client/errors.js';
import { defineController } from '../../definition/define-controller.js';
import { HUB } from '../../definition/entries.js';
import type { BaseContext, Controller } from '../../definition/types.js';

export const defaultNode = 'stand-in';
export const selectedNode = 'volume.kubernetes.io/selected-node';

/**
 * Selects the node for each claim that waits for its first consumer, once a Pod names it. With `binds`
 * it puts Pods on the node, once their claims exist and, where storage is played, are bound.
 */
export function scheduler(node: string, { binds = false, hasStorage = true } = {}): Controller {
  return defineController({
    name: 'scheduler',
    for: { kind: Pod, readOnly: true, clusters: binds ? 'all' : 'hub' },
    uses: [PersistentVolumeClaim, { kind: StorageClass, readOnly: true }],
    async reconcile(pod, ctx) {
      const { spec } = pod;
      if (spec?.nodeName || spec?.schedulingGates?.length) return;
      const needsVolumes = hasStorage && ctx.clusterName === HUB;
      let fits = true;
      for (const { persistentVolumeClaim: used } of spec?.volumes ?? []) {
        if (!used) continue;
        const claim = await ctx.get(PersistentVolumeClaim, used.claimName);
        if (claim) await selectNode(claim, node, ctx);
        if (!claim || (needsVolumes && claim.status?.phase !== 'Bound')) fits = false;
      }
      if (binds && fits) await bind(pod, node, ctx);
    },
  });
}

async function selectNode(
  claim: PersistentVolumeClaim,
  node: string,
  ctx: BaseContext,
): Promise<void> {
  if (!claim.spec?.storageClassName || claim.spec.volumeName) return;
  if (claim.metadata.annotations?.[selectedNode]) return;
  const storageClass = await ctx.get(StorageClass, claim.spec.storageClassName);
  if (storageClass?.volumeBindingMode !== 'WaitForFirstConsumer') return;
  const annotations = { [selectedNode]: node };
  await ctx.patch(PersistentVolumeClaim, claim, { metadata: { annotations } });
}

async function bind(pod: Pod, node: string, ctx: BaseContext): Promise<void> {
  const { name, uid } = pod.metadata;
  const body = {
    apiVersion: 'v1',
    kind: 'Binding',
    metadata: { name, uid },
    target: { name: node },
  };
  try {
    await ctx.live.subresource(Pod, pod, 'binding', { body });
  } catch (error) {
    // The Pod has probably been bound, deleted or replaced meanwhile.
    if (isConflict(error)) ctx.requeueAfter(1000);
    else if (!isNotFound(error)) throw error;
  }
}
