import { Secret } from '../api/core/v1.js';
import type { ClusterProvider, ClusterSpec } from '../definition/provider.js';
import type { LabelQuery } from '../objects/selectors.js';
import { checkNamespace, defineProvider } from './define.js';
import { kubeconfigReader, type SecretTrust } from './secret-kubeconfig.js';

export interface KubeconfigSecretsOptions extends SecretTrust, Pick<ClusterSpec, 'sizeLimit'> {
  readonly namespace: string;
  /** Which Secrets count. Default `sigs.k8s.io/multicluster-runtime-kubeconfig=true`. */
  readonly labels?: LabelQuery;
  /** The key that holds the kubeconfig. Default `kubeconfig`. */
  readonly key?: string;
}

/**
 * A member for each labelled Secret in a namespace of the hub, with that Secret's name and labels.
 *
 * @example
 * ```ts
 * import { kubeconfigSecrets } from 'kubeloop/clusters';
 *
 * export const clusters = kubeconfigSecrets({ namespace: 'fleet' });
 * ```
 */
export function kubeconfigSecrets(options: KubeconfigSecretsOptions): ClusterProvider {
  const {
    namespace,
    labels = { 'sigs.k8s.io/multicluster-runtime-kubeconfig': 'true' },
    key = 'kubeconfig',
    sizeLimit,
    ...trust
  } = options ?? {};
  checkNamespace('kubeconfigSecrets', namespace);
  const read = kubeconfigReader(key, trust);
  return defineProvider({
    name: `Secrets in ${namespace}`,
    uses: [{ kind: Secret, namespaces: [namespace], labels, cache: 'full', readOnly: true }],
    async clusters(ctx) {
      const secrets = await ctx.list(Secret, { namespace, labels });
      return Promise.all(
        secrets.map(async (secret) => {
          const { name, uid, labels } = secret.metadata;
          return { name, uid, labels, sizeLimit, ...(await read(secret, ctx)) };
        }),
      );
    },
  });
}
