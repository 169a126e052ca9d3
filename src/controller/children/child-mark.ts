/*
 * Whose child an object is.
 *
 * Labels and owner references can be copied, and UIDs change in a restore. So every child carries a
 * mark: an annotation that names its parent, and names the child itself.
 *
 * An object's `Relation` to a parent follows from its mark alone:
 *   child     The mark was written for this object, by this parent.
 *   former    It was written for this object by a parent of the same name and another UID. That is what
 *             a restore leaves, and also what orphaning and then recreating the parent leaves.
 *   other     It was written for this object by another parent.
 *   copy      It was written for another object, or for this name in another cluster.
 *   unmarked  There is no mark. Children of release 0.1.0 have none, and `wroteUnmarked` judges them.
 *
 * Guarantee: only a `child` is ever deleted. `claim.ts` says which of the others an apply may take.
 */
import type { Indexer } from '../../cache/query.js';
import { HUB } from '../../definition/entries.js';
import { fieldIn } from '../../objects/field-set.js';
import { isRecord } from '../../objects/json.js';
import { formatGroupKind } from '../../objects/resource.js';
import {
  formatKey,
  type GroupKind,
  type KubernetesObject,
  type ManagedFieldsEntry,
  type ObjectKey,
  type ObjectMeta,
} from '../../objects/types.js';
import {
  controllerReferenceOf,
  labelledUidOf,
  markPrefix,
  ownerUidLabel,
  type OwnershipKeys,
} from './ownership.js';

export interface ChildMark {
  /** As `referenceTo` spells it. */
  readonly parent: string;
  /** Absent for the hub. */
  readonly parentCluster?: string;
  readonly uid: string;
  /** The object that this mark was written for, as `referenceTo` spells it. */
  readonly child: string;
  /** These two are absent in the parent's own cluster. Either can change, so either identifies the cluster. */
  readonly cluster?: string;
  readonly server?: string;
  readonly onDelete?: 'keep';
}

export interface ClusterIdentity {
  readonly name: string;
  /** A hash of the server's address. */
  readonly serverId: string;
}

export interface ParentIdentity {
  /** As `referenceTo` spells it. */
  readonly reference: string;
  readonly uid: string;
  readonly cluster: ClusterIdentity;
}

export interface ChildAddress {
  readonly cluster: ClusterIdentity;
  readonly kind: GroupKind;
  readonly key: Partial<ObjectKey>;
}

export type Relation = 'child' | 'former' | 'other' | 'copy' | 'unmarked';

/** Such as `Deployment.apps/shop/web`. */
export function referenceTo(kind: GroupKind, { namespace, name = '' }: Partial<ObjectKey>): string {
  return `${formatGroupKind(kind)}/${formatKey({ namespace, name })}`;
}

/** The reverse of `referenceTo`, if the reference is to this kind. */
export function keyIn(reference: string, kind: GroupKind): ObjectKey | undefined {
  const [named, first, second] = reference.split('/');
  if (named !== formatGroupKind(kind) || !first) return undefined;
  return second ? { namespace: first, name: second } : { name: first };
}

export function markFor(
  parent: ParentIdentity,
  { cluster, kind, key }: ChildAddress,
  keeps: boolean,
): ChildMark {
  const isHome = cluster.name === parent.cluster.name;
  return {
    parent: parent.reference,
    parentCluster: parent.cluster.name || undefined,
    uid: parent.uid,
    child: referenceTo(kind, key),
    cluster: isHome ? undefined : cluster.name,
    server: isHome ? undefined : cluster.serverId,
    onDelete: keeps ? 'keep' : undefined,
  };
}

/** A mark that cannot be read counts as none. */
export function parseMark(text: string | undefined): ChildMark | undefined {
  if (text === undefined) return undefined;
  try {
    const mark: unknown = JSON.parse(text);
    const isMark =
      isRecord(mark) && ['parent', 'uid', 'child'].every((it) => typeof mark[it] === 'string');
    return isMark ? (mark as unknown as ChildMark) : undefined;
  } catch {
    return undefined;
  }
}

