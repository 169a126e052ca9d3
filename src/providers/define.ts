import { entryProblem } from '../definition/define-controller.js';
import type { ClusterProvider } from '../definition/provider.js';
import { isDnsLabel } from '../objects/names.js';
import { KubeloopError } from '../support/errors.js';

/**
 * Describes a source of member clusters, for an operator's `clusters`. It runs again when something
 * that it read changes. If it throws, its last list of members stays in use.
 *
 * @example
 * ```ts
 * import { ConfigMap } from 'kubeloop/api/core/v1';
 * import { defineProvider } from 'kubeloop/clusters';
 *
 * export const clusters = defineProvider({
 *   name: 'inventory',
 *   uses: [{ kind: ConfigMap, namespaces: ['fleet'], readOnly: true }],
 *   async clusters(ctx) {
 *     const inventory = await ctx.get(ConfigMap, { namespace: 'fleet', name: 'servers' });
 *     if (!inventory) throw new Error('the ConfigMap fleet/servers does not exist');
 *     return Object.entries(inventory.data ?? {}).map(([name, server]) => ({
 *       name,
 *       connection: { server, credentials: { tokenFile: `/etc/fleet/${name}` } },
 *     }));
 *   },
 * });
 * ```
 */
export function defineProvider(provider: ClusterProvider): ClusterProvider {
  const problem = problemOf(provider);
  if (problem) throw new KubeloopError(`defineProvider(${provider.name ?? ''}): ${problem}`);
  return Object.freeze({ ...provider });
}

function problemOf(provider: ClusterProvider): string | undefined {
  const { name, uses = [] } = provider;
  if (typeof name !== 'string' || name === '') return 'name must be a text such as "inventory"';
  if (typeof provider.clusters !== 'function') return 'clusters must be a function';
  if (!Array.isArray(uses)) return 'uses must be an array of kinds';
  return uses.map((entry, at) => entryProblem(`uses[${at}]`, entry)).find(Boolean);
}

export function checkNamespace(provider: string, namespace: string): void {
  if (typeof namespace === 'string' && isDnsLabel(namespace)) return;
  throw new KubeloopError(`${provider}: namespace must name one, such as {namespace: "fleet"}`);
}
