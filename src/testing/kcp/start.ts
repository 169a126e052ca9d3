import type { FakeKcp, FakeKcpOptions } from './types.js';

/** Starts a stand-in for kcp that lives in this process and listens on loopback. */
export async function startFakeKcp(options: FakeKcpOptions = {}): Promise<FakeKcp> {
  const { startInstallation } = await import('./installation.js');
  return startInstallation(options);
}
