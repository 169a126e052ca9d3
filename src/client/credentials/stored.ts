import { pause } from '../../support/abort.js';
import { systemClock } from '../../support/clock.js';
import { KubeloopError, messageOf } from '../../support/errors.js';
import type { Logger } from '../../support/log.js';
import type { CredentialSettings } from '../connection.js';
import { readLocalFile } from '../local-file.js';
import { bearer, keyPair, type ClientCertificate, type CredentialSource } from './identity.js';

const rereadAfter = 50_000;
const rereadAfterFailure = 5000;
// A writer that is not atomic leaves a file missing, empty or unmatched for a moment.
const pausesForWriter = [20, 80, 200];

export function hasStoredCredentials(settings: CredentialSettings): boolean {
  const { token, tokenFile, username, certificate, certificateFile } = settings;
  return [token, tokenFile, username, certificate, certificateFile].some(Boolean);
}

/** Credentials given in place or in files. A file that turns bad leaves its last content in use. */
export function storedSource(settings: CredentialSettings, log: Logger): CredentialSource {
  const rotates = Boolean(settings.tokenFile || settings.certificateFile || settings.keyFile);
  let authorization: string | undefined;
  let certificate: ClientCertificate | undefined;

  return async (signal) => {
    let life = rotates ? rereadAfter : Infinity;
    const renew = async <T>(read: () => Promise<T>, last: T): Promise<T> => {
      for (let attempt = 0; ; attempt++) {
        try {
          return await read();
        } catch (error) {
          if (last === undefined) throw error;
          const delay = pausesForWriter[attempt];
          if (delay === undefined || signal.aborted) {
            log.warn({ error: messageOf(error) }, 'keeping the previous credentials');
            life = rereadAfterFailure;
            return last;
          }
          await pause(delay, signal);
        }
      }
    };

    authorization ??= inlineAuthorization(settings);
    const { tokenFile } = settings;
    if (tokenFile) authorization = await renew(() => readToken(tokenFile), authorization);
    certificate = await renew(() => readCertificate(settings), certificate);
    const staleAt = systemClock.now() + life;
    return { authorization, certificate, isStale: () => systemClock.now() >= staleAt };
  };
}

function inlineAuthorization(settings: CredentialSettings): string | undefined {
  const { token, username, password = '' } = settings;
  if (token) return bearer(token, 'the token');
  return username
    ? `Basic ${Buffer.from(`${username}:${password}`).toString('base64')}`
    : undefined;
}

async function readToken(path: string): Promise<string> {
  return bearer(await readLocalFile(path, 'token file'), `the token in ${path}`);
}

async function readCertificate(
  settings: CredentialSettings,
): Promise<ClientCertificate | undefined> {
  const { certificateFile, keyFile } = settings;
  const cert = certificateFile
    ? await readLocalFile(certificateFile, 'client certificate')
    : settings.certificate || undefined;
  if (cert === undefined) return undefined;
  const key = keyFile ? await readLocalFile(keyFile, 'client key') : settings.key;
  const subject = `the client certificate${certificateFile ? ` in ${certificateFile}` : ''}`;
  if (key === undefined) throw new KubeloopError(`${subject} has no key; set key or keyFile`);
  return keyPair(cert, key, subject);
}
