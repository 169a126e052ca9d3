import { codeOf, KubeloopError, messageOf } from '../../support/errors.js';
import { printable } from '../../support/log.js';

const checkAddress = 'check the address, and the network or VPN';
const notTls = 'it does not speak TLS; check the scheme and the port';
const explanations: Readonly<Record<string, string>> = {
  ECONNREFUSED: 'connection refused; check that it is running, and its address',
  ECONNRESET: 'the connection was closed early; check that it is running, and its address',
  ENOTFOUND: `the name is not known to DNS; ${checkAddress}`,
  EAI_AGAIN: `DNS did not answer; ${checkAddress}`,
  ETIMEDOUT: `the connection timed out; ${checkAddress}`,
  EHOSTUNREACH: `there is no route to the host; ${checkAddress}`,
  ENETUNREACH: `there is no route to the network; ${checkAddress}`,
  EMFILE: 'this process has too many open files; raise its limit (ulimit -n)',
  ERR_SSL_WRONG_VERSION_NUMBER: notTls,
  ERR_SSL_PACKET_LENGTH_TOO_LONG: notTls,
};

/** One line for a failed dial. The system's error, with its code, is the cause. */
export function dialFailure(cause: unknown, server: URL, proxy?: URL): KubeloopError {
  const code = codeOf(cause);
  const explanation = explanations[code ?? ''] ?? messageOf(cause).trim();
  const route = proxy ? ` through the proxy ${proxy.protocol}//${proxy.host}` : '';
  return new KubeloopError(
    printable(
      `Cannot connect to ${server.origin}${route}${code ? ` (${code})` : ''}: ${explanation}`,
    ),
    { cause },
  );
}
