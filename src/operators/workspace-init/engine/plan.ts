import { createHash } from 'node:crypto';
import {
  KubeloopError,
  type DiscoveredResource,
  type KubernetesObject,
  type ObjectKey,
} from '../../../index.js';
import type { Manifest } from '../../../yaml.js';
import { renderObjects } from '../template/index.js';

const waitAnnotation = 'initialization.kcp.io/wait-for-ready';

/** A workspace or a namespace that is to be initialized. */
export interface Tenant {
  /** As messages name it, such as `namespace acme`. */
  readonly label: string;
  /** Differs between tenants, also between two that had the same name. A restore from backup keeps it. */
  readonly uid: string;
  /** The present UID of a tenant that is a Namespace. */
  readonly objectUid?: string;
  /** When it was created, in Unix milliseconds. */
  readonly created?: number;
  /** What templates see. */
  readonly context: object;
  /** The contexts of namespaces that differ from this one in their name alone. */
  readonly neighbours?: readonly object[];
  /** Its context with another word wherever a label or an annotation holds the namespace's name. */
  readonly relabelled?: () => object;
  /** Where objects that name no namespace go. */
  readonly namespace?: string;
}

/** One object to create. */
export interface Step {
  /** As messages name it, such as `InitTemplate quotas`. */
  readonly source: string;
  readonly manifest: Manifest;
  readonly kind: { readonly group: string; readonly version: string; readonly kind: string };
  readonly name: string;
  /** Where it goes if its kind is namespaced. */
  readonly namespace: string | undefined;
  /** The type of the condition that must be true. */
  readonly awaits: string | undefined;
  /** Its name is generated, or has some of the context in it. */
  readonly isNamedByTenant: boolean;
  /** Whether no other namespace would get an object of this name. It may render the template again. */
  isExclusive(this: void): boolean;
  readonly synced?: Syncing;
}

/** How an object is kept in step. */
export interface Syncing {
  /** The name of the target that does so. */
  readonly target: string;
  /** The hash of the revision that states it. */
  readonly revision: string;
  /** That revision has not passed its canaries yet. */
  readonly isTrial: boolean;
}

/** A step, once its kind is known. */
export interface Placement {
  readonly step: Step;
  readonly kind: DiscoveredResource;
  readonly key: ObjectKey;
  readonly tenant: Tenant;
}

/** All of a workspace is its tenant's. So is a namespace, with what it holds. */
export function isInside({ step, key, tenant }: Placement): boolean {
  if (!tenant.namespace) return true;
  return (groupKindOf(step) === 'namespace.' ? key.name : key.namespace) === tenant.namespace;
}

/** The objects of one source, in its own order. */
export function stepsOf(source: string, template: string, tenant: Tenant): Step[] {
  const generated = new Map<string, number>();
  const objects = renderObjects(template, tenant.context, source);
  let ofNeighbours: Manifest[][] | undefined;
  let relabelled: Manifest[] | undefined;
  return objects.map(({ manifest, isNamedByTenant }) => {
    const { apiVersion, kind, metadata } = manifest;
    const refuse = (cause: string): never => {
      throw new KubeloopError(`${source}: a ${kind} ${cause}`);
    };
    const [, group = '', version = refuse('has a malformed apiVersion')] =
      /^(?:([a-z\d][a-z\d.-]*)\/)?([a-z\d][a-z\d-]*)$/.exec(apiVersion) ?? [];
    const namespace = metadata.namespace || tenant.namespace;
    let { name } = metadata;
    if (!name) {
      const prefix = metadata.generateName || refuse('has no metadata.name');
      const series = JSON.stringify([tenant.uid, source, group, kind, namespace, prefix]);
      generated.set(series, (generated.get(series) ?? 0) + 1);
      name = stableName(prefix, `${series}${generated.get(series)}`);
    }
    const awaits: unknown = metadata.annotations?.[waitAnnotation] ?? '';
    if (typeof awaits !== 'string')
      return refuse(`must name a condition type in ${waitAnnotation}`);
    return {
      source,
      manifest: { ...manifest, metadata: { ...metadata, name } },
      kind: { group, version, kind },
      name,
      namespace,
      awaits: awaits || undefined,
      isNamedByTenant: isNamedByTenant || !metadata.name,
      isExclusive() {
        if (!tenant.neighbours || !(isNamedByTenant || !metadata.name)) return false;
        if (!metadata.name) return true;
        ofNeighbours ??= tenant.neighbours.map((it) => manifestsOf(source, template, it));
        // A name from a label, or from a part of the namespace's name, is the same for a neighbour.
        if (hasNameOf(manifest, ofNeighbours.flat())) return false;
        // A neighbour that the template refuses, or gives fewer objects, shows nothing of this name.
        const own = objects.map((it) => it.manifest);
        if (ofNeighbours.every((theirs) => countOf(kind, theirs) === countOf(kind, own)))
          return true;
        if (![metadata.name, metadata.namespace].some((it) => it?.includes(tenant.namespace!)))
          return false;
        // The namespace's name may have come from a label, such as that of a team with the same name.
        relabelled ??= manifestsOf(source, template, tenant.relabelled!());
        return hasNameOf(manifest, relabelled);
      },
    };
  });
}

