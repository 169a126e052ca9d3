/*
 * `recreate`: replaces a child whose immutable field must change.
 *
 * Steps, with the pure decisions in `recreate-plan.ts`:
 *   1. Apply as usual. Go on only if every cause of the refusal is about an immutable field.
 *   2. Refuse an object that is not the parent's child yet.
 *   3. Create the new object as a dry run. The server checks names last, so AlreadyExists means valid.
 *   4. Save the live values of the `initial` fields (`recreate-values.ts`).
 *   5. Delete exactly the version that was read. While it is terminating, the run ends as waiting.
 *   6. Create the new object with the saved values.
 */
import { PersistentVolumeClaim } from '../../api/core/v1.js';
import { appliedFields } from '../../cache/trim.js';
import { isAlreadyExists, lacksRights } from '../../client/errors.js';
import { field, type Fields } from '../../objects/json.js';
import { isTerminating, keepAnnotation } from '../../objects/lifecycle.js';
import { isSecret } from '../../objects/resource.js';
import type { KubernetesObject } from '../../objects/types.js';
import { KubeloopError, messageOf } from '../../support/errors.js';
import { deletionOf } from '../../tracking/waiting.js';
import { describeTarget, type ApplyCall } from './apply-call.js';
import { isPlainChild, refusalOf } from './claim.js';
import {
  carriedValuesOf,
  hasClaimTemplates,
  immutableFieldsIn,
  propagationOf,
  shedsClaims,
  trialOf,
  withCarried,
} from './recreate-plan.js';
import { dropSaved, save, saved } from './recreate-values.js';

type ApplyOver = (call: ApplyCall, live: KubernetesObject | undefined) => Promise<KubernetesObject>;

/** Does what `applyOver` does, and replaces the object where that is the only way. */
export async function applyOrRecreate(
  call: ApplyCall,
  cached: KubernetesObject | undefined,
  applyOver: ApplyOver,
): Promise<KubernetesObject> {
  const { tracked, source, target, intent, childSet } = call;
  let live = cached;
  if (live && !(isTerminating(live) && isPlainChild(childSet!, target, live))) {
    try {
      return await dropSaved(call, await applyOver(call, live));
    } catch (error) {
      const fields = immutableFieldsIn(error, target.kind);
      if (!fields) throw error;
      await deleteOld(call, live, fields);
    }
    live = await tracked.getFrom(target.cluster, source, target.key);
  }
  if (live) {
    // Others may still change the values, and a restart has lost those that were saved.
    if (isTerminating(live) && !isSecret(target.kind)) await save(call, valuesIn(call, live));
    const wait = deletionOf(target.cluster.name, target.kind, live.metadata);
    throw tracked.options.callScope.wait([wait], childSet!.home);
  }
  const carrying = { ...call, intent: withCarried(intent, await saved(call)) };
  return dropSaved(call, await applyOver(carrying, undefined));
}

async function deleteOld(
  call: ApplyCall,
  live: KubernetesObject,
  fields: readonly string[],
): Promise<void> {
  const { context, tracked, target, intent, options, manager, childSet } = call;
  const { cluster, kind, key } = target;
  const change = `${fields.join(', ')} cannot be changed`;
  const refusal = (why: string, cause?: unknown): Error =>
    new KubeloopError(`cannot recreate ${describeTarget(target)}, whose ${change}: ${why}`, {
      cause,
    });
  if (options.adopt && !isPlainChild(childSet!, target, live)) {
    const whole = (await tracked.client.get(kind, key)) ?? live;
    if (
      await refusalOf({ childSet: childSet!, target, live: whole, adopt: false, wasChild: false })
    )
      throw refusal('it is not a child yet; adopt it as it is first, or delete it by hand');
  }
  if (options.isOrdered && childSet!.isKeptByHand(live))
    throw refusal(`someone has given it the annotation ${keepAnnotation}; remove that first`);
  const values = valuesIn(call, live);
  const { whole } = withCarried(intent, values);
  try {
    const trial = trialOf(kind, whole, live);
    await tracked.client.create(kind, trial, { dryRun: true, fieldManager: manager });
  } catch (error) {
    if (!isAlreadyExists(error))
      throw refusal(
        `the new one would be refused, so the old one stays: ${messageOf(error)}`,
        error,
      );
  }
  const isOrphaned = field(options.recreate, 'propagationPolicy') === 'Orphan';
  const isOwner = !isOrphaned && hasClaimTemplates(live) && (await ownsClaims(call, live));
  const propagationPolicy = propagationOf(kind, options.recreate, whole, live, isOwner);
  if (!propagationPolicy)
    throw refusal(
      'its claims would be deleted with it; first set persistentVolumeClaimRetentionPolicy.whenDeleted to Retain, with the old selector, and remove its owner reference from the claims of Pods that no longer exist',
    );
  if (propagationPolicy === 'Orphan' && shedsClaims(kind, whole, live))
    throw refusal(
      'the new one would scale down to one Pod, and delete the claims of the others; state spec.replicas, and list it in initial if others scale it',
    );
  await save(call, values);
  const { uid, resourceVersion } = live.metadata;
  await tracked.client.delete(kind, key, {
    propagationPolicy,
    preconditions: { uid, resourceVersion },
  });
  const recreation = { cluster: cluster.name, kind, key, fields, propagationPolicy };
  context.recreations.push(recreation);
  tracked.options.observer?.recreating(recreation);
  const message = `deleted ${describeTarget(target)} to create it anew, since ${change}`;
  context.log.info(message);
  context.recordEvent({ reason: 'Recreating', message });
}

/** A claim that outlived its Pod stays owned by the StatefulSet, though the policy has become Retain since. */
async function ownsClaims(
  { tracked }: ApplyCall,
  { metadata }: KubernetesObject,
): Promise<boolean> {
  const claims = await tracked.client
    .list(PersistentVolumeClaim, { namespace: metadata.namespace, metadataOnly: true })
    .catch((error: unknown) => (lacksRights(error) ? [] : Promise.reject(error)));
  return claims.some((it) => it.metadata.ownerReferences?.some(({ uid }) => uid === metadata.uid));
}

function valuesIn({ intent, manager }: ApplyCall, live: KubernetesObject): Fields {
  return carriedValuesOf(intent, live, appliedFields(live, manager));
}
