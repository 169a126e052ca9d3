import { isDeepStrictEqual } from 'node:util';
import {
  KubeloopError,
  type KubernetesObject,
  type ObjectMeta,
  type Resource,
} from '../../../index.js';
import type { Manifest } from '../../../yaml.js';
import { isRecord } from '../../shared.js';
import { isNamespaceKind, type FederatedObject } from '../api/federated.js';
import { kubeloopAnnotations, managed, managedLabel } from '../api/names.js';
import { flagIn } from './annotations.js';
import { coded, PropagationError } from './errors.js';
import { hashOf } from './hashes.js';
import { applyPatch } from './json-patch.js';
import { at, copyOf, without, type Json } from './json.js';
import { namedOverrides, overridesMatching, selectorOverrides } from './overrides.js';
import type { Member } from './placement.js';
import { retain, retainRevision } from './retention.js';
import type { FederatedType } from './type-config.js';

/** Builds each member's copy of one federated object. Its errors are PropagationErrors. */
export interface ObjectBuilder {
  /** Parts of the template that are not propagated. */
  readonly dropped: readonly ('annotations' | 'finalizers')[];
  /**
   * A hash of the inputs to a member's copy that KubeFed's two hashes do not cover. Empty if there
   * are none.
   */
  extrasOf(member: Member): string;
  /** The object to create or, given the member's present one, to put in its place. */
  build(member: Member, live?: KubernetesObject): Manifest;
}

type Source = Pick<FederatedObject, 'spec'> & { readonly metadata: ObjectMeta };
type TextMap = Readonly<Record<string, string>>;

/** Labels and annotations that describe one cluster's object, and so are never propagated. */
const localLabels = ['kubernetes.io/metadata.name', managedLabel];
const localAnnotations = [
  'kubectl.kubernetes.io/last-applied-configuration',
  kubeloopAnnotations.propagated,
];

export function builderOf(
  type: FederatedType,
  object: Source,
  hostNamespace?: KubernetesObject,
): ObjectBuilder {
  const read = (followed: KubernetesObject | undefined) =>
    coded('ComputeResourceFailed', () => readTemplate(type, object, followed));
  const template = read(hostNamespace);
  const [named, bySelector] = coded(
    'ApplyOverridesFailed',
    () => [namedOverrides(object.spec?.overrides), selectorOverrides(object.metadata)] as const,
  );
  const retention = { retainReplicas: object.spec?.retainReplicas, fields: type.retainFields };
  return {
    dropped: template.dropped,
    extrasOf(member) {
      const { annotations, inherited } = template;
      const extras = [overridesMatching(bySelector, member), annotations, inherited];
      return extras.some((it) => Object.keys(it).length > 0) ? hashOf(extras).slice(0, 16) : '';
    },
    build(member, live) {
      const isHost = live !== undefined && live.metadata.uid === hostNamespace?.metadata.uid;
      // Where the host is a member, its Namespace is both source and copy. An older read of it
      // would undo an edit.
      const { base, annotations } = isHost ? read(live) : template;
      const draft = copyOf(base);
      if (live) coded('FieldRetentionFailed', () => retain(draft, live, retention));
      // The host's own annotations are the source, and must not be taken for propagated ones.
      annotate(draft, annotations, { tracked: !isHost });
      const overrides = [
        ...overridesMatching(bySelector, member),
        ...(named.get(member.name) ?? []),
      ];
      return coded('ApplyOverridesFailed', () => {
        const patched = applyPatch(draft, overrides);
        if (live) retainRevision(patched, live);
        return withIdentity(patched, base, live);
      });
    },
  };
}

function readTemplate(type: FederatedType, object: Source, hostNamespace?: KubernetesObject) {
  const { target } = type;
  const template = object.spec?.template ?? {};
  const metadata = template.metadata ?? {};
  if (!isRecord(metadata)) throw new KubeloopError('spec.template.metadata must be a mapping');
  const option = (name: 'followHost' | 'propagateAnnotations'): boolean =>
    flagIn(object.metadata, kubeloopAnnotations[name]) ?? type[name];
  const host =
    isNamespaceKind(target) && option('followHost') ? hostNamespace?.metadata : undefined;
  const withAnnotations = option('propagateAnnotations');
  const own = (name: string): TextMap => textMap(metadata[name], `spec.template.metadata.${name}`);

  const inherited = without(host?.labels, localLabels);
  const base: Json = {
    ...template,
    apiVersion: template.apiVersion || target.apiVersion,
    kind: target.kind,
    metadata: {
      ...without(metadata, ['annotations', 'finalizers']),
      name: object.metadata.name,
      namespace: target.scope === 'Namespaced' ? object.metadata.namespace : undefined,
      labels: metadata.labels || host ? { ...inherited, ...own('labels') } : undefined,
    },
  };
  const annotations = { ...host?.annotations, ...(withAnnotations && own('annotations')) };
  return {
    base,
    inherited,
    annotations: without(annotations, localAnnotations),
    dropped: (['annotations', 'finalizers'] as const).filter(
      (name) =>
        Object.keys(metadata[name] ?? {}).length > 0 &&
        !(name === 'annotations' && withAnnotations),
    ),
  };
}

/** Merges annotations with the member's own, and removes those that are no longer given. */
function annotate(draft: Json, given: TextMap, { tracked }: { tracked: boolean }): void {
  const metadata = draft.metadata as { annotations?: TextMap };
  const earlier = metadata.annotations?.[kubeloopAnnotations.propagated]?.split(',') ?? [];
  const names = Object.keys(given).sort();
  if (names.length + earlier.length === 0) return;
  metadata.annotations = {
    ...without(metadata.annotations, [...earlier, kubeloopAnnotations.propagated]),
    ...given,
    ...(tracked && names.length > 0 && { [kubeloopAnnotations.propagated]: names.join(',') }),
  };
}

/** Refuses overrides that change the kind, name or namespace, and sets the managed label. */
function withIdentity(patched: Json, base: Json, live: KubernetesObject | undefined): Manifest {
  for (const path of [['kind'], ['metadata', 'name'], ['metadata', 'namespace']]) {
    if ((at(patched, ...path) ?? at(base, ...path)) === at(base, ...path)) continue;
    throw new KubeloopError(`an override changes ${path.join('.')}, which cannot be overridden`);
  }
  const metadata = patched.metadata ?? {};
  if (!isRecord(metadata)) throw new KubeloopError('an override makes metadata no mapping');
  const { name, namespace } = base.metadata as ObjectMeta;
  return {
    ...patched,
    apiVersion: typeof patched.apiVersion === 'string' ? patched.apiVersion : base.apiVersion,
    kind: base.kind,
    metadata: {
      ...without(metadata, ['resourceVersion']),
      name,
      ...(namespace && { namespace }),
      ...(live && { resourceVersion: live.metadata.resourceVersion }),
      labels: { ...textMap(metadata.labels, 'metadata.labels'), ...managed },
    },
  } as Manifest;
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

export function hasSameMetadata(built: Manifest, live: KubernetesObject): boolean {
  return (['labels', 'annotations'] as const).every((name) =>
    isDeepStrictEqual(built.metadata[name] ?? {}, live.metadata[name] ?? {}),
  );
}

const serverMetadata = [
  'uid',
  'resourceVersion',
  'generation',
  'creationTimestamp',
  'managedFields',
  'selfLink',
];

/** An object without its status, and without the metadata that the server maintains. */
export function contentOf(object: KubernetesObject | Manifest): Json {
  return {
    ...without({ ...object }, ['status']),
    metadata: without({ ...object.metadata }, serverMetadata),
  };
}
