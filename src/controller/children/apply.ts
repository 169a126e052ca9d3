/*
 * `ctx.apply`: a server-side apply that is skipped when it would change nothing.
 *
 * Steps, with the pure decisions in `apply-plan.ts`:
 *   1. Add the parent's ownership to the object, and hash the result.
 *   2. Read the live object from the cache. That read subscribes the parent to its child.
 *   3. Refuse an object that is being deleted, or that is not this parent's child (unless `adopt`).
 *   4. If no owner reference can lead to the child, record its location on the parent first.
 *   5. Stop if the hash is the stored one, and `managedFields` shows that we still own all that we sent.
 *   6. Send the apply, with the hash in an annotation. The reply goes into the cache.
 *
 * Guarantees: an unchanged child costs no request, also after a restart. The apply carries the UID that
 * was read, or allows only a creation, so it never lands on an object that step 3 did not see. An
 * applied child is spared from this run's pruning, even if its apply fails.
 *
 * What can go wrong: if the cache was behind, the server refuses the precondition. The key is then
 * marked stale and the steps repeat from 2, six times at most. Two different applies of one object in
 * one run are refused, since the second would erase the fields of the first.
 */
import { appliedFields, trim } from '../../cache/trim.js';
import { apiErrorOf, isConflict } from '../../client/errors.js';
import type { Cluster } from '../../cluster/cluster.js';
import type { ApplyOptions } from '../../definition/cluster-context.js';
import { SupersededError } from '../../definition/errors.js';
import type { FieldSet } from '../../objects/field-set.js';
import { jsonEqual } from '../../objects/json.js';
import { isTerminating } from '../../objects/lifecycle.js';
import { formatGroupKind, type Resource } from '../../objects/resource.js';
import { formatLabels, meetsLabels } from '../../objects/selectors.js';
import {
  formatKey,
  type KubernetesObject,
  type ObjectKey,
  type ObjectRef,
} from '../../objects/types.js';
import { KubeloopError } from '../../support/errors.js';
import type { WatchSource } from '../../tracking/declared-kinds.js';
import type { TrackedClient } from '../../tracking/tracked-client.js';
import {
  bodyOf,
  desiredObjectOf,
  intentOf,
  isInEffect,
  type ApplyIntent,
  type DesiredObject,
  type LastApplied,
} from './apply-plan.js';
import type { ChildSet } from './child-set.js';
import { appliedAnnotation, controllerOf, isChildOf, type OwnershipKeys } from './ownership.js';
import { inherit } from './take-over.js';

/** What an apply needs of its run. */
export interface ApplyContext {
  readonly hasObject: boolean;
  readonly ownership: OwnershipKeys;
  /** Throws where the run has no object. */
  childSet(): ChildSet;
  manager(owner: boolean): string;
  /** This run's applies, by object and manager. */
  readonly applies: Map<
    string,
    { readonly intent: ApplyIntent; result: Promise<KubernetesObject> }
  >;
  /** By the same id as `applies`. It is kept between the runs of one object. */
  lastApplies(): Map<string, LastApplied>;
}

interface ApplyCall {
  readonly id: string;
  readonly tracked: TrackedClient;
  readonly cluster: Cluster;
  readonly source: WatchSource;
  readonly kind: Resource;
  readonly key: ObjectKey;
  readonly intent: ApplyIntent;
  readonly manager: string;
  /** Absent with `{owner: false}`. */
  readonly childSet: ChildSet | undefined;
  readonly options: ApplyOptions;
  readonly context: ApplyContext;
}

const maxAttempts = 6;

export function apply(
  context: ApplyContext,
  tracked: TrackedClient,
  kind: Resource,
  draft: DesiredObject,
  options: ApplyOptions,
): Promise<KubernetesObject> {
  const { name, declaredKinds, observer } = tracked.options;
  return tracked.call(async (cluster) => {
    const key = tracked.keyOf(kind, draft as ObjectRef);
    const childSet = options.owner === false ? undefined : context.childSet();
    if (context.hasObject) context.childSet().spare(name, kind, key);
    const source = declaredKinds.resolve(cluster, { kind, namespace: key.namespace, write: true });
    observer?.applying(name, kind, key);
    const manager = context.manager(childSet !== undefined);
    const stated = desiredObjectOf(kind, key, draft);
    const whole = childSet ? childSet.own(stated, { cluster: name, kind, key }) : stated;
    const annotation = childSet?.ownership.applied ?? appliedAnnotation(context.ownership, manager);
    const intent = intentOf(kind, whole, annotation, options);
    const id = JSON.stringify([name, formatGroupKind(kind), formatKey(key), manager]);
    const call: ApplyCall = {
      id,
      tracked,
      cluster,
      source,
      kind,
      key,
      intent,
      manager,
      childSet,
      options,
      context,
    };

    const earlier = context.applies.get(id);
    if (earlier && !jsonEqual(earlier.intent.whole, whole)) {
      throw refusal(
        call,
        'this run has applied it already with other contents, which a second apply would erase; state the whole object once',
      );
    }
    const again = (): Promise<KubernetesObject> => converge(call);
    const result = earlier ? earlier.result.then(again, again) : again();
    context.applies.set(id, { intent, result });
    return result;
  });
}

