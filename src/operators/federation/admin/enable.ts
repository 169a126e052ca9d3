import { CustomResourceDefinition } from '../../../api/apiextensions/v1.js';
import {
  KubeloopError,
  type Client,
  type DiscoveredResource,
  type Resource,
} from '../../../index.js';
import { findCondition, isConditionTrue } from '../../../status.js';
import { isRecord } from '../../shared.js';
import { FederatedTypeConfig } from '../api/core.js';
import {
  defaultFederatedApi,
  federatedKind,
  typeConfigOf,
  typeNameOf,
  type FederatedObject,
} from '../api/federated.js';
import { at } from '../rules/json.js';
import { checkTypeConfig } from '../rules/type-config.js';
import { waitFor, type Host, type HostOptions } from './host.js';

/** The objects that turn propagation on for a kind. */
export interface TypePlan {
  readonly federated: Resource<FederatedObject>;
  readonly config: ReturnType<typeof typeConfigOf>;
  readonly crd: ReturnType<HostOptions['crdOf']>;
}

/** Writes nothing. Throws if the FederatedTypeConfig would be invalid. */
export async function planType(
  host: Host,
  target: DiscoveredResource,
  api = defaultFederatedApi,
): Promise<TypePlan> {
  const { shortNames } = target;
  const hasReplicas = await hasReplicaCount(host.client, target);
  const federated = federatedKind(target, { ...api, shortNames, hasReplicas });
  const config = typeConfigOf(target, federated, host.namespace);
  checkTypeConfig(config);
  return { federated, config, crd: host.options.crdOf(federated) };
}

/**
 * Installs the federated kind's CRD, waits until it is served, and then writes the
 * FederatedTypeConfig.
 */
export async function enableType(host: Host, { federated, config, crd }: TypePlan): Promise<void> {
  const name = config.metadata.name!;
  const refuse = (cause: string): never => {
    throw new KubeloopError(`cannot enable ${name}: ${cause}`);
  };
  for (const other of await host.types()) {
    const hasThatCrd = typeNameOf(other.federated) === crd.metadata.name;
    if (other.name !== name && hasThatCrd)
      refuse(`${other.name} uses the CRD ${crd.metadata.name}; choose another --federated-group`);
    if (other.name === name && !(hasThatCrd && other.federated.version === federated.version))
      refuse(
        `its federated type is ${other.federated.kind} in ${other.federated.apiVersion}, and cannot change; disable it first`,
      );
  }
  await host.ensure(CustomResourceDefinition, crd);
  const isServed = async (): Promise<boolean> => {
    const stored = await host.client.get(CustomResourceDefinition, crd);
    const names = stored && findCondition(stored, 'NamesAccepted');
    if (names?.status === 'False') refuse(`its CRD cannot be served: ${names.message}`);
    return stored !== undefined && isConditionTrue(stored, 'Established');
  };
  if (!host.dryRun && !(await waitFor(30_000, isServed)))
    refuse('its CRD was not served within 30s');
  await host.ensure(FederatedTypeConfig, { ...config, metadata: host.own(name) });
}

/**
 * Whether the kind has an integer `spec.replicas`. Without an OpenAPI schema, a `scale` subresource
 * is taken to mean so.
 */
async function hasReplicaCount(client: Client, target: DiscoveredResource): Promise<boolean> {
  const path = `/openapi/v3/${target.group ? 'apis' : 'api'}/${target.apiVersion}`;
  const schemas = at(await client.request(path).catch(() => {}), 'components', 'schemas');
  const root = Object.values(isRecord(schemas) ? schemas : {}).find(
    (it) => at(firstOf(at(it, 'x-kubernetes-group-version-kind')), 'kind') === target.kind,
  );
  const spec = at(root, 'properties', 'spec');
  const reference = at(spec, '$ref') ?? at(firstOf(at(spec, 'allOf')), '$ref');
  const resolved = typeof reference === 'string' ? at(schemas, reference.split('/').at(-1)!) : spec;
  const isInteger = at(resolved, 'properties', 'replicas', 'type') === 'integer';
  return at(resolved, 'properties') ? isInteger : target.subresources.includes('scale');
}

function firstOf(list: unknown): unknown {
  return Array.isArray(list) ? list[0] : undefined;
}
