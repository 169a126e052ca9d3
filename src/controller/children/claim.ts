/*
 * Whether an apply may make an existing object its parent's child.
 *
 * With no option it takes:
 *   - the parent's own child, also after someone has erased its marks;
 *   - a former child (`child-mark.ts`), as after a restore. Outside the parent's namespace, the parent
 *     must also show that it once had the old UID, since a namespace's name can pass to another tenant;
 *   - an object with a controller reference to the parent;
 *   - an object that this parent created with `{owner: false}`. After a restore, the rule for a former
 *     child holds for that too.
 * With `adopt` it also takes a copy, and any object that has no living owner.
 */
import type { Cluster } from '../../cluster/cluster.js';
import { HUB } from '../../definition/entries.js';
import { isTerminating } from '../../objects/lifecycle.js';
import { shortHash } from '../../objects/names.js';
import { formatKey, type KubernetesObject, type ObjectKey } from '../../objects/types.js';
import { parseApplied } from './apply-plan.js';
import { parentUidsOf } from './child-location.js';
import {
  allMarksOf,
  keyIn,
  markOf,
  ownEntriesOf,
  referenceTo,
  relationOf,
  wroteUnmarked,
  type ChildMark,
} from './child-mark.js';
import type { ChildSet, ChildTarget } from './child-set.js';
import {
  appliedAnnotation,
  controllerLabel,
  controllerReferenceOf,
  linkOf,
  markPrefix,
  ownerUidLabel,
  sharedManager,
} from './ownership.js';

export interface Claim {
  readonly childSet: ChildSet;
  readonly target: ChildTarget & { readonly cluster: Cluster; readonly key: ObjectKey };
  /** From the server, with its `managedFields`. */
  readonly live: KubernetesObject;
  readonly adopt: boolean;
  /** Whether this process has applied this very object as the parent's child. */
  readonly wasChild: boolean;
}

/** Whether the object is the parent's child, marked and linked as it should be. This needs no `managedFields`. */
export function isPlainChild(
  childSet: ChildSet,
  { cluster, kind }: Claim['target'],
  live: KubernetesObject,
): boolean {
  const { parent, ownership, identity } = childSet;
  const mark = markOf(live.metadata, ownership);
  if (!mark || relationOf(mark, { cluster, kind, key: live.metadata }, identity) !== 'child')
    return false;
  // The mark must get a renamed member's new name, or a later change of address would leave neither.
  if (mark.cluster !== undefined && childSet.hasLeft(mark.cluster)) return false;
  const controller = controllerReferenceOf(live.metadata);
  return controller
    ? controller.uid === parent.object.metadata.uid
    : linkOf(live, parent.object, ownership) === 'labels' || mark.onDelete === 'keep';
}

/** What `{owner: false}` stores on an object that it creates: a hash of its name, and then one of the parent's UID. */
export function creationDigest({ identity }: ChildSet, { kind, key }: ChildTarget): string {
  return digestOf(referenceTo(kind, key)) + digestOf(identity.uid);
}

function digestOf(text: string): string {
  return shortHash(text, 8);
}

/** Why the object must not be taken, or `undefined` if it may be. */
export async function refusalOf(claim: Claim): Promise<string | undefined> {
  const { childSet, target, live, adopt, wasChild } = claim;
  const { parent, ownership, identity } = childSet;
  if (childSet.isParent(target))
    return 'it is the reconciled object, which cannot be its own child; pass {owner: false}';
  const mark = markOf(live.metadata, ownership);
  const relation = childSet.relationOf(live, target.cluster, target.kind);
  const controller = controllerReferenceOf(live.metadata);
  const ownUids = [identity.uid, relation === 'former' && mark!.uid];
  if (controller && !ownUids.includes(controller.uid))
    return `it exists and belongs to ${controller.kind} ${controller.name} (UID ${controller.uid}); use another name`;
  const isUnlinked = relation === 'child' && !controller && !mark!.onDelete;
  if (isUnlinked && isTerminating(parent.object) && childSet.linkFor(target) === 'reference')
    childSet.startOverAsOrphaning();
  if (relation === 'child' || (wasChild && relation !== 'other')) return undefined;
  const unlessAdopted = (cause: string): string | undefined =>
    adopt ? undefined : `${cause}; use another name, or pass {adopt: true} to take it`;
  if (relation === 'former') {
    if (childSet.succeeds(mark!.uid, target)) return undefined;
    return unlessAdopted(
      `it was the child of an earlier ${parent.label} (UID ${mark!.uid}), and nothing shows that this one was restored from that`,
    );
  }
  if (relation === 'copy')
    return unlessAdopted(
      `it exists, and is a copy of the child ${mark!.child}${mark!.cluster ? ` in cluster "${mark!.cluster}"` : ''}`,
    );
  if (controller) return undefined;
  if (relation === 'unmarked' && linkOf(live, parent.object, ownership) === 'labels')
    return wroteUnmarked(live, ownership)
      ? undefined
      : unlessAdopted('it exists, and another writer gave it the labels of a child');
  const owner = await otherOwnerOf(claim);
  if (owner) return `it exists and belongs to ${owner}`;
  if (relation === 'unmarked' && (wasCreatedUnowned(claim) || (await wasErased(claim))))
    return undefined;
  return unlessAdopted(`it exists and is not a child of ${parent.label}`);
}

