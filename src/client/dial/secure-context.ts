import { X509Certificate } from 'node:crypto';
import { createSecureContext, type SecureContext } from 'node:tls';
import { KubeloopError } from '../../support/errors.js';
import type { Connection } from '../connection.js';
import type { ClientCertificate } from '../credentials/identity.js';
import { readLocalFile } from '../local-file.js';

export interface Trust {
  /** PEM. Absent where Node's own roots apply. */
  readonly ca?: string;
  readonly certificate?: ClientCertificate;
  readonly context: SecureContext;
}

/** Keeps the last secure context of each connection, until its CA or its certificate changes. */
export class TrustCache {
  readonly #last = new WeakMap<Connection, Trust>();

  async get(connection: Connection, certificate?: ClientCertificate): Promise<Trust> {
    const ca = await this.#readAuthority(connection);
    const last = this.#last.get(connection);
    if (last && last.ca === ca && last.certificate === certificate) return last;
    const context = contextOf(ca === undefined ? undefined : certificatesIn(ca), certificate);
    const trust = { ca, certificate, context };
    this.#last.set(connection, trust);
    return trust;
  }

  async #readAuthority(connection: Connection): Promise<string | undefined> {
    const { ca: inline, caFile } = connection.tls ?? {};
    const last = this.#last.get(connection)?.ca;
    try {
      const ca = caFile
        ? await readLocalFile(caFile, 'certificate authority')
        : inline || undefined;
      // OpenSSL accepts text that holds no certificate, and would then reject every server.
      if (ca === undefined || ca === last || certificatesIn(ca).length) return ca;
      throw new KubeloopError(
        `the certificate authority${caFile ? ` in ${caFile}` : ''} holds no PEM certificate; replace it with the cluster's CA`,
      );
    } catch (error) {
      if (last === undefined) throw error;
      return last;
    }
  }
}

/** It takes parsed authorities because OpenSSL stops at a damaged block of a bundle, where Go skips it. */
export function contextOf(
  authorities: readonly X509Certificate[] | undefined,
  certificate: ClientCertificate | undefined,
): SecureContext {
  return createSecureContext({
    ca: authorities?.map(String),
    ...certificate,
    minVersion: 'TLSv1.2',
    // As in Go, an intermediate CA is enough to trust.
    allowPartialTrustChain: authorities !== undefined,
  });
}

export function certificatesIn(pem: string): X509Certificate[] {
  const blocks = pem.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g) ?? [];
  return blocks.flatMap((block) => {
    try {
      return [new X509Certificate(block)];
    } catch {
      return [];
    }
  });
}
