import { fileURLToPath } from 'node:url';
import { CustomResourceDefinition } from '../api/apiextensions/v1.js';
import type { CallOptions, Client, WriteOptions } from '../client/types.js';
import { crdsOf } from '../deploy/crds.js';
import { findCondition, formatTime, isConditionTrue } from '../objects/conditions.js';
import { isResource, type Resource } from '../objects/resource.js';
import { KubeloopError } from '../support/errors.js';
import { isCrd, readCrds, type Crd } from './crd-files.js';
import { waitUntil } from './wait.js';

/** A descriptor, a CustomResourceDefinition, or the path of a YAML or JSON file or of a folder. */
export type CrdSource = Resource | { readonly kind?: string } | string | URL;

/** The field manager of everything that the test clusters write. */
export const fieldManager = 'kubeloop-testing';

/**
 * Creates or updates CRDs, and resolves to them once every served version can be used.
 *
 * @example
 * ```ts
 * import { installCrds, startFakeCluster } from 'kubeloop/testing';
 *
 * const cluster = await startFakeCluster();
 * await installCrds(cluster.client, ['config/crds']);
 * await cluster.stop();
 * ```
 */
export async function installCrds(
  client: Client,
  sources: readonly CrdSource[],
  { signal }: CallOptions = {},
): Promise<CustomResourceDefinition[]> {
  return applyCrds(client, await loadCrds(sources), { signal, fieldManager });
}

/** `installCrds` for objects, under a field manager of the caller's. */
export async function applyCrds(
  client: Client,
  crds: readonly Crd[],
  options: WriteOptions,
): Promise<CustomResourceDefinition[]> {
  const { signal } = options;
  const applied: CustomResourceDefinition[] = [];
  for (const crd of crds) {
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

/**
 * Moves a CRD's conditions into the past, because a server delays each create by two seconds while
 * the CRD has been established for under five.
 */
export async function backdate(
  client: Client,
  crd: CustomResourceDefinition,
  options: CallOptions,
): Promise<void> {
  const lastTransitionTime = formatTime(new Date(Date.now() - 10_000));
  const established = findCondition(crd, 'Established')?.lastTransitionTime;
  if (established && established <= lastTransitionTime) return;
  const conditions = crd.status?.conditions?.map((it) => ({ ...it, lastTransitionTime }));
  await client.patch(
    CustomResourceDefinition,
    crd,
    { status: { conditions } },
    { ...options, subresource: 'status' },
  );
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

/**
 * Whether discovery lists every served version. Aggregated discovery, which kubectl reads, is the
 * last to learn of a CRD, so it is checked too where the server has it.
 */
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
