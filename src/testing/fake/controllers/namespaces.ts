import { namespaceFinalizer, specFinalizers } from '../kinds/namespaces.js';
import type { Change } from '../model/store.js';
import { update } from '../verbs/update.js';
import { refOf, type Worker } from './worker.js';

/** Empties a namespace that is being deleted, and then lets it go. */
export function observeNamespaces(worker: Worker, { collection, before, after }: Change): void {
  const { store } = worker.cluster;
  const namespaces = store.collection('namespaces');
  const namespace =
    collection === namespaces
      ? after
      : !after && namespaces.get('', before!.metadata.namespace ?? '');
  if (!namespace || !namespace.metadata.deletionTimestamp) return;
  const home = refOf(namespaces, namespace);
  if (namespace === after && !before?.metadata.deletionTimestamp) {
    for (const contents of store.collections()) {
      for (const object of contents.all(home.name)) {
        const ref = refOf(contents, object);
        worker.add('empty', ref, () => worker.delete(ref, 'Background'));
      }
    }
  }
  worker.add('finalize', home, async (current) => {
    if (!store.collections().every((contents) => contents.isEmpty(home.name))) return;
    const finalizers = specFinalizers(current).filter((name) => name !== namespaceFinalizer);
    await update(worker.callOn(home, 'finalize'), { ...current, spec: { finalizers } });
  });
}
