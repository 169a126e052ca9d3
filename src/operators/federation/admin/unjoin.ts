import { Secret } from '../../../api/core/v1.js';
import { KubeloopError, type Connection } from '../../../index.js';
import { keyOf, messageOf } from '../../shared.js';
import { KubeFedCluster } from '../api/core.js';
import { accountObjects, grantsOf } from './account.js';
import type { Host } from './host.js';

export interface UnjoinOptions {
  /** The name of the KubeFedCluster. */
  readonly name: string;
  /** The name of the host's ServiceAccount in the member. */
  readonly account: string;
  /** Whether to go on if the KubeFedCluster is missing, or the member cannot be cleaned up. */
  readonly force: boolean;
  /** Loads an administrator's connection to the member. `force` covers its failure too. */
  loadConnection(): Promise<Connection>;
}

/**
 * Removes what `joinCluster` created, first in the member and then in the host. Propagated objects
 * stay.
 */
export async function unjoinCluster(host: Host, options: UnjoinOptions): Promise<void> {
  const { name, force } = options;
  const account = host.own(options.account);
  const clusters = await host.client.list(KubeFedCluster, { namespace: host.namespace });
  const cluster = clusters.find(({ metadata }) => metadata.name === name);
  if (!cluster && !force) {
    throw new KubeloopError(
      `there is no KubeFedCluster ${host.namespace}/${name}; pass --force to clean up the member all the same`,
    );
  }
  try {
    const connection = await options.loadConnection();
    const member = { client: host.options.connect({ connection }), cluster: name };
    // The grants of both scopes are removed, since the KubeFedConfig that tells the scope may be gone.
    const grants = [false, true].flatMap((isLimited) => grantsOf(account, { isLimited }));
    const planned = [...accountObjects(account), ...grants];
    const found = [];
    for (const { kind, object } of planned.reverse())
      found.push(await host.remove(kind, object.metadata, member));
    if (!found.includes(true)) {
      host.progress.warning(
        `cluster "${name}" has no ServiceAccount ${keyOf(account)}, so no token was revoked; if it was joined with another --cluster-context or --host-cluster-name, unjoin it again with those and --force`,
      );
    }
  } catch (error) {
    if (!force)
      throw new KubeloopError(`${messageOf(error)}; pass --force to unjoin "${name}" all the same`);
    host.progress.warning(`cluster "${name}" was not cleaned up: ${messageOf(error)}`);
  }
  if (!cluster) return;
  const secret = cluster.spec.secretRef.name;
  const isShared = clusters.some((it) => it !== cluster && it.spec.secretRef.name === secret);
  if (secret && !isShared) await host.remove(Secret, host.own(secret));
  await host.remove(KubeFedCluster, host.own(name));
}
