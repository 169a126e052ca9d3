import type { StandardJSONSchemaV1 } from '@standard-schema/spec';
import { KubeloopError } from '../support/errors.js';
import type { Condition } from './conditions.js';
import { stringifyJson, type Fields } from './json.js';
import type { Capture, KindFields, KindName } from './type-marks.js';
import type { Frozen, GroupKind, KubernetesObject, NamespacedMeta, StoredMeta } from './types.js';

export type ResourceScope = 'Namespaced' | 'Cluster';

/** A Standard JSON Schema, such as a zod 4 schema, or a raw JSON Schema. */
export type Schema = StandardJSONSchemaV1 | object;

/** Describes a kind, and carries the type of its objects. */
export interface Resource<T extends KubernetesObject = KubernetesObject> extends GroupKind {
  readonly version: string;
  readonly apiVersion: string;
  readonly plural: string;
  readonly scope: ResourceScope;
  /** @internal Set for the kinds of `kubeloop/api`. */
  readonly builtIn?: true;
  /** Such as `status` and `scale`. Absent when not known. */
  readonly subresources?: readonly string[];
  /** @internal Set for a kind from `defineResource` that is not external. */
  readonly crd?: CrdOptions & {
    readonly spec?: Schema;
    readonly status?: Schema;
    readonly hasStandardConditions?: true;
  };
  /** For the type checker only; never set. */
  readonly '~object'?: T;
}

/** The type of a descriptor's objects. */
export type ObjectOf<R> = R extends Resource<infer T> ? T : never;

export interface PrinterColumn {
  readonly name: string;
  readonly type: 'string' | 'integer' | 'number' | 'boolean' | 'date';
  readonly jsonPath: string;
  readonly description?: string;
  readonly format?: string;
  readonly priority?: number;
}

export interface ValidationRule {
  /** A CEL expression, evaluated by the API server. */
  readonly rule: string;
  readonly message?: string;
  readonly messageExpression?: string;
  readonly reason?: string;
  readonly fieldPath?: string;
  readonly optionalOldSelf?: boolean;
}

/** What goes into a CRD beside the schemas of `spec` and `status`. */
export interface CrdOptions {
  readonly singular?: string;
  readonly shortNames?: readonly string[];
  readonly categories?: readonly string[];
  readonly description?: string;
  readonly printerColumns?: readonly PrinterColumn[];
  /** Paths, such as `.spec.color`, that field selectors may use. */
  readonly selectableFields?: readonly string[];
  readonly scale?: {
    readonly specReplicasPath: string;
    readonly statusReplicasPath: string;
    readonly labelSelectorPath?: string;
  };
  /** Rules on the whole object. */
  readonly validations?: readonly ValidationRule[];
  /** Schemas of top-level fields other than `spec` and `status`. */
  readonly fields?: Readonly<Record<string, Schema>>;
  /** Adds nothing to `spec` and `status`, for a CRD that must equal another project's. */
  readonly verbatim?: boolean;
  /** Marks the stored version of a kind that has several. */
  readonly storage?: boolean;
  /** Default true. */
  readonly served?: boolean;
  /** True, or the warning that clients get. */
  readonly deprecated?: boolean | string;
  /** Annotations of the CRD itself. */
  readonly annotations?: Readonly<Record<string, string>>;
}

export interface ResourceNames<S extends ResourceScope = ResourceScope> extends GroupKind {
  readonly version: string;
  readonly plural: string;
  readonly scope: S;
}

export interface ResourceOptions<Spec, Status, S extends ResourceScope>
  extends ResourceNames<S>, CrdOptions {
  readonly spec?: Spec;
  /** Its top-level fields are optional, whatever the schema says. `false`: the kind has no status. */
  readonly status?: Status | false;
  /** Another project owns the CRD, so `kubeloop crds` leaves it out. */
  readonly external?: boolean;
  /** With `external`: those that its CRD has, such as `status` and `scale`. Default: not known. */
  readonly subresources?: readonly string[];
}

type Infer<S> = S extends { readonly '~standard': { readonly types?: infer Types } }
  ? NonNullable<Types> extends { readonly output: infer Output }
    ? Frozen<Output>
    : Fields
  : Fields;

