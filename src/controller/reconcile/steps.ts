import { readObject } from '../../cache/reads.js';
import { isTerminating } from '../../objects/lifecycle.js';
import { meetsLabels } from '../../objects/selectors.js';
import { formatKey, type KubernetesObject } from '../../objects/types.js';
import type { ChildSet } from '../children/child-set.js';
import { deleteLabelledChildren } from '../children/finalize.js';
import { prune } from '../children/prune.js';
import type { ForEntry } from '../../definition/types.js';
import { SupersededError } from '../../definition/errors.js';
import type { ControllerSpec } from './controller-spec.js';
import { createBaseContext, createContext } from './create-context.js';
import type { Reconciliation } from './reconciliation.js';

/** Whether the controller has anything to do with the object. Labels never hide a deletion that waits for it. */
export function isOurs(
  { selection, controller, marks }: ControllerSpec,
  object: KubernetesObject,
): boolean {
  const { where } = controller.for as ForEntry<KubernetesObject>;
  if (where && !passes(where, object)) return false;
  if (meetsLabels(selection.labels, object.metadata.labels)) return true;
  const isOwnFinalizer = (name: string): boolean =>
    name === controller.finalizer?.name || name === marks.children;
  return isTerminating(object) && (object.metadata.finalizers ?? []).some(isOwnFinalizer);
}

/** This runs while a watch is read, which one odd object must not break. Its run will say what is wrong. */
function passes(where: (object: KubernetesObject) => boolean, object: KubernetesObject): boolean {
  try {
    return where(object);
  } catch {
    return true;
  }
}

/** One run, from reading the object to pruning. */
export async function runSteps(scene: Reconciliation): Promise<void> {
  const { run, task, stage } = scene;
  const { controller } = stage.blueprint;
  run.checkMayWrite();
  const family = await enter(scene);
  if (!family) {
    task.memory = {};
    if (controller.gone)
      await run.perform(() => controller.gone!(task.key, createBaseContext(scene)));
  } else if (isTerminating(family.parent.object)) await finalize(scene, family);
  else await reconcile(scene, family);
}

export async function runOnError(
  scene: Reconciliation,
  error: Error,
  object: KubernetesObject,
): Promise<void> {
  const { controller } = scene.stage.blueprint;
  scene.enter(object, () => undefined);
  await scene.run.perform(() => controller.onError!(error, object, createContext(scene, object)));
}

async function enter(scene: Reconciliation): Promise<ChildSet | undefined> {
  const { task, home, stage } = scene;
  const access = scene.access(home.name);
  const id = formatKey(task.key);
  const source = scene.primarySource;
  const { informer } = stage.blueprint.catalog.pin(home, source);
  if (informer.state.name === 'missing') return undefined;
  // The controller's own watch wakes the key, so a read that the cache can answer needs no subscription.
  const isAtHand = informer.state.name === 'ready' && !informer.bodies && !informer.staleKeys.has(id);
  const object = isAtHand
    ? informer.store.objects.get(id)
    : await access.call(() =>
        readObject(access.subscribe(home, source, id, true), task.key, false),
      );
  if (!object || !isOurs(stage.blueprint, object)) return undefined;
  // A test that throws let the object through, so that the failure is reported here.
  (stage.blueprint.controller.for as ForEntry<KubernetesObject>).where?.(object);
  if (task.memory.uid !== object.metadata.uid) task.memory = { uid: object.metadata.uid };
  return scene.enter(object, () => (informer.bodies ?? informer.store.objects).get(id));
}

async function reconcile(scene: Reconciliation, { parent }: ChildSet): Promise<void> {
  const { controller } = scene.stage.blueprint;
  const { finalizer } = controller;
  let { object } = parent;
  const has = finalizer && object.metadata.finalizers?.includes(finalizer.name);
  const needed = finalizer && (finalizer.needed?.(object) ?? true);
  if (has && !needed) {
    if (!(await cleanUp(scene, object))) return;
    object = await removeFinalizers(parent, [finalizer.name]);
  } else if (needed && !has) {
    object = await parent.patch((latest) => {
      const { finalizers = [] } = latest.metadata;
      if (isTerminating(latest)) throw new SupersededError(`${parent.label} is being deleted`);
      return finalizers.includes(finalizer.name)
        ? undefined
        : { metadata: { finalizers: [...finalizers, finalizer.name] } };
    });
  }
  await scene.run.perform(() => controller.reconcile(object, createContext(scene, object)));
  if (controller.prune) await prune(scene.grounds());
}

async function finalize(scene: Reconciliation, { parent, marks }: ChildSet): Promise<void> {
  const { finalizer } = scene.stage.blueprint.controller;
  const has = (name: string): boolean => parent.object.metadata.finalizers?.includes(name) ?? false;
  if (finalizer && has(finalizer.name) && !(await cleanUp(scene, parent.object))) return;
  const orphans = has('orphan') || scene.stage.blueprint.orphaning.has(parent.object.metadata.uid);
  if (has(marks.children) && !orphans)
    await deleteLabelledChildren(scene.grounds(), (event) => scene.record(event));
  await removeFinalizers(parent, [finalizer?.name, marks.children]);
}

/** Whether the finalizer may come off. */
async function cleanUp(scene: Reconciliation, object: KubernetesObject): Promise<boolean> {
  const { run } = scene;
  const { finalizer } = scene.stage.blueprint.controller;
  await run.perform(() => finalizer!.cleanup(object, createContext(scene, object)));
  return run.requeueDelay === undefined && run.failedClusters.size === 0;
}

function removeFinalizers(
  parent: ChildSet['parent'],
  names: readonly (string | undefined)[],
): Promise<KubernetesObject> {
  return parent.patch(({ metadata: { finalizers = [] } }) => {
    const others = finalizers.filter((name) => !names.includes(name));
    return others.length < finalizers.length ? { metadata: { finalizers: others } } : undefined;
  });
}
