/*
 * The order of finalizers and clean-up on the reconciled object.
 *
 * There are two: the controller's own (`finalizer.name`), and the runtime's, which `ChildRecord` adds
 * before the first child that cannot have an owner reference.
 *
 * Guarantees:
 *   - The controller's finalizer is stored before `reconcile` first runs, so nothing that `reconcile`
 *     makes can be missed by `cleanup`.
 *   - Once deletion has begun, `reconcile` does not run. `cleanup` runs, the children that it kept are
 *     released, the others without owner references are deleted, and both finalizers come off in one write.
 *     The children of `ctx.applyAll` are deleted in stages, and each is waited for.
 *   - An orphaning deletion runs `cleanup`, whose writes add no owner reference, and deletes no children.
 *     A foreground deletion waits until they are gone. If this process did not see which it is, the
 *     inventory shows it: the garbage collector strips its owner reference in the first, and deletes it
 *     early in the second.
 *   - If `needed` turns false, `cleanup` runs and the finalizer comes off, with no deletion.
 *   - Finalizers are patched with a resourceVersion, never applied: an apply would recreate a deleted object.
 *
 * What can go wrong: if `cleanup` throws, asks for `requeueAfter` or has a failed call to a cluster,
 * the finalizers stay and the key runs again. A crash before the last write repeats `cleanup`, so it
 * must be safe to run twice. The finalizer of a controller that was renamed without `formerNames` is
 * never removed, and is reported (`stranded-finalizers.ts`).
 */
import { SupersededError } from '../../definition/errors.js';
import { isTerminating } from '../../objects/lifecycle.js';
import type { KubernetesObject } from '../../objects/types.js';
import { KubeloopError } from '../../support/errors.js';
import { deleteLabelledChildren, releaseKeptChildren } from '../children/deletion.js';
import { hasFormerUid, parentUidsOf } from '../children/child-location.js';
import type { Inventory } from '../children/inventory.js';
import { unwatchedRecheckMs } from '../children/live-children.js';
import { reportFormerChildren } from '../children/prune.js';
import type { DeletionPolicy } from './deletion-policies.js';
import { reportStrandedFinalizers } from './stranded-finalizers.js';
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
  const { spec } = reconciliation.env;
  const { parent, ownership, record, kept } = reconciliation.childSet();
  const own = spec.controller.finalizer?.name;
  const runtime = ownership.all.map(({ children }) => children);

  const seen = (): DeletionPolicy | undefined => reconciliation.env.deletions.of(parent.object);
  if (seen() === 'orphan') reconciliation.memory.isOrphaning = true;
  if (own && hasFinalizer(parent.object, own) && !(await cleanUp(reconciliation))) return;
  const hasChildren = runtime.some((name) => hasFinalizer(parent.object, name));
  const inventory = hasChildren ? await record.fetchInventory() : 'refused';
  const policy = seen() ?? policyShownBy(inventory, parent.object);
  if (!kept.isEmpty) {
    if (spec.keepsRecords) await record.load();
    await releaseKeptChildren(reconciliation.pruneContext());
  }
  if (
    hasChildren &&
    policy !== 'orphan' &&
    !(await deleteLabelledChildren(reconciliation.pruneContext(), policy === 'foreground'))
  ) {
    // A child of a kind that has left `uses` has no watch to wake the parent.
    return reconciliation.callScope.requeueAfter(unwatchedRecheckMs);
  }
  if (hasChildren) (await record.load()).markFinalized(parent.object);
  if (hasChildren && hasFormerUid(parent.object))
    await reportFormerChildren(reconciliation.pruneContext());
  await removeFinalizers(parent, [own, ...runtime]);
  reportStrandedFinalizers(reconciliation);
}

function policyShownBy(
  inventory: Inventory | 'absent' | 'refused',
  parent: KubernetesObject,
): DeletionPolicy | undefined {
  if (inventory === 'refused') return undefined;
  if (inventory !== 'absent') return inventory.isOwned ? undefined : 'orphan';
  // The UID is stored with the first inventory. A parent from release 0.1.0 has neither.
  return parentUidsOf(parent).includes(parent.metadata.uid) ? 'foreground' : undefined;
}

function hasFinalizer({ metadata }: KubernetesObject, name: string): boolean {
  return metadata.finalizers?.includes(name) ?? false;
}

/** Resolves to whether the finalizer may come off. */
async function cleanUp(reconciliation: Reconciliation): Promise<boolean> {
  const { callScope, env } = reconciliation;
  const { object } = reconciliation.childSet().parent;
  if (env.runtime.dryRun) {
    const reason = new KubeloopError('its cleanup is due, and a plan does not run that');
    callScope.abort(reason);
    throw reason;
  }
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
