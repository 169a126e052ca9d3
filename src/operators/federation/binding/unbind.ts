// The end of a binding. Its copies are deleted only when the hub's API server confirms that their
// template was deleted. Whatever else removes a binding leaves them.

import { CustomResourceDefinition } from '../../../api/apiextensions/v1.js';
import { Namespace } from '../../../api/core/v1.js';
import {
  TerminalError,
  type BaseContext,
  type ObjectKey,
  type UnknownObject,
} from '../../../index.js';
import { messageOf } from '../../shared.js';
import { PolicyBinding } from '../api/binding.js';
import { readConfig } from '../reads.js';
import { deleteOptionsOf } from '../rules/deletion.js';
import { isOrphaningDeletion, type Orphanings } from './orphanings.js';
import { isJobKind } from '../rules/jobs.js';
import { codes, reasonOf } from '../rules/status.js';
import { isPulled } from '../rules/work.js';
import { memberStates, readMembers, type RegisteredMember } from '../sync/host-state.js';
import { suspendOrders } from '../sync/pulled-members.js';
import { deleteFrom, isWorthAsking, releaseCopy } from '../sync/removal.js';
import { recheckContents } from '../sync/namespace-contents.js';
import { recheckDelayMs } from '../sync/sync-member.js';
import { isPreserved, pauseOf, recordedObjectOf } from './bound-object.js';
import { readDependents, readFederated, readFederatedNamespace, readPolicy } from './claims.js';
import { isAnyPreserved, leaveCopies, withPolicies } from './dependents.js';
import { bindingKeyOf, keptIn, placementsOf, recordedVersionsOf, verdictOf } from './record.js';
import type { BindingSetup } from './setup.js';
import { dropBinding, isOwnRecord, writeSpec, writeStatus, writeStopped } from './store.js';

/** Deletes the copies of a template that is gone, and then its binding. */
export async function unbind(
  setup: BindingSetup,
  gone: ObjectKey,
  ctx: BaseContext,
  orphanings?: Orphanings,
): Promise<void> {
  const { target } = setup.type;
  const key = { namespace: gone.namespace, name: gone.name };
  const cached = await ctx.get(PolicyBinding, bindingKeyOf(target, key, setup.namespace));
  if (!cached) return;
  const members = await readMembers(setup, ctx);
  const last = await ctx.get(target, key);
  if (last?.metadata.deletionTimestamp) return awaitFinalizers(setup, last, cached, members, ctx);
  if (!(await isOwnRecord(ctx, setup, key, cached, members))) {
    if (cached.metadata.deletionTimestamp || !cached.spec.placedOn) return leaveCopies(ctx, cached);
    const message = `${target.kind} ${key.name} is not in the hub, and this binding may be from a backup, so its copies stay; restore the ${target.kind}, or delete the binding`;
    await suspendOrders(setup, key, ctx);
    return writeStopped(ctx, cached, { reason: 'TemplateMissing', message }, undefined);
  }

  // A workload that is missing here has marked this binding by now, if its copies stay.
  const dependents = await withPolicies(ctx, await readDependents(ctx, target, key));
  const [template, binding, policy, federated] = await Promise.all([
    ctx.live.get(target, key),
    ctx.live.get(PolicyBinding, cached.metadata),
    readPolicy(ctx.live, key.namespace, cached.spec.policy),
    readFederated(ctx.live, setup, key),
  ]);
  // A cache that is behind wakes this key when it catches up.
  if (binding?.metadata.uid !== cached.metadata.uid) return;
  if (template && (template.metadata.uid === binding.spec.resource.uid || !isRunOnce(setup)))
    return;
  if (federated) return leaveCopies(ctx, binding);
  if (await wentWithItsKind(setup, binding, ctx)) {
    ctx.log.warn(`its copies stay, since it was deleted with the CRD ${setup.type.name}`);
    return leaveCopies(ctx, binding);
  }
  const isOrphaned = orphanings?.has(binding.spec.resource.uid);
  if (
    isOrphaned ||
    isAnyPreserved([{ binding, policy }, ...dependents]) ||
    keptIn(binding).length > 0
  )
    return release(setup, key, binding, members, ctx);

  // The end of a suspension wakes the key through this read.
  await readPolicy(ctx, key.namespace, binding.spec.policy);
  const [config, limit = 'anywhere' as const] = await Promise.all([
    readConfig(ctx, setup),
    readFederatedNamespace(ctx, setup, key.namespace),
  ]);
  const object = recordedObjectOf(binding, key.namespace);
  const versions = recordedVersionsOf(binding);
  const known = { limit, hashes: versions, versions, placements: placementsOf(binding.spec) };
  const states = memberStates(object, members, known, (cluster) =>
    pauseOf({ policy, dependents, binding, limit }, cluster, config),
  );
  // What a Namespace held has been deleted from the hub, and so from the members, before it.
  const run = { setup, object, ctx, countContents: async () => 0 };
  const outcomes = await deleteFrom(run, states.filter(isWorthAsking), optionsOf(binding));
  const clusters = outcomes.flatMap(({ member: { name, version = '' }, code, message }) =>
    code ? { name, status: code, message, version } : [],
  );
  if (clusters.length === 0) return dropBinding(ctx, binding);
  const reason = reasonOf(clusters) ?? codes.removing;
  if (reason === codes.held) recheckContents(ctx, true);
  else ctx.requeueAfter(recheckDelayMs);
  const message = `${target.kind} ${key.name} was deleted from the hub`;
  await writeStatus(ctx, binding, { uid: binding.metadata.uid, clusters }, [
    verdictOf('Scheduled', { reason: 'TemplateDeleted', message }),
    verdictOf('Propagation', { reason }),
    { type: 'Healthy', status: 'Unknown', reason: 'TemplateDeleted' },
  ]);
}

