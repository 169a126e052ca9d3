import { mkdir, open, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { PersistentVolume, PersistentVolumeClaim } from '../../api/core/v1.js';
import { StorageClass } from '../../api/storage/v1.js';
import { defineController } from '../../definition/define-controller.js';
import type { Controller } from '../../definition/types.js';
import { compareQuantities, parseQuantity } from '../../objects/quantity.js';
import { selectedNode } from '../node/scheduler.js';

export const provisionerName = 'stand-in.kubeloop.dev';
const provisionedBy = 'pv.kubernetes.io/provisioned-by';

/** Each volume is a folder, or for a block volume a sparse file, named after it. */
export function provisioner(folder: string): Controller[] {
  const provision = defineController({
    name: 'provisioner',
    for: { kind: PersistentVolumeClaim, readOnly: true },
    uses: [{ kind: StorageClass, readOnly: true }, PersistentVolume],
    async reconcile({ metadata, spec = {} }, ctx) {
      // Like a CSI provisioner, it leaves a claim with a data source to its populator.
      if (spec.volumeName || spec.dataSourceRef || !spec.storageClassName) return;
      const storageClass = await ctx.get(StorageClass, spec.storageClassName);
      if (storageClass?.provisioner !== provisionerName) return;
      const waits = storageClass.volumeBindingMode === 'WaitForFirstConsumer';
      if (waits && !metadata.annotations?.[selectedNode]) return;
      const name = `pvc-${metadata.uid}`;
      if (await ctx.get(PersistentVolume, name)) return;
      const storage = spec.resources?.requests?.storage ?? '0';
      await makeSpace(
        folder,
        name,
        spec.volumeMode === 'Block' ? parseQuantity(storage) : undefined,
      );
      const { accessModes, storageClassName, volumeMode, volumeAttributesClassName } = spec;
      const { namespace, uid } = metadata;
      const volume = {
        metadata: { name, annotations: { [provisionedBy]: provisionerName } },
        spec: {
          accessModes,
          storageClassName,
          volumeMode,
          volumeAttributesClassName,
          capacity: { storage },
          persistentVolumeReclaimPolicy: storageClass.reclaimPolicy ?? 'Delete',
          csi: { driver: provisionerName, volumeHandle: name },
          claimRef: {
            apiVersion: 'v1',
            kind: 'PersistentVolumeClaim',
            namespace,
            name: metadata.name,
            uid,
          },
        },
      };
      await ctx.create(PersistentVolume, volume, { owner: false });
    },
  });
  const reclaim = defineController({
    name: 'reclaimer',
    for: { kind: PersistentVolume, readOnly: true },
    uses: [PersistentVolume],
    async reconcile(volume, ctx) {
      const { metadata, spec, status } = volume;
      if (metadata.annotations?.[provisionedBy] !== provisionerName) return;
      if (status?.phase !== 'Released' || spec?.persistentVolumeReclaimPolicy !== 'Delete') return;
      await rm(join(folder, metadata.name), { recursive: true, force: true, maxRetries: 3 });
      await ctx.delete(PersistentVolume, volume);
    },
  });
  const resize = defineController({
    name: 'resizer',
    for: PersistentVolumeClaim,
    uses: [PersistentVolume],
    async reconcile({ spec = {}, status }, ctx) {
      const [storage, present] = [spec.resources?.requests?.storage, status?.capacity?.storage];
      if (!storage || !present || compareQuantities(storage, present) <= 0) return;
      const volume = spec.volumeName && (await ctx.get(PersistentVolume, spec.volumeName));
      if (!volume || volume.metadata.annotations?.[provisionedBy] !== provisionerName) return;
      if (spec.volumeMode === 'Block')
        await makeSpace(folder, volume.metadata.name, parseQuantity(storage));
      await ctx.patch(PersistentVolume, volume, { spec: { capacity: { storage } } });
      await ctx.status({ capacity: { storage } });
    },
  });
  return [provision, reclaim, resize];
}

async function makeSpace(folder: string, name: string, deviceSize?: number): Promise<void> {
  const path = join(folder, name);
  await mkdir(deviceSize === undefined ? path : folder, { recursive: true });
  if (deviceSize === undefined) return;
  const device = await open(path, 'a');
  await device.truncate(Math.ceil(deviceSize)).finally(() => device.close());
}
