/*
 * `ctx.apply`: a server-side apply that is skipped only when it is certain to change nothing.
 *
 * Steps, with the pure decisions in `apply-plan.ts`:
 *   1. Link the object to its parent, and hash it.
 *   2. Read the live object from the cache. That read subscribes the parent to its child.
 *   3. Refuse an object that is being deleted, or that the parent may not take (`claim.ts`).
 *   4. Record on the parent what it must know of the child (`child-record.ts`).
 *   5. Stop if the hash and the mark are the stored ones, and `managedFields` shows every field in
 *      place and in order. Where it cannot show that, stop if those fields are as the last apply left
 *      them. After a restart that is not known, and a dry run decides.
 *   6. Inherit the fields of any manager that ours replaces, and send the apply (`apply-write.ts`).
 *   7. Remove any link or mark of ours that should have gone, and that another manager holds too.
 * With `recreate`, `recreate.ts` wraps steps 3 to 7. A call that stopped at step 5 the last time, and
 * finds the object as it was then, takes only steps 2 and 4 (`unchanged.ts`).
 *
 * Guarantees: the object ends as a plain forced apply would leave it. An unchanged child is never
 * written, also after a restart. The apply carries the UID that was read, or allows only a creation,
 * so it never lands on an object that step 3 did not see. An applied child is spared from this run's
 * pruning, even if its apply fails.
 *
 * What can go wrong: if the cache was behind, the server refuses the precondition. The key is then
 * marked stale and the steps repeat from 2, six times at most. Two different applies of one object in
 * one run are refused, since the second would erase the fields of the first.
 */
import { appliedFields, trim } from '../../cache/trim.js';
import { ApiError, apiErrorOf, isAlreadyExists, isConflict } from '../../client/errors.js';
import type { Cluster } from '../../cluster/cluster.js';
import type { ApplyOptions } from '../../definition/cluster-context.js';
import { SupersededError } from '../../definition/errors.js';
import { jsonEqual } from '../../objects/json.js';
import { holdsData, isTerminating } from '../../objects/lifecycle.js';
import type { Resource } from '../../objects/resource.js';
import { formatLabels, meetsLabels } from '../../objects/selectors.js';
import { formatKey, type KubernetesObject, type ObjectRef } from '../../objects/types.js';
import { KubeloopError } from '../../support/errors.js';
import type { TrackedClient } from '../../tracking/tracked-client.js';
import { isWaiting } from '../../tracking/waiting.js';
import { describeTarget, type ApplyCall, type ApplyContext } from './apply-call.js';
import { doubtsAbout, parseApplied, unrecordedInitials, type DesiredObject } from './apply-plan.js';
import { changesNothing, removeLeftovers, sendApply } from './apply-write.js';
import { isPlainChild, refusalOf } from './claim.js';
import { LazyApplyCall } from './lazy-apply-call.js';
import { linkOf } from './ownership.js';
import { leftoversOf, predecessorsOf } from './predecessors.js';
import { isStillUnchanged, rememberUnchanged } from './unchanged.js';

const maxAttempts = 6;
const policies = [undefined, 'Background', 'Foreground', 'Orphan'];

export function apply(
  context: ApplyContext,
  tracked: TrackedClient,
  kind: Resource,
  draft: DesiredObject,
  options: ApplyOptions,
): Promise<KubernetesObject> {
  return tracked.call(async (cluster) => {
    const call = callOf(context, tracked, cluster, kind, draft, options);
    const { id } = call;
    const earlier = context.applies.get(id);
    if (
      earlier &&
      !(earlier.call.link === call.link && jsonEqual(earlier.call.intent.whole, call.intent.whole))
    ) {
      throw refusal(
        call,
        'this run has applied it already with other contents, which a second apply would erase; state the whole object once',
      );
    }
    const again = (): Promise<KubernetesObject> => converge(call);
    const failed = tracked.options.observer?.applying(tracked.options.name, kind, call.target.key);
    const result = earlier ? earlier.result.then(again, again) : again();
    if (failed) result.catch((error: unknown) => isWaiting(error) || failed(error));
    context.applies.set(id, { call, result });
    // The caller answers a conflict by deciding again, and may then state something else.
    if (options.over !== undefined) result.catch(() => context.applies.delete(id));
    return result;
  });
}