/** A status with the two fields that `ctx.status` and the CRD add to each of its conditions. */
type Stamped<Status> = Status extends { readonly conditions?: readonly object[] }
  ? { [K in keyof Status]: K extends 'conditions' ? StampedList<Status[K]> : Status[K] }
  : Status;

type StampedList<List> = List extends readonly (infer Item)[]
  ? readonly (Item &
      Omit<Pick<Condition, 'lastTransitionTime' | 'observedGeneration'>, keyof Item>)[]
  : List;

/** `Beyond` is `external` or `fields`, with which objects may have more fields than their type. */
type DefinedResource<T extends KubernetesObject, Name extends string, Beyond> = Resource<T> &
  (string extends Name ? unknown : KindName<Name>) &
  ([Beyond] extends [false | undefined] ? KindFields<T> : unknown);

/** An object of a kind made by {@link defineResource}. */
export interface CustomObject<
  Spec,
  Status,
  S extends ResourceScope = ResourceScope,
> extends KubernetesObject {
  readonly metadata: S extends 'Namespaced' ? NamespacedMeta : StoredMeta;
  readonly spec: Spec;
  readonly status?: Partial<Status>;
}

/**
 * Describes a custom kind. Its CRD and the types of its objects both come from the schemas.
 *
 * @example
 * ```ts
 * import { defineResource, type ObjectOf } from 'kubeloop';
 * import { z } from 'zod';
 *
 * export const Greeting = defineResource({
 *   group: 'example.com',
 *   version: 'v1',
 *   kind: 'Greeting',
 *   plural: 'greetings',
 *   scope: 'Namespaced',
 *   spec: z.object({ name: z.string().min(1) }),
 *   status: z.object({ message: z.string() }),
 * });
 * export type Greeting = ObjectOf<typeof Greeting>;
 * ```
 */
export function defineResource<
  S extends ResourceScope,
  Spec extends Schema | undefined = undefined,
  Status extends Schema | undefined = undefined,
  Name extends string = string,
  Beyond = undefined,
>(
  options: ResourceOptions<Spec, Status, S> & {
    readonly kind: Name;
    readonly external?: Capture<Beyond>;
    readonly fields?: Capture<Beyond>;
  },
): DefinedResource<CustomObject<Infer<Spec>, Stamped<Infer<Status>>, S>, Name, Beyond>;
/** Describes a custom kind whose object type you state: `defineResource<Widget>({...})`. */
export function defineResource<T extends KubernetesObject>(
  options: ResourceOptions<Schema, Schema, ResourceScope>,
): Resource<T>;
export function defineResource(options: ResourceOptions<Schema, Schema, ResourceScope>): Resource {
  const { group, version, kind, plural, scope, external, subresources, status, ...rest } = options;
  const problem = ownKindProblem(options) ?? namesProblem(options);
  if (problem) throw new KubeloopError(`defineResource(${kind ?? ''}): ${problem}`);
  const names = { group, version, kind, plural, scope, apiVersion: apiVersionOf(options) };
  if (external) return Object.freeze(subresources ? { ...names, subresources } : names);
  return Object.freeze({
    ...names,
    subresources: [...(status === false ? [] : ['status']), ...(rest.scale ? ['scale'] : [])],
    crd: { ...rest, status: status || undefined },
  });
}

function ownKindProblem(
  options: ResourceOptions<Schema, Schema, ResourceScope>,
): string | undefined {
  if (options.external || !options.subresources) return undefined;
  return 'apiVersion' in options
    ? 'a descriptor was spread into it, which would lose its schemas; share the options instead'
    : 'subresources is for a kind with external: true; use status and scale';
}

/** The descriptor of a built-in kind, for generated code. */
export function builtInResource<T extends KubernetesObject>(
  names: ResourceNames,
  subresources: readonly string[] = [],
): Resource<T> & KindName<T['kind']> & KindFields<T> {
  return Object.freeze({ ...names, apiVersion: apiVersionOf(names), builtIn: true, subresources });
}

export function apiVersionOf({ group, version }: { group: string; version: string }): string {
  return group ? `${group}/${version}` : version;
}

