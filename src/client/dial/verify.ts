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
    if (!outOfDate || !leadsToAuthority(chain, ca ?? rootCertificates.join('\n'))) {
      return `is not signed by a trusted authority${outOfDate ? '' : ` (${code})`}; set certificate-authority to the CA that issued it`;
    }
    if (!skip.includes('validity')) {
      return `${code === 'CERT_HAS_EXPIRED' ? 'has expired' : 'is not valid yet'}, itself or in its chain; renew it, or correct this machine's clock`;
    }
  }
  if (skip.includes('name') || hasName(leaf, name)) return undefined;
  return `is for ${leaf.subjectAltName ?? 'no name'}, not for ${name}; use one of its names in the URL or as tls-server-name`;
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

function leadsToAuthority(chain: readonly X509Certificate[], ca: string): boolean {
  const authorities = certificatesIn(ca);
  const issued = (issuer: X509Certificate, subject: X509Certificate): boolean =>
    issuer.ca && subject.checkIssued(issuer) && subject.verify(issuer.publicKey);
  for (const [index, link] of chain.entries()) {
    const purposes: readonly string[] | undefined = link.keyUsage;
    if (purposes && !purposes.includes(serverAuthentication)) return false;
    if (authorities.some((known) => known.raw.equals(link.raw) || issued(known, link))) return true;
    const next = chain[index + 1];
    if (!next || !issued(next, link)) return false;
  }
  return false;
}
