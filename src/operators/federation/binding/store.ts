// The writes of a PolicyBinding. Its spec is written before any member is, since it is the record that
// later allows a removal.

import { isDeepStrictEqual } from 'node:util';
import { isNotFound, type BaseContext, type ObjectKey } from '../../../index.js';
import { PolicyBinding, type BindingSpec, type BindingStatus } from '../api/binding.js';
import { bindingFinalizer, kubeloopAnnotations } from '../api/names.js';
import { copyOf } from '../rules/json.js';
import type { Fault } from '../schedule/facts.js';
import type { RegisteredMember } from '../sync/host-state.js';
import { readCopyIn } from '../sync/pulled-members.js';
import { conditionOf, nextBindingStatus, verdictOf, type Verdict } from './record.js';
import type { BindingSetup } from './setup.js';

/** The finalizer keeps the record while a Namespace is deleted, until the copies are gone. */
export async function writeSpec(
  ctx: BaseContext,
  key: ObjectKey,
  stored: PolicyBinding | undefined,
  given: BindingSpec,
): Promise<PolicyBinding> {
  const spec = copyOf(given);
  if (!stored) {
    const metadata = { ...key, finalizers: [bindingFinalizer] };
    return ctx.create(PolicyBinding, { metadata, spec }, { owner: false });
  }
  const { finalizers = [] } = stored.metadata;
  const hasFinalizer = finalizers.includes(bindingFinalizer);
  if (hasFinalizer && isDeepStrictEqual(stored.spec, spec)) return stored;
  const metadata = {
    ...stored.metadata,
    finalizers: hasFinalizer ? finalizers : [...finalizers, bindingFinalizer],
  };
  return ctx.update(PolicyBinding, { ...stored, metadata, spec });
}

export async function writeStatus(
  ctx: BaseContext,
  binding: PolicyBinding,
  fields: Omit<BindingStatus, 'conditions'>,
  verdicts: readonly Verdict[],
): Promise<void> {
  const status = nextBindingStatus(binding, fields, verdicts, ctx.now());
  if (status) await ctx.update(PolicyBinding, { ...binding, status }, { subresource: 'status' });
}

/** Whether the binding's condition `Scheduled` does not show this fault yet. */
export function isNewFault(binding: PolicyBinding | undefined, fault: Fault): boolean {
  const shown = conditionOf(binding, 'Scheduled');
  return shown?.reason !== fault.reason || shown.message !== fault.message;
}

/** Shows why no member is written or read. The copies stay as they are. */
export function writeStopped(
  ctx: BaseContext,
  binding: PolicyBinding,
  fault: Fault,
  uid: string | undefined,
): Promise<void> {
  const { reason } = fault;
  const clusters = binding.status?.clusters?.map(({ name, status, version }) => ({
    name,
    status,
    version,
  }));
  return writeStatus(ctx, binding, { uid, clusters }, [
    verdictOf('Scheduled', fault),
    verdictOf('Propagation', { reason }),
    { type: 'Healthy', status: 'Unknown', reason },
  ]);
}

/** Deletes the binding, and touches no copy. */
export async function dropBinding(ctx: BaseContext, binding: PolicyBinding): Promise<void> {
  const { uid, resourceVersion, finalizers = [], deletionTimestamp } = binding.metadata;
  const metadata = {
    resourceVersion,
    finalizers: finalizers.filter((it) => it !== bindingFinalizer),
  };
  try {
    if (finalizers.includes(bindingFinalizer))
      await ctx.patch(PolicyBinding, binding, { metadata });
    if (!deletionTimestamp) await ctx.delete(PolicyBinding, binding, { preconditions: { uid } });
  } catch (error) {
    if (!isNotFound(error)) throw error;
  }
  // The template may need a new binding, and one's own write wakes nothing.
  ctx.requeueAfter(0);
}

/**
 * Whether this hub wrote the binding's record. One from a backup allows no removal: its template may
 * not be restored yet, and its members may hold other copies by now. The status is written last, so
 * after a crash only the copies can tell.
 */
export async function isOwnRecord(
  ctx: BaseContext,
  setup: BindingSetup,
  key: ObjectKey,
  binding: PolicyBinding,
  members: readonly RegisteredMember[],
): Promise<boolean> {
  const { uid } = binding.metadata;
  if (binding.status?.uid === uid) return true;
  const recorded = members.filter(({ name }) =>
    binding.spec.placedOn?.some((it) => it.name === name),
  );
  const copies = await Promise.all(
    recorded.map((member) => readCopyIn(ctx, setup, member, key).catch(() => undefined)),
  );
  return copies.some((it) => it?.metadata.annotations?.[kubeloopAnnotations.binding] === uid);
}
