import {
  KubeloopError,
  type KubernetesObject,
  type ObjectMeta,
  type Resource,
} from '../../../index.js';
import type { Manifest } from '../../../yaml.js';
import { isRecord } from '../../shared.js';
import { isNamespaceKind, type BoundSpec } from '../api/federated.js';
import { kubeloopAnnotations, managed } from '../api/names.js';
import { flagIn } from './annotations.js';
import { coded, PropagationError } from './errors.js';
import { hashOf } from './hashes.js';
import {
  dropShadowedVariables,
  isDormant,
  removeNamedField,
  templateIdsOf,
  withholdAddresses,
  withholdAnnotations,
  type InheritedCopy,
  type TemplateIds,
} from './inherited.js';
import { applyPatch } from './json-patch.js';
import { at, copyOf, pointerOf, putAt, stepsOf, without, type Json } from './json.js';
import { sharedAnnotations, sharedLabels, type TextMap } from './local-metadata.js';
import { applyOverrideRules, memberInputsOf } from './overriders.js';
import { namedOverrides, overridesMatching, selectorOverrides } from './overrides.js';
import type { Member } from './placement.js';
import { retain } from './retention.js';
import type { FederatedType } from './type-config.js';

/** What to apply in one member. */
export interface BuiltCopy {
  readonly object: Manifest;
  /** Pointers to the fields that are set at creation, and then left to the member. */
  readonly retained: readonly string[];
  /** Pointers to the fields that overrides set. They are not retained. */
  readonly overridden: readonly string[];
  /** What the template states and an inherited copy does not get yet. */
  readonly withheld: readonly string[];
  /** The names of the annotations among that. */
  readonly withheldAnnotations: readonly string[];
}

/** Builds each member's copy of one federated object. Its errors are PropagationErrors. */
export interface ObjectBuilder {
  /** Whether the template has finalizers, which are not propagated. */
  readonly hasFinalizers: boolean;
  /** Whether adoption may change the values of an object that exists in a member. */
  readonly overwrites: boolean;
  /** The patterns of the fields that are left to the member. */
  readonly retainedFields: readonly string[];
  /**
   * A hash of the inputs to a member's copy that KubeFed's two hashes do not cover. Empty if there
   * are none.
   */
  extrasOf(member: Member): string;
  templateIds(this: void): TemplateIds;
  build(member: Member, live?: KubernetesObject, inherited?: InheritedCopy): BuiltCopy;
}

interface Source {
  readonly metadata: ObjectMeta;
  readonly spec?: BoundSpec;
}

export function builderOf(
  type: FederatedType,
  object: Source,
  hostNamespace?: KubernetesObject,
): ObjectBuilder {
  const { spec } = object;
  const template = coded('ComputeResourceFailed', () => readTemplate(type, object, hostNamespace));
  const [named, bySelector] = coded(
    'ApplyOverridesFailed',
    () => [namedOverrides(spec?.overrides), selectorOverrides(object.metadata)] as const,
  );
  const { base, own, followed, asked } = template;
  const retainedFields = [
    ...(spec?.retainReplicas ? ['/spec/replicas'] : []),
    ...type.retainFields,
  ];
  const { replicas, overrideRules: rules, binding } = spec ?? {};
  let ids: TemplateIds | undefined;
  const templateIds = (): TemplateIds => (ids ??= templateIdsOf(spec?.template));
  return {
    templateIds,
    hasFinalizers: template.hasFinalizers,
    overwrites: template.overwrites,
    retainedFields,
    extrasOf(member) {
      const annotations = { ...followed.annotations, ...(asked && own.annotations) };
      const extras = [overridesMatching(bySelector, member), annotations, followed.labels];
      const share = replicas?.byMember.get(member.name);
      if (rules || share !== undefined)
        return hashOf([extras, share, rules && memberInputsOf(rules, member)]).slice(0, 16);
      return extras.some((it) => Object.keys(it).length > 0) ? hashOf(extras).slice(0, 16) : '';
    },
    build(member, live, inherited) {
      // Where the host is a member, its Namespace is both source and copy. To state its own labels
      // there would undo an edit of them.
      const source =
        live && live.metadata.uid === hostNamespace?.metadata.uid ? undefined : followed;
      const labels = { ...source?.labels, ...own.labels };
      const annotations = { ...source?.annotations, ...own.annotations };
      const draft = copyOf({ ...base, metadata: { ...base.metadata, labels, annotations } });
      const share = replicas?.byMember.get(member.name);
      if (replicas && share !== undefined) putAt(draft, stepsOf(replicas.path), share);
      const retained = retain(draft, live, retainedFields);
      const dormant = inherited && isDormant(inherited, templateIds()) ? inherited : undefined;
      const ignored = asked ? [] : Object.keys(own.annotations);
      const names = dormant && live ? withholdAnnotations(draft, ignored, live, dormant) : [];
      const pointers = [
        ...names.map((name) => pointerOf(['metadata', 'annotations', name])),
        ...(dormant && live ? withholdAddresses(draft, live) : []),
      ];
      const overrides = [
        ...overridesMatching(bySelector, member),
        ...(named.get(member.name) ?? []),
      ];
      const overridden = overrides.map(({ path }) => pointerOf(stepsOf(path)));
      const isAsBuilt = (pointer: string): boolean =>
        !overridden.some((it) => overlaps(it, pointer));
      const built = coded('ApplyOverridesFailed', () => {
        const patched = applyPatch(draft, overrides);
        return withIdentity(
          rules ? applyOverrideRules(patched, rules, member) : patched,
          base,
          binding,
        );
      });
      const unknown = dormant?.unknown ?? [];
      for (const field of unknown) removeNamedField(built, field);
      if (dormant) dropShadowedVariables(built);
      const withheld = [
        ...pointers.filter(isAsBuilt),
        ...unknown.map((it) => `unknown field "${it}"`),
      ];
      return {
        object: withheld.length > 0 ? marked(built, templateIds().unscaled) : built,
        // An override may have moved a list's items, or metadata may have been left out.
        retained: retained.filter((it) => isAsBuilt(it) && hasPointer(built, it)),
        overridden,
        withheld,
        withheldAnnotations: names,
      };
    },
  };
}

