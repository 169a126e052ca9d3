import { connect, isIP, type Socket } from 'node:net';
import { connect as connectTls, type SecureContext, type TLSSocket } from 'node:tls';
import { abortable } from '../../support/abort.js';
import { KubeloopError } from '../../support/errors.js';
import { asOwnIo } from '../../support/own-io.js';
import type { Connection } from '../connection.js';
import type { Identity } from '../credentials/identity.js';
import { addressOf, type Address } from './address.js';
import { closedEarly, dialFailure } from './failure.js';
import { proxyFor } from './proxy-choice.js';
import { contextOf, TrustCache, type Trust } from './secure-context.js';
import { openTunnel } from './tunnel.js';
import { certificateProblem, overlookedSigners } from './verify.js';

export interface DialOptions {
  readonly certificate?: Identity['certificate'];
  /** Offered through ALPN. */
  readonly protocols: readonly string[];
  /**
   * Aborting it ends the attempt with its reason. It has no effect on a socket that was returned.
   */
  readonly signal: AbortSignal;
}

const keepAliveAfter = 30_000;
// Node gives up on each address but the last after 250 ms, too soon for a distant cluster.
const nextAddressAfter = 2000;

// These are keyed by the caller's own `Connection` object, so clients share nothing through them.
const serverTrust = new TrustCache();
const proxyTrust = new TrustCache();

/** A socket to the server: connected, through its proxy, and for `https` verified. */
export async function dial(connection: Connection, options: DialOptions): Promise<Socket> {
  const { signal } = options;
  signal.throwIfAborted();
  const server = new URL(connection.server);
  const attempt = new Attempt(signal);
  let proxy: URL | undefined;
  try {
    proxy = proxyFor(server, connection.proxyUrl, process.env);
    return await abortable(reach(attempt, connection, server, proxy, options), signal);
  } catch (error) {
    attempt.abandon();
    signal.throwIfAborted();
    throw dialFailure(error, proxy);
  }
}

async function reach(
  attempt: Attempt,
  connection: Connection,
  server: URL,
  proxy: URL | undefined,
  { certificate, protocols }: DialOptions,
): Promise<Socket> {
  const address = addressOf(server);
  const trust =
    server.protocol === 'https:' ? await serverTrust.get(connection, certificate) : undefined;
  const open = async (): Promise<Socket> => {
    const socket = await (proxy ? reachProxy(attempt, connection, proxy) : attempt.open(address));
    if (proxy) await openTunnel(socket, proxy, address);
    return socket;
  };
  if (!trust) return open();

  const name = connection.tls?.serverName || address.host;
  const secure = await shakeHands(attempt, open, name, trust, protocols);
  const problem = certificateProblem(secure, { name, ca: trust.ca, skip: connection.tls?.skip });
  if (problem) throw new KubeloopError(`the server's certificate ${problem}`);
  return secure;
}

/** An `https` proxy may be vouched for by the cluster's CA, as in client-go, or by Node's roots. */
async function reachProxy(attempt: Attempt, connection: Connection, proxy: URL): Promise<Socket> {
  const address = addressOf(proxy);
  if (proxy.protocol !== 'https:') return attempt.open(address);

  const name = address.host;
  const skip = connection.tls?.skip?.filter((check) => check === 'all');
  const ofCluster = await proxyTrust.get(connection);
  let firstProblem: string | undefined;
  for (const trust of ofCluster.ca ? [ofCluster, undefined] : [ofCluster]) {
    const socket = await shakeHands(attempt, () => attempt.open(address), name, trust, [
      'http/1.1',
    ]);
    const problem = certificateProblem(socket, { name, ca: trust?.ca, skip });
    if (!problem) return socket;
    firstProblem ??= problem;
    socket.destroy();
  }
  throw new KubeloopError(`the proxy's certificate ${firstProblem}`);
}

/** Connects a second time if OpenSSL picked the wrong one of two authorities with the same name. */
async function shakeHands(
  attempt: Attempt,
  open: () => Promise<Socket>,
  name: string,
  trust: Trust | undefined,
  protocols: readonly string[],
): Promise<TLSSocket> {
  const first = await attempt.secure(await open(), name, trust?.context, protocols);
  const signers = trust?.ca ? overlookedSigners(first, trust.ca) : [];
  if (signers.length === 0) return first;
  first.destroy();
  return attempt.secure(await open(), name, contextOf(signers, trust?.certificate), protocols);
}

/** The sockets of one dial, so that a failure at any stage leaves none open. */
class Attempt {
  readonly #sockets: Socket[] = [];
  readonly #signal: AbortSignal;

  constructor(signal: AbortSignal) {
    this.#signal = signal;
  }

  open(address: Address): Promise<Socket> {
    this.#signal.throwIfAborted();
    const socket = asOwnIo(() =>
      connect({
        ...address,
        noDelay: true,
        keepAlive: true,
        keepAliveInitialDelay: keepAliveAfter,
        autoSelectFamilyAttemptTimeout: nextAddressAfter,
      }),
    );
    return this.#ready(socket, 'connect');
  }

  /**
   * Does only the TLS handshake. The caller must verify the certificate before it sends anything.
   */
  secure(
    socket: Socket,
    name: string,
    secureContext: SecureContext | undefined,
    protocols: readonly string[],
  ): Promise<TLSSocket> {
    this.#signal.throwIfAborted();
    if (socket.destroyed) throw closedEarly();
    const secure = connectTls({
      socket,
      secureContext,
      servername: isIP(name) ? undefined : name,
      ALPNProtocols: [...protocols],
      rejectUnauthorized: false,
      checkServerIdentity: () => undefined,
    });
    return this.#ready(secure, 'secureConnect');
  }

  abandon(): void {
    for (const socket of this.#sockets.toReversed()) socket.destroy();
  }

  #ready<S extends Socket>(socket: S, event: string): Promise<S> {
    this.#sockets.push(socket);
    return new Promise((resolve, reject) => {
      // The listeners stay: an error between two owners of the socket must not end the process.
      socket.on('error', reject);
      socket.once('close', () => reject(closedEarly()));
      socket.once(event, () => resolve(socket));
    });
  }
}
