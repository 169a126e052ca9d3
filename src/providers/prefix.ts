import type { ClusterProvider, ClusterSpec } from '../definition/provider.js';

/**
 * Puts a text before the names of a provider's members, so that they differ from another's.
 *
 * @example
 * ```ts
 * import { kubeconfigSecrets, withPrefix } from 'kubeloop/clusters';
 *
 * export const clusters = [
 *   withPrefix('eu-', kubeconfigSecrets({ namespace: 'fleet-eu' })),
 *   withPrefix('us-', kubeconfigSecrets({ namespace: 'fleet-us' })),
 * ];
 * ```
 */
export function withPrefix(prefix: string, provider: ClusterProvider): ClusterProvider {
  // The same spec maps to the same renamed object, so the runtime sees at once that it is
  // unchanged.
  const renamed = new WeakMap<ClusterSpec, ClusterSpec>();
  const originals = new WeakMap<ClusterSpec, ClusterSpec>();
  const rename = (original: ClusterSpec): ClusterSpec => {
    const spec = renamed.get(original) ?? { ...original, name: `${prefix}${original.name}` };
    renamed.set(original, spec);
    originals.set(spec, original);
    return spec;
  };
  return {
    ...provider,
    name: `${prefix}${provider.name}`,
    async clusters(ctx) {
      const previous = ctx.previous.flatMap((spec) => originals.get(spec) ?? []);
      return (await provider.clusters({ ...ctx, previous })).map(rename);
    },
  };
}
