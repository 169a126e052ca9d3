import { X509Certificate } from 'node:crypto';
import { isIP } from 'node:net';
import { rootCertificates, type DetailedPeerCertificate, type TLSSocket } from 'node:tls';
import type { TlsSettings } from '../connection.js';
import { certificatesIn } from './secure-context.js';

const serverAuthentication = '1.3.6.1.5.5.7.3.1';
const maxChainLength = 10;

export interface Expectation {
  readonly name: string;
  readonly ca?: string;
  readonly skip?: TlsSettings['skip'];
}

/** Why the peer of a finished handshake cannot be trusted, as the end of "its certificate ...". */
export function certificateProblem(
  socket: TLSSocket,
  { name, ca, skip = [] }: Expectation,
): string | undefined {
  if (skip.includes('all')) return undefined;
  const chain = presentedChain(socket);
  const [leaf] = chain;
  if (!leaf) return 'is missing; check the URL';

  if (!socket.authorized) {
    const code = String(socket.authorizationError);
    const outOfDate = code === 'CERT_HAS_EXPIRED' || code === 'CERT_NOT_YET_VALID';
    // OpenSSL reports only its last complaint, so one about dates can hide a forged chain.
    if (signersOf(chain, certificatesIn(ca ?? rootCertificates.join('\n'))).length === 0) {
      return `is not signed by a trusted authority${outOfDate ? '' : ` (${code})`}; set certificate-authority to the CA that issued it`;
    }
    if (!outOfDate) {
      return `is signed by a trusted authority, but OpenSSL refuses its chain (${code}); issue it again, with key identifiers and a subject of its own`;
    }
    if (!skip.includes('validity')) {
      return `${code === 'CERT_HAS_EXPIRED' ? 'has expired' : 'is not valid yet'}, itself or in its chain; renew it, or correct this machine's clock`;
    }
  }
  if (skip.includes('name') || hasName(leaf, name)) return undefined;
  return `is for ${leaf.subjectAltName ?? 'no name'}, not for ${name}; use one of its names in the URL or as tls-server-name`;
}

/**
 * OpenSSL tries only the first authority that has the issuer's name, where Go tries each. If that
 * may be why the peer was refused, this gives the authorities that did sign its chain.
 */
export function overlookedSigners(socket: TLSSocket, ca: string): X509Certificate[] {
  if (socket.authorized) return [];
  const authorities = certificatesIn(ca);
  const signers = signersOf(presentedChain(socket), authorities);
  const hasNamesake = (signer: X509Certificate): boolean =>
    authorities.some((other) => other.subject === signer.subject && !signers.includes(other));
  return signers.some(hasNamesake) ? signers : [];
}

function hasName(leaf: X509Certificate, name: string): boolean {
  const match = isIP(name)
    ? leaf.checkIP(name)
    : leaf.checkHost(name.replace(/\.$/, ''), { subject: 'never', partialWildcards: false });
  return match !== undefined && !name.startsWith('.');
}

function presentedChain(socket: TLSSocket): X509Certificate[] {
  const chain: X509Certificate[] = [];
  let link: Partial<DetailedPeerCertificate> | undefined = socket.getPeerCertificate(true);
  while (link?.raw && chain.length < maxChainLength) {
    chain.push(new X509Certificate(link.raw));
    // Only a chain that OpenSSL has refused is looked at beyond its leaf.
    if (socket.authorized || link.issuerCertificate === link) break;
    link = link.issuerCertificate;
  }
  return chain;
}

/** The authorities that the chain leads to, by its signatures, CA flags and purposes. */
function signersOf(
  chain: readonly X509Certificate[],
  authorities: readonly X509Certificate[],
): X509Certificate[] {
  const issued = (issuer: X509Certificate, subject: X509Certificate): boolean =>
    issuer.ca && subject.checkIssued(issuer) && subject.verify(issuer.publicKey);
  for (const [index, link] of chain.entries()) {
    const purposes: readonly string[] | undefined = link.keyUsage;
    if (purposes && !purposes.includes(serverAuthentication)) break;
    const signers = authorities.filter(
      (known) => known.raw.equals(link.raw) || issued(known, link),
    );
    if (signers.length > 0) return signers;
    const next = chain[index + 1];
    if (!next || !issued(next, link)) break;
  }
  return [];
}
