import { readObject } from '../../cache/reads.js';
import { dropValues } from '../../definition/state.js';
import { isTerminating } from '../../objects/lifecycle.js';
import { formatKey, type KubernetesObject } from '../../objects/types.js';
import { hasFormerUid } from '../children/child-location.js';
import { prune } from '../children/prune.js';
import { isSelected, type ControllerSpec } from './controller-spec.js';
import { createBaseContext, createContext } from './create-context.js';
import { finalize, syncFinalizer } from './finalizers.js';
import { checkPause } from './pause.js';
import type { Reconciliation } from './reconciliation.js';

/** The steps of one run: read the object, and then `gone`, or clean-up, or `reconcile` and pruning. */
export async function runSteps(reconciliation: Reconciliation): Promise<void> {
  const { callScope, env } = reconciliation;
  const { controller } = env.spec;
  callScope.checkMayWrite();
  await loadObject(reconciliation);
  if (!reconciliation.hasObject) return runGone(reconciliation);
  const { parent, record } = reconciliation.childSet();
  if (controller.pausable && checkPause(reconciliation, parent.object)) return;
  if (isTerminating(parent.object)) return finalize(reconciliation);
  if (reconciliation.mayHaveInventory || hasRecord(env.spec, parent.object)) await record.repair();
  const object = controller.finalizer ? await syncFinalizer(reconciliation) : parent.object;
  if (!object) return;
  await callScope.perform(() =>
    controller.reconcile(object, createContext(reconciliation, object)),
  );
  reconciliation.shared.progress?.returned();
  await finishChildren(reconciliation);
}

function hasRecord(
  { ownership }: ControllerSpec,
  { metadata: { annotations } }: KubernetesObject,
): boolean {
  return ownership.all.some(({ children }) => annotations?.[children] !== undefined);
}

/** After a run that returned: prunes, reports former children, and stores what has changed in the record. */
async function finishChildren(reconciliation: Reconciliation): Promise<void> {
  const { memory } = reconciliation;
  const { parent, record, prunes, appliedUids } = reconciliation.childSet();
  const wasRestored = memory.wasRestored || hasFormerUid(parent.object);
  if (prunes || wasRestored) await prune(reconciliation.pruneContext());
  await record.flush();
  for (const uid of memory.applied?.keys() ?? [])
    if (!appliedUids.has(uid)) memory.applied!.delete(uid);
  for (const [id, { live }] of memory.unchanged ?? [])
    if (!appliedUids.has(live.metadata.uid)) memory.unchanged!.delete(id);
}

export async function runOnError(
  reconciliation: Reconciliation,
  error: Error,
  object: KubernetesObject,
): Promise<void> {
  const { callScope, env } = reconciliation;
  reconciliation.setObject(object, () => undefined);
  await callScope.perform(() =>
    env.spec.controller.onError!(error, object, createContext(reconciliation, object)),
  );
}

/** Gives the reconciliation the key's object, if there is one and `for` selects it. */
async function loadObject(reconciliation: Reconciliation): Promise<void> {
  const { keyState, home, env } = reconciliation;
  const { declaredKinds, primary, kind } = env.spec;
  const { key } = keyState;
  const id = formatKey(key);
  const source = declaredKinds.sourceOf(primary, kind, key.namespace);
  const { informer } = declaredKinds.pin(home, source);
  if (informer.state.name === 'missing') return;
  // The controller's own watch wakes the key, so a read that the cache can answer needs no subscription.
  const isCached =
    informer.state.name === 'ready' && !informer.bodies && !informer.staleKeys.has(id);
  const tracked = reconciliation.trackedClient(home.name);
  const object = isCached
    ? informer.store.objects.get(id)
    : await tracked.call(() =>
        readObject(tracked.subscribe(home, source, id, { quiet: true }), key),
      );
  if (!object) return;
  const selected = isSelected(env.spec, object, informer.callbackFailed);
  if (selected instanceof Error) throw selected;
  if (!selected) return;
  if (keyState.object.uid !== object.metadata.uid) {
    dropValues(keyState.object.values, env.spec.log);
    keyState.object = { uid: object.metadata.uid };
  }
  reconciliation.setObject(object, () => (informer.bodies ?? informer.store.objects).get(id));
}

async function runGone(reconciliation: Reconciliation): Promise<void> {
  const { callScope, keyState, env } = reconciliation;
  const { controller } = env.spec;
  // The object's `ctx.state` values stay for as long as `gone` has work left.
  keyState.object = { values: keyState.object.values };
  if (controller.gone)
    await callScope.perform(() =>
      controller.gone!(keyState.key, createBaseContext(reconciliation)),
    );
  await reconciliation.releaseInventory();
  if (callScope.requeueDelay === undefined && callScope.failedClusters.size === 0) {
    dropValues(keyState.object.values, env.spec.log);
    keyState.object = {};
  }
}