function readTemplate(type: FederatedType, object: Source, hostNamespace?: KubernetesObject) {
  const { target } = type;
  const template = object.spec?.template ?? {};
  const metadata = template.metadata ?? {};
  if (!isRecord(metadata)) throw new KubeloopError('spec.template.metadata must be a mapping');
  const option = (name: 'followHost' | 'propagateAnnotations' | 'overwrite'): boolean | undefined =>
    flagIn(object.metadata, kubeloopAnnotations[name]) ?? type[name];
  const host =
    isNamespaceKind(target) && option('followHost') ? hostNamespace?.metadata : undefined;
  const withAnnotations = option('propagateAnnotations');
  const stated = (name: string): TextMap =>
    textMap(metadata[name], `spec.template.metadata.${name}`);
  return {
    base: {
      ...template,
      apiVersion: template.apiVersion || target.apiVersion,
      kind: target.kind,
      metadata: {
        ...without(metadata, ['finalizers']),
        name: object.metadata.name,
        namespace: target.scope === 'Namespaced' ? object.metadata.namespace : undefined,
      },
    },
    own: {
      labels: stated('labels'),
      annotations: withAnnotations === false ? {} : sharedAnnotations(stated('annotations')),
    },
    followed: {
      labels: sharedLabels(host?.labels),
      annotations: sharedAnnotations(host?.annotations),
    },
    /** Whether annotations are turned on by name, and so reach an inherited copy too. */
    asked: withAnnotations === true,
    overwrites: option('overwrite') ?? false,
    hasFinalizers: Object.keys(metadata.finalizers ?? {}).length > 0,
  };
}

/** Refuses overrides that change the kind, name or namespace, and sets the marks of a copy. */
function withIdentity(patched: Json, base: Json, binding: string | undefined): Manifest {
  for (const path of [['kind'], ['metadata', 'name'], ['metadata', 'namespace']]) {
    if ((at(patched, ...path) ?? at(base, ...path)) === at(base, ...path)) continue;
    throw new KubeloopError(`an override changes ${path.join('.')}, which cannot be overridden`);
  }
  const metadata = patched.metadata ?? {};
  if (!isRecord(metadata)) throw new KubeloopError('an override makes metadata no mapping');
  const { name, namespace } = base.metadata as ObjectMeta;
  const annotations = {
    ...sharedAnnotations(textMap(metadata.annotations, 'metadata.annotations')),
    ...(binding && { [kubeloopAnnotations.binding]: binding }),
  };
  return {
    ...patched,
    apiVersion: typeof patched.apiVersion === 'string' ? patched.apiVersion : base.apiVersion,
    kind: base.kind,
    metadata: {
      ...without(metadata, [...serverMetadata, 'annotations']),
      name,
      ...(namespace && { namespace }),
      labels: { ...textMap(metadata.labels, 'metadata.labels'), ...managed },
      ...(Object.keys(annotations).length > 0 && { annotations }),
    },
  } as Manifest;
}

function marked(object: Manifest, template: string): Manifest {
  const annotations = {
    ...object.metadata.annotations,
    [kubeloopAnnotations.withheldFrom]: template,
  };
  return { ...object, metadata: { ...object.metadata, annotations } };
}

/** Whether one of two pointers leads to a part of the other's value, or to the same. */
export function overlaps(a: string, b: string): boolean {
  return `${a}/`.startsWith(`${b}/`) || `${b}/`.startsWith(`${a}/`);
}

function hasPointer(object: unknown, pointer: string): boolean {
  const child = (parent: unknown, step: string): unknown =>
    Array.isArray(parent) ? parent[Number(step)] : at(parent, step);
  return stepsOf(pointer).reduce(child, object) !== undefined;
}

function textMap(value: unknown, path: string): TextMap {
  const map = value ?? {};
  if (!isRecord(map)) throw new KubeloopError(`${path} must be a mapping`);
  const wrong = Object.keys(map).find((name) => typeof map[name] !== 'string');
  if (wrong === undefined) return map as TextMap;
  throw new KubeloopError(`${path}.${wrong} must be text; put it in quotes`);
}

/** The kind to write a built object as: a template or an override may choose another version. */
export function versionFor<R extends Resource>(kind: R, { apiVersion }: Manifest): R {
  const [version = '', group = ''] = apiVersion.split('/').reverse();
  if (group === kind.group && /^[a-z0-9-]+$/.test(version))
    return version === kind.version ? kind : { ...kind, version, apiVersion };
  const cause = `apiVersion ${JSON.stringify(apiVersion)} is no version of ${kind.kind}; use ${kind.apiVersion}`;
  throw new PropagationError('ComputeResourceFailed', cause);
}

const serverMetadata = [
  'uid',
  'resourceVersion',
  'generation',
  'creationTimestamp',
  'managedFields',
  'selfLink',
];

/** An object without its status, and without the metadata that servers and controllers maintain. */
export function contentOf(object: KubernetesObject | Manifest): Json {
  const annotations = sharedAnnotations(object.metadata.annotations);
  return {
    ...without({ ...object }, ['status']),
    metadata: {
      ...without({ ...object.metadata }, [...serverMetadata, 'annotations']),
      ...(Object.keys(annotations).length > 0 && { annotations }),
    },
  };
}
