import { appliedPrefix } from '../../cache/trim.js';
import { merged, setField } from '../../objects/json.js';
import { isLabelValue, shortHash } from '../../objects/names.js';
import type { Resource } from '../../objects/resource.js';
import type {
  KubernetesObject,
  ObjectKey,
  ObjectMeta,
  OwnerReference,
} from '../../objects/types.js';

// These names are stored in users' clusters, and must never change.
export const ownerUidLabel = 'kubeloop.dev/owner-uid';
export const controllerLabel = 'kubeloop.dev/controller';
export const inventoryLabel = 'kubeloop.dev/inventory';
export const parentUidsAnnotation = 'kubeloop.dev/uids';
export const childrenPrefix = 'kubeloop.dev/children-';
export const carriedPrefix = 'kubeloop.dev/carried-';
export const markPrefix = 'kubeloop.dev/child-of-';
const maxIdLength = 63 - 'children-'.length;

/** The label, annotation, finalizer and field manager names that follow from one name of a controller. */
export interface StoredNames {
  /** `<operator>.<controller>`, made to fit in a label. */
  readonly id: string;
  readonly fieldManager: string;
  /** The `appliedAnnotation` of that field manager. */
  readonly applied: string;
  /** The annotation with a child's `ChildMark`. */
  readonly mark: string;
  /** The name of two things on the parent: the runtime's finalizer, and the annotation with the children's locations. */
  readonly children: string;
}

/** The names that a controller writes, and those that it also recognizes as its own. */
export interface OwnershipKeys extends StoredNames {
  /** The present names first, and then those from `formerNames`. */
  readonly all: readonly StoredNames[];
}

interface Named {
  readonly name: string;
  readonly formerNames?: readonly string[];
}

export function ownershipKeysOf(
  operator: Named,
  controller: Named & { readonly fieldManager?: string },
): OwnershipKeys {
  const namesOf = ({ name, formerNames = [] }: Named): string[] => [name, ...formerNames];
  const all = namesOf(operator).flatMap((operatorName) =>
    namesOf(controller).map((name) => storedNamesOf(operatorName, name, controller.fieldManager)),
  );
  return { ...all[0]!, all };
}

function storedNamesOf(operator: string, controller: string, fieldManager?: string): StoredNames {
  const name = `${operator}.${controller}`;
  const readable = name.replace(/[^\w.-]/g, '-').slice(0, maxIdLength - 9);
  const id =
    isLabelValue(name) && name.length <= maxIdLength ? name : `${readable}-${shortHash(name, 8)}`;
  const manager = fieldManager ?? fitManager(`${operator}/${controller}`);
  return {
    id,
    fieldManager: manager,
    applied: appliedAnnotation({ id }, manager),
    mark: `${markPrefix}${id}`,
    children: `${childrenPrefix}${id}`,
  };
}

/** Servers take 128 characters, and `sharedManager` adds 13. */
function fitManager(name: string): string {
  return name.length <= 110 ? name : `${name.slice(0, 101)}-${shortHash(name, 8)}`;
}

/** For `{owner: false}`: parents that shared one manager would erase each other's fields. */
export function sharedManager(
  manager: string,
  cluster: string,
  { namespace = '', name }: ObjectKey,
): string {
  return `${manager}/${shortHash(`${cluster}/${namespace}/${name}`, 12)}`;
}

/** Where `apply` keeps the hash of its input. It names the controller too, since two may share a manager. */
export function appliedAnnotation({ id }: Pick<StoredNames, 'id'>, manager: string): string {
  return `${appliedPrefix}${shortHash(`${id} ${manager}`, 10)}`;
}

/** Owner references work within one cluster, and from a namespace only within that namespace. */
export function canRefer(
  parent: KubernetesObject,
  kind: Resource,
  namespace: string | undefined,
  sameCluster: boolean,
): boolean {
  const own = parent.metadata.namespace;
  return sameCluster && (!own || (kind.scope === 'Namespaced' && namespace === own));
}

/** What has a child deleted with its parent: the garbage collector, the runtime's finalizer, or nothing. */
export type OwnerLink = 'reference' | 'labels' | 'none';

export function controllerReferenceOf({ ownerReferences }: ObjectMeta): OwnerReference | undefined {
  return ownerReferences?.find(({ controller }) => controller);
}

/** The parent's UID in an object's owner labels, if this controller wrote them. */
export function labelledUidOf({ labels }: ObjectMeta, { all }: OwnershipKeys): string | undefined {
  const id = labels?.[controllerLabel];
  return id !== undefined && all.some((it) => it.id === id) ? labels![ownerUidLabel] : undefined;
}

/** The link that an object has to the parent. Anyone can copy one, so it is no proof of ownership. */
export function linkOf(
  { metadata }: KubernetesObject,
  parent: KubernetesObject,
  ownership: OwnershipKeys,
): OwnerLink {
  const { uid } = parent.metadata;
  if (labelledUidOf(metadata, ownership) === uid) return 'labels';
  return controllerReferenceOf(metadata)?.uid === uid ? 'reference' : 'none';
}

/**
 * The metadata with a link to the parent. `blockOwnerDeletion` needs the right to update the parent's
 * finalizers, which a controller with a read-only parent lacks.
 */
export function withLink(
  metadata: ObjectMeta,
  link: OwnerLink,
  { object: parent, readOnly }: { readonly object: KubernetesObject; readonly readOnly: boolean },
  { id }: StoredNames,
): ObjectMeta {
  const { uid, name } = parent.metadata;
  if (link === 'none') return metadata;
  if (link === 'labels') {
    return merged(metadata, {
      labels: merged(metadata.labels, { [ownerUidLabel]: uid, [controllerLabel]: id }),
    });
  }
  const { apiVersion, kind } = parent;
  const reference: OwnerReference = {
    apiVersion,
    kind,
    name,
    uid,
    controller: true,
    ...(!readOnly && { blockOwnerDeletion: true }),
  };
  const others = (metadata.ownerReferences ?? []).filter((it) => it.uid !== uid);
  return merged(metadata, { ownerReferences: [...others, reference] });
}

/** Metadata copied from another object, without what the server and kubeloop had put there. */
export function withoutBookkeeping(metadata: ObjectMeta): ObjectMeta {
  const kept: Record<string, unknown> = {};
  for (const [name, value] of Object.entries(metadata)) {
    // A UID shows that it was read from a server: its owners and finalizers are then the original's.
    const isInherited = metadata.uid && (name === 'ownerReferences' || name === 'finalizers');
    if (isInherited || serverFields.includes(name)) continue;
    if (name !== 'labels' && name !== 'annotations') setField(kept, name, value);
    else {
      const entries = Object.entries(metadata[name] ?? {}).filter(([key]) => !isOurs(key));
      if (entries.length > 0) kept[name] = Object.fromEntries(entries);
    }
  }
  return kept;
}

function isOurs(key: string): boolean {
  return (
    key === ownerUidLabel ||
    key === controllerLabel ||
    key === parentUidsAnnotation ||
    key.startsWith(markPrefix) ||
    key.startsWith(carriedPrefix) ||
    key.startsWith(appliedPrefix) ||
    key.startsWith(childrenPrefix)
  );
}

const serverFields = [
  'uid',
  'resourceVersion',
  'generation',
  'creationTimestamp',
  'deletionTimestamp',
  'deletionGracePeriodSeconds',
  'managedFields',
  'selfLink',
];