/** The other parent or controller that holds an object with no controller reference, and what to do about it. */
async function otherOwnerOf({ childSet, target, live }: Claim): Promise<string | undefined> {
  const { labels } = live.metadata;
  const marks = [...allMarksOf(live.metadata)];
  const valid = marks.filter(([, mark]) => mark.child === referenceTo(target.kind, target.key));
  // The labels of a copy mean nothing, and neither does the mark of a child that was orphaned.
  const labelledUid = marks.length > 0 && valid.length === 0 ? undefined : labels?.[ownerUidLabel];
  const [annotation, mark] =
    valid.find(([, it]) => it.onDelete === 'keep' || it.uid === labelledUid) ?? [];
  const uid = mark?.uid ?? labelledUid;
  if (uid === undefined || (mark && (await isGone(childSet, mark)))) return undefined;
  const id = annotation?.slice(markPrefix.length) ?? labels?.[controllerLabel];
  if (uid === childSet.identity.uid)
    return `${childSet.parent.label} through the controller ${id}; if this controller or its operator was renamed from that, add the old name to formerNames`;
  const marked = [labelledUid && `label ${ownerUidLabel}`, annotation && `annotation ${annotation}`]
    .filter(Boolean)
    .join(' and ');
  return `${mark?.parent ?? 'the object'} with UID ${uid}, through ${id}; use another name, or if that is gone, remove the ${marked} and pass {adopt: true}`;
}

/** Only a parent of our own kind and cluster can be looked up. */
async function isGone({ parent, home }: ChildSet, mark: ChildMark): Promise<boolean> {
  const key = (mark.parentCluster ?? HUB) === home ? keyIn(mark.parent, parent.kind) : undefined;
  return key !== undefined && !(await parent.mayHaveSibling(key, mark.uid));
}

/** Whether the parent created it with `{owner: false}`, now or before a restore. */
function wasCreatedUnowned({ childSet, target, live }: Claim): boolean {
  const { parent, ownership, home, identity } = childSet;
  const name = digestOf(referenceTo(target.kind, target.key));
  const uids = [identity.uid, ...parentUidsOf(parent.object)];
  return ownership.all.some((names) => {
    // This annotation's name is made from the parent's.
    const shared = appliedAnnotation(
      names,
      sharedManager(names.fieldManager, home, parent.object.metadata),
    );
    const { created } = parseApplied(live.metadata.annotations?.[shared]) ?? {};
    if (childSet.canRefer(target)) return created?.startsWith(name);
    return uids.some((uid) => created === name + digestOf(uid));
  });
}

/** Whether the parent applied it before a PUT erased every mark. */
async function wasErased({ childSet, target, live }: Claim): Promise<boolean> {
  const { ownership, record } = childSet;
  const { annotations = {} } = live.metadata;
  const wasApplied = ownEntriesOf(live.metadata, ownership).some(
    (it) => it.operation === 'Apply' && !it.subresource,
  );
  if (!wasApplied || ownership.all.some(({ applied }) => applied in annotations)) return false;
  // The manager names the controller and not the parent, which is proof enough only within the parent's namespace.
  if (childSet.canRefer(target)) return true;
  await record.load();
  return record.namesOf(target.kind).includes(formatKey(target.key));
}
