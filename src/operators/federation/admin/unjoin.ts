import { isForbidden, KubeloopError, type Connection } from '../../../index.js';
import { messageOf } from '../../shared.js';
import { KubeFedCluster } from '../api/core.js';
import { isPulled } from '../rules/work.js';
import type { Host } from './host.js';
import { removeAccount, removeAgent, removeToken, removeWorkNamespace } from './leave.js';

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
  const cluster = await host.client.get(KubeFedCluster, host.own(name));
  if (!cluster && !force) {
    throw new KubeloopError(
      `there is no KubeFedCluster ${host.namespace}/${name}; pass --force to clean up the member all the same`,
    );
  }
  try {
    const connection = await options.loadConnection();
    const member = { client: host.options.connect({ connection }), cluster: name };
    const hadAgent = (!cluster || isPulled(cluster)) && (await removeAgent(host, member));
    if (cluster ? !isPulled(cluster) : !hadAgent)
      await removeAccount(host, host.own(options.account), member);
    else if (!hadAgent)
      host.progress.warning(
        `cluster "${name}" has no credential of its agent; check --cluster-context, and stop that agent yourself`,
      );
  } catch (error) {
    if (!force)
      throw new KubeloopError(`${messageOf(error)}; pass --force to unjoin "${name}" all the same`);
    host.progress.warning(`cluster "${name}" was not cleaned up: ${messageOf(error)}`);
  }
  if (cluster) await removeToken(host, cluster);
  if (cluster) await host.remove(KubeFedCluster, host.own(name));
  // In Namespaced scope there is none, and the user may not be allowed to ask.
  await removeWorkNamespace(host, name).catch((error: unknown) => {
    if (!isForbidden(error) || (cluster && isPulled(cluster))) throw error;
  });
}
