import { readdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { canonicalRegistry, type ImageReference } from './oci-reference.js';
import { PermanentError } from './request.js';

type Logins = Readonly<Record<string, { auth?: string; username?: string; password?: string }>>;

/** The `Authorization` header for an image, from a mounted pull Secret. `undefined` if it has none for that registry. */
export async function readLogin(
  folder: string,
  image: ImageReference,
): Promise<string | undefined> {
  const keys = await readdir(folder);
  const key = ['.dockerconfigjson', '.dockercfg'].find((it) => keys.includes(it));
  if (!key) {
    throw new PermanentError(
      'the Secret has no key .dockerconfigjson; make it with: kubectl create secret docker-registry',
    );
  }
  const text = await readFile(join(folder, key), 'utf8');
  try {
    const config = JSON.parse(text.trim()) as Logins & { auths?: Logins };
    return loginFor(config.auths ?? config, image);
  } catch {
    // The parser's message would quote the Secret.
    throw new PermanentError(`the Secret's key ${key} is not a Docker configuration in JSON`);
  }
}

/** As for a kubelet, a name may have a scheme, a path and `*` in its host, and the longest match wins. */
function loginFor(logins: Logins, { registry, repository }: ImageReference): string | undefined {
  const [best] = Object.entries(logins)
    .map(([name, login]) => ({
      name: name.replace(/^https?:\/\//, '').replace(/(\/v[12])?\/*$/, ''),
      login,
    }))
    .filter(({ name, login }) => {
      const [host = '', ...path] = name.split('/');
      const pattern = canonicalRegistry(host)
        .replace(/[^\w*]/g, '\\$&')
        .replaceAll('*', '[^.:]*');
      return (
        (login.auth || login.username) &&
        new RegExp(`^${pattern}$`).test(registry) &&
        path.every((part, at) => repository.split('/')[at] === part)
      );
    })
    .sort((a, b) => b.name.length - a.name.length);
  if (!best) return undefined;
  const { auth, username, password = '' } = best.login;
  const pair = auth ? Buffer.from(auth, 'base64') : Buffer.from(`${username}:${password}`);
  return `Basic ${pair.toString('base64')}`;
}
