import { Secret } from '../../api/core/v1.js';
import type { CallOptions, Client } from '../../client/types.js';
import type { ObjectOf } from '../../objects/resource.js';
import type { ObjectKey } from '../../objects/types.js';
import { isCertificate, isValidIdentity, type Identity, type Rotation } from './rotation.js';

export type StoredSecret = ObjectOf<typeof Secret>;

/** The Secret, created empty if need be. */
export async function openSecret(
  client: Client,
  key: ObjectKey,
  options: CallOptions & { readonly fieldManager: string },
): Promise<StoredSecret> {
  // Unlike a POST, an apply names the object, so RBAC can allow creating this Secret alone.
  return (
    (await client.get(Secret, key, options)) ?? client.apply(Secret, { metadata: key }, options)
  );
}

/** The rotation state in a Secret. Parts that are damaged count as absent. */
export function rotationOf({ data = {} }: StoredSecret): Rotation {
  const read = (name: string): string => Buffer.from(data[name] ?? '', 'base64').toString();
  const identity = (prefix: string): Identity | undefined => {
    const found = {
      certificate: read(`${prefix}tls.crt`),
      key: read(`${prefix}tls.key`),
      authority: `${read(`${prefix}ca.crt`).trim()}\n`,
    };
    return isValidIdentity(found) ? found : undefined;
  };
  return {
    current: identity(''),
    next: identity('next-'),
    previous: [read('previous-ca.crt')].find(isCertificate),
    changed: Date.parse(read('changed')) || 0,
  };
}

/** Throws a conflict if another replica wrote first. */
export function writeRotation(
  client: Client,
  secret: StoredSecret,
  { current, next, previous, changed }: Rotation,
  options: CallOptions,
): Promise<StoredSecret> {
  const entries = (prefix: string, identity?: Identity): [string, string | undefined][] => [
    [`${prefix}tls.crt`, identity?.certificate],
    [`${prefix}tls.key`, identity?.key],
    [`${prefix}ca.crt`, identity?.authority],
  ];
  const texts: [string, string | undefined][] = [
    ...entries('', current),
    ...entries('next-', next),
    ['previous-ca.crt', previous],
    ['changed', new Date(changed).toISOString()],
  ];
  const data = Object.fromEntries(
    texts.map(([name, text]) => [name, text ? Buffer.from(text).toString('base64') : null]),
  );
  const metadata = { resourceVersion: secret.metadata.resourceVersion };
  return client.patch(Secret, secret, { metadata, data }, options);
}
