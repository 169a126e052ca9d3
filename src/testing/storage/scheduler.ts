import { PersistentVolumeClaim, Pod } from '../../api/core/v1.js';
import { StorageClass } from '../../api/storage/v1.js';
import { defineController } from '../../definition/define-controller.js';
import type { Controller } from '../../definition/types.js';
import { selectedNode } from './provisioner.js';

/** Selects the node for each claim that waits for its first consumer, once a Pod names it. */
export function scheduler(node: string): Controller {
  return defineController({
    name: 'scheduler',
    for: { kind: Pod, readOnly: true },
    uses: [PersistentVolumeClaim, { kind: StorageClass, readOnly: true }],
    async reconcile({ spec }, ctx) {
      if (spec?.nodeName) return;
      for (const { persistentVolumeClaim: used } of spec?.volumes ?? []) {
        const claim = used && (await ctx.get(PersistentVolumeClaim, used.claimName));
        if (!claim?.spec?.storageClassName || claim.spec.volumeName) continue;
        if (claim.metadata.annotations?.[selectedNode]) continue;
        const storageClass = await ctx.get(StorageClass, claim.spec.storageClassName);
        if (storageClass?.volumeBindingMode !== 'WaitForFirstConsumer') continue;
        const annotations = { [selectedNode]: node };
        await ctx.patch(PersistentVolumeClaim, claim, { metadata: { annotations } });
      }
    },
  });
}
