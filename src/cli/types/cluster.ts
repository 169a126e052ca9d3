import { CustomResourceDefinition } from '../../api/apiextensions/v1.js';
import { createClient, resolveConnection, type ConnectOptions } from '../../client/client.js';
import type { Client } from '../../client/types.js';
import { formatPlural } from '../../objects/resource.js';
import { KubeloopError } from '../../support/errors.js';
import { isNamed } from '../kind-names.js';
import type { SourcedCrd } from './served-kinds.js';

/** The CRDs of a cluster that these names stand for. With no name, all. */
export async function readClusterCrds(
  names: readonly string[],
  { kubeconfig, context }: ConnectOptions,
): Promise<SourcedCrd[]> {
  const connection = await resolveConnection({ kubeconfig, context });
  const source = `the cluster at ${new URL(connection.server).origin}`;
  const client = createClient({ connection });
  try {
    // A cluster's CRDs can take hundreds of megabytes, so only the chosen ones are fetched.
    const listed = await client.list(CustomResourceDefinition, { metadataOnly: true });
    const installed = listed.map(({ metadata }) => metadata.name);
    if (installed.length === 0) throw new KubeloopError(`${source} has no CRDs`);
    const chosen = new Set(names.length > 0 ? [] : installed);
    for (const name of names) {
      const found = await crdsNamed(name, installed, client);
      if (found.length === 0) {
        throw new KubeloopError(
          `${source} has no CRD, group or custom kind named "${name}"; "kubectl get crds" lists them, and built-in kinds are in kubeloop/api`,
        );
      }
      for (const crd of found) chosen.add(crd);
    }
    const crds: SourcedCrd[] = [];
    for (const name of chosen) {
      const manifest = await client.get(CustomResourceDefinition, name);
      if (!manifest) throw new KubeloopError(`${source}: the CRD ${name} was just deleted`);
      crds.push({ source, manifest });
    }
    return crds;
  } finally {
    client.close();
  }
}

/** By a CRD's name, by its group or a domain above that, or else as kubectl names a kind. */
async function crdsNamed(name: string, installed: string[], client: Client): Promise<string[]> {
  const inDomain = name.includes('.')
    ? installed.filter((it) => `.${it}`.endsWith(`.${name}`))
    : [];
  if (inDomain.length > 0) return inDomain;
  const kinds = (await client.kinds()).filter((kind) => isNamed(kind, name));
  return kinds.map(formatPlural).filter((crd) => installed.includes(crd));
}
