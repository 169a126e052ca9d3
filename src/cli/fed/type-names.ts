import type { DiscoveredResource } from '../../client/types.js';
import { formatPlural, sameKind } from '../../objects/resource.js';
import type { FederatedType, Host } from '../../operators/federation/tools.js';
import { KubeloopError } from '../../support/errors.js';
import { isNamed } from '../kind-names.js';

/** The kind that TYPE names. If several groups have it, the core group wins. */
export function findKind(kinds: readonly DiscoveredResource[], type: string): DiscoveredResource {
  const found = kinds.filter((kind) => isNamed(kind, type));
  const chosen = found.length === 1 ? found[0] : found.find(({ group }) => group === '');
  if (chosen) return chosen;
  throw new KubeloopError(
    found.length === 0
      ? `the host has no type "${type}"; kubectl api-resources lists them`
      : `the type "${type}" is ambiguous; name one of ${found.map(formatPlural).join(', ')}`,
  );
}

/** The enabled type that TYPE names, by its own name, its target kind or its federated kind. */
export async function findEnabledType(
  host: Host,
  name: string,
  { forTenants = false } = {},
): Promise<FederatedType | undefined> {
  const types = await (forTenants ? host.visibleTypes() : host.types());
  const exact = types.find((type) => type.name === name);
  if (exact) return exact;
  const kind = findKind(await host.client.kinds(), name);
  return types.find((it) => sameKind(it.target, kind) || sameKind(it.federated, kind));
}

export async function findType(
  host: Host,
  name: string,
  options?: { readonly forTenants: boolean },
): Promise<FederatedType> {
  const type = await findEnabledType(host, name, options);
  if (type) return type;
  throw new KubeloopError(`the type ${name} is not enabled; run: kubeloop fed enable ${name}`);
}
