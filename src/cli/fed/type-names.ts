import type { DiscoveredResource } from '../../client/types.js';
import { formatPlural, sameKind, type Resource } from '../../objects/resource.js';
import {
  plainKindsAmong,
  type FederatedType,
  type Host,
  type Types,
} from '../../operators/federation/tools.js';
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

/**
 * What TYPE names: a federated type, the plain objects of a kind, or both. Without it, all that can be
 * in the namespace, or anywhere.
 */
export async function findTypes(
  host: Host,
  name: string | undefined,
  namespace?: string,
): Promise<Types> {
  const served = await host.client.kinds();
  const plain = plainKindsAmong(served);
  if (name === undefined) {
    const fits = ({ scope }: Resource): boolean => !namespace || scope === 'Namespaced';
    const types = await host.visibleTypes();
    return { federated: types.filter((it) => fits(it.federated)), plain: plain.filter(fits) };
  }
  const type = await findEnabledType(host, name, { forTenants: true });
  const kind = type?.name === name ? type.target : findKind(served, name);
  const types = { federated: type ? [type] : [], plain: plain.filter((it) => sameKind(it, kind)) };
  if (type || types.plain.length > 0) return types;
  throw new KubeloopError(`the type ${name} is not enabled; run: kubeloop fed enable ${name}`);
}

/** The words, with a `TYPE/NAME` at this position taken as two, as kubectl does. */
export function splitName(words: readonly string[], at: number): string[] {
  return words.flatMap((word, index) =>
    index === at ? (/^([^/]+)\/(.+)$/.exec(word)?.slice(1) ?? word) : word,
  );
}
