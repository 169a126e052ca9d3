import type { ClusterProvider, ClusterSpec } from '../definition/provider.js';

/** Puts a text before the names of a provider's members, so that they differ from another's. */
export function withPrefix(prefix: string, provider: ClusterProvider): ClusterProvider {
  // A spec that is given again keeps its identity, which spares the runtime a comparison.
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