function callOf(
  context: ApplyContext,
  tracked: TrackedClient,
  cluster: Cluster,
  kind: Resource,
  draft: DesiredObject,
  options: ApplyOptions,
): ApplyCall {
  const { name, declaredKinds } = tracked.options;
  const { owner = true, onDelete = 'delete' } = options;
  const key = tracked.keyOf(kind, draft as ObjectRef);
  const target = { cluster, kind, key };
  const childSet = owner || context.hasObject ? context.childSet() : undefined;
  childSet?.spare(name, kind, key);
  if (!['delete', 'keep'].includes(onDelete) || (!owner && options.onDelete === 'delete'))
    throw refusal(
      { target },
      'onDelete must be "delete" or "keep", and an object with owner: false is never deleted',
    );
  const unfit = options.recreate && whyNotRecreatable(kind, options);
  if (unfit) throw refusal({ target }, unfit);
  const source = declaredKinds.resolve(cluster, { kind, namespace: key.namespace, write: true });
  const link = owner ? childSet?.linkFor(target, options) : undefined;
  return new LazyApplyCall({ context, tracked, target, source, options, childSet, link }, draft);
}

function whyNotRecreatable(kind: Resource, { owner, recreate }: ApplyOptions): string | undefined {
  if (holdsData(kind))
    return `recreate is refused for a ${kind.kind}, since deleting one loses what it holds`;
  if (owner === false) return 'recreate deletes only children, so it cannot go with owner: false';
  const policy = typeof recreate === 'object' ? recreate.propagationPolicy : undefined;
  if (['object', 'boolean'].includes(typeof recreate) && policies.includes(policy))
    return undefined;
  return 'recreate must be true, or have a propagationPolicy of Background, Foreground or Orphan';
}

async function converge(call: ApplyCall): Promise<KubernetesObject> {
  const { tracked, source, target } = call;
  const { cluster, key } = target;
  const { over } = call.options;
  for (let attempt = 1; ; attempt++) {
    const cached =
      over === undefined
        ? await tracked.getFrom(cluster, source, key)
        : over
          ? trim(over)
          : undefined;
    try {
      const stored = call.options.recreate
        ? await (await import('./recreate.js')).applyOrRecreate(call, cached, applyOver)
        : await applyOver(call, cached);
      call.childSet?.appliedUids.add(stored.metadata.uid);
      return stored;
    } catch (error) {
      if (!showsStaleRead(error) || attempt === maxAttempts) throw error;
      tracked.subscribe(cluster, source, formatKey(key)).informer.invalidate(key);
      if (over !== undefined) throw changedSinceRead(call);
    }
  }
}

async function applyOver(
  call: ApplyCall,
  cached: KubernetesObject | undefined,
): Promise<KubernetesObject> {
  const { tracked, target, childSet, link, options } = call;
  if (isStillUnchanged(call, cached)) {
    await recordChild(call);
    return cached!;
  }
  const { intent } = call;
  checkWritable(call, cached);
  const isPlain = !cached || !link || isPlainChild(childSet!, target, cached);
  // The cache keeps only our own `managedFields`, and a claim must not rest on an outdated object.
  const fetch = async (): Promise<KubernetesObject | undefined> => {
    const found = await tracked.client.get(target.kind, target.key);
    if (options.over && found?.metadata.resourceVersion !== options.over.metadata.resourceVersion)
      throw changedSinceRead(call);
    return found;
  };
  let live = isPlain ? cached : await fetch();
  if (!isPlain && live) await claim(call, live);
  await recordChild(call);

  if (live && isPlain) {
    const predecessors = predecessorsOf(call, live);
    if (predecessors.length === 0 && (await isInEffect(call, live))) {
      if (leftoversOf(call, live)) return removeLeftovers(call, live);
      rememberUnchanged(call, live);
      return live;
    }
    const record = parseApplied(live.metadata.annotations?.[intent.annotation]);
    const needsManagers =
      predecessors.length > 0 ||
      typeof options.takeOver === 'function' ||
      options.takeOver?.length ||
      (intent.initial.length > 0 &&
        (!appliedFields(live, call.manager) || unrecordedInitials(intent, record).length > 0));
    if (needsManagers) {
      live = await fetch();
      checkWritable(call, live);
      if (live && link && !isPlainChild(childSet!, target, live)) await claim(call, live);
    }
  }
  // The cached child may still show an owner reference that an orphaning deletion has stripped.
  if (live && link === 'reference' && childSet!.parent.seemsDeleted)
    await childSet!.parent.confirm();
  const stored = await removeLeftovers(call, await sendApply(call, live, live !== cached));
  remember(call, stored, doubtsAbout(intent, stored, appliedFields(stored, call.manager)) ?? []);
  return stored;
}

