import { createPrivateKey, KeyObject, webcrypto } from 'node:crypto';
import { isIP } from 'node:net';
import type * as X509 from '@peculiar/x509';

/** A certificate and its private key, both PEM. */
export interface KeyPair {
  readonly certificate: string;
  readonly key: string;
}

export interface AuthorityOptions {
  readonly commonName: string;
  /** Milliseconds from now, or from `notBefore`. Default: ten years for an authority, else one. */
  readonly lifetime?: number;
  /** Default: five minutes ago, for peers whose clocks are behind. */
  readonly notBefore?: Date;
}

export interface CertificateOptions extends AuthorityOptions {
  /** Kubernetes reads these as the groups of a client. */
  readonly organizations?: readonly string[];
  /** DNS names and IP addresses. */
  readonly hosts?: readonly string[];
  readonly usage: 'server' | 'client' | 'both';
}

const algorithm = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
const year = 365 * 24 * 3_600_000;
const backdating = 5 * 60_000;

/** A new self-signed certificate authority. */
export async function createAuthority(options: AuthorityOptions): Promise<KeyPair> {
  const x509 = await loadLibrary();
  const keys = await generateKeys();
  const { keyCertSign, digitalSignature } = x509.KeyUsageFlags;
  const certificate = await x509.X509CertificateGenerator.createSelfSigned({
    ...validity(options, 10 * year),
    name: subjectOf(x509, options.commonName),
    keys,
    signingAlgorithm: algorithm,
    extensions: [
      new x509.BasicConstraintsExtension(true, undefined, true),
      new x509.KeyUsagesExtension(keyCertSign | digitalSignature, true),
      await x509.SubjectKeyIdentifierExtension.create(keys.publicKey),
    ],
  });
  return toPem(certificate, keys.privateKey);
}

/** A new key, and a certificate for it from an authority that {@link createAuthority} made. */
export async function issueCertificate(
  authority: KeyPair,
  options: CertificateOptions,
): Promise<KeyPair> {
  const x509 = await loadLibrary();
  const { commonName, organizations, hosts = [], usage } = options;
  const issuer = new x509.X509Certificate(authority.certificate);
  const issuerKey = createPrivateKey(authority.key).export({ type: 'pkcs8', format: 'der' });
  const keys = await generateKeys();
  const roles = usage === 'both' ? (['server', 'client'] as const) : [usage];
  const names = hosts.map((value) => ({ type: isIP(value) ? 'ip' : 'dns', value }) as const);
  const certificate = await x509.X509CertificateGenerator.create({
    ...validity(options, year),
    subject: subjectOf(x509, commonName, organizations),
    issuer: issuer.subjectName,
    publicKey: keys.publicKey,
    signingKey: await webcrypto.subtle.importKey('pkcs8', issuerKey, algorithm, false, ['sign']),
    signingAlgorithm: algorithm,
    extensions: [
      new x509.BasicConstraintsExtension(false, undefined, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
      new x509.ExtendedKeyUsageExtension(roles.map((role) => x509.ExtendedKeyUsage[`${role}Auth`])),
      // Tells apart two authorities of one name, as during a rotation.
      await x509.AuthorityKeyIdentifierExtension.create(issuer.publicKey),
      ...(names.length > 0 ? [new x509.SubjectAlternativeNameExtension(names)] : []),
    ],
  });
  return toPem(certificate, keys.privateKey);
}

async function loadLibrary(): Promise<typeof X509> {
  // The library cannot be imported without this polyfill.
  await import('reflect-metadata');
  return import('@peculiar/x509');
}

function generateKeys(): Promise<webcrypto.CryptoKeyPair> {
  return webcrypto.subtle.generateKey(algorithm, true, ['sign', 'verify']);
}

function subjectOf(
  x509: typeof X509,
  commonName: string,
  organizations: readonly string[] = [],
): X509.Name {
  // Typed values, as the library reads quotes, backslashes and `#` in plain ones as syntax.
  return new x509.Name([
    ...organizations.map((utf8String) => ({ O: [{ utf8String }] })),
    { CN: [{ utf8String: commonName }] },
  ]);
}

function validity(
  { notBefore, lifetime }: AuthorityOptions,
  defaultLifetime: number,
): { notBefore: Date; notAfter: Date } {
  const start = notBefore?.getTime() ?? Date.now();
  return {
    notBefore: notBefore ?? new Date(start - backdating),
    notAfter: new Date(start + (lifetime ?? defaultLifetime)),
  };
}

function toPem(certificate: X509.X509Certificate, key: webcrypto.CryptoKey): KeyPair {
  return {
    certificate: `${certificate.toString('pem').trimEnd()}\n`,
    key: KeyObject.from(key).export({ type: 'pkcs8', format: 'pem' }).toString(),
  };
}
