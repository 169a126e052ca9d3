import { isIP } from 'node:net';

export interface InspectOptions {
  /** Where to listen. Default `127.0.0.1:8082`. Whoever reaches it sees names and errors. */
  readonly address?: string;
}

export const defaultInspectorAddress = '127.0.0.1:8082';

/** The host of `host:port`, in lower case and without brackets. */
export function hostOf(address: string): string {
  return address
    .replace(/:\d*$/, '')
    .replace(/^\[(.*)\]$/, '$1')
    .toLowerCase();
}

export function isLoopback(host: string): boolean {
  return host === 'localhost' || host === '::1' || (isIP(host) === 4 && host.startsWith('127.'));
}

/**
 * Whether a Host header can be meant for a server that listens on this address. A web page that
 * points a name of its own at the server sends that name. Any port passes, for port forwarding.
 */
export function isOwnHost(header: string | undefined, address: string): boolean {
  const [asked, own] = [hostOf(header ?? ''), hostOf(address)];
  if (isLoopback(asked)) return true;
  return !isLoopback(own) && asked !== '' && (asked === own || isIP(asked) !== 0);
}
