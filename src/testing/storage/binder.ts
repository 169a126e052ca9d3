import { PersistentVolume, PersistentVolumeClaim } from '../../api/core/v1.js';
import { defineController } from '../../definition/define-controller.js';
import type { Controller } from '../../definition/types.js';

/** Binds a volume to the claim that it is reserved for, and releases it once that claim is gone. */
export function binder(): Controller {
  return defineController({
    name: 'binder',
    for: PersistentVolume,
    uses: [PersistentVolumeClaim],
    async reconcile({ metadata, spec: { claimRef, accessModes, capacity } = {} }, ctx) {
      if (!claimRef?.uid) return;
      const key = { namespace: claimRef.namespace, name: claimRef.name ?? '' };
      let claim = await ctx.get(PersistentVolumeClaim, key);
      // The cache may not have the claim yet, and a released volume is deleted.
      if (claim?.metadata.uid !== claimRef.uid)
        claim = await ctx.live.get(PersistentVolumeClaim, key);
      // A volume that has been given to another claim meanwhile must not be released.
      const asRead = { retryConflicts: false };
      const volumeName = claim?.spec?.volumeName || metadata.name;
      if (claim?.metadata.uid !== claimRef.uid || volumeName !== metadata.name)
        return ctx.status({ phase: 'Released' }, asRead);
      await ctx.status({ phase: 'Bound' }, asRead);
      if (claim.metadata.deletionTimestamp || claim.status?.phase === 'Bound') return;
      await ctx.patch(PersistentVolumeClaim, key, {
        metadata: { uid: claimRef.uid, annotations: { 'pv.kubernetes.io/bind-completed': 'yes' } },
        spec: { volumeName: metadata.name },
      });
      const status = { phase: 'Bound', accessModes, capacity };
      await ctx.patch(PersistentVolumeClaim, key, { status }, { subresource: 'status' });
    },
  });
}