const statedNameOf = ({ kind, metadata }: Manifest): string =>
  JSON.stringify([kind, metadata.namespace, metadata.name]);

const hasNameOf = (manifest: Manifest, among: readonly Manifest[]): boolean =>
  among.some((it) => statedNameOf(it) === statedNameOf(manifest));

const countOf = (kind: string, among: readonly Manifest[]): number =>
  among.filter((it) => it.kind === kind).length;

function manifestsOf(source: string, template: string, context: object): Manifest[] {
  try {
    return renderObjects(template, context, source).map(({ manifest }) => manifest);
  } catch (error) {
    if (!(error instanceof KubeloopError)) throw error;
    return [];
  }
}

/** Stands in for `generateName`, with which the server would create another object at every retry. */
function stableName(prefix: string, identity: string): string {
  return prefix.slice(0, 55) + createHash('sha256').update(identity).digest('hex').slice(0, 8);
}

export const groupKindOf = ({ kind }: Step): string => `${kind.kind}.${kind.group}`.toLowerCase();

export const objectIdOf = (step: Step): string =>
  JSON.stringify([groupKindOf(step), step.namespace, step.name]);

const binding = 'apibinding.apis.kcp.io';
const firstKinds = [
  'customresourcedefinition.apiextensions.k8s.io',
  'apiexport.apis.kcp.io',
  binding,
  'namespace.',
];

export const isBinding = (step: Step): boolean => groupKindOf(step) === binding;

export interface Plan {
  /** What others depend on comes first; otherwise the given order stands. */
  readonly steps: readonly Step[];
  /** Steps whose object an earlier step defines, with that step. */
  readonly duplicates: ReadonlyMap<Step, Step>;
}

export function planOf(given: readonly Step[]): Plan {
  const ranks = [...firstKinds.keys(), -1];
  const steps = ranks.flatMap((rank) =>
    given.filter((step) => firstKinds.indexOf(groupKindOf(step)) === rank),
  );
  const firsts = new Map<string, Step>();
  const duplicates = new Map<Step, Step>();
  for (const step of steps) {
    const id = objectIdOf(step);
    const first = firsts.get(id);
    if (first) duplicates.set(step, first);
    else firsts.set(id, step);
  }
  return { steps, duplicates };
}

export function describeObject({ manifest, name }: Step): string {
  const { namespace } = manifest.metadata;
  return `${manifest.kind} ${namespace ? `${namespace}/` : ''}${name}`;
}

/** Equal for two lists of objects only if none was added, removed, replaced or edited. */
export function revisionOf(objects: readonly (KubernetesObject | undefined)[]): string {
  const revisions = objects.map((it) => `${it?.metadata.uid}/${it?.metadata.generation}`);
  return revisions.sort().join();
}