async function converge(call: ApplyCall): Promise<KubernetesObject> {
  const { tracked, cluster, source, key } = call;
  for (let attempt = 1; ; attempt++) {
    const live = await tracked.getFrom(cluster, source, key);
    try {
      const stored = await applyOver(call, live);
      call.childSet?.applied(stored);
      return stored;
    } catch (error) {
      if (!showsStaleRead(error) || attempt === maxAttempts) throw error;
      tracked.subscribe(cluster, source, formatKey(key)).informer.invalidate(key);
    }
  }
}

async function applyOver(
  call: ApplyCall,
  live: KubernetesObject | undefined,
): Promise<KubernetesObject> {
  const { id, tracked, source, kind, key, intent, manager, childSet, options, context } = call;
  const adopts = checkAllowed(call, live);
  await childSet?.record({ cluster: tracked.options.name, kind, key }, source.entry);

  let owned = appliedFields(live, manager);
  if (live && isInEffect(intent, live, owned, undefined)) return live;
  if (live && isInEffect(intent, live, owned, context.lastApplies().get(id))) return live;
  if (live && (options.takeOver?.length || (intent.initial.length > 0 && !owned))) {
    [live, owned] = await takeOverFields(call, live);
  }
  const body = bodyOf(intent, live, owned, adopts);
  const stored = trim(
    await tracked.client.apply(kind, body, { fieldManager: manager, force: options.force }),
  );
  owned = appliedFields(stored, manager);
  if (!isInEffect(intent, stored, owned, undefined)) {
    context.lastApplies().set(id, { resourceVersion: stored.metadata.resourceVersion, owned });
  }
  return stored;
}

/** Throws if the object must not be written. Returns whether it is being adopted. */
function checkAllowed(call: ApplyCall, live: KubernetesObject | undefined): boolean {
  const { source, intent, childSet, options, context, tracked, kind, key } = call;
  const own = context.hasObject ? context.childSet() : undefined;
  const isParent = own?.isParent({ cluster: tracked.options.name, kind, key });
  // The reconciled object is gone, and an apply to it would create it again.
  if (own && isParent && live?.metadata.uid !== own.parent.object.metadata.uid) {
    throw new SupersededError(`${own.parent.label} was deleted during its run`);
  }
  const { labels } = source.entry;
  if (!meetsLabels(labels, { ...live?.metadata.labels, ...intent.whole.metadata.labels })) {
    throw refusal(
      call,
      `it would be outside "${formatLabels(labels)}", which is all that uses watches; give it those labels`,
    );
  }
  if (!live) return false;
  if (isTerminating(live))
    throw refusal(call, 'it is being deleted; it is applied anew once it is gone');
  if (!childSet || isChildOf(live, childSet.parent.object, childSet.ownership)) return false;
  if (isParent) {
    throw refusal(
      call,
      'it is the reconciled object, which cannot be its own child; pass {owner: false}',
    );
  }
  const controller = controllerOf(live);
  if (controller) throw refusal(call, `it exists and belongs to ${controller}; use another name`);
  if (options.adopt) return true;
  throw refusal(
    call,
    `it exists and is not a child of ${childSet.parent.label}; use another name, or pass {adopt: true} to take it`,
  );
}

/**
 * Moves the fields of the `takeOver` managers to ours. It reads live, since the cache keeps only
 * our own `managedFields`.
 */
async function takeOverFields(
  call: ApplyCall,
  cached: KubernetesObject,
): Promise<[KubernetesObject, FieldSet | undefined]> {
  const { tracked, kind, key, manager, options } = call;
  const live = await tracked.client.get(kind, key);
  // The apply's preconditions then fail, and it starts over.
  if (live?.metadata.uid !== cached.metadata.uid) return [cached, undefined];
  checkAllowed(call, live);
  const { owned, managedFields } = inherit(live, manager, options.takeOver ?? []);
  if (!managedFields) return [live, owned];
  const { resourceVersion } = live.metadata;
  return [
    await tracked.client.patch(kind, key, { metadata: { resourceVersion, managedFields } }),
    owned,
  ];
}

function showsStaleRead(error: unknown): boolean {
  const causes = apiErrorOf(error)?.causes ?? [];
  if (causes.some(({ field }) => field === 'metadata.uid')) return true;
  return isConflict(error) && !causes.some(({ reason }) => reason === 'FieldManagerConflict');
}

function refusal({ kind, key, cluster }: ApplyCall, cause: string): Error {
  return new KubeloopError(
    `cannot apply ${kind.kind} ${formatKey(key)} in ${cluster.channel.label}: ${cause}`,
  );
}
