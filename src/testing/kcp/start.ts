import type { FakeKcp, FakeKcpOptions } from './types.js';

/**
 * Starts a stand-in for kcp that lives in this process and listens on loopback.
 *
 * @example
 * ```ts
 * import { ConfigMap } from 'kubeloop/api/core/v1';
 * import { startFakeKcp } from 'kubeloop/testing';
 *
 * const kcp = await startFakeKcp();
 * try {
 *   const team = await kcp.createWorkspace('root:team');
 *   await team.client.create(ConfigMap, { metadata: { name: 'settings' } });
 * } finally {
 *   await kcp.stop();
 * }
 * ```
 */
export async function startFakeKcp(options: FakeKcpOptions = {}): Promise<FakeKcp> {
  const { startInstallation } = await import('./installation.js');
  return startInstallation(options);
}
