/*
 * `recreate`: replaces a child whose immutable field must change.
 *
 * Steps, with the pure decisions in `recreate-plan.ts`:
 *   1. Apply as usual. Go on only if every cause of the refusal is about an immutable field.
 *   2. Refuse an object that is not the parent's child yet.
 *   3. Create the new object as a dry run. The server checks names last, so AlreadyExists means valid.
 *   4. Save the live values of the `initial` fields.
 *   5. Delete exactly the version that was read. While it is terminating, the run ends as waiting.
 *   6. Create the new object with the saved values.
 *
 * What can go wrong: the operator can stop between 5 and 6. A Secret's values are safe, since they
 * are saved in a second Secret until the new one exists. Other values are saved in memory, as no other
 * place is as private as the child: if the old object goes meanwhile, the new one gets the stated values.
 */
import { Secret } from '../../api/core/v1.js';
import { appliedFields } from '../../cache/trim.js';
import { isAlreadyExists } from '../../client/errors.js';
import { merged, valueAt, type Fields } from '../../objects/json.js';
import { isTerminating } from '../../objects/lifecycle.js';
import { shortHash } from '../../objects/names.js';
import { isSecret } from '../../objects/resource.js';
import type { KubernetesObject, ObjectKey } from '../../objects/types.js';
import { KubeloopError, messageOf } from '../../support/errors.js';
import { deletionOf } from '../../tracking/waiting.js';
import { describeTarget, type ApplyCall } from './apply-call.js';
import { markFor, referenceTo } from './child-mark.js';
import { isPlainChild, refusalOf } from './claim.js';
import {
  carriedValuesOf,
  immutableFieldsIn,
  propagationOf,
  trialOf,
  withCarried,
} from './recreate-plan.js';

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
  const propagationPolicy = propagationOf(kind, options.recreate, whole, live);
  if (!propagationPolicy)
    throw refusal(
      'its claims would be deleted with it; first set persistentVolumeClaimRetentionPolicy.whenDeleted to Retain, with the old selector',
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

function valuesIn({ intent, manager }: ApplyCall, live: KubernetesObject): Fields {
  return carriedValuesOf(intent, live, appliedFields(live, manager));
}

function idOf({ target: { cluster, kind, key } }: ApplyCall): string {
  return `${cluster.name} ${referenceTo(kind, key)}`;
}

/** The Secret that holds a Secret's values while it is replaced. Absent where memory holds them. */
function holderKeyOf({ target: { kind, key }, intent }: ApplyCall): ObjectKey | undefined {
  if (!isSecret(kind) || intent.initial.length === 0) return undefined;
  return { namespace: key.namespace, name: `kubeloop-recreate-${shortHash(key.name, 20)}` };
}

async function holderOf(call: ApplyCall): Promise<KubernetesObject | undefined> {
  const { tracked, target, source, childSet } = call;
  const key = holderKeyOf(call);
  const holder = key && (await tracked.getFrom(target.cluster, source, key));
  const relation = holder && childSet!.relationOf(holder, target.cluster, target.kind);
  return relation === 'child' || relation === 'former' ? holder : undefined;
}

async function save(call: ApplyCall, values: Fields): Promise<void> {
  const { context, tracked, target, intent, childSet } = call;
  const key = holderKeyOf(call);
  if (!key) return void (context.memory.carried ??= new Map()).set(idOf(call), values);
  const earlier = await holderOf(call);
  if (earlier) await tracked.client.delete(target.kind, earlier);
  const { labels, ownerReferences } = intent.whole.metadata;
  const mark = markFor(childSet!.identity, { ...target, key }, call.link === 'none');
  const annotations = { [childSet!.ownership.mark]: JSON.stringify(mark) };
  await tracked.client.create(Secret, {
    metadata: merged(key, { labels, ownerReferences, annotations }),
    data: { values: Buffer.from(JSON.stringify(values)).toString('base64') },
  });
}

async function saved(call: ApplyCall): Promise<Fields> {
  const text = valueAt(await holderOf(call), ['data', 'values']);
  if (typeof text === 'string') return JSON.parse(Buffer.from(text, 'base64').toString()) as Fields;
  return call.context.memory.carried?.get(idOf(call)) ?? {};
}

async function dropSaved(call: ApplyCall, stored: KubernetesObject): Promise<KubernetesObject> {
  call.context.memory.carried?.delete(idOf(call));
  const holder = await holderOf(call);
  if (holder) await call.tracked.client.delete(call.target.kind, holder);
  return stored;
}