/** A finalizer may be there to keep an object, so the copies go only when their template has gone. */
async function awaitFinalizers(
  setup: BindingSetup,
  template: UnknownObject,
  stored: PolicyBinding,
  members: readonly RegisteredMember[],
  ctx: BaseContext,
): Promise<void> {
  const { name, finalizers = [] } = template.metadata;
  if (stored.metadata.deletionTimestamp && !(await isInEndingNamespace(stored, ctx)))
    return release(setup, template.metadata, stored, members, ctx);
  const binding =
    (isPreserved(undefined, template) || isOrphaningDeletion(template)) &&
    !stored.metadata.deletionTimestamp
      ? await writeSpec(ctx, stored.metadata, stored, { ...stored.spec, preserve: true })
      : stored;
  await suspendOrders(setup, template.metadata, ctx);
  const cause = finalizers.length > 0 ? `, and waits for ${finalizers.join(', ')}` : '';
  const message = `${template.kind} ${name} is being deleted from the hub${cause}; its copies stay as they are until it is gone`;
  await writeStopped(ctx, binding, { reason: 'TemplateTerminating', message }, stored.status?.uid);
}

/** A Job that is made anew is to run anew. Any other template takes over the copies of its name. */
export function isRunOnce({ type: { target } }: BindingSetup): boolean {
  return isJobKind(target);
}

/** Takes the managed label off the copies that can be reached, and deletes the binding. */
export async function release(
  setup: BindingSetup,
  key: ObjectKey,
  binding: PolicyBinding,
  members: readonly RegisteredMember[],
  ctx: BaseContext,
): Promise<void> {
  const placements = placementsOf(binding.spec);
  const config = await readConfig(ctx, setup);
  const holding = members.filter(
    ({ name, cluster }) =>
      placements.get(name) === cluster.metadata.uid && !pauseOf({}, cluster, config),
  );
  if (holding.some(({ state }) => state === 'connecting')) return;
  const reachable = holding.filter(
    ({ state, cluster }) => isPulled(cluster) || (state !== 'disabled' && state !== 'unreachable'),
  );
  const released = await Promise.all(reachable.map((it) => releaseCopy(setup, key, ctx, it)));
  // The kind's controller may stop with its last binding. An unready member's order stands without it.
  if (reachable.some(({ state }, index) => state === 'ready' && !released[index]))
    return ctx.requeueAfter(recheckDelayMs);
  await leaveCopies(ctx, binding);
}

/** Whether the binding is deleted with its Namespace, so that its template is about to be. */
export async function isInEndingNamespace(
  { metadata }: PolicyBinding,
  ctx: BaseContext,
): Promise<boolean> {
  const namespace = await ctx.live.get(Namespace, metadata.namespace);
  return namespace?.metadata.deletionTimestamp !== undefined;
}

/** Deleting a CRD deletes every object of its kind. That says nothing of any one object's copies. */
async function wentWithItsKind(
  { type }: BindingSetup,
  binding: PolicyBinding,
  ctx: BaseContext,
): Promise<boolean> {
  const { crdUid } = binding.spec.resource;
  if (!crdUid) return false;
  const crd = (await ctx.live.get(CustomResourceDefinition, type.name))?.metadata;
  return crd?.uid !== crdUid || crd.deletionTimestamp !== undefined;
}

function optionsOf({ metadata }: PolicyBinding) {
  try {
    return deleteOptionsOf(metadata);
  } catch (error) {
    throw new TerminalError(`PolicyBinding ${metadata.name}: ${messageOf(error)}`);
  }
}
