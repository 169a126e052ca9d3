import { createPrivateKey, X509Certificate } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { createSecureContext } from 'node:tls';
import { pause } from './abort.js';
import { codeOf, KubeloopError, messageOf } from './errors.js';
import type { Logger } from './log.js';
import type { Metrics } from './metrics.js';

/** PEM, under the names that `https.createServer` takes. */
interface TlsPair {
  readonly cert: string;
  readonly key: string;
}

export interface TlsServer {
  setSecureContext(pair: TlsPair): void;
}

export interface ServingCertificateOptions {
  /** Holds `tls.crt` and `tls.key`. */
  readonly directory: string;
  readonly log: Logger;
  readonly metrics: Metrics;
  /** Milliseconds between looks at the files. Default 1 second. */
  readonly interval?: number;
}

/**
 * Gives a TLS server the pair in a folder, and then each new one, until `close`. Throws if there is
 * no good pair now; later, a bad pair leaves the previous one in use.
 */
export async function serveCertificate(
  server: TlsServer,
  { directory, log, metrics, interval = 1000 }: ServingCertificateOptions,
): Promise<{ close(): void }> {
  const reads = metrics.counter({
    name: 'certwatcher_read_certificate_total',
    help: 'Reads of a serving certificate.',
  });
  const failures = metrics.counter({
    name: 'certwatcher_read_certificate_errors_total',
    help: 'Reads of a serving certificate that failed.',
  });
  failures.inc({}, 0);
  let current: TlsPair | undefined;
  const reload = async (): Promise<void> => {
    reads.inc();
    const pair = await readPair(directory);
    if (pair.cert === current?.cert && pair.key === current.key) return;
    const expires = checkPair(pair, directory);
    server.setSecureContext(pair);
    current = pair;
    log.info({ directory, expires }, 'Updated current TLS certificate');
  };

  await reload();
  const stop = new AbortController();
  // Polled, because a file watch dies when a mounted Secret swaps its folder.
  const follow = async (): Promise<void> => {
    let reported: string | undefined;
    for (;;) {
      await pause(interval, stop.signal);
      if (stop.signal.aborted) return;
      try {
        await reload();
        reported = undefined;
      } catch (failure) {
        failures.inc();
        const error = messageOf(failure);
        if (error !== reported) log.warn({ error }, 'Keeping the previous TLS certificate');
        reported = error;
      }
    }
  };
  void follow();
  return { close: () => stop.abort() };
}

async function readPair(directory: string): Promise<TlsPair> {
  const read = async (name: string): Promise<string> => {
    const path = join(directory, name);
    try {
      return (await readFile(path, 'utf8')).replace(/^\uFEFF/, '');
    } catch (cause) {
      const why =
        codeOf(cause) === 'ENOENT'
          ? 'there is no such file; the folder must hold tls.crt and tls.key'
          : messageOf(cause);
      throw new KubeloopError(`cannot read ${path}: ${why}`, { cause });
    }
  };
  return { cert: await read('tls.crt'), key: await read('tls.key') };
}

/** The certificate's expiry time, if the pair can serve. */
function checkPair(pair: TlsPair, directory: string): string {
  try {
    const certificate = new X509Certificate(pair.cert);
    // A context alone accepts an empty key, and one of another algorithm than the certificate's.
    if (!certificate.checkPrivateKey(createPrivateKey(pair.key))) {
      throw new Error('the key is not that of the certificate');
    }
    createSecureContext(pair);
    return new Date(certificate.validTo).toISOString();
  } catch (cause) {
    throw new KubeloopError(
      `tls.crt and tls.key in ${directory} are not a PEM certificate and its key: ${messageOf(cause)}`,
      { cause },
    );
  }
}
