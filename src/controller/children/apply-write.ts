import { appliedFields, trim } from '../../cache/trim.js';
import { apiErrorOf, isConflict, isInvalid } from '../../client/errors.js';
import type { JsonPatchOperation } from '../../client/types.js';
import type { Cluster } from '../../cluster/cluster.js';
import { merged, type Fields } from '../../objects/json.js';
import type { KubernetesObject, ManagedFieldsEntry } from '../../objects/types.js';
import { describeTarget, type ApplyCall } from './apply-call.js';
import {
  bodyOf,
  hasSameContent,
  parseApplied,
  unsetInitials,
  type ApplyBase,
  type DesiredObject,
} from './apply-plan.js';
import { markOf } from './child-mark.js';
import { creationDigest } from './claim.js';
import { exclusiveFieldsIn, planRepair } from './exclusive-fields.js';
import { controllerLabel, controllerReferenceOf, ownerUidLabel } from './ownership.js';
import { leftoversOf, predecessorsOf } from './predecessors.js';
import {
  applyRecordedAsUpdate,
  inherit,
  restorerOf,
  withoutRestorer,
  withoutSharers,
} from './take-over.js';

/** Sends the apply. `isFetched` means that `live` is from the server, with all its `managedFields`. */
export async function sendApply(
  call: ApplyCall,
  live: KubernetesObject | undefined,
  isFetched: boolean,
): Promise<KubernetesObject> {
  if (!live) return create(call);
  const base = isFetched ? await takeOver(call, live) : cachedBase(call, live);
  try {
    return await send(call, base);
  } catch (error) {
    const { link, options } = call;
    const isOurs = link !== undefined || options.exclusive;
    const fields = isOurs && options.force !== false ? exclusiveFieldsIn(error) : undefined;
    const repaired = fields && (await removeSiblings(call, base, fields));
    if (!repaired) throw error;
    return send(call, { ...base, ...(await inheritFields(call, repaired)) });
  }
}

/** Asks the server by a dry run. Where that is refused, the answer is no. */
export async function changesNothing(call: ApplyCall, live: KubernetesObject): Promise<boolean> {
  try {
    return hasSameContent(
      await request(call, bodyOf(call.intent, cachedBase(call, live)), true),
      live,
    );
  } catch (error) {
    if (apiErrorOf(error)) return false;
    throw error;
  }
}

export async function removeLeftovers(
  call: ApplyCall,
  stored: KubernetesObject,
): Promise<KubernetesObject> {
  const { tracked, target } = call;
  const metadata = leftoversOf(call, stored);
  return metadata
    ? trim(await tracked.client.patch(target.kind, target.key, { metadata }))
    : stored;
}

function request(
  { tracked, target, manager, options }: ApplyCall,
  body: DesiredObject,
  dryRun?: boolean,
): Promise<KubernetesObject> {
  const sending = { fieldManager: manager, force: options.force, dryRun };
  return tracked.client.apply(target.kind, body, sending);
}

/**
 * Applies, and makes sure that no second manager of ours holds fields, since a later apply could not
 * remove those. A crash can leave the interim manager behind. A kcp APIExport passes an apply on as a
 * PUT, which records the changed fields as an update.
 */
async function send(call: ApplyCall, base: ApplyBase): Promise<KubernetesObject> {
  const body = bodyOf(call.intent, base);
  const stored = await request(call, body);
  const misfiled = applyRecordedAsUpdate(stored, call.manager, body);
  const inherited = await inheritFields(call, stored, (it) => it === misfiled);
  if (inherited.live === stored) return endSharing(call, stored);
  const again = bodyOf(call.intent, { ...base, ...inherited, isExact: false });
  return endSharing(call, await request(call, again));
}

/** For `exclusive`. No later run does this for an unchanged object, so a conflict is retried here. */
async function endSharing(call: ApplyCall, stored: KubernetesObject): Promise<KubernetesObject> {
  const { tracked, target, manager, options } = call;
  for (let attempt = 1; ; attempt++) {
    const managedFields =
      options.exclusive && withoutSharers(stored.metadata.managedFields ?? [], manager);
    if (!managedFields) return trim(stored);
    const metadata = { resourceVersion: stored.metadata.resourceVersion, managedFields };
    try {
      return trim(await tracked.client.patch(target.kind, target.key, { metadata }));
    } catch (error) {
      const fresh =
        isConflict(error) && attempt < 6 && (await tracked.client.get(target.kind, target.key));
      if (!fresh) throw error;
      stored = fresh;
    }
  }
}

function cachedBase(call: ApplyCall, live: KubernetesObject): ApplyBase {
  const { intent, manager, link, options } = call;
  const created = link
    ? undefined
    : parseApplied(live.metadata.annotations?.[intent.annotation])?.created;
  // If the garbage collector has orphaned the child meanwhile, the apply must not link it again.
  const isExact = link === 'reference' || Boolean(options.over);
  return { live, owned: appliedFields(live, manager), created, isExact };
}

/** The manager of the plain writes that prepare an apply. The apply inherits their fields. */
function interimManager({ context }: ApplyCall): string {
  return `${context.ownership.fieldManager}/interim`;
}

/** Servers that turn the apply of a missing object into a create, as a kcp APIExport does, and so refuse its precondition. */
const refusesPrecondition = new WeakSet<Cluster>();

