import { hash } from 'node:crypto';

const dnsLabel = /^[a-z0-9]([-a-z0-9]*[a-z0-9])?$/;
const labelText = /^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$/;

export function isDnsLabel(text: string): boolean {
  return text.length <= 63 && dnsLabel.test(text);
}

export function isDnsSubdomain(text: string): boolean {
  return text.length <= 253 && text.split('.').every((part) => dnsLabel.test(part));
}

export function isLabelValue(text: string): boolean {
  return text === '' || (text.length <= 63 && labelText.test(text));
}

/** A label key, annotation key or finalizer: `name` or `domain/name`. */
export function isQualifiedName(text: string): boolean {
  const slash = text.indexOf('/');
  const name = text.slice(slash + 1);
  return name !== '' && isLabelValue(name) && (slash < 0 || isDnsSubdomain(text.slice(0, slash)));
}

/** The first hex digits of a text's SHA-256. */
export function shortHash(text: string, length: number): string {
  return hash('sha256', text).slice(0, length);
}
