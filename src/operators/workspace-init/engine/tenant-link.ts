/*
 * Cluster-scoped objects that are named after a namespace.
 *
 * Each is created with a mark that names the tenant, and an owner reference to it, so Kubernetes deletes
 * it with the namespace. Kinds that hold data get the mark alone.
 *
 * Guarantees: such an object never serves another tenant, not even a later one of the same name. One is
 * deleted here only if it has the mark, and its only owner is a namespace that no longer exists. That
 * is what the garbage collector is about to do.
 */
import {
  KubeloopError,
  type BaseContext,
  type KubernetesObject,
  type OwnerReference,
} from '../../../index.js';
import type { Manifest } from '../../../yaml.js';
import {
  describeObject,
  groupKindOf,
  isInside,
  type Placement,
  type Step,
  type Tenant,
} from './plan.js';

/** `<namespace>/<Tenant.uid>`. */
export const tenantAnnotation = 'kubeloop.dev/tenant';

/** The field manager of namespace-init, in every release. */
export const namespaceManager = 'namespace-init/namespace-init';

const dataKinds = [
  'customresourcedefinition.apiextensions.k8s.io',
  'namespace.',
  'persistentvolume.',
  'persistentvolumeclaim.',
];

/** Deleting one of these would lose data, so that is left to a person. */
export const holdsData = (step: Step): boolean => dataKinds.includes(groupKindOf(step));

export const isTenantsOwn = (placement: Placement): boolean =>
  placement.kind.scope === 'Cluster' && !isInside(placement) && placement.step.isExclusive();

const markOf = ({ namespace, uid }: Tenant): string => `${namespace}/${uid}`;

const referenceTo = ({ namespace, objectUid }: Tenant): OwnerReference => ({
  apiVersion: 'v1',
  kind: 'Namespace',
  name: namespace!,
  uid: objectUid!,
});

export const hasMarkOf = (tenant: Tenant, { metadata }: KubernetesObject): boolean =>
  metadata.annotations?.[tenantAnnotation] === markOf(tenant);

/** The name of the target that keeps a tenant's own object in step. */
export const syncedAnnotation = 'kubeloop.dev/synced-by';

export const isSomeTenants = ({ metadata }: KubernetesObject): boolean =>
  [tenantAnnotation, syncedAnnotation].some((name) => metadata.annotations?.[name]);

export const wasWrittenByController = ({ metadata }: KubernetesObject): boolean =>
  metadata.managedFields?.some((it) => it.manager === namespaceManager && !it.subresource) ?? false;

export function withMark(manifest: Manifest, tenant: Tenant): Manifest {
  const annotations = { ...manifest.metadata.annotations, [tenantAnnotation]: markOf(tenant) };
  return { ...manifest, metadata: { ...manifest.metadata, annotations } };
}

/** The object to create. */
export function linkedManifestOf(placement: Placement): Manifest {
  const { step, tenant } = placement;
  if (!isTenantsOwn(placement)) return step.manifest;
  const marked = withMark(step.manifest, tenant);
  if (holdsData(step)) return marked;
  const ownerReferences = [...(marked.metadata.ownerReferences ?? []), referenceTo(tenant)];
  return { ...marked, metadata: { ...marked.metadata, ownerReferences } };
}

const refersToName = ({ namespace }: Tenant, { kind, name }: OwnerReference): boolean =>
  kind === 'Namespace' && name === namespace;

/**
 * For an existing object of the tenant's own name, with its `managedFields`. Resolves to true if it was a
 * former tenant's and has been deleted. It throws if the object is another tenant's and must stay.
 */
export async function removeIfFormer(
  ctx: BaseContext,
  { step, kind, tenant }: Placement,
  live: KubernetesObject,
): Promise<boolean> {
  if (hasMarkOf(tenant, live)) return false;
  const { annotations, ownerReferences = [], creationTimestamp, uid } = live.metadata;
  const maker = annotations?.[tenantAnnotation]?.split('/')[0];
  // Release 0.1.0 set no mark.
  const isOlder = wasWrittenByController(live) && Date.parse(creationTimestamp) < tenant.created!;
  if (maker === undefined && !isOlder) return false;
  const isGarbage =
    ownerReferences.length > 0 &&
    ownerReferences.every((it) => refersToName(tenant, it) && it.uid !== tenant.objectUid);
  if (maker === tenant.namespace && isGarbage && !holdsData(step)) {
    await ctx.delete(kind, live, { preconditions: { uid } });
    return true;
  }
  const whose =
    maker && maker !== tenant.namespace
      ? `the namespace ${maker}`
      : 'an earlier namespace of this name';
  throw new KubeloopError(
    `${describeObject(step)} was made for ${whose}; delete it, or hand it over with the annotation ${tenantAnnotation}=${markOf(tenant)}`,
  );
}

/** Puts back the owner reference, which a restore from backup drops. */
export async function relink(
  ctx: BaseContext,
  { step, kind, tenant }: Placement,
  live: KubernetesObject,
): Promise<KubernetesObject> {
  const { ownerReferences: present = [], resourceVersion } = live.metadata;
  const isLinked = present.some(({ uid }) => uid === tenant.objectUid);
  if (isLinked || holdsData(step) || !hasMarkOf(tenant, live)) return live;
  const ownerReferences = [
    ...present.filter((it) => !refersToName(tenant, it)),
    referenceTo(tenant),
  ];
  return ctx.patch(kind, live, { metadata: { ownerReferences, resourceVersion } });
}
