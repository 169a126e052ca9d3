import { field, valueAt } from '../../../objects/json.js';
import { claimProtection, volumeProtection } from '../kinds/claims.js';
import { listOf, type Doc } from '../model/document.js';
import type { Change } from '../model/store.js';
import { refOf, type Worker } from './worker.js';

/** The names of the claims that a Pod holds on to. It holds none until it has a node. */
function claimsOf(pod: Doc | undefined): unknown[] {
  if (!field(pod?.spec, 'nodeName')) return [];
  const volumes = listOf(field(pod!.spec, 'volumes'));
  return volumes.map((volume) => valueAt(volume, ['persistentVolumeClaim', 'claimName']));
}

/** Lets a deleted claim go once no Pod uses it. */
export function observeClaims(worker: Worker, { collection, before, after }: Change): void {
  const { store } = worker.cluster;
  const { namespace = '', name } = (after ?? before)!.metadata;
  const names =
    collection.name === 'pods'
      ? claimsOf(before)
      : collection.name === 'persistentvolumeclaims'
        ? [name]
        : [];
  for (const claimName of names) {
    const claims = store.collection('persistentvolumeclaims');
    const claim = claims.get(namespace, claimName as string);
    if (!claim?.metadata.deletionTimestamp) continue;
    const ref = refOf(claims, claim);
    worker.add('unprotect', ref, async () => {
      const used = store.all('pods', namespace).some((pod) => claimsOf(pod).includes(claimName));
      if (!used) await worker.removeFinalizer(ref, claimProtection);
    });
  }
}

/** Lets a deleted volume go once it is not bound. */
export function observeVolumes(worker: Worker, { collection, after }: Change): void {
  if (collection.name !== 'persistentvolumes' || !after?.metadata.deletionTimestamp) return;
  const ref = refOf(collection, after);
  worker.add('unprotect', ref, async ({ status }) => {
    if (field(status, 'phase') !== 'Bound') await worker.removeFinalizer(ref, volumeProtection);
  });
}
