import { stat } from 'node:fs/promises';
import { connectionOf, contextNames } from '../client/kubeconfig/context.js';
import { kubeconfigError } from '../client/kubeconfig/fields.js';
import { kubeconfigPaths, loadKubeconfig } from '../client/kubeconfig/files.js';
import type { ClusterProvider, ClusterSpec } from '../definition/provider.js';
import type { StringMap } from '../objects/types.js';
import { KubeloopError, messageOf } from '../support/errors.js';

export interface KubeconfigContextsOptions extends Pick<ClusterSpec, 'sizeLimit'> {
  /** A path. Default: the files that `KUBECONFIG` lists, or else `~/.kube/config`. */
  readonly kubeconfig?: string;
  /** Which contexts count, by name. Default: all. */
  readonly contexts?: readonly string[] | ((context: string) => boolean);
  labels?(this: void, context: string): StringMap | undefined;
  /** Milliseconds between looks at the file. Default 2 s. */
  readonly interval?: number;
}

/**
 * A member for each context of a kubeconfig, under that context's name. It follows the file.
 *
 * @example
 * ```ts
 * import { kubeconfigContexts } from 'kubeloop/clusters';
 *
 * export const clusters = kubeconfigContexts({ contexts: (name) => name.startsWith('kind-') });
 * ```
 */
export function kubeconfigContexts(options: KubeconfigContextsOptions = {}): ClusterProvider {
  const { kubeconfig, interval = 2000 } = options;
  if (typeof options !== 'object')
    throw new KubeloopError('kubeconfigContexts: pass the path as {kubeconfig: path}');
  if (!Number.isFinite(interval) || interval <= 0)
    throw new KubeloopError('kubeconfigContexts: interval must be milliseconds above 0');
  let last: { stamp: string; specs: readonly ClusterSpec[] } | undefined;
  return {
    name: 'kubeconfig contexts',
    async clusters(ctx) {
      // A file watch would miss a replaced link, which is how a mounted Secret changes.
      ctx.requeueAfter(interval);
      const stamp = (await Promise.all(kubeconfigPaths({ kubeconfig }).map(stampOf))).join();
      if (last?.stamp !== stamp) last = { stamp, specs: await specsOf(options) };
      return last.specs;
    },
  };
}

function stampOf(path: string): Promise<string> {
  return stat(path, { bigint: true }).then(
    ({ ino, size, ctimeNs }) => `${ino} ${size} ${ctimeNs}`,
    () => 'unreadable',
  );
}

async function specsOf(options: KubeconfigContextsOptions): Promise<ClusterSpec[]> {
  const { kubeconfig, contexts = () => true, labels, sizeLimit } = options;
  const config = await loadKubeconfig({ kubeconfig });
  const all = contextNames(config).filter(Boolean);
  // A file that is being written is empty for a moment, which must not make every member leave.
  if (all.length === 0) throw kubeconfigError(config.source, 'it defines no context; add one');
  const names = typeof contexts === 'function' ? all.filter((it) => contexts(it)) : contexts;
  return names.map((name) => {
    const spec = { name, labels: labels?.(name), sizeLimit };
    try {
      return { ...spec, connection: connectionOf(config, name) };
    } catch (error) {
      return { ...spec, disabled: messageOf(error) };
    }
  });
}
