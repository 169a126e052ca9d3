import {
  isAlreadyExists,
  KubeloopError,
  type DiscoveredResource,
  type ObjectKey,
  type Resource,
  type UnknownObject,
} from '../../../index.js';
import type { Manifest } from '../../../yaml.js';
import { PolicyBinding } from '../api/binding.js';
import { isNamespaceKind, isSameKind, typeNameOf } from '../api/federated.js';
import { policyKinds } from '../api/policy.js';
import { RolloutRevision } from '../api/revision.js';
import { federatedObjectOf, isDerived } from '../rules/federate.js';
import type { FederatedType } from '../rules/type-config.js';
import { noneIfForbidden, plainKindsAmong, readBound } from './bound.js';
import { enableType, planType } from './enable.js';
import { subjectOf, type Host } from './host.js';

/** An object of the host that is to be federated. */
export interface FederateSource extends ObjectKey {
  readonly kind: DiscoveredResource;
  /** For a Namespace: the kinds whose objects in it are federated too, where that makes sense. */
  readonly contents?: readonly DiscoveredResource[];
}

export interface FederatePlan {
  /** The federated objects. Those of a type that is not enabled have the default group and version. */
  readonly manifests: readonly Manifest[];
  readonly batches: readonly Batch[];
  readonly hasContents: boolean;
}

/** The source objects of one kind. */
interface Batch {
  readonly kind: DiscoveredResource;
  /** Absent if the type is not enabled. */
  readonly type: FederatedType | undefined;
  readonly objects: readonly UnknownObject[];
}

/** Plurals, with or without their group, and groups. */
const neverFederated = ['endpoints', 'endpointslices.discovery.k8s.io', 'events', 'extensions'];

/** Reads the source objects from the host, and writes nothing. */
export async function planFederate(host: Host, source: FederateSource): Promise<FederatePlan> {
  const { kind, contents } = source;
  const types = await host.types();
  const typeOf = (it: Resource) => types.find(({ target }) => isSameKind(target, it));
  // A template must be in the version that is propagated.
  const served = (it: DiscoveredResource) => typeOf(it)?.target ?? it;
  if (isFederationKind(kind, types))
    throw new KubeloopError(`${kind.kind} is part of the federation itself`);

  const object = await host.require(served(kind), source);
  const namespace = isNamespaceKind(kind) ? source.name : object.metadata.namespace;
  const isPlaced = await readPlaced(host, contents ?? [kind], namespace);
  if (!isNamespaceKind(kind) && isPlaced(object))
    host.progress.warning(
      `a policy places ${subjectOf(kind, object.metadata)}; a federated object takes its copies over, and is placed in every member`,
    );
  const batches: Batch[] = [{ kind, type: typeOf(kind), objects: [object] }];
  for (const other of contents ?? []) {
    if (!isNamespaceContent(other) || isFederationKind(other, types)) continue;
    const listed = await host.client.list(served(other), { namespace: source.name });
    const objects = listed.filter((it) => !isDerived(it) && !isPlaced(it));
    for (const it of listed.filter(isPlaced))
      host.progress.skipped(`skipping ${subjectOf(other, it.metadata)}: a policy places it`);
    if (objects.length > 0) batches.push({ kind: other, type: typeOf(other), objects });
  }
  const manifests = batches.flatMap(({ type, objects }) =>
    objects.map((it) => federatedObjectOf(it, type?.federated)),
  );
  return { manifests, batches, hasContents: contents !== undefined };
}

/** Tells whether a policy places an object of one of these kinds. */
async function readPlaced(host: Host, kinds: readonly Resource[], namespace: string | undefined) {
  const plain = plainKindsAmong(await host.client.kinds());
  const wanted = plain.filter((it) => kinds.some((kind) => isSameKind(it, kind)));
  const bound = await readBound(host, wanted, { namespace }).catch(noneIfForbidden);
  const uids = new Set(bound?.map(({ template }) => template?.metadata.uid));
  return ({ metadata }: UnknownObject): boolean => uids.has(metadata.uid);
}

/** Creates a plan's federated objects. With a namespace's contents, those that exist are skipped. */
export async function federateObjects(
  host: Host,
  { batches, hasContents }: FederatePlan,
  { enableTypes }: { readonly enableTypes: boolean },
): Promise<void> {
  const missing = batches.filter(({ type }) => !type).map(({ kind }) => typeNameOf(kind));
  if (missing.length > 0 && !enableTypes) {
    throw new KubeloopError(
      `not enabled: ${missing.join(', ')}; pass --enable-type${hasContents ? ', or --skip-api-resources' : ''}`,
    );
  }
  for (const batch of batches) await create(host, batch, hasContents);
}

function isNamespaceContent(kind: DiscoveredResource): boolean {
  const isStored = ['list', 'create'].every((verb) => kind.verbs.includes(verb));
  const names = [kind.plural, typeNameOf(kind), kind.group];
  return (
    kind.scope === 'Namespaced' && isStored && !names.some((it) => neverFederated.includes(it))
  );
}

function isFederationKind(kind: DiscoveredResource, types: readonly FederatedType[]): boolean {
  const own = [...types.map((it) => it.federated), ...policyKinds, PolicyBinding, RolloutRevision];
  return kind.group.endsWith('.kubefed.io') || own.some((it) => isSameKind(it, kind));
}

async function create(
  host: Host,
  { kind, type, objects }: Batch,
  mayExist: boolean,
): Promise<void> {
  let federated = type?.federated;
  if (!federated) {
    const plan = await planType(host, kind);
    await enableType(host, plan);
    ({ federated } = plan);
  }
  for (const source of objects) {
    const object = federatedObjectOf(source, federated);
    const subject = subjectOf(federated, { ...object.metadata, name: source.metadata.name });
    try {
      await host.change({ subject, verb: 'created' }, () => host.client.create(federated, object));
    } catch (error) {
      if (!mayExist || !isAlreadyExists(error)) throw error;
      host.progress.skipped(`${subject} exists, and is left as it is`);
    }
  }
}
