import { PermanentError } from './request.js';

export interface ImageReference {
  /** As logins name it: a host, perhaps with a port. */
  readonly registry: string;
  readonly repository: string;
  /** A digest if there is one, and otherwise a tag. */
  readonly version: string;
}

export const dockerHub = 'docker.io';
export const digestPattern = /^(sha256:[\da-f]{64}|sha512:[\da-f]{128})$/;

const hostPattern = /^([a-z\d][-a-z\d.]*|\[[\da-f:]+\])(:\d{1,5})?$/i;
const componentPattern = /^[a-z\d]+(([._]|__|-+)[a-z\d]+)*$/;

/** Reads `[REGISTRY/]REPOSITORY[:TAG][@DIGEST]` as a kubelet reads a container's image. */
export function parseReference(text: string): ImageReference {
  const [, name = '', tag = 'latest', digest] =
    /^(?:oci:\/\/|docker:\/\/)?([^@]+?)(?::(\w[-\w.]{0,127}))?(?:@(.*))?$/.exec(text) ?? [];
  const parts = name.split('/');
  const hasHost = parts.length > 1 && /[.:]|^localhost$/.test(parts[0]!);
  const registry = hasHost ? canonicalRegistry(parts.shift()!) : dockerHub;
  const isValid =
    hostPattern.test(registry) &&
    URL.canParse(`https://${registry}`) &&
    parts.every((it) => componentPattern.test(it)) &&
    (digest === undefined || digestPattern.test(digest));
  // The text is not repeated, since a mistaken one may hold a login.
  if (!isValid)
    throw new PermanentError(
      'the image must be [REGISTRY/]REPOSITORY[:TAG][@DIGEST], with the repository in lower case',
    );
  if (registry === dockerHub && parts.length === 1) parts.unshift('library');
  return { registry, repository: parts.join('/'), version: digest ?? tag };
}

export function canonicalRegistry(host: string): string {
  return host.toLowerCase().replace(/^(index|registry-1)\.docker\.io$/, dockerHub);
}
