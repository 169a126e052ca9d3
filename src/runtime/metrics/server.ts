import { createServer as createTlsServer } from 'node:https';
import type { Client } from '../../client/types.js';
import { AbortScope, onAbort } from '../../support/abort.js';
import { createAuthority, issueCertificate } from '../../support/certificates.js';
import { KubeloopError } from '../../support/errors.js';
import { answerWith, notFound } from '../../support/http.js';
import { closeServer, listen } from '../../support/listen.js';
import type { Logger } from '../../support/log.js';
import { http } from '../../support/node-http.js';
import { serveCertificate } from '../../support/serving-certificate.js';
import type { MetricsRegistry } from './registry.js';

export interface MetricsOptions {
  /** Where to listen, such as `:8080`. */
  readonly address: string;
  /** Default `/metrics`. */
  readonly path?: string;
  /** A folder with `tls.crt` and `tls.key`, reloaded as they change. Default: self-signed. */
  readonly certDir?: string;
  /** Serve HTTPS. Default: true with `certDir` or `authorize`, otherwise false. */
  readonly secure?: boolean;
  /** Answer only to bearer tokens that the API server allows to `get` the path. */
  readonly authorize?: boolean;
}

export async function serveMetrics(env: {
  readonly options: MetricsOptions;
  readonly registry: MetricsRegistry;
  readonly client: Client;
  readonly log: Logger;
}): Promise<{ close(signal: AbortSignal): Promise<void> }> {
  const { options, registry, client, log } = env;
  const { address, path = '/metrics', certDir, authorize } = options;
  const { secure = Boolean(certDir || authorize) } = options;
  if (!/^\/[^?#\s]*$/.test(path)) {
    throw new KubeloopError(`the metrics path is ${JSON.stringify(path)}; write it like /metrics`);
  }
  log.info('Starting metrics server');
  const life = new AbortScope();
  const refusalOf = authorize
    ? (await import('./access.js')).checkAccess(path, { client, log, signal: life.signal })
    : undefined;
  const listener = answerWith(async (request) => {
    if (request.path !== path) return notFound;
    const refusal = await refusalOf?.(request.headers.authorization);
    const headers = { 'content-type': 'text/plain; version=0.0.4; charset=utf-8' };
    return refusal ?? { status: 200, body: await registry.render(), headers };
  });

  const tls = secure ? createTlsServer(listener) : undefined;
  if (tls && certDir) {
    const certificate = await serveCertificate(tls, { directory: certDir, log, metrics: registry });
    onAbort(life.signal, () => certificate.close());
  } else if (tls) {
    tls.setSecureContext(await selfSigned());
  }
  const server = tls ?? http.createServer(listener);
  try {
    const bindAddress = await listen(server, address, 'metrics');
    log.info({ bindAddress, secure }, 'Serving metrics server');
  } catch (error) {
    life.abort();
    throw error;
  }
  return { close: (signal) => closeServer(server, signal).finally(() => life.abort()) };
}

/**
 * A self-signed certificate gives encryption but no identity, so it is never rotated and lasts ten
 * years.
 */
async function selfSigned(): Promise<{ cert: string; key: string }> {
  const { certificate, key } = await issueCertificate(
    await createAuthority({ commonName: 'kubeloop-metrics' }),
    {
      commonName: 'localhost',
      hosts: ['localhost', '127.0.0.1'],
      usage: 'server',
      lifetime: 3650 * 86_400_000,
    },
  );
  return { cert: certificate, key };
}
