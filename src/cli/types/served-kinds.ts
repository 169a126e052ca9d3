import { field, isRecord, jsonEqual, valueAt } from '../../objects/json.js';
import type { Manifest } from '../../objects/manifests.js';
import {
  byPreference,
  formatPlural,
  namesProblem,
  type ResourceNames,
} from '../../objects/resource.js';
import { KubeloopError } from '../../support/errors.js';
import { descriptionOf, rootShape, type ObjectShape } from './shape.js';

/** One served version of a CRD. */
export interface ServedKind {
  readonly names: ResourceNames;
  /** The version that a server prefers among those of its CRD. */
  readonly preferred: boolean;
  readonly subresources: readonly string[];
  readonly description: string;
  /** The warning, which may be empty, of a deprecated version. */
  readonly deprecated?: string;
  readonly shape: ObjectShape;
}

export interface SourcedCrd {
  readonly source: string;
  readonly manifest: Pick<Manifest, 'apiVersion' | 'metadata'>;
}

const crdVersion = 'apiextensions.k8s.io/v1';

/** The kinds that CRDs serve, in an order that does not depend on theirs. A CRD may come twice. */
export function servedKinds(
  crds: readonly SourcedCrd[],
  note: (text: string) => void,
): ServedKind[] {
  const byName = new Map<string, { source: string; kinds: ServedKind[] }>();
  for (const { source, manifest } of crds) {
    const label = `${source}: the CRD ${manifest.metadata.name ?? 'with no name'}`;
    const kinds = within(label, () => kindsOf(manifest));
    if (!kinds[0]) {
      note(`${label} serves no version, and is left out`);
      continue;
    }
    const { group, plural } = kinds[0].names;
    const name = `${group} ${plural}`;
    const earlier = byName.get(name);
    if (earlier && !jsonEqual(earlier.kinds, kinds)) {
      throw new KubeloopError(
        `the CRD ${formatPlural({ group, plural })} is in ${earlier.source} and, with other contents, in ${source}; give one of the two`,
      );
    }
    byName.set(name, { source, kinds });
  }
  return [...byName.keys()].sort().flatMap((name) => byName.get(name)!.kinds);
}

function kindsOf(crd: SourcedCrd['manifest']): ServedKind[] {
  if (crd.apiVersion !== crdVersion) {
    throw new KubeloopError(
      `it is ${crd.apiVersion}, and servers take only ${crdVersion} since Kubernetes 1.22; get a newer file, or read it from a cluster`,
    );
  }
  const spec = field(crd, 'spec');
  const versions = field(spec, 'versions');
  if (!Array.isArray(versions) || !versions.every(isRecord) || versions.length === 0) {
    throw new KubeloopError('spec.versions must list its versions');
  }
  const served = versions.filter((version) => {
    if (typeof (version.served ?? false) === 'boolean') return version.served;
    throw new KubeloopError('served must be true or false, without quotes');
  });
  if (new Set(served.map(({ name }) => name)).size < served.length) {
    throw new KubeloopError('spec.versions lists a version twice');
  }
  // A CRD from before structural schemas may have none, and drops no field.
  const keepsAll = field(spec, 'preserveUnknownFields') === true;
  return served
    .map((version) => {
      const names = namesOf(spec, version.name);
      const schema = valueAt(version, ['schema', 'openAPIV3Schema']) ?? (keepsAll ? {} : undefined);
      if (!schema) throw new KubeloopError(`${names.version} has no schema.openAPIV3Schema`);
      const { deprecated, deprecationWarning: warning } = version;
      return {
        names,
        subresources: ['status', 'scale'].filter((name) => field(version.subresources, name)),
        description: descriptionOf(schema),
        deprecated: deprecated === true ? (typeof warning === 'string' ? warning : '') : undefined,
        shape: within(names.version, () => rootShape(schema, keepsAll)),
      };
    })
    .sort((a, b) => byPreference(a.names.version, b.names.version))
    .map((kind, at) => ({ ...kind, preferred: at === 0 }));
}

function namesOf(spec: unknown, version: unknown): ResourceNames {
  const names = {
    group: field(spec, 'group') || undefined,
    version,
    kind: valueAt(spec, ['names', 'kind']),
    plural: valueAt(spec, ['names', 'plural']),
    scope: field(spec, 'scope'),
  };
  const problem = namesProblem(names);
  if (problem) throw new KubeloopError(problem);
  return names as ResourceNames;
}

function within<T>(label: string, read: () => T): T {
  try {
    return read();
  } catch (cause) {
    if (!(cause instanceof KubeloopError)) throw cause;
    throw new KubeloopError(`${label}: ${cause.message}`, { cause });
  }
}
