import { readFileSync } from 'node:fs';
import * as http from 'node:http';
import * as https from 'node:https';
import { connect, isIP, type Socket } from 'node:net';
import { unescape } from 'node:querystring';
import type { Duplex } from 'node:stream';
import {
  connect as connectTls,
  createSecureContext,
  rootCertificates,
  type SecureContext,
} from 'node:tls';
import { addressOf, type Address } from '../../client/dial/address.js';
import { proxyFor } from '../../client/dial/proxy-choice.js';
import { certificatesIn } from '../../client/dial/secure-context.js';
import { openTunnel } from '../../client/dial/tunnel.js';
import { PermanentError, type Open } from '../../operators/populator/tools.js';
import { onAbort } from '../../support/abort.js';
import { messageOf } from '../../support/errors.js';

/** How `kubeloop populate` reaches a server, given the proxies and authorities in its environment. */
export function openerFor(env: NodeJS.ProcessEnv): Open {
  const secureContext = loadTrust(env);
  const agents = new Map<string, http.Agent>();
  return (url, { headers, signal }) => {
    const proxy = chooseProxy(url, env);
    // Proxies commonly allow CONNECT only to port 443, so an http URL is sent to the proxy itself.
    const isForwarded = proxy?.protocol.startsWith('http') && url.protocol === 'http:';
    const next = isForwarded ? new URL(proxy!.origin) : url;
    const tunnel = isForwarded ? undefined : proxy;
    const id = `${next.protocol} ${tunnel?.href}`;
    if (!agents.has(id)) agents.set(id, agentFor(next, tunnel, secureContext, signal));
    const { request } = next.protocol === 'https:' ? https : http;
    if (!isForwarded) return request(url, { headers, agent: agents.get(id) });
    const { host } = addressOf(next);
    return request(next, {
      agent: agents.get(id),
      servername: isIP(host) ? '' : host,
      path: url.origin + url.pathname + url.search,
      headers: { host: url.host, ...headers, ...proxyAuthorization(proxy!) },
    });
  };
}

function chooseProxy(url: URL, env: NodeJS.ProcessEnv): URL | undefined {
  try {
    return proxyFor(url, undefined, env);
  } catch (error) {
    throw new PermanentError(messageOf(error));
  }
}

function proxyAuthorization({ username, password }: URL): Record<string, string> {
  if (!username && !password) return {};
  const login = Buffer.from(`${unescape(username)}:${unescape(password)}`);
  return { 'proxy-authorization': `Basic ${login.toString('base64')}` };
}

function loadTrust(env: NodeJS.ProcessEnv): SecureContext | undefined {
  try {
    return trustOf(env);
  } catch (error) {
    if (error instanceof PermanentError) throw error;
    throw new PermanentError(`cannot load the certificate authorities: ${messageOf(error)}`);
  }
}

/** A `ca` option replaces the authorities that Node trusts, so those are listed beside the bundle's. */
function trustOf(env: NodeJS.ProcessEnv): SecureContext | undefined {
  const { KUBELOOP_POPULATE_CA: bundle, NODE_EXTRA_CA_CERTS: extraFile } = env;
  if (!bundle) return undefined;
  const pem = bundle.includes('-----') ? bundle : Buffer.from(bundle, 'base64').toString();
  // YAML may have indented or folded the lines.
  const own = certificatesIn(pem.replace(/(?<!BEGIN|END)\s+/g, '\n')).map(String);
  if (own.length === 0) throw new PermanentError('the caBundle holds no PEM certificate');
  const extra = extraFile ? [readFileSync(extraFile, 'utf8')] : [];
  return createSecureContext({
    ca: [...rootCertificates, ...extra, ...own],
    // An intermediate authority is enough to trust.
    allowPartialTrustChain: true,
  });
}

function agentFor(
  { protocol }: URL,
  proxy: URL | undefined,
  secureContext: SecureContext | undefined,
  signal: AbortSignal,
): http.Agent {
  const { Agent } = protocol === 'https:' ? https : http;
  const agent = new Agent({ keepAlive: true, timeout: 5000, secureContext });
  if (!proxy) return agent;
  const secure = ({ host, port }: Address, socket?: Socket): Socket =>
    connectTls({ host, port, socket, secureContext, servername: isIP(host) ? undefined : host });
  const createConnection = (
    target: Address,
    done: (error: Error | null, socket?: Duplex) => void,
  ): void => {
    const socket = (proxy.protocol === 'https:' ? secure : connect)(addressOf(proxy));
    // A proxy that never answers would keep the process alive.
    const release = onAbort(signal, () => socket.destroy());
    new Promise((resolve, reject) => {
      socket.on('error', reject).once('close', release);
      socket.once(proxy.protocol === 'https:' ? 'secureConnect' : 'connect', resolve);
    })
      .then(() => openTunnel(socket, proxy, { host: target.host, port: Number(target.port) }))
      .then(
        () => done(null, protocol === 'https:' ? secure(target, socket) : socket),
        (error: unknown) => {
          socket.destroy();
          done(new Error(`through the proxy ${proxy.host}: ${messageOf(error)}`));
        },
      );
  };
  return Object.assign(agent, { createConnection });
}
