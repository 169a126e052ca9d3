/*
 * The rules for rotating a self-issued webhook certificate, with no I/O. The state is in one Secret
 * that all replicas read, and self-issued.ts takes the steps. Each certificate has a CA of its own.
 *
 * Guarantees: a certificate that is still valid is replaced only by one whose CA is already in every
 * `caBundle`, and its own CA stays there for a while after, so that calls go on working.
 *
 * Steps:
 *   issue    There is no valid certificate: make one, and serve it at once.
 *   prepare  A third of the lifetime is left, or a host is missing: make `next`, whose CA joins the bundle.
 *   switch   Every `caBundle` has held that CA for 10 s: serve `next`, and keep the old CA as `previous`.
 *   retire   An hour later, every replica has switched: drop `previous` from the bundle.
 *
 * What can go wrong:
 *   - A `caBundle` cannot be written: the switch waits, at most until the present certificate expires.
 *   - Two replicas take a step at once: one gets a conflict, and reads the other's result.
 *   - The Secret is deleted or damaged: a running replica writes back the certificate that it serves,
 *     and rotates from there.
 */
import { createPrivateKey, X509Certificate } from 'node:crypto';
import { isIP } from 'node:net';

/** A serving certificate, its key and the authority that signed it, as PEM. */
export interface Identity {
  readonly certificate: string;
  readonly key: string;
  readonly authority: string;
}

/** What all replicas agree on. The API server is told to trust all three authorities. */
export interface Rotation {
  readonly current?: Identity;
  /** Trusted before it is served. */
  readonly next?: Identity;
  /** The authority before `current`, trusted until every replica has moved on. */
  readonly previous?: string;
  /** When the last step was taken, in milliseconds since 1970. */
  readonly changed: number;
}

export type Step =
  /** No valid certificate exists, so the new one is served with no overlap. */
  | { readonly action: 'issue' }
  | { readonly action: 'prepare' | 'switch' | 'retire' }
  | { readonly action: 'wait'; readonly until: number };

/** Time for every API server to load a new `caBundle`. */
const trustDelayMs = 10_000;
/** Time for every replica to load a new certificate, even one that was cut off for a while. */
const overlapMs = 3_600_000;

interface RotationContext {
  readonly now: number;
  readonly hosts: readonly string[];
  /** Since when every `caBundle` has held all the authorities; `undefined` if one does not yet. */
  readonly trustedSince: number | undefined;
}

/** The next step of a rotation. */
export function nextStep(
  { current, next, previous, changed }: Rotation,
  { now, hosts, trustedSince }: RotationContext,
): Step {
  const usable = (identity: Identity): boolean => now < validityOf(identity).to;
  if (!current || !usable(current)) return { action: next && usable(next) ? 'switch' : 'issue' };
  const { from, to } = validityOf(current);
  const lifetime = to - from;
  const after = (time: number, action: 'prepare' | 'switch' | 'retire'): Step =>
    now >= time ? { action } : { action: 'wait', until: time };
  if (next) {
    if (!usable(next) || !covers(next, hosts)) return { action: 'prepare' };
    if (trustedSince === undefined) return { action: 'wait', until: to };
    return after(trustedSince + Math.min(trustDelayMs, lifetime / 20), 'switch');
  }
  if (!covers(current, hosts)) return { action: 'prepare' };
  if (previous) {
    return after(Math.min(changed + overlapMs, validityOf({ certificate: previous }).to), 'retire');
  }
  return after(to - lifetime / 3, 'prepare');
}

/** The PEM for `caBundle`. */
export function bundleOf({ previous, current, next }: Rotation): string {
  return [previous, current?.authority, next?.authority].join('');
}

export function validityOf({ certificate }: Pick<Identity, 'certificate'>): {
  from: number;
  to: number;
} {
  const { validFrom, validTo } = new X509Certificate(certificate);
  return { from: Date.parse(validFrom), to: Date.parse(validTo) };
}

export function covers({ certificate }: Identity, hosts: readonly string[]): boolean {
  const parsed = new X509Certificate(certificate);
  return hosts.every((host) =>
    isIP(host) ? parsed.checkIP(host) : parsed.checkHost(host, { subject: 'never' }),
  );
}

export function hostsOf({ certificate }: Identity): string[] {
  const names = new X509Certificate(certificate).subjectAltName?.split(', ') ?? [];
  return names.flatMap((name) => /^(?:DNS|IP Address):([\w.:*-]+)$/.exec(name)?.[1] ?? []);
}

/** Whether the three parts are readable and belong together. */
export function isValidIdentity({ certificate, key, authority }: Identity): boolean {
  try {
    const parsed = new X509Certificate(certificate);
    const signer = new X509Certificate(authority).publicKey;
    return parsed.checkPrivateKey(createPrivateKey(key)) && parsed.verify(signer);
  } catch {
    return false;
  }
}

export function isCertificate(text: string): boolean {
  try {
    return Boolean(new X509Certificate(text));
  } catch {
    return false;
  }
}