export function parseApiVersion(apiVersion: string): { group: string; version: string } {
  const slash = apiVersion.indexOf('/');
  return { group: apiVersion.slice(0, Math.max(slash, 0)), version: apiVersion.slice(slash + 1) };
}

/** Sorts a group's versions as a server prefers them: v2, v1, v1beta2, v1alpha1, then other names. */
export function byPreference(a: string, b: string): number {
  const rank = (version: string): number => {
    const [, major, stage, minor = 0] = /^v(\d+)(?:(alpha|beta)(\d+))?$/.exec(version) ?? [];
    if (!major) return 0;
    return (stage ? (stage === 'beta' ? 2 : 1) : 3) * 1e12 + Number(major) * 1e6 + Number(minor);
  };
  return rank(b) - rank(a) || Number(a > b) - Number(a < b);
}

/** `Kind.group`: the same for all versions of a kind. */
export function formatGroupKind({ group, kind }: GroupKind): string {
  return group ? `${kind}.${group}` : kind;
}

/** `plural.group`, as RBAC errors and CRD names have it. */
export function formatPlural({ group, plural }: { group: string; plural: string }): string {
  return group ? `${plural}.${group}` : plural;
}

export function sameKind(a: GroupKind, b: GroupKind): boolean {
  return a.kind === b.kind && a.group === b.group;
}

export function isSecret({ group, kind }: GroupKind): boolean {
  return kind === 'Secret' && group === '';
}

/** Whether a kind states its fields. Without that, a descriptor may stand for another project's CRD. */
export function hasSchema(kind: Resource): boolean {
  const { crd } = kind;
  return Boolean(crd?.spec ?? crd?.status ?? crd?.fields);
}

export function isResource(value: unknown): value is Resource {
  const { plural, apiVersion, kind } = (value ?? {}) as Partial<Resource>;
  return typeof plural === 'string' && typeof apiVersion === 'string' && typeof kind === 'string';
}

const nameRules = {
  group: [/^([a-z0-9]([-a-z0-9.]*[a-z0-9])?)?$/, 'a lower-case domain such as example.com'],
  version: [/^[a-z]([-a-z0-9]*[a-z0-9])?$/, 'a version such as v1'],
  kind: [/^[A-Za-z]([-A-Za-z0-9]*[A-Za-z0-9])?$/, 'a name such as Greeting'],
  plural: [/^[a-z]([-a-z0-9]*[a-z0-9])?$/, 'a lower-case name such as greetings'],
  scope: [/^(Namespaced|Cluster)$/, '"Namespaced" or "Cluster"'],
} as const;

/** What is wrong with the names of a kind, if anything. */
export function namesProblem(
  names: Readonly<Record<keyof ResourceNames, unknown>>,
): string | undefined {
  for (const [name, [pattern, expected]] of Object.entries(nameRules)) {
    const value = names[name as keyof ResourceNames];
    if (typeof value === 'string' && pattern.test(value)) continue;
    return `${name} is ${stringifyJson(value)}; it must be ${expected}`;
  }
  return undefined;
}

/** Throws if an object says that it is of another kind or API version than the descriptor. */
export function checkType(
  kind: Resource,
  object: { readonly apiVersion?: unknown; readonly kind?: unknown },
): void {
  if (object.kind !== undefined && object.kind !== kind.kind)
    throw new KubeloopError(
      `an object of kind ${object.kind as string} was passed as a ${kind.kind}`,
    );
  if (object.apiVersion !== undefined && object.apiVersion !== kind.apiVersion) {
    throw new KubeloopError(
      `an object with apiVersion ${object.apiVersion as string} was passed as a ${kind.kind} of ${kind.apiVersion}; use the descriptor of that version, or leave apiVersion out`,
    );
  }
}

// Other groups under k8s.io, such as the Gateway API's, hold custom resources.
const builtInGroup =
  /^([^.]*|(admissionregistration|apiextensions|apiregistration|certificates|coordination|discovery|events|(flowcontrol|internal)\.apiserver|lifecycle|metrics|networking|node|rbac\.authorization|resource|scheduling|storage|storagemigration)\.k8s\.io)$/;

/** Whether Kubernetes itself defines the API group. */
export function isBuiltInGroup(group: string): boolean {
  return builtInGroup.test(group);
}
