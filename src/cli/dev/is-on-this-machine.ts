import type { Connection } from '../../client/connection.js';

/** The reply to `/api`. */
export interface ApiVersions {
  readonly serverAddressByClientCIDRs?: readonly { readonly serverAddress?: string }[];
}

/**
 * Whether the API server shares this machine's loopback interface, and so can call webhooks there.
 * Its URL is not enough, since a server in a container or behind a tunnel is also reached at
 * 127.0.0.1. So the address and port that the server advertises must be this machine's too.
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