function recordChild({
  childSet,
  target,
  source,
  link,
  options,
}: ApplyCall): Promise<void> | undefined {
  const verb = options.isOrdered ? 'applyAll' : 'apply';
  return link && childSet!.prepare(target, source.entry, link, verb);
}

function checkWritable(call: ApplyCall, live: KubernetesObject | undefined): void {
  const { source, intent, childSet, target } = call;
  // The reconciled object is gone, and an apply to it would create it again.
  if (childSet?.isParent(target) && live?.metadata.uid !== childSet.identity.uid)
    throw new SupersededError(`${childSet.parent.label} was deleted during its run`);
  const { labels } = source.entry;
  if (!meetsLabels(labels, { ...live?.metadata.labels, ...intent.whole.metadata.labels }))
    throw refusal(
      call,
      `it would be outside "${formatLabels(labels)}", which is all that uses watches; give it those labels`,
    );
  if (live && isTerminating(live))
    throw refusal(call, 'it is being deleted; it is applied anew once it is gone');
}

/** Throws unless the parent may take the object. */
async function claim(call: ApplyCall, live: KubernetesObject): Promise<void> {
  const { context, target, options } = call;
  const childSet = call.childSet!;
  checkWritable(call, live);
  const wasChild = context.memory.applied?.get(live.metadata.uid)?.isChild ?? false;
  const cause = await refusalOf({
    childSet,
    target,
    live,
    adopt: options.adopt ?? false,
    wasChild,
  });
  if (cause) throw refusal(call, cause);
  // A child that has just been orphaned looks the same, and a new owner reference would have it deleted.
  const { parent, ownership } = childSet;
  if (linkOf(live, parent.object, ownership) === 'none') await parent.confirm();
  if (childSet.relationOf(live, target.cluster, target.kind) === 'former')
    context.memory.wasRestored = true;
}

async function isInEffect(call: ApplyCall, live: KubernetesObject): Promise<boolean> {
  const doubts = doubtsAbout(call.intent, live, appliedFields(live, call.manager));
  if (!doubts) return false;
  const last = call.context.memory.applied?.get(live.metadata.uid);
  if (
    doubts.length > 0 &&
    !(last ? jsonEqual(last.doubts, doubts) : await changesNothing(call, live))
  )
    return false;
  if (!last) remember(call, live, doubts);
  return true;
}

function remember(
  { context, link }: ApplyCall,
  { metadata }: KubernetesObject,
  doubts: readonly unknown[],
): void {
  (context.memory.applied ??= new Map()).set(metadata.uid, { isChild: link !== undefined, doubts });
}

function showsStaleRead(error: unknown): boolean {
  const causes = apiErrorOf(error)?.causes ?? [];
  if (isAlreadyExists(error) || causes.some(({ field }) => field === 'metadata.uid')) return true;
  return isConflict(error) && !causes.some(({ reason }) => reason === 'FieldManagerConflict');
}

function changedSinceRead({ target }: ApplyCall): Error {
  const message = `cannot apply ${describeTarget(target)}: it has changed since it was read`;
  return new ApiError(message, { code: 409, reason: 'Conflict' });
}

function refusal({ target }: Pick<ApplyCall, 'target'>, cause: string): Error {
  return new KubeloopError(`cannot apply ${describeTarget(target)}: ${cause}`);
}
