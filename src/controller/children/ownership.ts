import type { Indexer } from '../../cache/query.js';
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
const childrenPrefix = 'kubeloop.dev/children-';
const maxIdLength = 63 - 'children-'.length;

/** The label, annotation, finalizer and field manager names of one controller. */
export interface OwnershipKeys {
  readonly fieldManager: string;
  /** The value of the controller label. */
  readonly id: string;
  /** The `appliedAnnotation` of its own field manager. */
  readonly applied: string;
  /**
   * The name of two things on the parent: the runtime's finalizer, and the annotation with the
   * children's locations.
   */
  readonly children: string;
  /** Indexes an object by the UID of its parent. */
  readonly byParent: Indexer;
}

export function ownershipKeysOf(
  operator: string,
  controller: string,
  fieldManager?: string,
): OwnershipKeys {
  const name = `${operator}.${controller}`;
  const readable = name.replace(/[^\w.-]/g, '-').slice(0, maxIdLength - 9);
  const id =
    isLabelValue(name) && name.length <= maxIdLength ? name : `${readable}-${shortHash(name, 8)}`;
  const manager = fieldManager ?? fitManager(`${operator}/${controller}`);
  return {
    fieldManager: manager,
    id,
    applied: appliedAnnotation({ id }, manager),
    children: `${childrenPrefix}${id}`,
    byParent: { id: `children of ${id}`, values: (object) => parentUids(object.metadata, id) },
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
export function appliedAnnotation({ id }: Pick<OwnershipKeys, 'id'>, manager: string): string {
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

export function isChildOf(
  { metadata }: KubernetesObject,
  parent: KubernetesObject,
  ownership: OwnershipKeys,
): boolean {
  return parentUids(metadata, ownership.id).includes(parent.metadata.uid);
}

export function isLabelledChildOf(
  { metadata: { labels } }: KubernetesObject,
  parent: KubernetesObject,
  ownership: OwnershipKeys,
): boolean {
  return parentUids({ labels }, ownership.id).includes(parent.metadata.uid);
}

/** Who controls the object, in words. */
export function controllerOf({ metadata }: KubernetesObject): string | undefined {
  const reference = metadata.ownerReferences?.find(({ controller }) => controller);
  if (reference) return `${reference.kind} ${reference.name} (UID ${reference.uid})`;
  const uid = metadata.labels?.[ownerUidLabel];
  return uid && `the object with UID ${uid}, through ${metadata.labels?.[controllerLabel]}`;
}

/**
 * How a child names its parent. `blockOwnerDeletion` needs the right to update the parent's
 * finalizers, which a controller with a read-only parent lacks, so that one uses a plain reference.
 */
export type OwnerLink = 'blocking reference' | 'reference' | 'labels';

/** The metadata of a child of the parent. */
export function asChild(
  metadata: ObjectMeta,
  parent: KubernetesObject,
  ownership: OwnershipKeys,
  link: OwnerLink,
): ObjectMeta {
  const { uid, name } = parent.metadata;
  if (link === 'labels') {
    const labels = merged(metadata.labels, {
      [ownerUidLabel]: uid,
      [controllerLabel]: ownership.id,
    });
    return merged(metadata, { labels });
  }
  const { apiVersion, kind } = parent;
  const reference: OwnerReference = {
    apiVersion,
    kind,
    name,
    uid,
    controller: true,
    ...(link === 'blocking reference' && { blockOwnerDeletion: true }),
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

function parentUids({ ownerReferences, labels }: ObjectMeta, id: string): string[] {
  const referred = ownerReferences?.find(({ controller }) => controller)?.uid;
  const labelled = labels?.[controllerLabel] === id ? labels[ownerUidLabel] : undefined;
  return [referred, labelled].filter((uid) => uid !== undefined);
}
