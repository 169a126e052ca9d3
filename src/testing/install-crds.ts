import { readdir, readFile, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { CustomResourceDefinition } from '../api/apiextensions/v1.js';
import type { CallOptions, Client } from '../client/types.js';
import { crdsOf } from '../deploy/crds.js';
import { findCondition, isConditionTrue } from '../objects/conditions.js';
import { field } from '../objects/json.js';
import { isResource, type Resource } from '../objects/resource.js';
import type { Draft } from '../objects/types.js';
import { codeOf, KubeloopError, messageOf } from '../support/errors.js';
import { waitUntil } from './wait.js';

/** A descriptor, a CustomResourceDefinition, or the path of a YAML or JSON file or of a folder. */
export type CrdSource = Resource | { readonly kind?: string } | string | URL;

type Crd = Draft<CustomResourceDefinition>;

/** Creates or updates CRDs, and resolves to them once every served version can be used. */
export async function installCrds(
  client: Client,
  sources: readonly CrdSource[],
  { signal }: CallOptions = {},
): Promise<CustomResourceDefinition[]> {
  const options = { signal, fieldManager: 'kubeloop-testing' };
  const applied: CustomResourceDefinition[] = [];
  for (const crd of await loadCrds(sources)) {
    applied.push(await client.apply(CustomResourceDefinition, crd, options));
  }
  const served: CustomResourceDefinition[] = [];
  for (let crd of applied) {
    const isReady = async (): Promise<boolean> => {
      crd = (await client.get(CustomResourceDefinition, crd, { signal })) ?? crd;
      return isEstablished(crd) && isDiscovered(client, crd, signal);
    };
    await waitUntil(`the CRD ${crd.metadata.name} to be served`, isReady, signal);
    served.push(crd);
  }
  return served;
}

/** The CRD objects that the sources stand for. */
export async function loadCrds(sources: readonly CrdSource[]): Promise<Crd[]> {
  const descriptors: Resource[] = [];
  const crds: Crd[] = [];
  for (const [index, source] of sources.entries()) {
    if (typeof source === 'string') crds.push(...(await readCrds(source)));
    else if (source instanceof URL) crds.push(...(await readCrds(fileURLToPath(source))));
    else if (isResource(source)) descriptors.push(source);
    else if (isCrd(source)) crds.push(source);
    else {
      throw new KubeloopError(
        `crds[${index}] is not a descriptor, a CustomResourceDefinition or a path`,
      );
    }
  }
  return [...crdsOf(descriptors), ...crds];
}

function isCrd(value: unknown): value is Crd {
  return field(value, 'kind') === CustomResourceDefinition.kind;
}

async function readCrds(path: string): Promise<Crd[]> {
  const { parseObjects } = await import('../objects/yaml.js');
  const crds: Crd[] = [];
  try {
    for (const file of await filesAt(path)) {
      crds.push(...parseObjects(await readFile(file), file).filter(isCrd));
    }
  } catch (error) {
    if (!codeOf(error)) throw error;
    throw new KubeloopError(`cannot read CRDs from ${path}: ${messageOf(error)}`, { cause: error });
  }
  if (crds.length === 0) throw new KubeloopError(`${path} holds no CustomResourceDefinition`);
  return crds;
}

async function filesAt(path: string): Promise<string[]> {
  if (!(await stat(path)).isDirectory()) return [path];
  return (await readdir(path))
    .filter((name) => /^(?!\.|kustomiz).*\.(?:ya?ml|json)$/i.test(name))
    .sort()
    .map((name) => join(path, name));
}

function isEstablished(crd: CustomResourceDefinition): boolean {
  const names = findCondition(crd, 'NamesAccepted');
  if (names?.status === 'False') {
    throw new KubeloopError(`the CRD ${crd.metadata.name} cannot be served: ${names.message}`);
  }
  return isConditionTrue(crd, 'Established');
}

interface AggregatedDiscovery {
  readonly items?: readonly {
    readonly metadata: { readonly name: string };
    readonly versions?: readonly {
      readonly version: string;
      readonly resources?: readonly { readonly resource: string }[];
    }[];
  }[];
}

const aggregated = 'application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList';

/** The summary that kubectl reads is the last thing to learn of a CRD, where a server has one. */
async function isDiscovered(
  client: Client,
  { spec: { group, names, versions } }: CustomResourceDefinition,
  signal: AbortSignal | undefined,
): Promise<boolean> {
  const headers = { accept: `${aggregated},application/json` };
  const { items } = await client.request<AggregatedDiscovery>('/apis', { headers, signal });
  const listed = items?.find(({ metadata }) => metadata.name === group)?.versions;
  for (const { name } of versions.filter(({ served }) => served)) {
    const resources = listed?.find(({ version }) => version === name)?.resources;
    if (items && !resources?.some(({ resource }) => resource === names.plural)) return false;
    if (!(await client.kind({ group, kind: names.kind, version: name }, { signal }))) return false;
  }
  return true;
}
