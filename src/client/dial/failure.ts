import { codeOf, KubeloopError, messageOf } from '../../support/errors.js';
import { printable } from '../../support/log.js';

const checkAddress = 'check the address, and the network or VPN';
const closed = 'the connection was closed early; check that it is running, and its address';
const notTls = 'it does not speak TLS; check the scheme and the port';
const explanations: Readonly<Record<string, string>> = {
  ECONNREFUSED: 'connection refused; check that it is running, and its address',
  ECONNRESET: closed,
  ENOTFOUND: `the name is not known to DNS; ${checkAddress}`,
  EAI_AGAIN: `DNS did not answer; ${checkAddress}`,
  ETIMEDOUT: `the connection timed out; ${checkAddress}`,
  EHOSTUNREACH: `there is no route to the host; ${checkAddress}`,
  ENETUNREACH: `there is no route to the network; ${checkAddress}`,
  EMFILE: 'this process has too many open files; raise its limit (ulimit -n)',
  ERR_SSL_WRONG_VERSION_NUMBER: notTls,
  ERR_SSL_PACKET_LENGTH_TOO_LONG: notTls,
};

export function closedEarly(): KubeloopError {
  return new KubeloopError(closed);
}

/** The cause and the fix of a failed dial, for a caller that names the server. */
export function dialFailure(cause: unknown, proxy?: URL): KubeloopError {
  const code = codeOf(cause) ?? '';
  const explanation = explanations[code]?.replace(';', ` (${code});`) ?? messageOf(cause).trim();
  const route = proxy ? `through the proxy ${proxy.protocol}//${proxy.host}: ` : '';
  return new KubeloopError(printable(`${route}${explanation}`), { cause });
}
