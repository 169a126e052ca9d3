import type { Connection } from '../../client/connection.js';

/** The reply to `/api`. */
export interface ApiVersions {
  readonly serverAddressByClientCIDRs?: readonly { readonly serverAddress?: string }[];
}

/**
 * Whether an API server's loopback is ours. Its URL does not tell: one in a container or behind a
 * tunnel is at 127.0.0.1 too. But that one gives an address or a port of its own that is not ours.
 */
export function isOnThisMachine(
  { server, proxyUrl }: Connection,
  versions: ApiVersions,
  ownAddresses: readonly string[],
): boolean {
  const stated = `https://${versions.serverAddressByClientCIDRs?.[0]?.serverAddress ?? ''}`;
  if (proxyUrl || !URL.canParse(stated)) return false;
  const [dialled, own] = [new URL(server), new URL(stated)];
  const isOurs = ({ hostname }: URL): boolean =>
    hostname === 'localhost' || ownAddresses.includes(hostname.replace(/^\[|\]$/g, ''));
  return isOurs(dialled) && isOurs(own) && dialled.port === own.port;
}
