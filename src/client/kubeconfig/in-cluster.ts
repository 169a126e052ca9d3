import { isIPv6 } from 'node:net';
import { join } from 'node:path';
import type { Connection } from '../connection.js';
import { isMissingFile, readLocalFile } from '../local-file.js';

/** The connection of a Pod's service account, or the reason why there is none. */
export async function inClusterConnection(
  env: NodeJS.ProcessEnv,
  directory = '/var/run/secrets/kubernetes.io/serviceaccount',
): Promise<Connection | string> {
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port } = env;
  if (!host || !port) return `KUBERNETES_SERVICE_${host ? 'PORT' : 'HOST'} is not set`;

  const read = (name: string): Promise<string | undefined> =>
    readLocalFile(join(directory, name), 'service account file').catch((error: unknown) => {
      if (isMissingFile(error)) return undefined;
      throw error;
    });
  const [token, ca, namespace] = await Promise.all(['token', 'ca.crt', 'namespace'].map(read));
  const tokenFile = join(directory, 'token');
  if (token === undefined) return `${tokenFile} does not exist: see automountServiceAccountToken`;
  return {
    server: `https://${isIPv6(host) ? `[${host}]` : host}:${port}`,
    namespace: env.POD_NAMESPACE || namespace?.trim() || undefined,
    tls: ca === undefined ? {} : { caFile: join(directory, 'ca.crt') },
    credentials: { tokenFile },
  };
}
