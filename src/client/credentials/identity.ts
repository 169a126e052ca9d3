import { createPrivateKey, X509Certificate } from 'node:crypto';
import { KubeloopError } from '../../support/errors.js';

/** Who a request is from. */
export interface Identity {
  /** Lower-case names. Each character of a value stands for one byte. */
  readonly headers: Readonly<Record<string, string | string[]>>;
  /** The same object for as long as the certificate is the same. */
  readonly certificate?: ClientCertificate;
}

/** PEM. */
export interface ClientCertificate {
  readonly cert: string;
  readonly key: string;
}

/** What one reading of the files, or one run of a plugin, gave. */
export interface Credential {
  readonly authorization?: string;
  readonly certificate?: ClientCertificate;
  isStale(): boolean;
}

export type CredentialSource = (signal: AbortSignal) => Promise<Credential>;

/** `subject` opens the error: "the token in /a/b". */
export function bearer(token: string, subject: string): string {
  const trimmed = token.trim();
  if (/^[\x20-\x7e]+$/.test(trimmed)) return `Bearer ${trimmed}`;
  throw new KubeloopError(
    `${subject} ${trimmed ? 'has a line break or another character that a token cannot have' : 'is empty'}; it must be one line of ASCII`,
  );
}

export function keyPair(cert: string, key: string, subject: string): ClientCertificate {
  let problem = 'is not a PEM certificate';
  try {
    const parsed = new X509Certificate(cert);
    problem = 'has a key that is not an unencrypted PEM private key';
    // A passphrase keeps OpenSSL from asking the terminal for one.
    if (parsed.checkPrivateKey(createPrivateKey({ key, passphrase: '' }))) return { cert, key };
    problem = 'does not match its key';
  } catch {
    // OpenSSL's message says less than `problem`.
  }
  throw new KubeloopError(`${subject} ${problem}; replace the pair`);
}
