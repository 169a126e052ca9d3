import { jsonEqual } from '../../../objects/json.js';
import { customKinds } from '../kinds/custom.js';
import {
  cleanupFinalizer,
  definitions,
  isEstablished,
  specOf,
  statusOf,
  withConditions,
  type DefinitionStatus,
} from '../kinds/definitions.js';
import type { Doc } from '../model/document.js';
import type { Change } from '../model/store.js';
import { update } from '../verbs/update.js';
import { refOf, type Worker } from './worker.js';

/** Serves the kinds of CRDs, keeps their status, and deletes their objects before them. */
export function observeDefinitions(worker: Worker, change: Change): void {
  const { collection, before, after } = change;
  const { store } = worker.cluster;
  if (collection.name !== definitions) {
    const crd = !after && store.collection(definitions).get('', collection.name);
    if (crd && crd.metadata.deletionTimestamp) finishDeletion(worker, crd);
    return;
  }
  serveKinds(worker, change);
  // A name that one CRD gives up may be the one that another waits for.
  const waiting = after ? [after] : collection.all().filter((crd) => !isEstablished(crd));
  for (const crd of waiting) establish(worker, crd);
  if (!after?.metadata.deletionTimestamp || before?.metadata.deletionTimestamp) return;
  const objects = store.collection(after.metadata.name!);
  for (const object of objects.all()) {
    const ref = refOf(objects, object);
    worker.add('empty', ref, () => worker.delete(ref));
  }
  finishDeletion(worker, after);
}

function serveKinds({ cluster }: Worker, { before, after }: Change): void {
  const name = (after ?? before)!.metadata.name!;
  const served = after && isEstablished(after);
  if (!served && !(before && isEstablished(before))) return;
  const spec = served && { ...specOf(after), names: statusOf(after).acceptedNames };
  cluster.catalog.define(name, spec ? customKinds(spec, !!after.metadata.deletionTimestamp) : []);
  if (!jsonEqual(before?.spec, after?.spec)) cluster.store.collection(name).endWatches();
}

function finishDeletion(worker: Worker, crd: Doc): void {
  const { store } = worker.cluster;
  const ref = refOf(store.collection(definitions), crd);
  worker.add('finalize', ref, async () => {
    if (store.collection(ref.name).isEmpty()) await worker.removeFinalizer(ref, cleanupFinalizer);
  });
}

function establish(worker: Worker, crd: Doc): void {
  const ref = refOf(worker.cluster.store.collection(definitions), crd);
  worker.add('establish', ref, async (current) => {
    const status = statusFor(current, ref.collection.all());
    if (jsonEqual(status, current.status)) return;
    await update(
      { ...worker.callOn(ref, 'status'), manager: 'kube-apiserver' },
      { ...current, status },
    );
  });
}

function statusFor(crd: Doc, all: readonly Doc[]): DefinitionStatus {
  const { group, names } = specOf(crd);
  const rivals = all.filter((other) => other !== crd && specOf(other).group === group);
  const taken = new Set(rivals.map(statusOf).map(({ acceptedNames }) => acceptedNames.kind));
  const accepted = !taken.has(names.kind);
  const established = accepted || isEstablished(crd);
  return withConditions(
    accepted ? { ...statusOf(crd), acceptedNames: names } : statusOf(crd),
    {
      type: 'NamesAccepted',
      status: accepted ? 'True' : 'False',
      reason: accepted ? 'NoConflicts' : 'KindConflict',
      message: accepted ? 'no conflicts found' : `"${names.kind}" is already in use`,
    },
    {
      type: 'Established',
      status: established ? 'True' : 'False',
      reason: established ? 'InitialNamesAccepted' : 'NotAccepted',
      message: established ? 'the initial names have been accepted' : 'not all names are accepted',
    },
  );
}
