/*
 * The order of finalizers and clean-up on the reconciled object.
 *
 * There are two: the controller's own (`finalizer.name`), and the runtime's, which `ChildSet.record`
 * adds before the first child that cannot have an owner reference.
 *
 * Guarantees:
 *   - The controller's finalizer is stored before `reconcile` first runs, so nothing that `reconcile`
 *     makes can be missed by `cleanup`.
 *   - Once deletion has begun, `reconcile` does not run. `cleanup` runs, then the children without
 *     owner references are deleted, and then both finalizers come off in one write.
 *   - If `needed` turns false, `cleanup` runs and the finalizer comes off, with no deletion.
 *   - Finalizers are patched with a resourceVersion, never applied: an apply would recreate a deleted object.
 *
 * What can go wrong: if `cleanup` throws, asks for `requeueAfter` or has a failed call to a cluster,
 * the finalizers stay and the key runs again. A crash before the last write repeats `cleanup`, so it
 * must be safe to run twice. An orphaning deletion still runs `cleanup`, but deletes no children.
 */
import { SupersededError } from '../../definition/errors.js';
import { isTerminating } from '../../objects/lifecycle.js';
import type { KubernetesObject } from '../../objects/types.js';
import { deleteLabelledChildren } from '../children/delete-labelled.js';
import type { Parent } from '../children/parent.js';
import { createContext } from './create-context.js';
import type { Reconciliation } from './reconciliation.js';

/**
 * Adds or removes the controller's finalizer on an object that is not being deleted. Resolves to the
 * object to reconcile, or to `undefined` while a clean-up is unfinished.
 */
export async function syncFinalizer(
  reconciliation: Reconciliation,
): Promise<KubernetesObject | undefined> {
  const { finalizer } = reconciliation.env.spec.controller;
  const { parent } = reconciliation.childSet();
  const { object } = parent;
  if (!finalizer) return object;
  const isNeeded = finalizer.needed?.(object) ?? true;
  if (Boolean(isNeeded) === hasFinalizer(object, finalizer.name)) return object;
  if (isNeeded) return addFinalizer(parent, finalizer.name);
  return (await cleanUp(reconciliation)) ? removeFinalizers(parent, [finalizer.name]) : undefined;
}

/** The whole run of an object that is being deleted. */
export async function finalize(reconciliation: Reconciliation): Promise<void> {
  const { spec, orphaning } = reconciliation.env;
  const { parent, ownership } = reconciliation.childSet();
  const own = spec.controller.finalizer?.name;
  if (own && hasFinalizer(parent.object, own) && !(await cleanUp(reconciliation))) return;
  if (hasFinalizer(parent.object, ownership.children) && !orphaning.has(parent.object))
    await deleteLabelledChildren(reconciliation.pruneContext(), (it) =>
      reconciliation.recordEvent(it),
    );
  await removeFinalizers(parent, [own, ownership.children]);
}

function hasFinalizer({ metadata }: KubernetesObject, name: string): boolean {
  return metadata.finalizers?.includes(name) ?? false;
}

/** Resolves to whether the finalizer may come off. */
async function cleanUp(reconciliation: Reconciliation): Promise<boolean> {
  const { callScope, env } = reconciliation;
  const { object } = reconciliation.childSet().parent;
  await callScope.perform(() =>
    env.spec.controller.finalizer!.cleanup(object, createContext(reconciliation, object)),
  );
  return callScope.requeueDelay === undefined && callScope.failedClusters.size === 0;
}

function addFinalizer(parent: Parent, name: string): Promise<KubernetesObject> {
  return parent.patch((latest) => {
    if (isTerminating(latest)) throw new SupersededError(`${parent.label} is being deleted`);
    if (hasFinalizer(latest, name)) return undefined;
    return { metadata: { finalizers: [...(latest.metadata.finalizers ?? []), name] } };
  });
}

function removeFinalizers(
  parent: Parent,
  names: readonly (string | undefined)[],
): Promise<KubernetesObject> {
  return parent.patch(({ metadata: { finalizers = [] } }) => {
    const others = finalizers.filter((name) => !names.includes(name));
    return others.length < finalizers.length ? { metadata: { finalizers: others } } : undefined;
  });
}
