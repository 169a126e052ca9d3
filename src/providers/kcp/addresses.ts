import type { Connection } from '../../client/connection.js';
import { KubeloopError } from '../../support/errors.js';

/** Whether the text is a workspace's path or a logical cluster's name, and so safe in a URL. */
export function isWorkspacePath(text: string): boolean {
  return typeof text === 'string' && /^[a-z0-9][-:a-z0-9]*$/.test(text);
}

/** The address of a logical cluster, or with `*` of all, behind a server or a virtual workspace. */
export function clusterUrl(server: string, cluster: string): string {
  const base = server.replace(/(?<!\/)\/+$/, '').replace(/\/clusters\/[^/]+$/, '');
  return `${base}/clusters/${cluster}`;
}

/**
 * The same kcp and credentials, in the workspace with this path or name. An empty path changes
 * nothing.
 *
 * @example
 * ```ts
 * import { workspaceConnection } from 'kubeloop/clusters';
 *
 * const root = { server: 'https://kcp.example.com/clusters/root' };
 * workspaceConnection(root, 'root:org').server; // 'https://kcp.example.com/clusters/root:org'
 * ```
 */
export function workspaceConnection(connection: Connection, path: string | undefined): Connection {
  if (!path) return connection;
  if (isWorkspacePath(path)) return { ...connection, server: clusterUrl(connection.server, path) };
  throw new KubeloopError(
    `${JSON.stringify(path)} is not the path of a workspace; write it as root:org:team`,
  );
}