/** This controller's mark, under any of its names. */
export function markOf({ annotations }: ObjectMeta, { all }: OwnershipKeys): ChildMark | undefined {
  for (const names of all) {
    const mark = parseMark(annotations?.[names.mark]);
    if (mark) return mark;
  }
  return undefined;
}

/** The marks of all controllers, by the name of their annotation. */
export function allMarksOf({ annotations = {} }: ObjectMeta): Map<string, ChildMark> {
  const marks = new Map<string, ChildMark>();
  for (const [name, text] of Object.entries(annotations)) {
    const mark = name.startsWith(markPrefix) ? parseMark(text) : undefined;
    if (mark) marks.set(name, mark);
  }
  return marks;
}

/** Whether a stored mark needs no rewriting. Two names of one server would otherwise overwrite each other's for ever. */
export function isCurrentMark(stored: string | undefined, wanted: ChildMark): boolean {
  if (stored === JSON.stringify(wanted)) return true;
  const { cluster } = parseMark(stored) ?? {};
  return stored === JSON.stringify({ ...wanted, cluster });
}

export function relationOf(
  mark: ChildMark | undefined,
  { cluster, kind, key }: ChildAddress,
  parent: ParentIdentity,
): Relation {
  if (!mark) return 'unmarked';
  const home = parent.cluster;
  const { parentCluster = HUB } = mark;
  // A mark with no cluster was written in its own parent's. The UID identifies that after a rename.
  const origin: Partial<ClusterIdentity> =
    mark.uid === parent.uid || parentCluster === home.name ? home : { name: parentCluster };
  const isSameCluster =
    (mark.cluster ?? origin.name) === cluster.name ||
    (mark.server ?? origin.serverId) === cluster.serverId;
  if (!isSameCluster || mark.child !== referenceTo(kind, key)) return 'copy';
  if (mark.uid === parent.uid) return 'child';
  return mark.parent === parent.reference && parentCluster === home.name ? 'former' : 'other';
}

/** The server sets an entry's time just before `creationTimestamp`, and rounds both down to seconds. */
const clockSlackMs = 1000;

/**
 * The entries of `managedFields` that this controller has written on this very object. Whoever creates
 * a copy becomes the manager of all its fields, and entries that are patched in from the original
 * afterwards are older than the copy.
 */
export function ownEntriesOf(metadata: ObjectMeta, { all }: OwnershipKeys): ManagedFieldsEntry[] {
  const created = Date.parse(metadata.creationTimestamp!);
  return (metadata.managedFields ?? []).filter(
    ({ manager, time }) =>
      all.some((it) => it.fieldManager === manager) &&
      !(time !== undefined && Date.parse(time) < created - clockSlackMs),
  );
}

/** Whether this controller itself gave an unmarked object its link. The object must have its `managedFields`. */
export function wroteUnmarked({ metadata }: KubernetesObject, ownership: OwnershipKeys): boolean {
  return ownEntriesOf(metadata, ownership).some(({ fieldsV1 }) => {
    const owned = fieldIn(fieldsV1, 'metadata');
    return fieldIn(fieldIn(owned, 'labels'), ownerUidLabel) ?? fieldIn(owned, 'ownerReferences');
  });
}

/** Indexes an object by the UID that its link names, and by the parent that its mark names. */
export function parentIndexer(ownership: OwnershipKeys): Indexer {
  return {
    id: `children of ${ownership.all.map(({ id }) => id).join(' ')}`,
    values: ({ metadata }) =>
      [
        controllerReferenceOf(metadata)?.uid,
        labelledUidOf(metadata, ownership),
        markOf(metadata, ownership)?.parent,
      ].filter((it) => it !== undefined),
  };
}

/** Whether the object says that it is this parent's. It is good enough for a display, and not for a deletion. */
export function claimsParent(
  { metadata }: KubernetesObject,
  parent: KubernetesObject,
  ownership: OwnershipKeys,
): boolean {
  const uids = [
    controllerReferenceOf(metadata)?.uid,
    labelledUidOf(metadata, ownership),
    markOf(metadata, ownership)?.uid,
  ];
  return uids.includes(parent.metadata.uid);
}
