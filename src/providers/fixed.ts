import type { Connection } from '../client/connection.js';
import type { ClusterProvider, ClusterSpec } from '../definition/provider.js';
import type { StringMap } from '../objects/types.js';
import { KubeloopError } from '../support/errors.js';

export interface FixedCluster extends Pick<ClusterSpec, 'sizeLimit'> {
  readonly name: string;
  readonly labels?: StringMap;
  readonly connection: Connection;
}

/**
 * Members that are known in advance.
 *
 * @example
 * ```ts
 * import { fixedClusters } from 'kubeloop/clusters';
 *
 * export const clusters = fixedClusters([
 *   {
 *     name: 'east',
 *     connection: {
 *       server: 'https://east.example.com:6443',
 *       tls: { caFile: '/etc/east/ca.crt' },
 *       credentials: { tokenFile: '/etc/east/token' },
 *     },
 *   },
 * ]);
 * ```
 */
export function fixedClusters(clusters: readonly FixedCluster[]): ClusterProvider {
  const problem = problemOf(clusters);
  if (problem) throw new KubeloopError(`fixedClusters: ${problem}`);
  const specs = clusters.map(({ name, labels, connection, sizeLimit }) => ({
    name,
    labels,
    connection,
    sizeLimit,
  }));
  return { name: 'fixed', clusters: () => specs };
}

function problemOf(clusters: readonly FixedCluster[]): string | undefined {
  if (!Array.isArray(clusters)) return 'pass an array of {name, connection, labels?}';
  const names = new Set<string>();
  for (const [at, cluster] of clusters.entries()) {
    const { name, connection } = (cluster ?? {}) as Partial<FixedCluster>;
    if (typeof name !== 'string' || name === '') return `entry ${at} has no name`;
    if (typeof connection?.server !== 'string') return `"${name}" has no connection.server`;
    if (names.has(name)) return `two entries are named "${name}"; rename one`;
    names.add(name);
  }
  return undefined;
}
