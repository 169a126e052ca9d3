import { CustomResourceDefinition } from '../../api/apiextensions/v1.js';
import type { Client } from '../../client/types.js';
import type { Crd } from '../../deploy/crd-changes.js';
import { isRecord, valueAt } from '../../objects/json.js';
import type { Manifest } from '../../objects/manifests.js';
import { formatPlural, type Resource } from '../../objects/resource.js';
import type { UnknownObject } from '../../objects/types.js';
import { KubeloopError } from '../../support/errors.js';
import { labelOf, readManifests } from '../manifest-files.js';

/** What the code's CRDs are compared with: a cluster, or files. */
export interface Installed {
  readonly label: string;
  /** Absent for files. */
  readonly client?: Client;
  /** The names of the CRDs that a release would remove by leaving them out. */
  readonly released: readonly string[];
  crd(name: string): Promise<Crd | undefined>;
  objects(kind: Resource<UnknownObject>): AsyncIterable<readonly UnknownObject[]>;
}

export function inCluster(client: Client, label: string): Installed {
  return {
    label,
    client,
    // Other operators may have kinds in the same group.
    released: [],
    crd: (name) => client.get(CustomResourceDefinition, name),
    async *objects(kind) {
      for await (const { items } of client.pages(kind, { pageSize: 100 })) yield items;
    },
  };
}

/** The CRDs in files. Objects of their kinds in the same files stand for the stored ones. */
export async function inFiles(paths: readonly string[]): Promise<Installed> {
  const label = paths.map(labelOf).join(', ');
  const crds = new Map<string, Crd>();
  const objects: Manifest[] = [];
  for await (const { source, manifest } of readManifests(paths, true)) {
    if (manifest.kind !== CustomResourceDefinition.kind) objects.push(manifest);
    else {
      const crd = checked(manifest, source);
      const name = formatPlural({ group: crd.spec.group, plural: crd.spec.names.plural });
      if (crds.has(name))
        throw new KubeloopError(
          `${source}: the CRD ${name} is given twice; give one release's files`,
        );
      crds.set(name, crd);
    }
  }
  if (crds.size === 0) throw new KubeloopError(`${label} holds no CustomResourceDefinition`);
  return {
    label,
    released: [...crds.keys()],
    crd: async (name) => crds.get(name),
    async *objects({ apiVersion, kind }) {
      yield objects.filter(
        (it) => it.apiVersion === apiVersion && it.kind === kind,
      ) as UnknownObject[];
    },
  };
}

function checked(manifest: Manifest, source: string): Crd {
  const { apiVersion } = CustomResourceDefinition;
  const subject = `${source}: the CRD ${manifest.metadata.name ?? ''}`;
  if (manifest.apiVersion !== apiVersion)
    throw new KubeloopError(`${subject} is ${manifest.apiVersion}; only ${apiVersion} is read`);
  const missing = ['group', 'scope', 'names.kind', 'names.plural', 'versions.0.name'].find(
    (path) => typeof valueAt(manifest.spec, path.split('.')) !== 'string',
  );
  const versions = valueAt(manifest.spec, ['versions']);
  if (missing || !Array.isArray(versions) || !versions.every(isRecord))
    throw new KubeloopError(`${subject} lacks spec.${missing ?? 'versions'}`);
  return manifest as unknown as Crd;
}