async function create(call: ApplyCall): Promise<KubernetesObject> {
  const { tracked, target, intent, childSet, link } = call;
  const base = {
    live: undefined,
    created: childSet && !link ? creationDigest(childSet, target) : undefined,
  };
  if (!refusesPrecondition.has(target.cluster)) {
    try {
      return await send(call, base);
    } catch (error) {
      if (!apiErrorOf(error)?.message.includes('resourceVersion should not be set')) throw error;
      refusesPrecondition.add(target.cluster);
    }
  }
  // A create is the other write that cannot land on someone else's new object.
  const body = bodyOf(intent, base);
  const draft = merged(body, { metadata: merged(body.metadata, { resourceVersion: undefined }) });
  const created = await tracked.client.create(target.kind, draft, {
    fieldManager: interimManager(call),
  });
  return send(call, { ...base, ...(await inheritFields(call, created)) });
}

/** Prepares an object that was written under another manager or parent, or whose `initial` fields may be unset. */
async function takeOver(call: ApplyCall, live: KubernetesObject): Promise<ApplyBase> {
  const { intent, options, childSet, link, target } = call;
  const { annotations = {} } = live.metadata;
  const predecessors = predecessorsOf(call, live);
  const records = [intent, ...predecessors].map(({ annotation }) =>
    parseApplied(annotations[annotation]),
  );
  const record = records.find(Boolean);
  const { takeOver: chosen = [] } = options;
  const isPredecessor = (entry: ManagedFieldsEntry): boolean =>
    (typeof chosen === 'function' ? chosen(entry) : chosen.includes(entry.manager ?? '')) ||
    (entry.operation === 'Apply' && predecessors.some((it) => it.manager === entry.manager));
  const inherited = await inheritFields(call, await unlinkFormerParent(call, live), isPredecessor);
  const wasChild = predecessors.some(({ owner }) => owner);
  return {
    ...inherited,
    unset: unsetInitials(intent, record, live, inherited.owned),
    created: link ? undefined : wasChild ? creationDigest(childSet!, target) : record?.created,
  };
}

/** Moves the fields of these managers and of the interim one to ours, so that the apply removes those that it leaves out. */
async function inheritFields(
  call: ApplyCall,
  live: KubernetesObject,
  isPredecessor?: (entry: ManagedFieldsEntry) => boolean,
): Promise<ApplyBase> {
  const { tracked, target, manager } = call;
  const { owned, managedFields } = inherit(
    live,
    manager,
    (it) => it.manager === interimManager(call) || Boolean(isPredecessor?.(it)),
  );
  if (!managedFields) return { live, owned, isExact: true };
  // An inherited field that another manager shares would outlast the apply that leaves it out.
  const alone = call.options.exclusive && withoutSharers(managedFields, manager);
  const metadata = {
    resourceVersion: live.metadata.resourceVersion,
    managedFields: alone || managedFields,
  };
  return {
    live: await tracked.client.patch(target.kind, target.key, { metadata }),
    owned,
    isExact: true,
  };
}

/**
 * A restored child may still refer to its parent's old UID, and an object can have only one controller.
 * The restore tool may also manage our marks now, which an apply without force could not change, and
 * every other field, which no apply could remove.
 */
async function unlinkFormerParent(
  call: ApplyCall,
  live: KubernetesObject,
): Promise<KubernetesObject> {
  const { tracked, target, childSet, intent, link, manager, options } = call;
  if (!childSet || childSet.relationOf(live, target.cluster, target.kind) !== 'former') return live;
  const { ownerReferences, resourceVersion } = live.metadata;
  const { uid } = markOf(live.metadata, childSet.ownership)!;
  const changes: Record<string, unknown> = {};
  if (controllerReferenceOf(live.metadata)?.uid === uid)
    changes.ownerReferences = ownerReferences!.filter((it) => it.uid !== uid);
  if (link && options.force === false) {
    const { annotations = {}, labels = {} } = bodyOf(intent, { live }).metadata;
    const pick = (map: Fields, names: readonly string[]): Fields =>
      Object.fromEntries(names.map((it) => [it, map[it]]));
    changes.annotations = pick(annotations, [intent.annotation, intent.mark!.annotation]);
    changes.labels = pick(labels, [ownerUidLabel, controllerLabel]);
  }
  const mark = intent.mark?.annotation;
  const restorer = mark && restorerOf(live, manager, mark);
  if (restorer) changes.managedFields = withoutRestorer(live, { restorer, manager, mark });
  if (Object.keys(changes).length === 0) return live;
  const metadata = { resourceVersion, ...changes };
  return tracked.client.patch(
    target.kind,
    target.key,
    { metadata },
    { fieldManager: interimManager(call) },
  );
}

/** Removes the unstated fields that exclude ours, and sets ours in the same write. */
async function removeSiblings(
  call: ApplyCall,
  base: ApplyBase,
  fields: readonly string[],
): Promise<KubernetesObject | undefined> {
  const { tracked, target, intent, context } = call;
  const live = base.live!;
  // The positions in the patch are those of this version.
  const version = {
    op: 'replace',
    path: '/metadata/resourceVersion',
    value: live.metadata.resourceVersion,
  } as const;
  const patch = (
    steps: readonly JsonPatchOperation[],
    dryRun?: boolean,
  ): Promise<KubernetesObject> =>
    tracked.client.patch(target.kind, target.key, [version, ...steps], {
      fieldManager: interimManager(call),
      dryRun,
    });
  const isValid = (steps: readonly JsonPatchOperation[]): Promise<boolean> =>
    patch(steps, true).then(
      () => true,
      (error: unknown) => (isInvalid(error) ? false : Promise.reject(error)),
    );
  const repair = await planRepair(
    fields,
    { desired: bodyOf(intent, base), live, owned: base.owned },
    isValid,
  );
  if (!repair) return undefined;
  const repaired = await patch(repair.patch);
  const message = `removed ${repair.removed.join(', ')} from ${describeTarget(target)}, since the server does not allow that beside the applied fields`;
  context.log.info(message);
  context.recordEvent({ reason: 'ExclusiveFieldRemoved', message });
  return repaired;
}
